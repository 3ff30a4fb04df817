import { expect, test } from "vitest";
import { isolated, steeredRepository } from "../support/repository.ts";
import { onBothStores, rigOn, rulesOn } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

const polish = (until) => [
  { id: "polish", convoy: { until }, children: [{ id: "edit" }, { id: "tidy", needs: ["edit"] }] },
  { id: "end", needs: ["polish"] },
];

onBothStores("until", (store) => {
  test("a reviewer's findings start the next round, and running out of rounds is a failure", async () => {
    const rig = await rulesOn(store);
    await rig.pour(polish({ review: "It reads well", max: 2 }));
    await rig.finish("polish.edit", "polish.tidy");
    expect((await rig.ok("next")).step).toMatchObject({
      readonly: true,
      description: expect.stringContaining("It reads well"),
    });
    expect(await rig.refused("done", "polish.until", "--result", "Looks fine")).toMatchObject({ code: "check_failed" });
    expect(await rig.ok("done", "polish.until", "--result", "BLOCK: too long")).toMatchObject({
      step: { key: "polish.edit" },
      inputs: [{ source: "rework", result: "Round 1 of 2 did not pass. BLOCK: too long" }],
    });

    await rig.finish("polish.edit", "polish.tidy");
    await rig.refused("done", "polish.until", "--result", "BLOCK: still");
    expect(await rig.states()).toMatchObject({ polish: "blocked", "polish.until": "failed", end: "blocked" });
    await rig.ok("retry", "polish.until");
    expect((await rig.ok("done", "polish.until", "--result", "PASS: fine")).step.key).toBe("end");
  });
});

test.each([
  ["a check", { check: "two" }],
  ["a command", { run: "echo round $CONVOY_ROUND | tee junk; test -e two" }],
])("with worktrees, %s judges each round on the branch", async (_, until) => {
  const { rig, fake, git } = await steeredRepository();
  const checks = [{ name: "two", run: "echo round 1; test -e two", blocking: false }];
  const mol = await rig.pour([{ id: "a", convoy: { until, files: ["one", "two"] } }], isolated({ checks }));
  const run = startRun(rig);
  const first = await fake.next("a.work");
  await first.sh("touch one");
  await first.done();
  const second = await fake.next("a.work");
  expect(second.prompt).toMatch(/Round 1 of 3 did not pass.*round 1/s);
  await second.sh("touch two");
  await second.done();
  expect([(await run.result()).verdict, await git(`diff --name-only main convoy/${mol}`)]).toEqual([
    "complete",
    "one\ntwo",
  ]);
});

test("a run stops at max, and a judge that cannot start costs no round", async () => {
  const rig = await rigOn();
  for (const [run, rounds] of [
    ["false", 4],
    ["no-such-program", 1],
  ]) {
    rig.write("rounds", "");
    const mol = await rig.pour([{ id: "a", convoy: { run: "printf x >> rounds", until: { run, max: 4 } } }]);
    expect([(await runToEnd(rig, mol)).verdict, rig.read("rounds").length]).toEqual(["failed", rounds]);
  }
});

test("each copy has rounds of its own, and has them all again after a rework", async () => {
  const rig = await rulesOn();
  await rig.pour([{ id: "list" }, { id: "fix", convoy: { for_each: "list", until: "review" } }]);
  await rig.ok("done", "list", "--result", "a\nb");
  await rig.finish("fix.1.work", "fix.2.work");
  await rig.ok("done", "fix.1.until", "--result", "BLOCK: no");
  await rig.ok("done", "fix.2.until", "--result", "PASS: yes");
  expect(await rig.states()).toMatchObject({ "fix.1.work": "ready", "fix.2": "done" });
  await rig.finish("fix.1.work");
  await rig.ok("done", "fix.1.until", "--result", "PASS: now");
  expect((await rig.ok("show", "fix.1.until")).step.round).toBe(2);
  await rig.ok("reopen", "fix.1", "--reason", "Again");
  expect((await rig.ok("show", "fix.1.until")).step.round).toBe(1);
});
