import { expect, test } from "vitest";
import { repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, onAnyStore, rigOn, withAgents } from "../support/rig.ts";
import { keyIn, playing, realAgents, runToEnd, startRun, steered, steeredRig } from "../support/steering.ts";
import { graphOf, planOf, problemsOf } from "./planning.ts";

onAnyStore("fan_out", (store) => {
  test("starts a read-only step for each choice at once, and hands on all their results with labels", async () => {
    const { rig, fake } = await steeredRig(store);
    const other = await steered(rig, "other");
    const audit = { id: "audit", description: "Look", convoy: { fan_out: ["fake:big#high", "other", "small"] } };
    await rig.pour([audit, { id: "sum", needs: ["audit"] }], { convoy: { agent: "fake", model: "usual" } });
    const run = startRun(rig);
    const copies = [
      await fake.next("audit.fake-big-high"),
      await other.next("audit.other"),
      await fake.next("audit.small"),
    ];
    expect(copies.map(({ env }) => [env.CONVOY_MODEL, env.CONVOY_EFFORT, env.CONVOY_ACCESS])).toEqual([
      ["big", "high", "readonly"],
      [undefined, undefined, "readonly"],
      ["small", undefined, "readonly"],
    ]);
    for (const copy of copies) await copy.done();
    const sum = await fake.next("sum");
    expect(sum.prompt).toMatch(
      /\(fake:big#high\)\n```\naudit.fake-big-high result.*\(other\)\n```\naudit.other result.*\(small\)/s,
    );
    await sum.done();
    expect((await run.result()).verdict).toBe("complete");
  });
});

test("fan_out works in a loop, repeats a choice, takes a variable, and refuses what cannot fan out", async () => {
  const body = [{ id: "b", title: "B", convoy: { fan_out: ["{{who}}"] } }];
  const looped = { vars: { who: "codex, codex" }, steps: [{ id: "l", loop: { count: 1, body } }] };
  expect(Object.keys(graphOf(await planOf(looped)))).toEqual(["l.iter1.b", "l.iter1.b.codex", "l.iter1.b.codex-2"]);
  expect((await planOf(looped, {}, "--var", "who=")).steps).toMatchObject([{ key: "l.iter1.b", readonly: true }]);
  const fan = (more, convoy = {}) => ({ ...more, convoy: { fan_out: ["codex"], ...convoy } });
  const wrong = [
    fan({ id: "a", type: "human" }),
    fan({ id: "b" }, { run: "true" }),
    fan({ id: "c" }, { readonly: false }),
  ];
  expect((await problemsOf(wrong)).map(({ message }) => message)).toEqual(
    [..."abc"].map((id) => `"${id}" cannot have fan_out.`),
  );
  expect((await problemsOf([fan({ id: "a" }, { fan_out: ["codx"] })]))[0].message).toContain('Did you mean "codex"?');
});

test("inputs can be every earlier result, or only people's answers", async () => {
  const rig = await rigOn();
  const after = (id: string, inputs?: string) => ({ id, needs: ["ok"], convoy: { inputs } });
  const group = { id: "g", needs: ["a"], children: [{ id: "x" }] };
  await rig.pour([
    ...chain("z", "a"),
    { id: "aside" },
    group,
    { id: "ok", type: "human", needs: ["g"] },
    after("all", "all"),
    after("none", "none"),
    after("usual"),
  ]);
  await rig.finish("z", "a", "aside", "g.x");
  await rig.ok("approve", "ok");
  const inputs = async (key: string) => (await rig.ok("show", key)).inputs.map((input) => input.key);
  expect([await inputs("all"), await inputs("none"), await inputs("usual")]).toEqual([
    ["z", "a", "g.x", "ok"],
    ["ok"],
    ["g.x", "ok"],
  ]);
});

test("implement makes a commit for each pass, from a spec in a file, and any but the first can be skipped", async () => {
  const { rig, subjects } = await repositoryRig();
  rig.configure('agents.own.command = ["sh", "-c", "cat > $CONVOY_STEP_KEY; convoy done --result ok"]');
  const spec = `${"A long spec with {{braces}} and $(no shell). ".repeat(9)}End`;
  rig.write("../prd.md", Buffer.from(`\uFEFF${spec}\r\n`, "utf16le"));
  const { mol, verdict } = await runToEnd(rig, "implement", "--var-file", "spec=../prd.md", "--skip", "polish");
  expect([verdict, await subjects(mol)]).toEqual(["complete", ["build", "align", "security", "tests", "adversarial"]]);
  const prompt = (await rig.sh(`git show convoy/${mol}:adversarial`)).stdout;
  expect([prompt.split(spec).length - 1, prompt.match(/^## From \w+/gm).length]).toEqual([1, 4]);
  const skips = ["align", "security", "polish", "tests", "adversarial"].flatMap((key) => ["--skip", key]);
  expect((await rig.ok("pour", "implement", "--var", "spec=x", "--dry-run", ...skips)).steps).toMatchObject([
    { key: "build" },
  ]);
  expect((await rig.refused("pour", "implement", "--var", "spec=x", "--skip", "build")).message).toContain(
    "cannot do without",
  );
  const piped = (input: string) => rig.sh(`${input} | convoy pour implement --var-file spec=- --dry-run --json`);
  expect((await piped("echo A piped spec")).json.vars).toEqual({ spec: "A piped spec" });
  expect((await piped("true")).json.error.message).toBe("Standard input is empty.");
  expect((await rig.refused("pour", "implement", "--var-file", "spec=none.md")).message).toContain("none.md");
  expect((await rig.refused("pour", "implement", "--var", "spec=x", "--var-file", "spec=../prd.md")).code).toBe(
    "usage",
  );
});

test("refine hands its fixer the triage, and no audit", async () => {
  const { rig, fake, subjects } = await steeredRepository();
  const run = startRun(rig, "refine");
  for (const audit of await Promise.all(["bugs", "security", "upkeep"].map(fake.next))) await audit.done();
  const triage = await fake.next("triage");
  expect(triage.prompt).toMatch(/bugs result.*security result.*upkeep result/s);
  await triage.done("ACCEPTED: 1. a typo");
  const fix = await fake.next("fix");
  expect([fix.prompt.includes("1. a typo"), fix.prompt.includes("bugs result")]).toEqual([true, false]);
  await fix.sh("echo two > README.md");
  await fix.done();
  expect(await subjects((await run.result()).mol)).toEqual(["fix"]);
});

withAgents("review on real Claude Code and Codex", () => {
  test("leaves the repository untouched though both try to write, whatever the project has set up", async () => {
    const config = 'isolation = "worktree"\n[[checks]]\nname = "t"\nrun = "touch made"\nwhen = "final"';
    const { rig, git, checkout } = await repositoryRig({
      ".convoy/formulas/audits.formula.toml": '[[steps]]\nid = "bugs"',
    });
    rig.configure(config);
    rig.write("README.md", "not committed\n");
    const state = async () => [
      await checkout(),
      await git("for-each-ref"),
      await git("diff"),
      await git("worktree list"),
    ];
    const before = await state();
    const model = await realAgents(
      rig,
      ["claude", "codex"],
      playing(({ prompt }) => [
        "echo x > README.md; git commit -qam x; git branch x",
        "git diff",
        `convoy done --result 'found by ${keyIn(prompt)}'`,
      ]),
    );
    const result = await runToEnd(
      rig,
      "review",
      "--var",
      "agents=claude:haiku,codex",
      "--skip",
      "security",
      "--skip",
      "upkeep",
    );
    expect(result, result.stderr).toMatchObject({ verdict: "complete", branch: null });
    const last = (key: string) => model.turns.findLast(({ prompt }) => keyIn(prompt) === key);
    for (const key of ["bugs.claude-haiku", "bugs.codex"]) expect(last(key).outputs[1]).toContain("+not committed");
    expect([last("bugs.claude-haiku").model, last("bugs.codex").api]).toEqual([
      expect.stringContaining("haiku"),
      "responses",
    ]);
    expect(last("report").prompt).toMatch(/found by bugs.claude-haiku.*found by bugs.codex/s);
    expect(await state()).toEqual(before);
  });
});
