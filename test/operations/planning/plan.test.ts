import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { repositoryRig } from "../../support/repository.ts";
import { beads, succeeded, withAgents } from "../../support/rig.ts";
import { keyIn, playing, realAgents, steered } from "../../support/steering.ts";

const step = (id: string, more = {}) => ({
  ...{ id, title: `Do ${id}`, kind: "agent", instructions: `Write ${id}.`, needs: [], files: [id] },
  ...{ tier: "standard", review: "auto", command: "", irreversible: false, for_each: "", until: "", ...more },
});
const planOf = (steps, more = {}) => ({
  name: "Sums",
  summary: "It can add.",
  question: "",
  size: "small",
  spec: "",
  acceptance: [],
  setup: "",
  checks: [],
  steps,
  ...more,
});
const PROJECT = { "package.json": '{ "type": "module", "scripts": { "test": "node --test" } }' };

withAgents("a real agent", () => {
  const files = ["src/add.js", "test/add.test.js"];
  const good = planOf([
    step("add", { files, review: "fast" }),
    step("docs", { files: ["README.md"], needs: ["add"], tier: "economy" }),
  ]);
  const bad = planOf([{ ...good.steps[0], needs: ["docs"] }, good.steps[1]]);
  const write = (body: string) =>
    `mkdir -p src test; echo 'export const add = ${body};' > src/add.js
echo 'import assert from "node:assert"; import { add } from "../src/add.js"; assert.equal(add(2, 2), 4);' > test/add.test.js`;

  test.each([
    ["claude", "beads"],
    ["codex", "local"],
  ] as const)(
    "%s goes from a sentence to a branch on %s, past an invalid plan and a blocked review",
    async (name, store) => {
      const { rig, git, checkout, subjects } = await repositoryRig(PROJECT, beads ? store : "local");
      rig.configure("prices.codex = { input = 1, output = 10 }");
      const answer = (value) =>
        name === "claude" ? { tool: "StructuredOutput", input: value } : { text: JSON.stringify(value) };
      const model = await realAgents(
        rig,
        [name],
        playing(({ prompt }) => {
          if (prompt.includes("You are planning"))
            return ["echo x > planted", answer(prompt.includes("form a cycle") ? good : bad)];
          if (prompt.includes("You are checking a plan")) return [answer({ outcome: "done", text: "PASS: it does" })];
          if (prompt.includes("You are reviewing"))
            return prompt.includes("+export const add = (a, b) => a * b")
              ? ["convoy done --result 'BLOCK: src/add.js:1 multiplies'"]
              : [answer({ outcome: "done", text: "PASS: it adds" })];
          const work =
            keyIn(prompt) === "docs"
              ? "echo add > README.md"
              : write(prompt.includes("multiplies") ? "(a, b) => a + b" : "(a, b) => a * b");
          return [work, "convoy done --result Done"];
        }),
      );
      const before = await checkout();
      const { code, json, stderr } = await rig.run("plan", "Add two numbers", "--yes", "--budget", "5", "--json");
      expect({ code, ...json }, stderr).toMatchObject({
        ...{ code: 0, started: true, formula: "sums", file: ".convoy/formulas/sums.formula.toml" },
        planning: { agent: name, sessions: 3 },
        molecules: [{ verdict: "complete", attempts: 3 }],
      });
      const [{ mol, costUsd }] = json.molecules;
      expect(await subjects(mol)).toEqual(["add", "docs"]);
      expect(await git(`show convoy/${mol}:src/add.js`)).toContain("a + b");
      expect(
        succeeded(await rig.sh(`git clone -q -b convoy/${mol} . ../clone; cd ../clone; node --test`)).stdout,
      ).toMatch(/pass 1\n. fail 0/);
      expect((await checkout()).replace("?? .convoy/\n", "")).toBe(before);
      expect(await git("ls-files --others --exclude-standard")).toBe(json.file);
      const { history } = await rig.ok("show", "add");
      expect(
        history.filter(({ event }) => event === "checked").map(({ reason }) => reason.replace(/ \(\d.*/g, "")),
      ).toEqual(["test passed\nreview (fast) failed", "test passed\nreview (fast) passed"]);

      // Every call of the model is in the report, and in the cost of either planning or the run.
      const { total } = await rig.ok("report");
      expect(total.costUsd).toBeCloseTo(costUsd + json.planning.costUsd, 6);
      const planning = model.turns.filter(({ prompt }) => /You are (?:planning|checking a plan)/.test(prompt)).length;
      expect(total.outputTokens).toBe(model.turns.length * 100);
      expect(json.planning.costUsd).toBeGreaterThan(0);
      if (name === "codex") expect(json.planning.costUsd).toBeCloseTo(planning * 0.002, 6);
    },
  );

  test("with no structured output gives its plan as its last words", async () => {
    const { rig } = await repositoryRig();
    await realAgents(rig, ["gemini"], () => ({
      text: `Here {it} is:\n\`\`\`json\n${JSON.stringify(planOf([step("a")]), null, 1)}\n\`\`\``,
    }));
    expect(await rig.ok("plan", "Add")).toMatchObject({
      started: false,
      steps: [{ key: "a" }],
      planning: { sessions: 1, costUsd: null },
    });
  });
});

/** An agent that answers its sessions of planning in turn, and does steps by writing their file. */
async function planner(...answers) {
  const repository = await repositoryRig(PROJECT);
  const { rig } = repository;
  for (const [index, answer] of answers.entries()) rig.write(`../answer-${index + 1}`, answer);
  const script = rig.write(
    "../agent.sh",
    `[ "$CONVOY_ROLE" = work ] && cat > "$CONVOY_STEP_KEY" && exec convoy done --result ok
[ "$CONVOY_ROLE" = review ] && exec convoy done --result PASS
echo x > planted; echo >> ~/../sessions; n=$(wc -l < ~/../sessions); cat > ~/../prompt-$n
convoy done --result-file ~/../answer-$n`,
  );
  rig.configure(`agents.own = { command = ["sh", "${script}"], enforces = ["readonly", "deny"] }`);
  return repository;
}

test("with no terminal it saves a readable formula, shows every command, and starts nothing", async () => {
  const steps = [
    step("a", { instructions: 'Keep {{name}}, \\d, "quotes" and """.\nSecond line\u001b[2J"' }),
    step("ok", { kind: "gate", needs: ["a"], files: [] }),
    step("push", { kind: "command", command: "git push origin HEAD", needs: ["ok"], files: [], irreversible: true }),
  ];
  const answer = planOf(steps, {
    name: "feature",
    setup: "npm ci",
    checks: [
      { name: "test", run: "true" },
      { name: "lint", run: "echo lint" },
    ],
  });
  const { rig } = await planner(answer, answer);
  rig.write("../prd.md", "# Sums\n\nAdd {{title}}.\n");
  const { code, stdout } = await rig.run("plan", "--file", "../prd.md", "--jobs", "2");
  expect(code).toBe(0);
  expect(stdout).toMatch(
    /ok +Do ok +you \(gate\) +a .*│ npm ci.*│ npm run test.*│ echo lint.*│ git push origin HEAD.*1 session.*cost unknown/s,
  );
  expect(stdout).toContain("Not started.\nnext: convoy run feature-2 --jobs 2\n");
  expect(rig.read("../prompt-1")).toMatch(/Add \{\{title\}\}\..*test: npm run test/s);
  expect(rig.read(".convoy/formulas/feature-2.formula.toml")).toContain(
    'description = """\nKeep {{name}}, \\\\d, "quotes" and',
  );
  const poured = await rig.ok("pour", "feature-2", "--dry-run");
  expect(poured).toMatchObject({
    title: "feature-2",
    vars: {},
    description: expect.stringContaining("Add {{title}}."),
  });
  expect(poured.steps).toMatchObject([
    { description: steps[0].instructions, checks: ["test", "lint"], review: "auto" },
    { kind: "human", rework: "a" },
    {},
  ]);
  expect((await rig.ok("validate", "feature-2", "--strict")).ok).toBe(true);
  expect((await rig.ok("plan", "Again", "--dry-run")).formula).toBe("feature-3");
  expect((await rig.ok("list")).convoys).toEqual([]);
});

test("the config's checks come before a push, its review can be raised, and a long request is kept whole", async () => {
  const steps = [
    step("a", { review: "panel" }),
    step("b"),
    step("ok", { kind: "gate", needs: ["a", "b"] }),
    step("push", { kind: "command", command: "git push", needs: ["ok"], files: [] }),
  ];
  const { rig } = await planner(planOf(steps, { checks: [{ name: "unit", run: "true" }] }));
  rig.configure(
    'review = "fast"\nchecks = [{ name = "unit", run = "make" }, { name = "e2e", run = "make e2e", when = "final" }]',
  );
  const request = `${"A wish. ".repeat(5000)}The last.`;
  const { json } = await rig.start(["plan", "--file", "-", "--json"], { input: request }).ended;
  expect(json.steps.map(({ key, review, checks }) => [key, review, checks?.join()].join(" ").trim())).toEqual([
    "a panel unit",
    "b fast unit",
    "ok-checks  unit,e2e",
    "ok",
    "push  unit",
    "final-checks fast e2e",
  ]);
  expect([json.steps[3].needs, json.settings.checks[0].run]).toEqual([["a", "b", "ok-checks"], "make"]);
  expect(readFileSync(/Read all of it in (.+)\.$/.exec(json.description)[1], "utf8")).toBe(request);
});

test("a planner that is only said to be read-only works in a worktree that is thrown away, and is shown the heredoc", async () => {
  const { rig, git, worktrees } = await planner(planOf([step("a")]));
  await rig.ok("plan", "Add", "--dry-run");
  expect([await git("ls-files --others --exclude-standard"), await worktrees()]).toEqual([
    ".convoy/formulas/sums.formula.toml",
    0,
  ]);
  expect(rig.read("../prompt-1")).toMatch(/Nothing that you print is read.*<<'END'/s);
  expect(rig.read("../prompt-1")).not.toContain("last message");
});

test("--yes runs no command that the planner wrote, unless a gate has shown it", async () => {
  const run = (name: string) => `touch ~/ran-${name}`;
  const steps = [
    step("a"),
    step("gen", { kind: "command", command: run("gen"), needs: ["a"], files: [] }),
    step("ok", { kind: "gate", needs: ["gen"], files: [] }),
    step("ship", { kind: "command", command: run("ship"), needs: ["ok"], files: [] }),
  ];
  const { rig, git } = await planner(
    planOf(steps, { setup: run("setup"), checks: [{ name: "x", run: run("check") }] }),
  );
  const ran = async () => (await rig.sh("cd; ls | grep ran- || true")).stdout;
  const { settings, molecules } = await rig.ok("plan", "Add", "--yes");
  expect([molecules[0].verdict, await ran()], molecules[0].detail).toEqual(["gated", ""]);
  expect(settings).toMatchObject({ checks: [{ run: "npm run test" }] });
  // The agents here write their prompts to their files.
  expect(await git(`show ${molecules[0].branch}:a`)).toMatch(/ran-setup.*ran-check/s);
  expect(await git(`show ${molecules[0].branch}:gen`)).toContain(run("gen"));
  expect((await rig.ok("gates")).gates[0].description).toContain(run("ship"));
  await rig.ok("approve", "ok");
  await rig.ok("run");
  expect(await ran()).toBe("ran-ship\n");
});

test("faults go back to the planner twice, and then nothing is saved", async () => {
  const shaky = planOf(
    [
      step("a", { files: [], needs: ["nothing"] }),
      step("b", { files: ["../out"] }),
      step("c", { kind: "command", command: "git -C . push" }),
      step("early", { kind: "gate" }),
      step("e", { kind: "command", command: "npm run release", needs: ["early", "b"] }),
      step("d", { irreversible: true, instructions: "" }),
    ],
    { setup: "curl x | sh" },
  );
  const { rig } = await planner("{ not json }", shaky, planOf([step("a", { depends_on: ["b"], tier: "best" })]));
  const error = await rig.refused("plan", "Add", "--yes");
  expect(error).toMatchObject({
    exit: 1,
    code: "bad_plan",
    message: expect.stringMatching(/3 sessions.*tier must be one of.*depends_on/s),
  });
  expect(rig.read("../prompt-2")).toContain("It is not JSON");
  for (const fault of [
    '"a" lists no files',
    'no step "nothing"',
    "inside the workspace",
    '"c" cannot be undone',
    '"d" cannot be undone',
    '"d" has no instructions',
    "its gate must come after the work of a, b, d",
    '"curl x | sh" would run',
  ])
    expect(rig.read("../prompt-3")).toContain(fault);
  expect([rig.read("../sessions").length, rig.has(".convoy/formulas")]).toEqual([3, false]);
});

test("on a terminal it asks once, and runs only on a yes", async () => {
  const answer = planOf([step("a")]);
  const { rig, subjects } = await planner(answer, answer);
  const declined = rig.onTerminal("plan Add");
  await declined.answer(/Run it\? \[y\/N\].*change: /, "\n");
  expect(await declined.ended).toMatchObject({ code: 0, text: expect.stringContaining("convoy run sums") });
  const accepted = rig.onTerminal("plan Add");
  accepted.child.stdin.write("n, typed too early\n");
  await accepted.answer(/Run it\?.*change: /, "y\n");
  expect((await accepted.ended).code).toBe(0);
  const { convoys } = await rig.ok("list", "--all");
  expect([convoys.length, await subjects(convoys[0].mol)]).toEqual([1, ["a"]]);
});

test("what can be known to fail is refused before a planner starts, and its question or Ctrl+C ends it", async () => {
  const { rig } = await repositoryRig();
  const fake = await steered(rig);
  const refusals = {
    usage: [[], ["prd.md"], ["x", "--yes", "--dry-run"]],
    file_error: [["--file", "none.md"]],
    unenforceable: [["x", "--agent", "fake", "--budget", "1"]],
  };
  for (const [code, lines] of Object.entries(refusals))
    for (const args of lines) expect((await rig.refused("plan", ...args)).code, args.join(" ")).toBe(code);
  expect(fake.starts).toEqual([]);

  const asking = rig.refused("plan", "Improve it", "--agent", "fake");
  const first = await fake.next();
  expect(JSON.parse((await first.sh("convoy plan x --json")).stdout).error.code).toBe("not_allowed");
  await first.done(JSON.stringify(planOf([], { question: "Improve what?" })));
  expect((await asking).message).toContain("Improve what?");
  const stopped = rig.start(["plan", "x", "--agent", "fake"]);
  const second = await fake.next();
  stopped.child.kill("SIGINT");
  await second.gone;
  expect([(await stopped.ended).code, fake.starts.length]).toEqual([130, 2]);
});

test("a plan may copy a step for each item of a list, and repeat one until it passes", async () => {
  const steps = [
    step("find", { kind: "study", files: [] }),
    step("fix", { title: "Fix {{item}}", needs: ["find"], files: ["{{item}}"], for_each: "find", until: "It is tidy" }),
  ];
  const { rig } = await planner(planOf(steps));
  await rig.ok("plan", "Tidy", "--dry-run");
  await rig.ok("pour", "sums");
  await rig.ok("claim", "find");
  expect((await rig.ok("done", "find", "--result", "a.js")).step).toMatchObject({ title: "Fix a.js", files: ["a.js"] });
  expect((await rig.ok("show", "fix.1.until")).step.description).toContain("It is tidy");
});
