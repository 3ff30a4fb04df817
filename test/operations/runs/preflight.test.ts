import { spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { AGENT_PROGRAMS, CREDENTIALS, wrapperFor } from "../../support/guard.ts";
import { chain, formulaOf, rigOn, scratch } from "../../support/rig.ts";
import { runToEnd } from "../../support/steering.ts";

const REPORTS = `command = ["sh", "-c", "touch started; convoy done --result ok"]`;
/** A program under an agent's name that only tells whether it was started. */
const install = (rig, name: string) => rig.write(`../bin/${name}`, "#!/bin/sh\n", 0o755);

describe("nothing is poured or started", () => {
  test.each([
    ["with no agent installed", "", {}, [], "agent_unavailable", "No agent CLI is installed"],
    ["if a named agent is missing", "", { agent: "gemini" }, [], "agent_unavailable", "gemini is not on PATH"],
    [
      "if the agent to escalate to is missing",
      `agents.own.${REPORTS}`,
      { escalate_to: "gemini:pro" },
      [],
      "agent_unavailable",
      "gemini is not on PATH",
    ],
    ["for a mistyped agent", "", {}, ["--agent", "cladue"], "agent_unavailable", 'Did you mean "claude"?'],
    [
      "for a deny that it cannot enforce",
      `agents.own.${REPORTS}`,
      { deny: ["rm"] },
      [],
      "unenforceable",
      'own cannot enforce deny "rm"',
    ],
    [
      "for readonly that it cannot enforce",
      `agents.own.${REPORTS}`,
      { readonly: true },
      [],
      "unenforceable",
      "own cannot enforce readonly",
    ],
    [
      "for restricted that it cannot enforce",
      `agents.own.${REPORTS}`,
      { permission: "restricted" },
      [],
      "unenforceable",
      'permission "restricted"',
    ],
    [
      "for a budget that it cannot price",
      `agents.own.${REPORTS}`,
      {},
      ["--budget", "5"],
      "unenforceable",
      "own cannot enforce a budget",
    ],
    [
      "for a step's limit under one agent",
      `agents.own.${REPORTS}`,
      { step_budget: 1 },
      ["--agent-per", "molecule"],
      "unenforceable",
      "b sets step_budget",
    ],
    ["for a bad number", "", {}, ["--jobs", "0"], "usage", "--jobs must be a whole number, 1 or more."],
    ["for a bad budget", "", {}, ["--budget", "lots"], "usage", "--budget must be an amount in US dollars."],
    ["for a mistyped key of an agent", 'agents.own.comand = ["x"]', {}, [], "bad_config", 'Did you mean "command"?'],
  ])("%s", async (_name, config, convoy, flags, code, message) => {
    const rig = await rigOn();
    rig.configure(config);
    const file = rig.write(
      "f.formula.json",
      formulaOf([
        { id: "a", convoy: { run: "touch started" } },
        { id: "b", needs: ["a"], convoy },
      ]),
    );
    expect(await rig.refused("run", file, ...flags)).toMatchObject({
      exit: 1,
      code,
      message: expect.stringContaining(message),
    });
    expect([rig.has("started"), rig.has(".convoy/state/open")]).toEqual([false, false]);
  });
});

test("a default that an agent cannot enforce gets a warning", async () => {
  const rig = await rigOn();
  rig.configure(`agents.own.${REPORTS}`);
  await rig.pour(chain("a"));
  expect(await runToEnd(rig, "--allow", "sudo", "--allow", "git push origin")).toMatchObject({
    verdict: "complete",
    warnings: [
      expect.stringContaining("own cannot be kept from: git push, publish, pipe-to-shell."),
      expect.stringContaining('allow "git push origin" has no effect'),
    ],
  });
});

test("--dry-run shows who would do what, with the first agent that is installed, and starts nothing", async () => {
  const rig = await rigOn();
  for (const name of ["gemini", "codex", "claude"]) install(rig, name);
  const steps = [
    { id: "a", convoy: { model: "economy" } },
    { id: "b", convoy: { agent: "gemini", model: "premium", readonly: true } },
    { id: "c", needs: ["a"], convoy: { run: "touch started" } },
    { id: "ok", type: "human", needs: ["c"] },
  ];
  const file = rig.write("f.formula.json", formulaOf(steps));
  expect(await rig.run("run", file, "--dry-run")).toMatchObject({
    code: 0,
    stdout: `a new convoy  test
  1. a   Do a  [claude haiku, restricted, 4 attempts]
     b   Do b  [gemini pro, readonly, 4 attempts]
  2. c   Do c  [command]
       │ touch started
  3. ok  Do ok  [gate]

Nothing was started.
`,
  });
  const { code, json } = await rig.run("run", file, "--dry-run", "--agent", "codex", "--budget", "1", "--json");
  expect({ code, hint: json.problems[0].hint }).toEqual({ code: 1, hint: expect.stringContaining("[prices.") });
  expect(rig.has(".convoy")).toBe(false);
});

describe("trust", () => {
  test("--open pins the config of a host whose queue is still empty", async () => {
    const rig = await rigOn();
    expect((await rig.run("trust")).stdout).toBe("There is nothing to trust here.\n");
    rig.write(".convoy/config.toml", 'remote = "origin"');
    expect((await rig.refused("run", "--open")).message).toContain("sets remote");
    expect(await rig.run("trust", "--open")).toMatchObject({
      code: 5,
      stdout: expect.stringMatching(/remote = "origin".*next: convoy trust --open --yes\n$/s),
    });
    expect(await rig.ok("trust", "--open", "--yes")).toMatchObject({ convoys: [], config: { trusted: true } });
    await rig.ok("run", "--open");
  });

  test("a dry run of a pour shows every right that the pour would trust", async () => {
    const rig = await rigOn();
    const group = {
      id: "group",
      convoy: { allow: ["git push"] },
      children: [{ id: "a", convoy: { tools: ["WebFetch"] } }],
    };
    const convoy = { permission: "full", isolation: "worktree", remote: "origin" };
    const { stdout } = await rig.run("pour", rig.write("f.json", formulaOf([group], { convoy })), "--dry-run");
    for (const right of ['permission = "full"', 'allow = ["git push"]', 'tools = ["WebFetch"]', "pushed to origin"])
      expect(stdout).toContain(right);
  });

  test("a project's config runs its agents only once it is trusted, and again after a change", async () => {
    const rig = await rigOn();
    rig.write(".convoy/config.toml", `[agents.own]\n${REPORTS}`);
    expect(await rig.run("trust")).toMatchObject({ code: 5, stdout: expect.stringContaining("touch started") });
    await rig.pour(chain("a"));
    expect(await rig.refused("run")).toMatchObject({ exit: 5, code: "not_trusted", hint: "convoy trust" });
    await rig.ok("trust", "--yes");
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    rig.write(".convoy/config.toml", `permission = "full"\n[agents.own]\n${REPORTS}`);
    expect(await rig.refused("run", "tour")).toMatchObject({ code: "not_trusted" });
  });

  test.each([
    ["command", [{ id: "a", convoy: { run: "touch started" } }], {}],
    ["right to push", chain("a"), { convoy: { allow: ["git push"] } }],
  ])("a convoy from elsewhere with a %s is refused by name, and parked under --open", async (_name, steps, more) => {
    const rig = await rigOn();
    rig.configure(`agents.own.${REPORTS}`);
    const mol = await rig.pour(steps, more);
    await rig.sh("rm -r .convoy/state/pins");
    await rig.ok("set", mol, "attempts=2");
    await rig.pour([{ id: "own", convoy: { run: "true" } }]);
    expect(await rig.refused("run", mol)).toMatchObject({
      exit: 5,
      hint: `convoy trust ${mol}`,
    });
    expect(await runToEnd(rig, "--open")).toMatchObject({
      verdicts: ["parked", "complete"],
      hint: `convoy trust ${mol}`,
    });
    expect(rig.has("started")).toBe(false);
    await rig.ok("trust", mol, "--yes");
    expect(await runToEnd(rig, mol)).toMatchObject({ verdict: "complete" });
  });
});

test("no test can reach a signed-in agent", async () => {
  const rig = await rigOn();
  expect((await rig.sh(`for name in ${AGENT_PROGRAMS.join(" ")}; do command -v $name || true; done`)).stdout).toBe("");
  expect(Object.keys({ ...process.env, ...rig.env }).filter((name) => CREDENTIALS.test(name))).toEqual([]);
  expect(AGENT_PROGRAMS.map((name) => spawnSync(name).status)).toEqual(AGENT_PROGRAMS.map(() => 99));
  const wrapper = rig.write("wrapper", wrapperFor("/bin/echo", scratch), 0o755);
  expect([rig.env.HOME, "/home/someone"].map((HOME) => spawnSync(wrapper, { env: { HOME } }).status)).toEqual([0, 99]);
});
