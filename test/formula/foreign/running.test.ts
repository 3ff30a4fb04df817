import { expect, test } from "vitest";
import { repositoryRig } from "../../support/repository.ts";
import { agents, SLOW, withAgents } from "../../support/rig.ts";
import { keyIn, playing, realAgents, runToEnd, startRun, steered } from "../../support/steering.ts";
import { addSamples, SAMPLES } from "./samples.ts";

async function withSamples() {
  const repository = await repositoryRig();
  addSamples(repository.rig);
  const landed = async (branch: string) =>
    (await repository.git(`log --reverse --format=%s main..${branch}`)).split("\n").map((line) => line.split(":")[0]);
  return { ...repository, landed };
}

async function touch(start, path = start.key) {
  await start.sh(`echo x >> ${path}`);
  await start.done();
  return start;
}

withAgents("a series, on real Claude Code", () => {
  test("runs in its order, with its tools, its phases' checks and its one fix", async () => {
    const { rig, git, landed } = await withSamples();
    const done = "convoy done --result Done";
    const model = await realAgents(
      rig,
      ["claude"],
      playing(({ prompt }) => {
        if (keyIn(prompt) === "lexer") return ["mkdir denied; cp README.md denied/x", "touch lexer", done];
        return prompt.includes("Make the file parser.")
          ? ["touch parser", { tool: "StructuredOutput", input: { outcome: "done", text: "Mended" } }]
          : [done];
      }),
    );
    const result = await runToEnd(rig, SAMPLES.series);
    expect(result, result.stderr).toMatchObject({ verdict: "complete", attempts: 3, branch: "calculator/all" });
    expect([await landed("calculator/all"), await git("diff --name-only main calculator/all")]).toEqual([
      ["lexer", "parser"],
      "lexer\nparser",
    ]);
    const [first] = model.turns;
    expect(first.prompt).toContain('It splits "{{input}}" at each \\ and """.');
    expect(first.body.tools.map(({ name }) => name).sort()).toEqual([
      "Bash",
      "Glob",
      "Grep",
      "Read",
      "StructuredOutput",
      "Write",
    ]);
    expect([first.model, model.turns.at(-1).model]).toEqual([
      expect.stringContaining("haiku"),
      expect.stringContaining("opus"),
    ]);
  });

  test("parks when a fix has spent its own budget, though the step's has more", async () => {
    const { rig } = await withSamples();
    rig.write(SAMPLES.series, rig.read(SAMPLES.series).replace("fix = 0.25", "fix = 0.002"));
    const model = await realAgents(
      rig,
      ["claude"],
      playing(({ prompt }) =>
        prompt.includes("exited") ? Array(50).fill("touch other") : ["touch a", "touch b", "convoy done --result Done"],
      ),
    );
    expect(await runToEnd(rig, SAMPLES.series)).toMatchObject({
      verdict: "parked",
      attempts: 1,
      detail: expect.stringContaining("attempt_budget of lexer is spent"),
    });
    // Two calls pass the cap, and a third may be under way by then.
    expect(model.turns.filter(({ prompt }) => prompt.includes("exited")).length).toBeLessThanOrEqual(3);
  });
});

test("a series stops at a PR that has used its fixes, and needs an agent that can keep to its tools", async () => {
  const { rig } = await withSamples();
  rig.configure(
    'agents.own = { command = ["sh", "-c", "convoy done --result ok"], enforces = ["deny"] }\nagents.loose.command = ["true"]',
  );
  expect((await runToEnd(rig, SAMPLES.series, "--agent", "loose")).error.message).toContain(
    "cannot enforce a list of tools",
  );
  expect((await runToEnd(rig, SAMPLES.series, "--agent", "own")).error.message).toContain("cannot enforce a budget");
  rig.write(SAMPLES.series, rig.read(SAMPLES.series).replace(/\[governance.budgets\][^[]*/, ""));
  expect(await runToEnd(rig, SAMPLES.series, "--agent", "own")).toMatchObject({ verdict: "failed", attempts: 2 });
  expect(await rig.states()).toEqual({ lexer: "failed", parser: "blocked" });
});

test("a gate-only file is for check", async () => {
  const { rig } = await withSamples();
  expect((await rig.run("check", "series/gate.toml")).code).toBe(6);
  rig.write("lexer", "");
  expect((await rig.ok("check", "series/gate.toml")).checks.map(({ status }) => status)).toEqual(["passed", "failed"]);
  expect((await rig.ok("check", "series/gate.toml", "lexer")).checks).toHaveLength(1);
  expect((await rig.refused("check", "series/gate.toml", "style")).message).toContain("is blocking");
  expect((await rig.ok("validate", "series/gate.toml", "--strict")).ok).toBe(true);
  expect((await rig.refused("run", "series/gate.toml")).message).toContain("convoy check series/gate.toml");
});

test("a *.convoy.yml runs side by side, within its files, under its reviews, and has its gate repaired", async () => {
  const { rig, landed } = await withSamples();
  const fake = await steered(rig);
  const run = startRun(rig, SAMPLES.opencastle);
  const [cart, prices] = [await fake.next("cart"), await fake.next("prices")];
  expect([cart.env.CONVOY_MODEL, prices.env.CONVOY_MODEL]).toEqual(["standard", "premium"]);
  expect(prices.prompt).toMatch(/security engineer.*Sign each price\./s);
  await touch(cart, "stray");
  const again = await fake.next("cart");
  expect(again.prompt).toContain("outside its files");
  await again.sh("rm stray");
  await touch(again);
  await touch(prices);
  const reviewer = await fake.next("prices");
  expect([reviewer.env.CONVOY_ROLE, reviewer.env.CONVOY_MODEL]).toEqual(["review", "economy"]);
  await reviewer.done("PASS");
  expect((await touch(await fake.next("guide"))).prompt).toMatch(/cart result.*prices result/s);
  await touch(await fake.next("final-checks"), "glue");
  expect((await run.result()).verdict).toBe("complete");
  expect((await landed("convoy/shop")).slice(2)).toEqual(["guide", "final-checks"]);
  const { settings } = await rig.ok("status");
  expect(settings).toMatchObject({
    jobs: 2,
    on_failure: "stop",
    timeout: "10m",
    attempts: 1,
    permission: "restricted",
  });
});

test("with no gate_retries, a red gate fails the convoy and starts no agent", async () => {
  const { rig } = await withSamples();
  rig.configure('agents.own.command = ["sh", "-c", "echo x > $CONVOY_STEP_KEY; convoy done --result ok"]');
  rig.write("a.yml", "name: a\ngates: ['test -f a', 'test -f b']\ntasks:\n  - {id: a, prompt: Do it}\n");
  expect(await runToEnd(rig, "a.yml")).toMatchObject({
    verdict: "failed",
    attempts: 2,
    undone: [{ key: "gates", why: expect.stringContaining("test -f b") }],
  });
});

test.skipIf(!agents)(
  "a pipeline runs its audits read-only and at once, stops at its gate, and hands on its reports",
  SLOW,
  async () => {
    const { rig, subjects } = await withSamples();
    const fake = await steered(rig);
    rig.configure('agent = "fake"');
    const opencode = await realAgents(
      rig,
      ["opencode"],
      playing(() => ["convoy done --result 'opencode result'"]),
    );
    let run = startRun(rig, SAMPLES.pipeline, "--var", "spec=Add tags");
    const first = await touch(await fake.next("implementer"));
    expect([first.prompt.includes("Add tags"), JSON.parse(first.env.CONVOY_DENY).slice(-2)]).toEqual([
      true,
      ["stripe", "npm run deploy*"],
    ]);
    const [patterns, wording] = [await fake.next("patterns"), await fake.next("wording")];
    expect(
      [patterns, wording].map(({ env, prompt }) => [env.CONVOY_ACCESS, prompt.includes("implementer result")]),
    ).toEqual([
      ["readonly", true],
      ["readonly", false],
    ]);
    expect(wording.prompt).toContain("Read each message that a user sees.");
    for (const audit of [patterns, wording]) await audit.done();
    expect((await run.result()).verdict).toBe("gated");
    expect([...new Set(opencode.turns.map(({ prompt }) => keyIn(prompt)))].sort()).toEqual([
      "clean-code.opencode-mock-m",
      "clean-code.opencode-mock-m-high",
    ]);

    await rig.ok("approve", "sign-off", "--note", "Go on");
    run = startRun(rig, SAMPLES.pipeline, "--var", "spec=Add tags");
    expect((await touch(await fake.next("triage"))).prompt).toMatch(
      /implementer result.*patterns result.*wording result.*opencode result.*Go on/s,
    );
    const { verdict, mol } = await run.result();
    expect([verdict, await subjects(mol)]).toEqual(["complete", ["implementer", "triage"]]);
  },
);

test("a Markdown convoy runs its roles and briefs in order, and stops at three gates that nothing skips", async () => {
  const { rig, subjects } = await withSamples();
  const script =
    'echo "$CONVOY_STEP_KEY $CONVOY_MODEL $CONVOY_ACCESS" >> "$CONVOY_WORKSPACE/../log"; [ $CONVOY_ACCESS = readonly ] || cat > $CONVOY_STEP_KEY; convoy done --result ok';
  rig.configure(`agents.own.command = ["sh", "-c", '${script}']\nmodels.typist = "quick"`);
  rig.write(SAMPLES.markdown, rig.read(SAMPLES.markdown).replace("  - smoke", "  - smoke\n  - pr-merge"));
  expect((await rig.refused("pour", SAMPLES.markdown, "--skip", "pr-merge")).message).toContain("Nothing skips a gate");
  const stages = [];
  for (const gate of ["plan-approval", "pr-merge", "prod-promote"]) {
    const { verdict, stderr } = await runToEnd(rig, SAMPLES.markdown);
    expect([verdict, stderr]).toEqual(["gated", expect.stringContaining('"pr-merge" is a gate, and is never skipped')]);
    stages.push(rig.read("../log").trim().split("\n"));
    rig.write("../log", "");
    await rig.ok("approve", gate);
  }
  expect(stages).toEqual([
    ["architect thinker readonly"],
    ["brief-2 quick restricted", "brief-10 quick restricted", "reviewer standard readonly"],
    ["doc-writer economy restricted"],
  ]);
  const { mol, verdict, settings } = await rig.ok("status");
  expect([verdict, settings.escalate_to, await subjects(mol)]).toEqual([
    "complete",
    "thinker",
    ["brief-2", "brief-10", "doc-writer"],
  ]);
  expect((await rig.sh(`git show convoy/${mol}:brief-2`)).stdout).toMatch(
    /Add a column\..*found by its tag.*Change only these files: brief-2/s,
  );
  expect((await rig.ok("show", "prod-promote")).step.description).toContain(
    "First see to manual QA, the rollout of its flag.",
  );
});
