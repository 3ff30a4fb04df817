import { describe, expect, test } from "vitest";
import { checking, claimed, isolated, repositoryRig } from "../support/repository.ts";
import { chain, succeeded } from "../support/rig.ts";
import { runToEnd, startRun, steered } from "../support/steering.ts";

// What real repositories have, and what people and agents do to them halfway.

describe("work that a commit cannot hold is never dropped", () => {
  const SUBMODULE =
    "git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib";
  test.each([
    [
      "a repository of its own",
      {},
      "git init -q app; touch app/x; git -C app add x; git -C app commit -qm x",
      "Remove app/.git",
    ],
    ["one with no commit", {}, "git init -q app; touch app/x", "Remove app/.git"],
    ["an edit in a submodule", { prepare: SUBMODULE }, "touch lib/fix", "inside the submodule lib"],
    [
      "a commit in one",
      { prepare: SUBMODULE },
      "git -C lib commit -q --allow-empty -m fix",
      "inside the submodule lib",
    ],
    ["a file where one belongs", { prepare: SUBMODULE }, "rm lib/.git; touch lib/fix", "inside the submodule lib"],
  ])("%s", async (_name, given, script, message) => {
    const { rig, a, mol } = await claimed(given);
    await a.sh(script);
    expect((await a.done()).error.message).toContain(message);
    await rig.ok("cancel", mol, "--reason", "Dropped");
    expect((await rig.ok("clean")).removed).toEqual([]);
  });
});

test("files that git was told not to look at, outside a sparse checkout, renamed with an old secret, or oddly named all land", async () => {
  const files = { "x/one": "1", "y/two": "2", "old.js": `t = 'ghp_${"A1b2".repeat(9)}'` };
  const { a, git, mol } = await claimed({ files, prepare: "git sparse-checkout set x" });
  await a.sh(
    "git update-index --assume-unchanged x/one; git update-index --skip-worktree y/two; echo 3 | tee -a x/one y/two 'new\nline'; mv old.js new.js",
  );
  expect(await a.done()).toMatchObject({ state: "complete" });
  expect((await git(`diff -z --name-only main convoy/${mol}`)).split("\0")).toEqual([
    "new\nline",
    "new.js",
    "x/one",
    "y/two",
    "",
  ]);
});

test("line ends that were never normalised are not a read-only step's change", async () => {
  const prepare = "echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm attributes";
  const { a } = await claimed({
    steps: [{ id: "a", convoy: { readonly: true } }],
    files: { "win.txt": "a\r\nb\r\n" },
    prepare,
  });
  await a.sh("touch win.txt");
  expect(await a.done()).toMatchObject({ state: "complete" });
});

describe("checks judge the files that would land", () => {
  test("even after one that rewrites them, whose build the next can still use", async () => {
    const { a } = await claimed(checking("echo good > a; touch built", "test -f built", "grep -q good a"));
    await a.sh("echo bad > a");
    const { error, warnings } = await a.done();
    expect(error.checks.map(({ status }) => status)).toEqual(["passed", "passed", "failed"]);
    expect([warnings[0], await a.sh("cat a; ls")]).toEqual([
      expect.stringContaining("were put back: built"),
      "bad\nREADME.md\na\n",
    ]);
  });

  test("and what one left, when its done was killed or it was run alone, is not committed unseen", async () => {
    const { a, landed } = await claimed(checking("touch junk; [ -f ~/armed ] && rm ~/armed && kill -9 $PPID; true"));
    expect(await a.sh("touch a; convoy check >/dev/null; ls")).toBe("README.md\na\n");
    await a.sh("touch ~/armed; convoy done a --as a --result ok || true");
    expect((await a.done()).error.message).toContain("have changed since they began: junk");
    await a.sh("rm junk");
    await a.done();
    expect(await landed()).toBe("a");
  });

  test("and what a check made before convoy check was interrupted does not stay to land", async () => {
    const { rig, a } = await claimed(checking("touch junk; kill -INT $PPID; sleep 600"));
    const { code, json } = await rig.start(["check", "--json"], { cwd: a.worktree }).ended;
    expect([code, json.error.code, json.warnings]).toEqual([130, "interrupted", [expect.stringContaining("junk")]]);
    expect(await a.sh("git status --porcelain")).toBe("");
  });

  test("and a file that appears during convoy check is kept, in a place that it names", async () => {
    const { rig, a } = await claimed(checking("touch ~/checking; until [ -e ~/written ]; do sleep 0.02; done"));
    const check = rig.start(["check", "--json"], { cwd: a.worktree });
    await expect.poll(() => rig.has("../home/checking")).toBe(true);
    await a.sh("mkdir notes; echo mine > notes/new.md; touch ~/written");
    const { ok, warnings } = (await check.ended).json;
    expect([ok, warnings]).toEqual([true, [expect.stringContaining("notes/new.md")]]);
    await a.sh(/To bring them back: (.*)/.exec(warnings[0])[1]);
    expect(await a.sh("cat notes/new.md")).toBe("mine\n");
  });

  test("with setup's changes to tracked files still in place after a merge", async () => {
    const { settings } = checking("grep -q local README.md");
    const steps = [{ id: "a" }, { id: "b", convoy: { checks: ["*"] } }];
    const { a, enter, landed } = await claimed({ steps, settings: { ...settings, setup: "echo local >> README.md" } });
    const b = await enter("b");
    await Promise.all([a.sh("touch a"), b.sh("touch b")]);
    await a.done();
    expect(await b.done()).toMatchObject({ state: "complete" });
    expect(await landed()).toBe("a\nb");
  });
});

test("a step that a worker adds keeps to that worker's files and tools", async () => {
  const { rig, subjects } = await repositoryRig();
  const limits = { files: ["docs"], tools: ["Edit"] };
  const agent = await steered(rig);
  const mol = await rig.pour([{ id: "group", convoy: limits, children: [{ id: "a" }] }], isolated());
  const run = startRun(rig, "--attempts", "1");
  const first = await agent.next();
  await first.sh("mkdir docs; touch docs/a; convoy add Look --key look --needs group.a");
  await first.sh("convoy add More --key more --needs look");
  await first.done();
  await (await agent.next("look")).done();
  const added = await agent.next("more");
  await added.sh("touch docs/b outside");
  await added.done();
  expect(await run.result()).toMatchObject({ verdict: "failed", detail: expect.stringContaining("changed outside") });
  expect((await rig.ok("show", "more")).step.settings).toEqual(limits);
  expect(await subjects(mol)).toEqual(["group.a"]);
});

test("a conflict with no markers is told, also one that is found at a claim, and so is work that then vanishes", async () => {
  const { rig, a, enter } = await claimed({ steps: [{ id: "a" }, { id: "b" }], files: { "i.bin": "\0" } });
  await (await enter("b")).sh("printf '\\0b' > i.bin");
  await a.sh("printf '\\0a' > i.bin");
  await a.done();
  await rig.ok("unclaim", "b", "--as", "b");
  const b = await enter("b");
  const { message } = (await b.done()).error;
  expect(message).toContain("No markers can show it in i.bin");
  expect((await b.done()).error.message).toContain("none of its work is left");
  await b.sh(`${/git checkout \w{40} --/.exec(message)[0]} i.bin`);
  expect((await b.done()).commit).toMatch(/^\w{40}$/);
});

describe("the branch", () => {
  async function halfway() {
    const given = await claimed({ steps: chain("a", "b") });
    await given.a.sh("echo a > README.md");
    await given.a.done();
    const b = await given.enter("b");
    await b.sh("touch b");
    return { ...given, b };
  }

  test("can be deleted while a step is held", async () => {
    const { git, mol, b, landed } = await halfway();
    await git(`branch -qD convoy/${mol}`);
    expect(await b.done()).toMatchObject({ state: "complete" });
    expect(await landed()).toBe("README.md\nb");
  });

  test("that was squashed into its base and deleted starts again from there", async () => {
    const { rig, a, enter, mol } = await claimed({ steps: chain("a", "b") });
    await a.sh("echo a > README.md");
    await a.done();
    await rig.sh(
      `git merge --squash convoy/${mol}; git commit -m a; git branch -D convoy/${mol}; echo later > README.md; git commit -am later`,
    );
    expect(await (await enter("b")).sh("cat README.md")).toBe("later\n");
  });

  test("that was rewound does not get the dropped step back unasked, and is not complete without it", async () => {
    const { rig, git, mol, b, landed } = await halfway();
    await git(`branch -f convoy/${mol} main`);
    const { state, hint } = await b.done();
    expect([state, await landed()]).toEqual(["blocked", "b"]);
    expect(await runToEnd(rig, mol)).toMatchObject({ code: 2, detail: `the work of a is no longer on convoy/${mol}` });
    await rig.sh(`git switch -q convoy/${mol}; ${/git cherry-pick \w+/.exec(hint)[0]}; git switch -q main`);
    expect((await rig.ok("next", mol)).state).toBe("complete");
  });

  test("of a complete convoy can be rebased, squashed into its base and deleted, but not just dropped", async () => {
    const { rig, mol, b } = await halfway();
    await b.sh("echo b >> README.md");
    await b.done();
    const after = async (script: string) => {
      succeeded(await rig.sh(script.replaceAll("BRANCH", `convoy/${mol}`)));
      return (await rig.ok("next", mol)).state;
    };
    expect(await after("git commit -q --allow-empty -m user; git rebase -q main BRANCH; git switch -q main")).toBe(
      "complete",
    );
    expect(await after("git rev-parse BRANCH > ../tip; git branch -D BRANCH")).toBe("blocked");
    expect(
      await after("git merge --squash $(cat ../tip); git commit -m all; echo later > README.md; git commit -am later"),
    ).toBe("complete");
  });

  test("is not moved while the user rebases it, nor taken as checked if an agent switched to it", async () => {
    const { rig, mol, b } = await halfway();
    await rig.sh(`echo user > README.md; git commit -qam user; git rebase main convoy/${mol} || true`);
    expect((await b.done()).error.message).toContain("is checked out in");
    await rig.sh("git rebase --abort; git switch -q main");
    await b.sh(`git switch -q convoy/${mol}; git add b; git commit -qm sneaked`);
    expect((await b.done()).error.message).toContain("were never checked");
  });

  test("keeps a merge of the user's branch that an agent made", async () => {
    const { rig, git, mol, b } = await halfway();
    await rig.sh("echo user > README.md; git commit -qam user");
    await b.sh("git merge main || true; echo both > README.md; git commit -qam merged");
    await b.done();
    expect(await git(`merge convoy/${mol}`)).toContain("Fast-forward");
  });
});

describe("a result that waits to land", () => {
  async function waiting() {
    const { rig, git } = await repositoryRig();
    const steps = [
      { id: "a", convoy: { run: "cp ~/input a" } },
      { id: "b", needs: ["a"], convoy: { run: "cat a >> b" } },
    ];
    const mol = await rig.pour(steps, isolated());
    rig.write("../home/input", "old\n");
    await rig.ok("exec", "a");
    await git(`switch -q convoy/${mol}`);
    expect(await rig.refused("exec", "b")).toMatchObject({ message: expect.stringContaining("Your result is kept") });
    await git("switch -q main");
    return { rig, b: () => git(`show convoy/${mol}:b`) };
  }

  test("is not made again by exec", async () => {
    const { rig, b } = await waiting();
    await rig.ok("exec", "b");
    expect(await b()).toBe("old");
  });

  test.each([
    ["a rework of its input", ["reopen a --reason Again"]],
    ["a change of its command", ["set b 'run=cat ~/input >> b'"]],
    ["a fail", ["claim b", "fail b --reason Wrong", "retry"]],
  ])("does not close its step after %s", async (name, commands) => {
    const { rig, b } = await waiting();
    rig.write("../home/input", "new\n");
    succeeded(await rig.sh(commands.map((line) => `convoy ${line}`).join("\n")));
    expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
    expect(await b()).toBe(name === "a fail" ? "old\nold" : "old\nnew");
  });
});

test("work done after a claim was killed in its setup is kept, and another workspace's clean --force leaves it alone", async () => {
  const { rig, git } = await repositoryRig({ "other/.convoy/config.toml": "" });
  const mol = await rig.pour(chain("a"), isolated({ setup: "[ -f ~/once ] || { touch ~/once; kill -9 $PPID; }" }));
  expect((await rig.run("claim", "a")).signal).toBe("SIGKILL");
  await rig.sh("touch a", { cwd: (await rig.ok("show", "a")).worktree });
  expect(await rig.ok("clean", "--force", "-C", "other")).toMatchObject({ removed: [], kept: [{ kind: "branch" }] });
  await rig.finish("a");
  expect(await git(`diff --name-only main convoy/${mol}`)).toBe("a");
});
