import { describe, expect, test } from "vitest";
import { chain, formulaOf, independent, onAnyStore, onBothStores, rigOn } from "../support/rig.ts";
import { runToEnd, startRun, steered, steeredRig } from "../support/steering.ts";

const command = (id: string, run: string, more = {}) => ({ id, convoy: { run }, ...more });
const readers = (length: number) => independent(length).map((step) => ({ ...step, convoy: { readonly: true } }));
const AWKWARD = "-first line\n\"quotes\" 'too' $(touch pwned) ```fence``` 🚚\n\nlast line";

onBothStores("a run", (store) => {
  test("hands a result unchanged to each dependent's prompt, also across a gate, which it works around", async () => {
    const { rig, fake } = await steeredRig(store);
    const steps = [
      ...chain("design"),
      { id: "ok", type: "human", needs: ["design"] },
      { id: "build", needs: ["ok"], description: "Build {{what}}." },
      command("lint", "echo clean", { needs: ["design"] }),
    ];
    const mol = await rig.pour(steps, { description: "The goal.", vars: { what: "the export" } });
    const first = startRun(rig);
    const design = await fake.next();
    expect(design).toMatchObject({
      cwd: rig.dir,
      env: { CONVOY_MOL: mol, CONVOY_STEP: `${mol}.1`, CONVOY_STEP_KEY: "design", CONVOY_ATTEMPT: "1" },
    });
    await design.done(AWKWARD);
    expect(await first.result()).toMatchObject({
      code: 0,
      mol,
      verdict: "gated",
      attempts: 2,
      costUsd: null,
      branch: null,
    });
    expect(await rig.states()).toEqual({ design: "done", ok: "ready", build: "blocked", lint: "done" });

    expect((await rig.ok("approve", "ok", "--note", "Go on")).hint).toBe(`convoy run ${mol}`);
    const second = startRun(rig, mol);
    const build = await fake.next();
    for (const part of [AWKWARD, "Go on", "The goal.", "Build the export.", `convoy done ${mol}.3`])
      expect(build.prompt).toContain(part);
    await build.done();
    expect(await second.result()).toMatchObject({ code: 0, verdict: "complete", undone: [] });
    expect(rig.has("pwned")).toBe(false);
    if (store === "beads") expect((await rig.bdJson("show", mol))[0].status).toBe("closed");
  });

  test("holds its convoy: another is told that it is occupied, and wait that it is in hand", async () => {
    const { rig, fake } = await steeredRig(store);
    const mol = await rig.pour(chain("a"));
    const first = startRun(rig);
    const a = await fake.next();
    expect(await runToEnd(rig, "--strict")).toMatchObject({ code: 2, verdict: "occupied", attempts: 0 });
    expect(await rig.refused("claim", "a")).toMatchObject({ exit: 5, code: "held" });
    expect(await rig.refused("unclaim", "a", "--force")).toMatchObject({ exit: 5, hint: `convoy stop ${mol}` });
    await a.done();
    expect(await first.result()).toMatchObject({ verdict: "complete" });
    expect(fake.starts).toHaveLength(1);
  });
});

test("a step starts the moment its own needs close, not when a level has finished", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour([{ id: "slow" }, ...chain("quick", "after")].map((step) => ({ ...step, convoy: { readonly: true } })));
  const run = startRun(rig);
  const slow = await fake.next("slow");
  await (await fake.next("quick")).done();
  await (await fake.next("after")).done();
  await slow.done();
  expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 3 });
});

test("priority goes first, and then the longest remaining path", async () => {
  const rig = await rigOn();
  const steps = [{ id: "lone" }, ...chain("a", "b", "c"), { id: "urgent", priority: 0 }];
  await rig.pour(steps.map((step) => ({ ...step, convoy: { run: 'echo "$CONVOY_STEP_KEY" >> order' } })));
  expect(await runToEnd(rig, "--jobs", "1")).toMatchObject({ verdict: "complete", costUsd: 0 });
  expect(rig.read("order")).toBe("urgent\na\nb\nlone\nc\n");
});

describe("how many work at once", () => {
  test("--jobs bounds a run", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(readers(3));
    const run = startRun(rig, "--jobs", "2");
    const two = [await fake.next(), await fake.next()];
    expect(await rig.states()).toEqual({ s1: "in_progress", s2: "in_progress", s3: "ready" });
    await two[0].done();
    await (await fake.next("s3")).done();
    await two[1].done();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
  });

  test("max_concurrent bounds all runs together", async () => {
    const { rig, fake } = await steeredRig();
    rig.configure("max_concurrent = 2");
    const mols = [await rig.pour(readers(2)), await rig.pour([{ id: "late", convoy: { readonly: true } }])];
    const first = startRun(rig, mols[0]);
    const two = [await fake.next(), await fake.next()];
    const second = startRun(rig, mols[1]);
    await second.prints(/took/);
    expect(await rig.ok("status", mols[1])).toMatchObject({
      verdict: "unsettled",
      detail: expect.stringContaining("late is queued"),
    });
    const freedAt = Date.now();
    await two[0].done();
    const late = await fake.next("late");
    expect(late.at).toBeGreaterThan(freedAt);
    await Promise.all([late.done(), two[1].done()]);
    expect([await first.result(), await second.result()]).toMatchObject([
      { verdict: "complete" },
      { verdict: "complete" },
    ]);
  });

  test("agents that write take turns with each other and with commands, while readers overlap with them", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour([{ id: "w1" }, { id: "w2" }, ...readers(1), command("c", "echo ran")]);
    const run = startRun(rig);
    const w1 = await fake.next("w1");
    const reader = await fake.next("s1");
    expect(reader.env.CONVOY_ACCESS).toBe("readonly");
    await reader.done();
    await expect.poll(() => rig.states()).toEqual({ w1: "in_progress", w2: "ready", s1: "done", c: "ready" });
    await w1.done();
    await (await fake.next("w2")).done();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
  });
});

describe("several convoys", () => {
  test("go in the order given, and one that is gated or failed does not hold up the rest", async () => {
    const { rig, fake } = await steeredRig();
    const last = await rig.pour(chain("z"));
    const gated = await rig.pour([{ id: "ask", type: "human" }]);
    const failed = await rig.pour([command("broken", "echo why; exit 3"), { id: "never", needs: ["broken"] }]);
    const first = await rig.pour([command("warm", "true"), { id: "x", needs: ["warm"] }, { id: "y", needs: ["x"] }]);
    const run = startRun(rig, gated, failed, first, last);
    for (const key of ["x", "y", "z"]) {
      const worker = await fake.next();
      expect(worker.key).toBe(key);
      await worker.done();
    }
    expect(await run.result()).toMatchObject({ code: 1, verdicts: ["gated", "failed", "complete", "complete"] });
    expect(await runToEnd(rig, "--open")).toMatchObject({ code: 1, verdicts: ["gated", "failed"] });
  });

  test("one that left uncommitted edits keeps other writers and commands waiting, until they are committed", async () => {
    const { rig, fake } = await steeredRig();
    await rig.initGit();
    rig.write("mine.txt", "The user's own work keeps nobody waiting.");
    const editor = await rig.pour([{ id: "edit" }, { id: "ok", type: "human", needs: ["edit"] }]);
    const other = await rig.pour([command("look", "true"), { id: "write", needs: ["look"] }]);
    const run = startRun(rig, "--open");
    const edit = await fake.next("edit");
    await edit.sh("echo half > 'new file.txt'");
    await edit.done();
    const { molecules } = await run.result();
    expect(molecules).toMatchObject([
      { verdict: "gated" },
      {
        verdict: "waiting",
        detail: `${editor} is unfinished, and has uncommitted edits in the checkout: new file.txt`,
      },
    ]);
    expect(await rig.states(other)).toEqual({ look: "ready", write: "blocked" });

    await rig.sh("git add 'new file.txt' && git commit -qm keep");
    const again = startRun(rig, other);
    await (await fake.next("write")).done();
    expect(await again.result()).toMatchObject({ verdict: "complete" });
  });

  test("one that is damaged for a while is taken again by a following run, with what its worker had reported", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour(chain("a", "b"));
    const run = startRun(rig, "--open", "--follow");
    const a = await fake.next("a");
    await a.sh("convoy done --result kept");
    await rig.sh(`echo garbage >> .convoy/state/open/${mol}.jsonl`);
    await a.gone;
    await rig.sh(`sed '$d' .convoy/state/open/${mol}.jsonl > mended; mv mended .convoy/state/open/${mol}.jsonl`);
    expect((await fake.next("b")).prompt).toContain("kept");
    run.kill("SIGTERM");
    await run.ended;
  });

  test("a lock that stays taken for a while does not leave a run hanging", async () => {
    const { rig, fake } = await steeredRig();
    rig.env.CONVOY_LOCK_TIMEOUT = "0.2";
    await rig.pour([command("c", "true", { priority: 0 }), { id: "a" }]);
    const ticket = rig.write(".convoy/state/runs/lock/000-1-x.hold", "");
    const run = startRun(rig);
    await run.prints(/Trying again/);
    await rig.sh(`rm -f ${ticket}`);
    await (await fake.next()).done();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
  });

  test("a damaged one is stuck, and the others go on", async () => {
    const { rig, fake } = await steeredRig();
    const [damaged, sound] = [await rig.pour(chain("a")), await rig.pour(chain("b"))];
    const run = startRun(rig, damaged, sound);
    const a = await fake.next("a");
    await rig.sh(`echo garbage >> .convoy/state/open/${damaged}.jsonl`);
    await a.gone;
    await (await fake.next("b")).done();
    expect(await run.result()).toMatchObject({ code: 2, verdicts: ["stuck", "complete"] });
  });
});

test.each([
  ["continue", "done"],
  ["stop", "ready"],
])("on_failure = %s", async (on_failure, other) => {
  const rig = await rigOn();
  await rig.pour(
    [command("bad", "false", { priority: 0 }), command("after", "true", { needs: ["bad"] }), command("other", "true")],
    { convoy: { on_failure, jobs: 1 } },
  );
  expect(await runToEnd(rig)).toMatchObject({ code: 1, verdict: "failed", attempts: other === "done" ? 2 : 1 });
  expect(await rig.states()).toEqual({ bad: "failed", after: "blocked", other });
});

test("it stays for a timer and for GitHub", async () => {
  const rig = await rigOn();
  rig.write("../bin/gh", `#!/bin/sh\necho '{"state":"MERGED"}'\n`, 0o755);
  await rig.pour([
    command("a", "true", { gate: { type: "timer", timeout: "1s" } }),
    command("b", "true", { needs: ["a"], gate: { type: "gh:pr", id: "7" } }),
  ]);
  expect(await runToEnd(rig)).toMatchObject({ code: 0, verdict: "complete" });
});

test.each([
  ["gated", 0, 3, (rig) => rig.pour([{ id: "a", type: "human" }])],
  [
    "waiting",
    0,
    2,
    async (rig) => [await rig.pour([command("a", "true")]), await rig.ok("claim", "a", "--as", "bob")][0],
  ],
  [
    "failed",
    1,
    1,
    async (rig) => [await rig.pour([{ id: "a", type: "human" }]), await rig.ok("reject", "a", "--reason", "No")][0],
  ],
  ["stuck", 2, 2, async (rig) => (await rig.ok("cancel", await rig.pour(chain("a")), "--reason", "Dropped")).mol],
  ["complete", 0, 0, async (rig) => [await rig.pour(chain("a")), await rig.finish("a")][0]],
])("%s exits %i, and %i under --strict", async (verdict, plain, strict, arrange) => {
  const rig = await rigOn();
  const mol = await arrange(rig);
  expect(await runToEnd(rig, mol)).toMatchObject({ verdict, code: plain, attempts: 0 });
  expect(await runToEnd(rig, mol, "--strict")).toMatchObject({ verdict, code: strict });
});

test("a formula is poured once and then resumed, unless its variables differ or --new is given", async () => {
  const rig = await rigOn();
  const file = rig.write(
    "f.formula.json",
    formulaOf([command("a", "true"), { id: "ok", type: "human" }], { vars: { x: "1" } }),
  );
  const [first, twin] = await Promise.all([runToEnd(rig, file), runToEnd(rig, file)]);
  expect(twin.mol).toBe(first.mol);
  expect(await runToEnd(rig, file, "--var", "x=1")).toMatchObject({ mol: first.mol, verdict: "gated", attempts: 0 });
  expect(await runToEnd(rig, file, "--skip", "a")).toMatchObject({ code: 1, error: { code: "ambiguous" } });
  await runToEnd(rig, file, "--var", "x=2");
  await runToEnd(rig, file, "--new");
  expect((await rig.ok("list")).convoys).toHaveLength(3);
});

onAnyStore("two files with one name", (store) => {
  test("each resume their own convoy, and an edit of one stops the run", async () => {
    const rig = await rigOn(store);
    const gate = (id: string, description: string) => formulaOf([{ id, type: "human", description }]);
    const [one, two] = ["one", "two"].map((id) => rig.write(`${id}.json`, gate(id, "Ready?\n")));
    const first = await runToEnd(rig, one);
    expect((await runToEnd(rig, two)).mol).not.toBe(first.mol);
    const again = await runToEnd(rig, one);
    expect([again.mol, again.warnings]).toEqual([first.mol, undefined]);

    const edited = rig.write("edited.json", gate("one", "Really?"));
    expect((await runToEnd(rig, edited)).error.code).toBe("ambiguous");
    await runToEnd(rig, edited, "--new");
    expect((await runToEnd(rig, one)).mol).toBe(first.mol);
  });
});

describe("--follow", () => {
  test("goes on when the gate is answered, and a rework's worker gets the reason and its earlier result", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour([
      { id: "write" },
      { id: "ok", type: "human", needs: ["write"], convoy: { rework: "write" } },
      command("send", "true", { needs: ["ok"] }),
    ]);
    const run = startRun(rig, "--follow");
    await (await fake.next()).done("The first draft");
    expect((await rig.run("wait")).code).toBe(3);
    await rig.ok("reject", "ok", "--reason", "Shorter, please");
    const again = await fake.next();
    expect(again.prompt).toMatch(/sent back.*Shorter, please.*handed on before.*The first draft/s);
    await again.done();
    expect((await rig.run("wait")).code).toBe(3);
    expect((await rig.ok("approve", "ok")).hint).toBe(`convoy wait ${mol}`);
    expect(await run.result()).toMatchObject({ code: 0, verdict: "complete" });
  });

  test("stays for a gate beside a failure, and ends once only the failure is left", async () => {
    const rig = await rigOn();
    await rig.pour([command("bad", "false"), { id: "ok", type: "human" }, command("after", "true", { needs: ["ok"] })]);
    const run = startRun(rig, "--follow");
    await run.prints(/bad failed/);
    await rig.ok("approve", "ok");
    expect(await run.result()).toMatchObject({ code: 1, verdict: "failed" });
    expect(await rig.states()).toEqual({ bad: "failed", ok: "done", after: "done" });
  });

  test("with --open takes new convoys, and a failed one again once it is retried", async () => {
    const rig = await rigOn();
    const run = startRun(rig, "--open", "--follow");
    const mol = await rig.pour([command("a", "test -f fixed")]);
    await run.prints(/is failed/);
    expect((await rig.run("wait", mol)).code).toBe(2);
    rig.write("fixed", "");
    await rig.ok("retry", mol);
    await run.prints(/is complete/);
    await rig.ok("stop");
    expect(await run.result()).toMatchObject({ code: 0, verdicts: ["complete"], attempts: 2 });
  });
});

test("notify hears once of each gate, failure and completion, also across runs", async () => {
  const rig = await rigOn();
  rig.configure('notify = "cat >> heard"');
  const mol = await rig.pour([command("a", "test -f fixed"), { id: "ok", type: "human", title: "$(touch pwned)?" }]);
  await runToEnd(rig);
  await runToEnd(rig);
  rig.write("fixed", "");
  await rig.ok("retry");
  await rig.ok("approve", "ok");
  await runToEnd(rig);
  await runToEnd(rig);
  expect(
    rig
      .read("heard")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { event: "gate", mol, gate: { key: "ok", title: "$(touch pwned)?" } },
    { event: "failed", mol, step: { key: "a" }, hint: `convoy retry ${mol}.1` },
    { event: "complete", mol },
  ]);
  expect(rig.has("pwned")).toBe(false);
});

test("a stop does not wait for notify, and the next run sends what was missed", async () => {
  const rig = await rigOn();
  rig.configure('notify = "touch started; test -f mended || sleep 600; cat >> heard"');
  await rig.pour([{ id: "ok", type: "human" }]);
  const run = startRun(rig, "--follow");
  await expect.poll(() => rig.has("started")).toBe(true);
  await rig.ok("stop");
  expect((await run.result()).warnings).toEqual([expect.stringContaining("The notify command was ended")]);
  rig.write("mended", "");
  await runToEnd(rig);
  expect(rig.read("heard")).toContain('"event":"gate"');
});

describe("--agent-per molecule", () => {
  const loop = (times: number) =>
    `for i in $(seq ${times}); do convoy done "$(convoy next "$CONVOY_MOL" --claim | node -p 'JSON.parse(fs.readFileSync(0)).step.id')" --result ok; done`;

  test("one agent loops, is barred from the gate, and stops there at no cost", async () => {
    const { rig, fake } = await steeredRig();
    const mols = [
      await rig.pour([...chain("a", "b"), { id: "ok", type: "human", needs: ["b"] }]),
      await rig.pour(chain("c")),
    ];
    const run = startRun(rig, ...mols, "--agent-per", "molecule");
    const agent = await fake.next();
    expect(agent.prompt).toContain(`convoy next ${mols[0]} --claim`);
    await agent.sh(loop(2));
    for (const line of ["approve ok", "done ok --result yes", "claim ok", "skip ok --reason x"]) {
      expect(await agent.sh(`convoy ${line} --mol ${mols[0]}`), line).toMatchObject({ code: 5 });
    }
    expect(fake.starts).toHaveLength(1);
    await agent.exit();
    const second = await fake.next();
    await second.sh(loop(1));
    await second.exit();
    expect((await run.result()).molecules).toMatchObject([
      { verdict: "gated", attempts: 0 },
      { verdict: "complete", attempts: 1 },
    ]);
  });

  test("a convoy that arrives later is parked if its steps have limits of their own", async () => {
    const { rig, fake } = await steeredRig();
    const run = startRun(rig, "--open", "--follow", "--agent-per", "molecule");
    await expect.poll(async () => (await rig.ok("runs")).runs).toHaveLength(1);
    await rig.pour([{ id: "a", convoy: { readonly: true } }]);
    await run.prints(/is parked.*a sets readonly/);
    expect(fake.starts).toEqual([]);
  });

  test("a crash, a refusal to start and an exit with work left each cost one attempt of the convoy's", async () => {
    const { rig, fake } = await steeredRig();
    const mol = await rig.pour(chain("a", "b"));
    const run = startRun(rig, "--agent-per", "molecule", "--attempts", "3");
    const crasher = await fake.next();
    await crasher.sh("convoy claim a --as helper");
    process.kill(crasher.pid, "SIGKILL");
    await (await fake.next()).exit(2, { stderr: "unknown flag" });
    const quitter = await fake.next();
    expect(quitter.prompt).toContain("unknown flag");
    await quitter.sh(loop(1));
    await quitter.exit();
    expect(await run.result()).toMatchObject({
      code: 1,
      verdict: "failed",
      attempts: 3,
      hint: expect.stringContaining(`convoy retry ${mol}`),
    });
    expect(await rig.states()).toEqual({ a: "done", b: "ready" });
    expect((await rig.run("wait")).code).toBe(2);
    expect(await runToEnd(rig, "--agent-per", "molecule", "--attempts", "3")).toMatchObject({
      verdict: "failed",
      attempts: 0,
    });

    await rig.ok("retry");
    const fresh = startRun(rig, "--agent-per", "molecule", "--attempts", "3");
    const last = await fake.next();
    await last.sh(loop(1));
    await last.exit();
    expect(await fresh.result()).toMatchObject({ verdict: "complete" });
  });
});

test("a step's own agent and model win over the flags, and those over the formula's", async () => {
  const { rig, fake } = await steeredRig();
  const other = await steered(rig, "other");
  rig.configure('models = { fast = { fake = "f-1", other = "o-1" } }');
  const steps = [
    { id: "a" },
    {
      id: "g",
      needs: ["a"],
      convoy: { agent: "other", deny: ["rm"] },
      children: [{ id: "b", convoy: { deny: "curl" } }],
    },
    { id: "l", needs: ["g"], convoy: { model: "own" }, loop: { count: 1, body: [{ id: "c", title: "C" }] } },
  ];
  await rig.pour(steps, { convoy: { agent: "other", model: "slow", effort: "high" } });
  const run = startRun(rig, "--agent", "fake", "--model", "fast", "--allow", "publish");
  const seen = [];
  for (const agent of [fake, other, fake]) {
    const { env, done } = await agent.next();
    seen.push([
      env.CONVOY_MODEL,
      env.CONVOY_EFFORT,
      JSON.parse(env.CONVOY_DENY).filter((rule) => !/^git (?!push)/.test(rule)),
    ]);
    await done();
  }
  const builtIn = ["git push", "gh pr merge", "sudo", "doas", "pipe-to-shell"];
  expect(seen).toEqual([
    ["f-1", "high", builtIn],
    ["o-1", "high", [...builtIn, "rm", "curl"]],
    ["own", "high", builtIn],
  ]);
  expect(await run.result()).toMatchObject({ verdict: "complete" });
});
