import { expect, test } from "vitest";
import { isSlight, verdictIn } from "../../src/core/review.ts";
import { isolated, steeredRepository } from "../support/repository.ts";
import { formulaOf, onBothStores, rigOn } from "../support/rig.ts";
import { runToEnd, startRun, steered } from "../support/steering.ts";

async function reviewed(review: string, store: "local" | "beads" = "local", more = {}) {
  const repository = await steeredRepository({}, store);
  const mol = await repository.rig.pour([{ id: "a", description: "Make a.txt" }], isolated({ review, ...more }));
  const next = async (role: string) => {
    const start = await repository.fake.next();
    expect(start.env.CONVOY_ROLE).toBe(role);
    return start;
  };
  const work = async (script: string) => {
    const worker = await next("work");
    await worker.sh(script);
    await worker.done();
    return worker;
  };
  const judge = async (words: string) => {
    const reviewer = await next("review");
    await reviewer.done(words);
    return reviewer;
  };
  const checks = async () =>
    (await repository.rig.ok("show", "a")).checks.map(({ name, status }) => `${name} ${status}`);
  return { ...repository, mol, next, work, judge, checks };
}

onBothStores("a review", (store) => {
  test("that blocks costs an attempt and merges nothing, and the next attempt gets its findings", async () => {
    const { rig, git, mol, work, judge, subjects, checks } = await reviewed("fast", store);
    const run = startRun(rig);
    await work("echo wrong > a.txt");
    const reviewer = await judge("BLOCK: a.txt:1 says wrong");
    expect(reviewer.env.CONVOY_ACCESS).toBe("readonly");
    expect(reviewer.prompt).toMatch(/Make a\.txt.*a result.*^\+wrong$/ms);
    const repair = await work(`git rev-list --count main..convoy/${mol} > a.txt`);
    expect(repair.env.CONVOY_ATTEMPT).toBe("2");
    expect(repair.prompt).toContain("a.txt:1 says wrong");
    expect((await judge("PASS: it is right")).prompt).toContain("a.txt:1 says wrong");
    expect(await run.result()).toMatchObject({ code: 0, verdict: "complete", attempts: 2 });
    expect([await subjects(mol), await git(`show convoy/${mol}:a.txt`), await checks()]).toEqual([
      ["a"],
      "0",
      ["review (fast) passed"],
    ]);
    expect((await rig.ok("report")).total).toMatchObject({ attempts: 2, unpriced: 4 });
  });
});

test("with no verdict nothing is merged and no attempt is spent, and a later run needs no worker", async () => {
  const { rig, fake, mol, next, work, judge, subjects } = await reviewed("fast");
  let run = startRun(rig);
  await work("echo x > a.txt");
  await (await next("review")).exit(0, { stdout: "PASS" });
  await judge("Looks good to me");
  expect(await run.result()).toMatchObject({
    verdict: "parked",
    attempts: 0,
    detail: expect.stringContaining("no verdict"),
  });

  run = startRun(rig);
  const meddler = await next("review");
  await meddler.sh("echo mended > a.txt");
  await meddler.done("PASS");
  const second = await next("review");
  expect((await second.sh("cat a.txt")).stdout).toBe("x\n");
  await second.sh("convoy fail --reason PASS");
  await second.exit();
  expect([(await run.result()).verdict, await subjects(mol)]).toEqual(["parked", []]);

  run = startRun(rig);
  await (await next("review")).exit(75, { stderr: `resetAt=${new Date().toISOString()}` });
  await judge("PASS");
  expect([(await run.result()).verdict, await subjects(mol), fake.starts.length]).toEqual(["complete", ["a"], 7]);
});

test("a panel takes the majority of three, from the reviewers in turn", async () => {
  const { rig, next, work, judge, checks } = await reviewed("panel", "local", { reviewers: ["fake:one", "two#high"] });
  const run = startRun(rig);
  await work("echo x > a.txt");
  const panel = [await judge("BLOCK: first"), await judge("PASS"), await judge("BLOCK: third")];
  expect(panel.map(({ env }) => [env.CONVOY_MODEL, env.CONVOY_EFFORT])).toEqual([
    ["one", undefined],
    ["two", "high"],
    ["one", undefined],
  ]);
  expect((await work("echo y > a.txt")).prompt).toMatch(/first.*third/s);
  await judge("PASS");
  await judge("BLOCK: alone");
  await (await next("review")).exit(1);
  await judge("PASS");
  expect((await run.result()).verdict).toBe("complete");
  expect(await checks()).toEqual(["review (panel, 2 for and 1 against) passed"]);
});

test("auto reads no small change, but does a sensitive one, and one that shrank after a block", async () => {
  const { rig, work, judge, checks } = await reviewed("auto");
  let run = startRun(rig);
  await work("seq 10 > a.txt");
  expect([(await run.result()).verdict, await checks()]).toEqual([
    "complete",
    ["review (small change, not read) passed"],
  ]);

  await rig.ok("reopen", "a", "--reason", "More");
  run = startRun(rig);
  await work("mkdir auth; echo x > auth/x");
  await judge("BLOCK: no");
  await work("rm -r auth; echo x > b.txt");
  await judge("PASS");
  expect([(await run.result()).verdict, await checks()]).toEqual(["complete", ["review (auto) passed"]]);
});

test("what is small, what is sensitive and what is a verdict", () => {
  const slight = (path: string, lines = 1) => isSlight([{ path, lines }]);
  const sensitive = [
    "src/userAuth.ts",
    "db/migrations/1.rb",
    ".github/workflows/ci.yml",
    "web/package.json",
    "yarn.lock",
    "OAuthClient.java",
  ];
  expect(sensitive.filter((path) => slight(path))).toEqual([]);
  expect(["AUTHORS", "src/author.ts", "src/block.ts"].filter((path) => !slight(path))).toEqual([]);
  expect([
    slight("a", 11),
    isSlight([{ path: "a.png" }]),
    isSlight([..."abc"].map((path) => ({ path, lines: 1 }))),
  ]).toEqual([false, false, false]);
  const verdicts = { PASS: true, "**PASS**: fine": true, "Verdict: PASS\nFine": true, "BLOCKED - no": false };
  for (const [text, passes] of Object.entries(verdicts)) expect(verdictIn(text)?.passes, text).toBe(passes);
  expect(
    ["", "Pass the tests first", "PASS or BLOCK?", "PASSWORD leaks", "I would not PASS", "PASS/BLOCK"].filter(
      verdictIn,
    ),
  ).toEqual([]);
});

test("done in the loop is reviewed too, and is refused if no reviewer can be had", async () => {
  const { rig, mol, judge, subjects } = await reviewed("fast");
  const { worktree, step } = await rig.ok("claim", "a");
  expect(step.review).toBe("fast");
  await rig.sh("echo x > a.txt", { cwd: worktree });
  const blocked = rig.refused("done", "a", "--result", "Made it");
  await judge("BLOCK: not so");
  expect(await blocked).toMatchObject({ exit: 6, code: "check_failed", message: expect.stringContaining("not so") });
  await rig.ok("set", "a", "reviewers=codex");
  expect(await rig.refused("done", "a")).toMatchObject({
    code: "agent_unavailable",
    message: expect.stringContaining("codex is not installed"),
  });
  await rig.ok("set", "a", "reviewers=");
  const passed = rig.ok("done", "a");
  await judge("PASS");
  expect([(await passed).state, await subjects(mol)]).toEqual(["complete", ["a"]]);
  expect((await rig.ok("report")).models.map(({ agent }) => agent)).toContain("fake");
});

test.each(["SIGINT", "SIGKILL"])(
  "after %s during a review the reviewer is gone, and only the review is done again",
  async (signal) => {
    const { rig, git, mol, next, work, judge } = await reviewed("fast");
    const first = startRun(rig);
    await work("echo x > a.txt");
    const reviewer = await next("review");
    await reviewer.sh("echo meddled > a.txt");
    first.child.kill(signal);
    await Promise.all([first.ended, reviewer.gone]);
    const run = startRun(rig);
    await judge("PASS");
    expect([(await run.result()).verdict, await git(`show convoy/${mol}:a.txt`)]).toEqual(["complete", "x"]);
  },
);

test("a review that could not be kept is refused before anything starts", async () => {
  const { rig, fake } = await reviewed("fast", "local", { reviewers: ["codex"] });
  expect((await runToEnd(rig)).error.code).toBe("agent_unavailable");
  expect((await runToEnd(rig, "--agent-per", "molecule")).error.code).toBe("unenforceable");
  const file = rig.write("f.json", formulaOf([{ id: "a", convoy: { review: "auto" } }]));
  expect((await rig.refused("pour", file)).message).toContain("needs worktrees");
  const plain = await rig.pour([{ id: "a" }]);
  expect((await rig.refused("set", plain, "review=fast")).message).toContain("needs worktrees");
  expect(fake.starts).toEqual([]);
});

test("the config's review is frozen at the pour, and only for steps whose agents write", async () => {
  const rig = await rigOn();
  await steered(rig);
  await rig.initGit();
  rig.write(".convoy/config.toml", 'review = "panel"');
  const steps = [
    { id: "a" },
    { id: "b", convoy: { readonly: true } },
    { id: "c", convoy: { run: "true" } },
    { id: "d", convoy: { review: "none" } },
  ];
  await rig.pour(steps, isolated());
  rig.write(".convoy/config.toml", 'review = "none"');
  const [{ steps: planned }] = (await rig.ok("run", "--dry-run")).molecules;
  expect(planned.map(({ review }) => review)).toEqual(["panel", undefined, undefined, undefined]);
});
