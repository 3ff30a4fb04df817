import { expect, test } from "vitest";
import { isSlight, verdictIn } from "../../src/core/policy/review.ts";
import { isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { formulaOf, onAnyStore, rigOn } from "../support/rig.ts";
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

onAnyStore("a review", (store) => {
  test("that blocks costs an attempt and merges nothing, and the next attempt gets its findings", async () => {
    const { rig, git, mol, work, judge, subjects, checks } = await reviewed("fast", store);
    const run = startRun(rig);
    await work("echo wrong > a.txt; echo '* -diff' > .gitattributes");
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

test("votes outlast a run, and a block counts though its reviewer left a file", async () => {
  const { rig, next, work, judge } = await reviewed("panel");
  let run = startRun(rig);
  await work("echo x > a.txt");
  const untidy = await next("review");
  await untidy.sh("touch coverage.txt");
  await untidy.done("BLOCK: first");
  await judge("PASS");
  await next("review");
  run.child.kill("SIGINT");
  await run.ended;
  run = startRun(rig, "--attempts", "1");
  await judge("BLOCK: third");
  expect(await run.result()).toMatchObject({
    verdict: "failed",
    undone: [{ why: expect.stringMatching(/first.*third/s) }],
  });
});

test("a reviewer that stays at its limit parks the step", async () => {
  const { rig } = await repositoryRig();
  const script =
    "echo $CONVOY_ROLE >> $CONVOY_WORKSPACE/../starts; [ $CONVOY_ROLE = work ] && exec convoy done --result ok; echo resetAt=2020-01-01T00:00:00Z >&2; exit 75";
  rig.configure(`agents.own.command = ["sh", "-c", "${script}"]`);
  await rig.pour([{ id: "a" }], isolated({ review: "fast" }));
  expect(await runToEnd(rig)).toMatchObject({ verdict: "parked", detail: expect.stringContaining("after 10 waits") });
  expect(rig.read("../starts")).toBe(`work\n${"review\n".repeat(11)}`);
});

test("the repair of a conflict is reviewed, though it ends in the very files that passed", async () => {
  const { rig, fake } = await steeredRepository();
  await rig.pour([{ id: "a", convoy: { review: "none" } }, { id: "b" }], isolated({ review: "fast" }));
  const run = startRun(rig, "--attempts", "1");
  const [a, b] = [await fake.next("a"), await fake.next("b")];
  for (const worker of [a, b]) await worker.sh("echo $CONVOY_STEP_KEY > both");
  await a.done();
  await run.prints(/✓ a/);
  await b.done();
  await (await fake.next("b")).done("PASS");
  const repair = await fake.next("b");
  await repair.sh("echo b > both");
  await repair.done();
  const reviewer = await fake.next("b");
  expect(reviewer.prompt).toContain("-a\n+b");
  await reviewer.done("BLOCK: it drops a");
  expect((await run.result()).verdict).toBe("failed");
});

test("commits that an agent put on the convoy's branch itself hold the step, until they are taken off", async () => {
  const { rig, work, judge, subjects, mol } = await reviewed("fast");
  let run = startRun(rig);
  await work('echo x > a.txt; git add -A; git commit -qm mine; git branch -f "$CONVOY_BRANCH"');
  const { verdict, detail, hint } = await run.result();
  expect([verdict, detail]).toEqual(["parked", expect.stringContaining("never checked")]);
  await rig.sh(/git branch -f \S+ \w+/.exec(hint)[0]);
  run = startRun(rig);
  expect((await judge("PASS")).prompt).toContain("+x");
  expect([(await run.result()).verdict, await subjects(mol)]).toEqual(["complete", ["mine"]]);
});

test("auto reads no small change, but does a sensitive one, and one that shrank after a block", async () => {
  const { rig, work, judge, checks } = await reviewed("auto");
  let run = startRun(rig);
  await work("seq 10 > a.txt");
  expect([(await run.result()).verdict, await checks()]).toEqual([
    "complete",
    ["review (none needed for so small a change) passed"],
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
  const slight = (path: string, more = {}, patch = "") => isSlight([{ path, added: 1, removed: 0, ...more }], patch);
  const sensitive = [
    "src/userAuth.ts",
    "db/migrations/1.rb",
    ".github/workflows/ci.yml",
    "web/package.json",
    "yarn.lock",
    "OAuthClient.java",
    "vitest.config.ts",
  ];
  expect(sensitive.filter((path) => slight(path))).toEqual([]);
  expect(["AUTHORS", "src/author.ts", "src/block.ts", "a.test.js"].filter((path) => !slight(path))).toEqual([]);
  const patches = [
    "x".repeat(7000),
    "Binary files a and b differ",
    "deleted file mode 100644",
    "new file mode 120000",
    "old mode 100644",
  ];
  expect(patches.filter((patch) => slight("a", {}, patch))).toEqual([]);
  expect([slight("a", { added: 11 }), slight("a.test.js", { removed: 1 }), isSlight([], "")]).toEqual([
    false,
    false,
    false,
  ]);
  const verdicts = {
    PASS: true,
    "**PASS**: fine": true,
    "Verdict: PASS\nFine": true,
    "BLOCKED - no": false,
    "Block: x": false,
    "A bug. BLOCK: x": false,
    "PASS: no. BLOCK: x": false,
  };
  for (const [text, passes] of Object.entries(verdicts)) expect(verdictIn(text)?.passes, text).toBe(passes);
  expect(
    [
      "",
      "Pass the tests first",
      "PASS or BLOCK?",
      "PASSWORD leaks",
      "I would not PASS",
      "PASS/BLOCK",
      "PASS: <what you checked>",
    ].filter(verdictIn),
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
  // The same diff is heard again once, and only with new words.
  expect((await rig.refused("done", "a")).message).toContain("not so");
  const appealed = rig.refused("done", "a", "--result", "It is so");
  await judge("BLOCK: still not");
  await appealed;
  expect((await rig.refused("done", "a", "--result", "Really")).message).toContain("still not");
  await rig.sh("echo y > a.txt", { cwd: worktree });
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
