import { readdirSync, readFileSync, statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { isRunning } from "../support/child.ts";
import { chain, onAnyStore, onBothStores, rigOn, SLOW, succeeded } from "../support/rig.ts";
import { runToEnd, startRun, steeredRig } from "../support/steering.ts";

const onLinux = describe.skipIf(process.platform !== "linux");

/** Each in a way that escapes one sign of belonging: the group, the parent, the environment, SIGTERM. */
async function leaveStrays(worker) {
  const quiet = ">/dev/null 2>&1 </dev/null & echo $!";
  const { stdout } = await worker.sh(
    [`sleep 600 ${quiet}`, `setsid sleep 600 ${quiet}`, `env -i setsid "$(command -v sleep)" 600 ${quiet}`].join("\n"),
  );
  const pids = stdout.trim().split("\n").map(Number);
  expect(pids.map(isRunning)).toEqual([true, true, true]);
  return pids;
}

onLinux("nothing that a worker started outlives it", () => {
  test("when it ends well, and nothing else is signalled", async () => {
    const { rig, fake } = await steeredRig();
    const bystander = rig.spawn("sleep", ["600"]);
    await rig.pour(chain("a", "b"));
    const run = startRun(rig);
    const a = await fake.next();
    const strays = await leaveStrays(a);
    await a.done();
    const b = await fake.next();
    expect(strays.filter(isRunning)).toEqual([]);
    await b.done();
    await run.ended;
    expect(isRunning(bystander.pid)).toBe(true);
  });

  test.each(["SIGINT", "SIGTERM", "SIGHUP"])(
    "on %s, which gives its step back at no cost and exits 130",
    async (signal) => {
      const { rig, fake } = await steeredRig();
      await rig.pour(chain("a"));
      const run = startRun(rig, "--attempts", "1");
      const a = await fake.next();
      const strays = await leaveStrays(a);
      run.kill(signal);
      expect(await run.result()).toMatchObject({ code: 130, verdict: "stopped", attempts: 0 });
      expect([a.pid, ...strays].filter(isRunning)).toEqual([]);
      expect(await rig.ok("status")).toMatchObject({
        verdict: "stuck",
        reason: "stopped",
        steps: [{ state: "ready", left: { why: "stopped" } }],
      });
    },
  );

  test("on a second Ctrl+C, which does not wait for one that ignores the first", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(chain("a"));
    const run = startRun(rig);
    const a = await fake.next();
    const strays = await leaveStrays(a);
    await a.tell({ ignoreSignals: true });
    run.kill("SIGINT");
    expect(await a.hear()).toEqual({ signal: "SIGTERM" });
    run.kill("SIGINT");
    expect((await run.ended).code).toBe(130);
    await expect.poll(() => [a.pid, ...strays].filter(isRunning)).toEqual([]);
    expect(await rig.states()).toEqual({ a: "ready" });
  });

  test("on convoy stop, even if it ignores being asked, while the run goes on with other convoys", async () => {
    const { rig, fake } = await steeredRig();
    const mols = [await rig.pour(chain("a")), await rig.pour(chain("b"))];
    const run = startRun(rig, ...mols);
    const a = await fake.next();
    await a.tell({ ignoreSignals: true });
    expect(await rig.ok("stop", mols[0])).toMatchObject({ molecules: [{ mol: mols[0], verdict: "stopped" }] });
    expect(isRunning(a.pid)).toBe(false);
    await (await fake.next("b")).done();
    expect(await run.result()).toMatchObject({ code: 0, verdicts: ["stopped", "complete"] });
  });
});

onBothStores("after kill -9 of a run", (store) => {
  test("its convoys read as stuck, even one that was only queued, and the next run ends its orphans and resumes", async () => {
    const { rig, fake } = await steeredRig(store);
    const mols = [await rig.pour(chain("a")), await rig.pour(chain("b"))];
    const first = startRun(rig, ...mols, "--attempts", "1");
    const a = await fake.next("a");
    const strays = process.platform === "linux" ? await leaveStrays(a) : [];
    const waiter = rig.start(["wait", mols[1], "--json"]);
    await waiter.prints(/Waiting on/);
    first.kill();
    process.kill(a.pid, "SIGKILL");
    expect(await waiter.ended).toMatchObject({
      code: 2,
      json: { molecules: [{ reason: "abandoned", hint: `convoy run ${mols[1]}` }] },
    });
    expect((await rig.run("status", mols[0])).stdout).toMatch(/stale claim.*died/s);
    expect((await rig.ok("runs")).runs).toMatchObject([{ state: "died" }]);
    if (store === "local") expect((await rig.run("doctor")).stdout).toContain(`convoy stop ${mols[0]}`);
    expect(strays.slice(1).filter(isRunning)).toEqual(strays.slice(1));

    const second = startRun(rig, ...mols, "--attempts", "1");
    const resumed = await fake.next("a");
    expect(strays.filter(isRunning)).toEqual([]);
    expect(resumed.prompt).toContain("An earlier attempt at this step was cut short");
    await resumed.done();
    await (await fake.next("b")).done();
    expect(await second.result()).toMatchObject({ verdicts: ["complete", "complete"] });
  });

  test("a result that was reported is stored by the next, and the step is not done again", async () => {
    const { rig, fake } = await steeredRig(store);
    await rig.pour(chain("a"));
    const first = startRun(rig);
    const a = await fake.next();
    await a.sh("convoy done --result 'Hours of work'");
    first.kill();
    await first.ended;
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete", attempts: 0 });
    expect((await rig.ok("show", "a")).step.result).toBe("Hours of work");
    expect(fake.starts).toHaveLength(1);
  });
});

describe("after kill -9 of a run", () => {
  test("a step is offered to nobody while its worker still lives", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(chain("a"));
    const run = startRun(rig);
    const a = await fake.next();
    // Its watcher would end it within seconds. Stopped, neither moves.
    process.kill(-a.pid, "SIGSTOP");
    run.kill();
    await run.ended;
    expect(await rig.refused("claim", "a")).toMatchObject({ code: "held" });
    expect((await rig.run("wait")).code).toBe(2);
    process.kill(-a.pid, "SIGCONT");
    await a.gone;
    await expect.poll(() => rig.states()).toEqual({ a: "ready" });
    expect(await rig.ok("stop")).toMatchObject({ orphans: 1 });
  });

  test("a report on inputs that have changed since goes to the history", async () => {
    const { rig, fake } = await steeredRig();
    await rig.pour(chain("a", "b"));
    await rig.finish("a");
    const first = startRun(rig);
    const b = await fake.next();
    await b.sh("convoy done --result 'On the old input'");
    first.kill();
    await expect.poll(() => rig.states()).toEqual({ a: "done", b: "ready" });
    await rig.ok("reopen", "a", "--reason", "Wrong");
    await rig.ok("done", "a", "--result", "A new input");
    const second = startRun(rig);
    await (await fake.next()).done("On the new input");
    await second.ended;
    expect(await rig.ok("show", "b")).toMatchObject({
      step: { result: "On the new input" },
      history: expect.arrayContaining([expect.objectContaining({ result: "On the old input" })]),
    });
  });
});

onAnyStore("--detach", (store) => {
  test("run, wait (3), approve, run, wait (0) works after each starting shell has closed", async () => {
    const { rig, fake } = await steeredRig(store);
    const mol = await rig.pour([{ id: "a" }, { id: "ok", type: "human", needs: ["a"] }, { id: "b", needs: ["ok"] }]);
    const fromAShellThatCloses = async () => {
      const shell = rig.spawn("/bin/sh", ["-c", `convoy run ${mol} --detach; kill -HUP 0`], { detached: true });
      return (await shell.ended).stdout.trim();
    };
    const id = await fromAShellThatCloses();
    expect((await rig.ok("runs")).runs).toMatchObject([{ run: id, state: "running", molecules: [{ mol }] }]);
    const gated = rig.run("wait", mol);
    await (await fake.next("a")).done();
    expect((await gated).code).toBe(3);
    await rig.ok("approve", "ok");
    expect(await fromAShellThatCloses()).toMatch(/^run-\w+$/);
    const complete = rig.run("wait", mol);
    await (await fake.next("b")).done();
    expect((await complete).code).toBe(0);
    await expect.poll(async () => (await rig.ok("runs")).runs.map(({ state }) => state)).toEqual(["ended", "ended"]);
  });
});

test("--detach refuses what a run would, and stop ends a detached run", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour(chain("a"));
  expect(await rig.refused("run", "--detach", "--agent", "claude")).toMatchObject({
    exit: 1,
    code: "agent_unavailable",
  });
  expect((await rig.ok("runs")).runs).toEqual([]);
  const { run } = await rig.ok("run", "--detach");
  const a = await fake.next();
  expect(await rig.ok("stop", run)).toMatchObject({ run, molecules: [{ verdict: "stopped" }] });
  expect(isRunning(a.pid)).toBe(false);
  expect((await rig.run("wait")).code).toBe(2);
  expect((await rig.run("stop")).stdout).toBe("No run is at work there.\n");
});

test("a run on another host stands until stop --force, which stores what it had reported, and takes the rest from it", async () => {
  const { rig, fake } = await steeredRig();
  const mol = await rig.pour([{ id: "a" }, { id: "b", convoy: { readonly: true } }]);
  const run = startRun(rig);
  const [a, b] = [await fake.next("a"), await fake.next("b")];
  await b.sh("convoy done --result 'In time'");
  run.kill("SIGSTOP");
  const [{ run: id }] = (await rig.ok("runs")).runs;
  succeeded(
    await rig.sh(
      `cd .convoy/state; for f in open/${mol}.jsonl runs/${id}/run.json; do sed 's/"host":"[^"]*"/"host":"elsewhere"/g' $f > x; mv x $f; done`,
    ),
  );
  expect(await rig.refused("stop", mol)).toMatchObject({
    exit: 5,
    hint: expect.stringContaining(`convoy stop ${mol} --force`),
  });
  await rig.ok("stop", mol, "--force");
  expect(await rig.states()).toEqual({ a: "ready", b: "done" });
  await rig.ok("done", "a", "--result", "By someone else");
  run.kill("SIGCONT");
  await run.ended;
  expect(isRunning(a.pid)).toBe(false);
  expect((await rig.ok("show", "a")).step.result).toBe("By someone else");
});

test("a worker that ignores a stop still ends if the run is then killed", async () => {
  const { rig, fake } = await steeredRig();
  await rig.pour(chain("a"));
  const run = startRun(rig);
  const a = await fake.next();
  await a.tell({ ignoreSignals: true });
  run.kill("SIGTERM");
  expect(await a.hear()).toEqual({ signal: "SIGTERM" });
  run.kill();
  await a.gone;
});

test("a command that is signalled just before its run, as at a shutdown, is given back and not failed", async () => {
  const rig = await rigOn();
  await rig.pour([{ id: "a", convoy: { run: "kill -TERM $PPID $$" } }]);
  expect(await runToEnd(rig)).toMatchObject({ code: 130, verdict: "stopped" });
});

test("a command that waits for all its children ends, and git clean -fdx takes no convoy or log", async () => {
  const rig = await rigOn();
  await rig.initGit();
  await rig.pour(chain("finished"));
  await rig.finish("finished");
  await rig.pour([
    { id: "a", convoy: { run: "git clean -fdxq; exec perl -e 'fork or exit; 1 while wait != -1'" } },
    { id: "b", needs: ["a"], convoy: { run: "echo '<answer>'" } },
  ]);
  expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
  expect((await rig.ok("list", "--all")).convoys).toHaveLength(2);
  expect((await rig.ok("logs", "a")).entries).toHaveLength(2);
  expect(succeeded(await rig.sh("git clean -fdxq; git add -A; git status --porcelain")).stdout).toBe("");
});

onLinux("a worker that prints 1 GB", SLOW, () => {
  test.each([
    ["in short lines", "yes | head -c 1000000000"],
    ["as one line", "head -c 1000000000 /dev/zero | tr '\\0' x >&2"],
  ])("%s leaves the run under 200 MB, and the log under 20 MB with its end", async (_name, flood) => {
    const rig = await rigOn();
    rig.configure(
      `agents.loud.command = ["sh", "-c", ${JSON.stringify(`${flood}; echo; echo the very end >&2; convoy done --result ok`)}]`,
    );
    await rig.pour([{ id: "a" }, { id: "hold", type: "human", needs: ["a"] }]);
    const run = startRun(rig, "--follow");
    await run.prints(/waits for a person/);
    expect(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${run.pid}/status`, "utf8"))[1]) * 1024).toBeLessThan(
      200e6,
    );
    const [{ log }] = (await rig.ok("logs", "a")).entries;
    expect(statSync(log).size).toBeLessThan(20e6);
    expect(readFileSync(log, "utf8").slice(16e6 - 3e6)).toMatch(
      /convoy left out 9\d\d,\d{3},\d{3} bytes.*the very end/s,
    );
    await rig.ok("stop");
    expect(readdirSync(rig.top).filter((name) => name.startsWith("convoy-"))).toEqual([]);
  });
});
