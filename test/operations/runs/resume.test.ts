import { expect, test } from "vitest";
import { chain, rigOn } from "../../support/rig.ts";
import { runToEnd, startRun, steered, steeredRig } from "../../support/steering.ts";

const resuming = (rig, ...args: string[]) => rig.start(["resume", "--json", ...args]);

test("it goes on with the newest unfinished run's agent and flags, and requeues its failed steps but no rejected gate", async () => {
  const { rig, fake } = await steeredRig();
  const other = await steered(rig, "other");
  const failing = [{ id: "a", convoy: { run: "test -f mended" } }];
  const older = await rig.pour(failing);
  await runToEnd(rig, older);
  const mol = await rig.pour([...chain("a"), { id: "ok", type: "human" }]);
  await rig.ok("reject", "ok", "--mol", mol, "--reason", "no");
  const run = startRun(rig, mol, "--agent", "other", "--attempts", "1", "--allow", "git push");
  await (await other.next()).exit(1);
  expect((await run.result()).hint).toBe(`convoy retry ${mol} && convoy resume ${mol}`);

  const { stdout } = await rig.run("resume", "--dry-run");
  expect(stdout).toMatch(
    new RegExp(`--agent other --allow 'git push' --attempts 1 --retry-delay 0.*\n +${mol} +test +requeues a\n`),
  );
  expect((await rig.states(mol)).a).toBe("failed");
  const resumed = resuming(rig);
  const worker = await other.next();
  expect(worker.prompt).toContain("attempt 1 of 1");
  await worker.done();
  await resumed.ended;
  expect([await rig.states(mol), fake.starts]).toEqual([{ a: "done", ok: "failed" }, []]);

  rig.write("mended", "");
  expect((await resuming(rig, older).ended).json.molecules).toMatchObject([{ mol: older, verdict: "complete" }]);
});

test("a budget is what is left after a kill, and is not given twice", async () => {
  const rig = await rigOn();
  const fake = await steered(rig, "fake", 'kind = "codex"');
  rig.env.CODEX_API_KEY = "made-up";
  rig.configure("prices.fake = { input = 1, output = 10 }");
  const [first, second] = [await rig.pour(chain("a")), await rig.pour(chain("a"))];
  const spend = async (usd: number) => {
    const worker = await fake.next();
    await worker.print({ type: "turn.completed", usage: { input_tokens: usd * 1e6, output_tokens: 0 } });
    return worker;
  };
  const left = async (mol: string) => (await rig.ok("resume", mol, "--dry-run")).options.budgetUsd;
  const run = startRun(rig, first, second, "--budget", "5", "--jobs", "1");
  const killed = await spend(2);
  await expect.poll(async () => (await rig.run("logs", "--raw")).stdout).toContain("turn.completed");
  run.kill();
  await killed.exit();
  await expect.poll(() => left(first).catch(() => undefined)).toBe(3);
  expect((await rig.ok("status", first)).hint).toBe(`convoy resume ${first}`);

  const resumed = resuming(rig, first);
  const worker = await spend(2.5);
  expect((await rig.refused("resume", second)).message).toContain("may yet spend all that is left");
  await worker.done();
  await resumed.ended;
  expect(await left(second)).toBe(0.5);
  const last = resuming(rig, second);
  await (await spend(0.5)).exit(1);
  await last.ended;
  expect(await rig.refused("resume")).toMatchObject({
    message: expect.stringContaining("is spent"),
    hint: `convoy resume ${second} --budget AMOUNT`,
  });
});

test("with nothing to go on with, it names the command that starts a run", async () => {
  const rig = await rigOn();
  const mol = await rig.pour(chain("a"));
  for (const args of [[], [mol]]) expect((await rig.refused("resume", ...args)).hint).toBe(`convoy run ${mol}`);
});
