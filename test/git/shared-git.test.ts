import { expect, test } from "vitest";
import { claimed, isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, succeeded } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

// Worktrees share the user's config, hooks, stash and branches.

const PREPARE = `git config alias.co checkout; git config --add multi.key 1; git config --add multi.key 2; git branch old; git branch feature; git tag -am v1 v1
  echo 'exit 0' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push; echo stashed > README.md; git stash -q`;
const SHARED = `git config --list | sort; git stash list --format='%H %gs'; ls -l .git/hooks | cut -c1-10; cat .git/hooks/*
  git for-each-ref refs/heads refs/tags | grep -v refs/heads/convoy`;

test.each([
  [
    "config",
    "git config user.name Bot; git config --global x.y z; git config --unset-all multi.key; git remote add up /x; git sparse-checkout set x",
    "git config",
  ],
  ["hooks", "cd $(git rev-parse --git-path hooks); echo 'exit 1' | tee pre-commit pre-push", "git hooks"],
  ["tags", "git tag -d v1", "your tag v1"],
  ["stash", "git stash clear", "git stash"],
  [
    "branches",
    "git branch -D old; git branch new; git co -q feature; git add a; git commit -qm a; git update-ref refs/heads/main HEAD",
    "branch main",
  ],
])("what a worker does to the %s is put back, and said", async (_name, script, told) => {
  const { rig, git, fake } = await steeredRepository();
  const before = succeeded(await rig.sh(`${PREPARE}; ${SHARED}`)).stdout;
  const mol = await rig.pour(chain("a"), isolated());
  const run = startRun(rig, "--attempts", "1");
  const worker = await fake.next();
  expect(await worker.sh(`set -e; touch a; ${script}`)).toMatchObject({ code: 0 });
  await worker.done();
  expect(await run.result()).toMatchObject({
    verdict: "complete",
    warnings: expect.arrayContaining([expect.stringContaining(told)]),
  });
  expect((await rig.sh(SHARED)).stdout).toBe(before);
  expect(await git(`log --format=%an --name-only main..convoy/${mol}`)).toBe(`${await git("config user.name")}\n\na`);
});

test("what the user does meanwhile stays, also where the worker names the same things", async () => {
  const { rig, fake } = await steeredRepository();
  await rig.sh(PREPARE);
  await rig.pour(chain("a"), isolated());
  const run = startRun(rig);
  const worker = await fake.next();
  await worker.sh("git config user.name Bot; touch x; git stash -u; git stash pop");
  const mine = `git config user.name Me; git branch -D old; git switch -q feature; git commit -q --allow-empty -m mine; git switch -q main
    git branch -u feature; git stash drop -q; echo again > README.md; git stash -q; git commit -q --allow-empty -m more`;
  const before = succeeded(await rig.sh(`${mine}; ${SHARED}`)).stdout.replace(/^(?:Deleted|branch) .*\n/gm, "");
  await worker.sh(
    "git config user.name; git checkout feature README.md; git rebase main; git branch --list old; git stash list; touch a",
  );
  await worker.done();
  expect((await run.result()).verdict).toBe("complete");
  expect((await rig.sh(SHARED)).stdout).toBe(before);
});

test("the next run puts back what the worker of a killed one changed", async () => {
  const { rig, git } = await repositoryRig();
  const run = "[ -f ~/once ] || { touch ~/once; git config core.hooksPath /dev/null; kill -9 $PPID; }";
  await rig.pour([{ id: "a", convoy: { run } }], isolated());
  await rig.run("run");
  expect(await git("config core.hooksPath")).toBe("/dev/null");
  await runToEnd(rig);
  expect(await git("config --list")).not.toContain("hookspath");
});

test("what a command step leaves in a stash is named", async () => {
  const { rig } = await repositoryRig();
  await rig.pour([{ id: "a", convoy: { run: "touch left; git stash -qu" } }], { convoy: { isolation: "worktree" } });
  expect((await rig.ok("run")).warnings).toContainEqual(expect.stringMatching(/a stash.*left\. git stash apply/));
});

test("two agents that pop each other's stash each get their own work back", async () => {
  const { a, enter, git, landed } = await claimed({ steps: [{ id: "a" }, { id: "b" }] });
  const b = await enter("b");
  await a.sh("echo a > a; git stash -qu");
  await b.sh("echo b > b; git stash -qu");
  for (const each of [a, b]) await each.sh("git stash pop -q");
  const { message } = (await a.done()).error;
  expect(message).toContain("held work of another's");
  await a.sh(/git stash apply \S+/.exec(message)[0]);
  await a.done();
  expect([await landed(), await git("stash list")]).toEqual(["a", ""]);
  expect((await b.done()).error.message).toContain("its files lack that: b");
});
