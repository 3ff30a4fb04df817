import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { chain, independent, rigOn } from "../../support/rig.ts";
import { runToEnd, startRun, steered, steeredRig } from "../../support/steering.ts";

/** The steered agent, taken for a CLI that tells its tokens: 1,000,000 of input cost a dollar. */
async function pricedRig() {
  const rig = await rigOn();
  const fake = await steered(rig, "fake", 'kind = "codex"');
  rig.env.CODEX_API_KEY = "made-up";
  rig.configure("prices.fake = { input = 1, output = 10 }");
  const spend = (worker, usd: number) =>
    worker.print({
      type: "turn.completed",
      usage: { input_tokens: usd * 1e6, cached_input_tokens: 0, output_tokens: 0 },
    });
  return { rig, fake, spend };
}

describe("a budget", () => {
  test("of a step holds across restarts, until it is raised", async () => {
    const { rig, fake, spend } = await pricedRig();
    const mol = await rig.pour([{ id: "a", convoy: { step_budget: 1 } }]);
    const run = startRun(rig);
    for (const usd of [0.75, 0.25]) {
      const worker = await fake.next();
      await spend(worker, usd);
      await worker.exit(1);
    }
    const parked = {
      verdict: "parked",
      detail: "the step_budget of a is spent: $1.00 of $1.00",
      hint: `convoy set ${mol}.1 step_budget=AMOUNT && convoy run ${mol}`,
    };
    expect(await run.result()).toMatchObject({ ...parked, code: 0, costUsd: 1, estimated: true });
    expect(await runToEnd(rig)).toMatchObject({ ...parked, costUsd: 0 });
    await rig.ok("set", "a", "step_budget=1.50");
    const raised = startRun(rig);
    await (await fake.next()).done();
    expect(await raised.result()).toMatchObject({ verdict: "complete" });
  });

  test("of a convoy counts what a killed run's worker had spent, and --budget only this run", async () => {
    const { rig, fake, spend } = await pricedRig();
    await rig.pour(chain("a", "b", "c"), { convoy: { convoy_budget: 3 } });
    const killed = startRun(rig);
    const orphan = await fake.next();
    await spend(orphan, 1);
    await expect.poll(async () => (await rig.run("logs", "--raw")).stdout).toContain("turn.completed");
    killed.kill();
    await killed.ended;

    for (const [flags, detail] of [
      [["--budget", "1"], "the run's budget is spent: $1.00 of $1.00"],
      [[], "the convoy_budget is spent: $3.00 of $3.00"],
    ]) {
      const run = startRun(rig, ...flags);
      const worker = await fake.next();
      await spend(worker, 1);
      await worker.done();
      expect(await run.result()).toMatchObject({ verdict: "parked", detail });
    }
    expect(await rig.states()).toEqual({ a: "done", b: "done", c: "ready" });
  });

  test("is spent by attempts that end without telling any tokens, at what their events imply", async () => {
    const { rig, fake } = await pricedRig();
    await rig.pour([{ id: "a", convoy: { step_budget: 1 } }]);
    const run = startRun(rig);
    const worker = await fake.next();
    const item = { id: "1", type: "command_execution", command: "make", aggregated_output: "x".repeat(30_000) };
    await worker.print(
      ...Array.from({ length: 20 }, () => [
        { type: "item.started", item },
        { type: "item.completed", item },
      ]).flat(),
    );
    await worker.exit(137);
    const { costUsd, ...result } = await run.result();
    expect(result).toMatchObject({
      verdict: "parked",
      estimated: true,
      detail: expect.stringContaining("step_budget"),
    });
    // Twenty calls of the model, on a context that grows from 15,000 tokens by 10,000 each time.
    expect(costUsd).toBeCloseTo(2.2, 1);
  });

  test.each([
    ["its price", "prices.fake = { input = 1, output = 10 }", 4.8],
    ["the highest price", "", 2],
  ])("holds across a crash of the run, which charges each message once at %s", async (_name, price, left) => {
    const rig = await rigOn();
    const fake = await steered(rig, "fake", 'kind = "claude"');
    rig.configure(price);
    await rig.pour([{ id: "a", convoy: { step_budget: 5 } }]);
    const start = async () => {
      const run = startRun(rig);
      // This start only asks whether it is signed in.
      await (await fake.next()).exit();
      return { run, worker: await fake.next("a") };
    };
    const { run, worker } = await start();
    const message = { id: "m1", content: [{ type: "text", text: "working" }], usage: { input_tokens: 200_000 } };
    await worker.print({ type: "assistant", message }, { type: "assistant", message }, { type: "the-end" });
    await expect.poll(async () => (await rig.run("logs", "--raw")).stdout).toContain("the-end");
    run.kill();
    await run.ended;
    expect((await start()).worker.argv).toContain(`--max-budget-usd=${left.toFixed(6)}`);
  });

  test("is shared out among workers that run side by side", async () => {
    const rig = await rigOn();
    const fake = await steered(rig, "fake", 'kind = "claude"');
    await rig.pour(independent(2).map((step) => ({ ...step, convoy: { readonly: true } })));
    const run = startRun(rig, "--budget", "4");
    // This start only asks whether it is signed in.
    await (await fake.next()).exit();
    const cap = ({ argv }) => Number(argv.find((arg) => arg.startsWith("--max-budget-usd=")).split("=")[1]);
    const [s1, s2] = [await fake.next("s1"), await fake.next("s2")];
    expect([cap(s1), cap(s2)]).toEqual([2, 2]);
    await s1.print({ type: "result", subtype: "error_max_budget_usd", total_cost_usd: 2 });
    await s1.exit(1);
    await s2.print({ type: "result", subtype: "success", total_cost_usd: 0.5 });
    await s2.done();
    const again = await fake.next("s1");
    expect([cap(again), again.env.CONVOY_ATTEMPT]).toEqual([1.5, "1"]);
    await again.done();
    expect(await run.result()).toMatchObject({ verdict: "complete", costUsd: 2.5 });
  });
});

test("report totals by step, model and run, marks estimates, has the loop's times, and keeps text as text in CSV", async () => {
  const { rig, fake, spend } = await pricedRig();
  const steps = [
    { id: "a", title: '=HYPERLINK("x"), too', convoy: { model: "small" } },
    { id: "b", needs: ["a"], convoy: { model: "large" } },
    { id: "c", needs: ["b"], convoy: { run: "true" } },
    { id: "byhand" },
  ];
  await rig.pour(steps);
  await rig.ok("claim", "byhand", "--as", "ada");
  await rig.ok("done", "byhand", "--as", "ada", "--result", "ok");
  const run = startRun(rig);
  for (const [usd, code] of [
    [0.5, 1],
    [0.25, 0],
    [2, 0],
  ]) {
    const worker = await fake.next();
    await spend(worker, usd);
    await (code ? worker.exit(code) : worker.done());
  }
  const { run: id } = await run.result();

  const report = await rig.ok("report");
  expect(report).toMatchObject({
    steps: [
      { key: "a", attempts: 2, costUsd: 0.75, estimated: true, inputTokens: 750_000 },
      { key: "b", costUsd: 2 },
      { key: "c", costUsd: 0 },
      { key: "byhand", costUsd: null, by: ["ada"] },
    ],
    models: [
      { model: "small", costUsd: 0.75 },
      { model: "large", costUsd: 2 },
      { agent: "command" },
      { agent: "ada", model: null },
    ],
    runs: [
      { run: id, attempts: 4, costUsd: 2.75 },
      { run: "(loop)", attempts: 1 },
    ],
    total: { attempts: 5, costUsd: 2.75, unpriced: 1 },
  });
  expect(report.steps.map(({ seconds }) => seconds > 0)).toEqual([true, true, true, true]);
  expect((await rig.ok("report", id)).total).toEqual({ ...report.runs[0], run: undefined });
  expect((await rig.run("report")).stdout).toMatch(
    /^a +2 .* ~\$0.75 +fake small\n.*^total +5 .* ~\$2.75\+\n~ is an estimate/ms,
  );
  expect((await rig.run("report", "--csv")).stdout).toMatch(
    /^by,mol,id,key,title,.*\nstep,.*,a,"'=HYPERLINK\(""x""\), too",done,fake small,,,2,[\d.]+,750000,0,0,0.75,true,0\n/,
  );
});

test("each attempt's prompt, log and outcome are kept beside a ledger, with keys masked and escapes made harmless", async () => {
  const { rig, fake } = await steeredRig();
  rig.env.SERVICE_API_KEY = 'hunter2"hunter2';
  const token = `ghp_${"A1b2".repeat(9)}`;
  await rig.pour([{ id: "a", description: `Use ${token}.` }]);
  const run = startRun(rig, "--verbose");
  const first = await fake.next();
  expect(first.prompt).toContain("Use [masked].");
  await first.tell({ stdout: 'the key is hunter2"' });
  await first.exit(1, {
    stdout: "hunter2\n\x1b]0;title\x07\n",
    stderr: `https://me:s3cret@host/ Bearer ${"x".repeat(20)} ${token}\n`,
  });
  const second = await fake.next();
  const following = rig.start(["logs", "a", "-f"]);
  await second.tell({ stdout: "working on it\n" });
  await following.prints(/│ working on it/);
  await second.done();
  const { run: id, stderr } = await run.result();

  const { stdout } = await following.ended;
  expect(stdout).toMatch(
    /a started.*│ the key is \[masked\]\n.*a failed, attempt 1 of 4.*a started \(fake, attempt 2 of 4\).*✓ a/s,
  );
  expect(stderr).toContain("a │ the key is [masked]");
  expect(stdout + stderr).not.toContain("\x1b");
  expect((await rig.run("logs", "a", "--raw")).stdout).toContain("\x1b]0;title\x07\n");
  expect((await rig.sh(`grep -rlE 'hunter2|s3cret|xxxxxxxx|ghp_' .convoy/state/runs || true`)).stdout).toBe("");
  expect(JSON.stringify(await rig.ok("show", "a").then(({ history }) => history))).not.toContain("s3cret");

  const ledger = rig
    .read(`.convoy/state/runs/${id}/ledger.jsonl`)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(ledger.map(({ event, outcome }) => outcome ?? event).join(" ")).toBe(
    "run_started convoy_taken attempt_started failed attempt_started done convoy_left run_ended",
  );
  const folder = dirname((await rig.ok("logs", "a")).entries[0].log);
  expect(readFileSync(join(folder, "prompt.md"), "utf8")).toContain("Use [masked].");
  expect(JSON.parse(readFileSync(join(folder, "outcome.json"), "utf8"))).toMatchObject({
    ending: { is: "failed" },
    usage: { agent: "fake" },
  });
});

describe("what a run prints", () => {
  const steps = [
    { id: "build", convoy: { run: "echo compiling; echo no such file >&2; exit 2" } },
    { id: "ship", needs: ["build"], convoy: { run: "true" } },
  ];

  test("in a pipe is plain lines, then a summary of what is not done, why, and what to type", async () => {
    const rig = await rigOn();
    const mol = await rig.pour(steps);
    const { stdout, stderr } = await rig.run("run");
    expect(stdout).toBe(
      `${mol}  test  failed\n  ✗ build  The command exited with 2.\n    │ compiling\n    │ no such file\n    convoy logs ${mol}.1\n  · ship  waits for build\nnext: convoy retry ${mol} && convoy run ${mol}\n`,
    );
    expect(stderr).toMatch(/^[\d:]+ run-\w+ took .*\n[\d:]+ ◐ build started \(command\)\n[\d:]+ ✗ build failed .*\n$/);
    await rig.ok("retry");
    expect(await rig.run("run", "--quiet")).toMatchObject({ code: 1, stdout, stderr: "" });
  });

  test("on a terminal has a live row for each step, with its time and cost", async () => {
    const { rig, fake, spend } = await pricedRig();
    await rig.pour(chain("build"));
    const terminal = rig.onTerminal("run", { NO_COLOR: "1" });
    const worker = await fake.next();
    await spend(worker, 0.5);
    await terminal.prints(/ {2}◐ build {2}[\d.]+s, ~\$0.50 {2}fake/);
    await worker.done();
    expect((await terminal.ended).stdout).toMatch(
      /✓ build \([\d.]+s, ~\$0.50\).*complete: 1 step done {2}\(~\$0.50\)\s+result: convoy show \S+\s*$/s,
    );
  });
});
