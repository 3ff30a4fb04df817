import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { checking, claimed, isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, succeeded } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

// A step is done only if its work is on the branch, and nothing that it left elsewhere is lost.

describe("an ignored file", () => {
  const files = { ".gitignore": "build/\nlib/\n*.log\nnode_modules\n" };

  test("is hidden from the checks, as are an empty folder and a link, until it is added", async () => {
    const { a, landed } = await claimed({
      ...checking("test -f build/x", "test -d empty", "test -e node_modules"),
      files,
    });
    await a.sh("mkdir build empty; echo x > build/x; ln -s ~ node_modules");
    const { error } = await a.done();
    expect(error.checks.map(({ status }) => status)).toEqual(["failed", "failed", "failed"]);
    expect(error.message).toContain("git add -f");
    await a.sh("git add -f build/x; touch empty/.keep; rm node_modules; mkdir node_modules");
    await a.done();
    expect(await landed()).toBe("build/x\nempty/.keep");
  });

  test("that looks written sends the step back, and output is kept in a folder that is named", async () => {
    const { rig, a } = await claimed({ ...checking("mkdir -p lib; echo $$ > lib/made.js"), files });
    await a.sh(
      "mkdir -p lib build src/build; touch main.sh; echo x | tee lib/util.sh lib/made.js src/build/plan.js build/out.js run.log",
    );
    expect((await a.done()).error.message).toContain("would not land: lib/util.sh, src/build/plan.js.");
    await a.sh("git add -f lib/util.sh src");
    const [, folder] = /kept in (\S+):/.exec((await a.done()).warnings.at(-1));
    expect([existsSync(a.worktree), existsSync(`${folder}/build/out.js`)]).toEqual([false, true]);
    expect((await rig.ok("clean")).kept).toMatchObject([{ kind: "set-aside", name: folder }]);
    await rig.ok("clean", "--force");
    expect(existsSync(folder)).toBe(false);
  });

  test("of setup's that the agent changed is made afresh for the checks, and comes back after a crash", async () => {
    const { steps, settings } = checking("grep -q fresh build/x; [ -f ~/armed ] && rm ~/armed && kill -9 $PPID; true");
    const { a } = await claimed({
      steps,
      settings: { ...settings, setup: "mkdir -p build; echo fresh > build/x" },
      files,
    });
    await a.sh("touch a ~/armed; echo mine | tee build/x own.log; convoy done a --as a --result ok || true");
    const { state, warnings } = await a.done();
    expect([state, warnings]).toEqual([
      "complete",
      [expect.stringContaining("never ended"), expect.stringContaining("own.log")],
    ]);
  });
});

test("checks see the work as committed, and the agent gets its own HEAD and index back", async () => {
  const { a } = await claimed(checking('test -z "$(git status --porcelain)"; git ls-files | grep -x new', "false"));
  const state = "git symbolic-ref HEAD; git log --oneline; git status --porcelain";
  const before = await a.sh(`touch new; ${state}`);
  expect((await a.done()).error.checks.map(({ status }) => status)).toEqual(["passed", "failed"]);
  expect(await a.sh(state)).toBe(before);
});

describe("under run", () => {
  async function secondPrompt(script: string, result = "ok") {
    const repository = await steeredRepository();
    const { rig, fake } = repository;
    await rig.pour(chain("a"), isolated());
    const run = startRun(rig);
    const first = await fake.next();
    expect(await first.sh(script)).toMatchObject({ code: 0 });
    await first.done(result);
    const second = await Promise.race([fake.next(), run.ended.then(() => undefined)]);
    return { ...repository, run, second, prompt: second?.prompt };
  }

  test.each([
    ["the user's checkout", 'touch "$CONVOY_WORKSPACE/new.txt"', "ok", "from which nothing lands: new.txt"],
    [
      "it, beside work of its own",
      'touch own "$CONVOY_WORKSPACE/new.txt"',
      "Added `new.txt`.",
      "nothing lands: new.txt",
    ],
    [
      "a stash",
      "touch own; echo x > README.md; git stash -q",
      "ok",
      "left work in a stash, and its files lack that: README.md",
    ],
    [
      "a branch that it left",
      "git switch -qc side; touch x; git add x; git commit -qm x; git switch -q -",
      "ok",
      "the branch side",
    ],
    ["another worktree", "touch own; git worktree add -q --detach ~/other; touch ~/other/x", "ok", "home/other (x)"],
    [
      "another repository",
      "git clone -q . ~/copy; cd ~/copy; touch x; git add x; git commit -qm x",
      "ok",
      "home/copy (the commit",
    ],
  ])("work in %s is named, and the step goes back", async (_name, script, result, told) => {
    expect((await secondPrompt(script, result)).prompt).toContain(told);
  });

  test("what the user edits meanwhile is not held against a step, and one that changed nothing is in the summary", async () => {
    const { rig, fake } = await steeredRepository();
    await rig.pour(chain("a", "b"), isolated());
    const run = rig.start(["run"]);
    const first = await fake.next();
    rig.write("mine.txt", "");
    await first.sh("touch a");
    await first.done();
    await (await fake.next()).done();
    expect((await run.ended).stdout).toMatch(/complete: 2 steps done\n +changed nothing: b\n/);
  });
});

test("a worktree is found again after its repository has moved, or its .git file was deleted", async () => {
  const { rig, a, mol } = await claimed();
  await a.sh("touch a; rm .git");
  const moved = `cd ..; mv project moved; mkdir project; cd moved; convoy done a --as a --result ok >&2; git diff --name-only main convoy/${mol}`;
  expect((await rig.sh(moved)).stdout).toBe("a\n");
});

test("a result whose worktree was deleted does not close its step by being repeated", async () => {
  const { rig, a } = await claimed();
  await a.sh('touch a; rm -rf "$PWD"');
  expect((await a.done()).error.message).toContain("Its worktree was missing");
  expect((await rig.refused("done", "a", "--as", "a")).message).toContain("Do the step again");
});

test("no dry run writes anything, and what was mended after a crash is kept", async () => {
  const { rig, git } = await repositoryRig({ "package.json": '{"scripts":{"test":"true"}}', ".gitignore": ".env" });
  const { settings } = checking("[ -f ~/once ] || { pwd > ~/once; kill -9 $PPID; }");
  await rig.pour([{ id: "a", convoy: { run: "echo agent > a", checks: ["*"] } }], isolated(settings));
  expect((await rig.run("run")).signal).toBe("SIGKILL");
  await rig.sh("touch .env; cd $(cat ~/once); echo mended | tee a mine");
  const everything = async () => (await rig.sh("find . ~ -type f -exec cksum {} + | sort; find . ~ | sort")).stdout;
  const before = await everything();
  for (const line of ["clean", "clean --force", "run", "check --init", "pour ../formula-1.json"]) {
    succeeded(await rig.run(...line.split(" "), "--dry-run"));
    expect(await everything(), line).toBe(before);
  }
  const { warnings } = await runToEnd(rig);
  expect(await git(`show ${/refs\/\S+\w/.exec(warnings.join())}:mine`)).toBe("mended");
});
