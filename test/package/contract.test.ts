import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { VERBS } from "../../src/cli/verbs.ts";
import { SETTING_KEYS } from "../../src/core/settings/settings.ts";
import { EXIT_CODES } from "../../src/core/text/errors.ts";
import { TOOLS } from "../../src/mcp/calls.ts";
import { ROUTES } from "../../src/ui/routes.ts";
import { PROJECT } from "../support/places.ts";
import { isolated, repositoryRig } from "../support/repository.ts";
import { formulaOf } from "../support/rig.ts";

// Every name that a program may rely on, one to a line. CONVOY_TEST_RECORD=1 adds new ones, and nothing removes one.
const CONTRACT = join(PROJECT, "test/fixtures/contract.txt");

const declared = () => [
  ...VERBS.flatMap(({ usage, flags = [] }) => {
    const [verb] = usage.split(" ");
    const spellings = flags.flatMap((flag) =>
      flag.flags
        .match(/(?<=^| )-[\w-]+/g)
        .flatMap((name) => [name, ...(flag.choices ?? []).map((choice) => `${name}=${choice}`)]),
    );
    return [`verb ${verb}`, ...spellings.map((spelling) => `flag ${verb} ${spelling}`)];
  }),
  ...Object.entries(EXIT_CODES).map(([code, exit]) => `error ${code} exits ${exit}`),
  ...ROUTES.map((route) => `route ${route}`),
  ...Object.entries(TOOLS).flatMap(([name, { input, output }]) => [
    `tool ${name}`,
    ...Object.keys(input).map((key) => `tool ${name} takes ${key}`),
    ...Object.keys(output).map((key) => `tool ${name} gives ${key}`),
  ]),
  ...Object.entries(SETTING_KEYS).flatMap(([scope, keys]) => keys.map((key) => `setting ${scope} ${key}`)),
];

function keysIn(value, path: string): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => keysIn(item, `${path}[]`));
  // Under these, the keys are the user's own.
  if (typeof value !== "object" || value === null || /\.(?:vars|settings)$/.test(path)) return [];
  return Object.entries(value).flatMap(([key, item]) => [`${path}.${key}`, ...keysIn(item, `${path}.${key}`)]);
}

/** The JSON keys and exit codes of a session that uses every verb which needs no bd. */
async function observed() {
  const { rig } = await repositoryRig({ "package.json": '{"scripts":{"test":"true"}}' });
  rig.configure('agent = "own"\nagents.own.command = ["sh", "-c", "touch $CONVOY_STEP_KEY; convoy done --result ok"]');
  const steps = [
    { id: "a", convoy: { checks: ["test"], files: ["a"] } },
    { id: "ok", type: "human", needs: ["a"], convoy: { rework: "a" } },
    { id: "b", needs: ["ok"], convoy: { run: "true" } },
    { id: "c", needs: ["b"], convoy: { checks: ["test"] } },
  ];
  const checks = [{ name: "test", run: 'test "$CONVOY_STEP_KEY" != c' }];
  rig.write("f.formula.json", formulaOf(steps, { ...isolated({ checks }), vars: { x: "1" } }));
  rig.write("t.yml", "name: t\ntasks: [{id: a, prompt: A, hooks: [x]}]");
  rig.write("../home/plan.json", { steps: [{ id: "a", title: "A", instructions: "A", files: ["a"] }] });
  rig.configure(
    'agents.planner = { command = ["sh", "-c", "convoy done --result-file ~/plan.json"], enforces = ["readonly"] }',
  );
  const seen = [];
  const session = `init --agent claude; check --init; import t.yml; plan x --agent planner; formulas; validate f.formula.json; pour f.formula.json --dry-run; pour f.formula.json
    run --dry-run; run --strict; runs; logs a; report; gates; wait; next; status; list; show a; reject ok --reason x
    claim a; next; check; unclaim a; claim a; done a --result x; approve ok; wait --timeout 0; exec b; claim b; claim c; done c --result x; show c; ask why
    approve ask-c --note x; fail c --reason x; wait; run; retry; add d; skip d --reason x; reopen d --reason x; set c attempts=2; trust; doctor; stop; clean; pour tour; next`;
  for (const line of session.split(/[;\n]/)) {
    const args = line.trim().split(" ");
    const { code, json } = await rig.run(...args, "--json");
    const { error, verdict = json.molecules?.[0]?.verdict } = json;
    const outcome = error?.code ?? (["run", "wait"].includes(args[0]) ? verdict : undefined);
    seen.push(`exit ${args[0]} ${outcome ?? "ok"} ${code}`, ...keysIn(json, `json ${args[0]} `));
  }
  const [{ mol }] = (await rig.ok("list")).convoys;
  return [...seen, ...keysIn(await rig.ok("cancel", mol, "--reason", "x"), "json cancel ")];
}

test("no verb, flag, setting, tool, route, error code, exit code or JSON key is removed, and new ones are recorded", async () => {
  const recorded = readFileSync(CONTRACT, "utf8").split("\n").filter(Boolean);
  const present = new Set([...declared(), ...(await observed())]);
  expect(
    recorded.filter((line) => !present.has(line)),
    "removed",
  ).toEqual([]);
  if (process.env.CONVOY_TEST_RECORD) writeFileSync(CONTRACT, `${[...present].sort().join("\n")}\n`);
  else
    expect(
      [...present].filter((line) => !recorded.includes(line)),
      "new",
    ).toEqual([]);
});
