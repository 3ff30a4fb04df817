import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, independent, onBeads, rigOn, succeeded } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

const command = (id: string, run: string, more = {}, convoy = {}) => ({ id, convoy: { run, ...convoy }, ...more });

test("each step starts from all that it needs, and lands as one commit, while the user's checkout stays as it was", async () => {
  const { rig, fake, git, checkout, subjects, worktrees } = await steeredRepository({ ".gitignore": "node_modules\n" });
  await rig.sh("echo staged > README.md; git add README.md; echo mine > notes.txt");
  const before = await checkout();
  const steps = [
    { id: "a" },
    { id: "b" },
    command("look", "cat a.txt b.txt README.md; test ! -e notes.txt", { needs: ["a", "b"] }),
    { id: "ok", type: "human", needs: ["look"] },
  ];
  const mol = await rig.pour(steps, isolated({ setup: "mkdir node_modules; echo $CONVOY_STEP_KEY > from-setup" }));
  const run = rig.start(["run"]);
  const [a, b] = [await fake.next("a"), await fake.next("b")];
  expect([a.cwd.startsWith(rig.dir), a.cwd === b.cwd, (await a.sh("cat from-setup")).stdout]).toEqual([
    false,
    false,
    "a\n",
  ]);
  await a.sh("git checkout -qb own; echo 1 > a.txt; git add -A; git commit -qm one; echo a > a.txt");
  await b.sh("echo b > b.txt");
  await a.done("Wrote a.txt\n\n$(touch pwned)");
  await run.prints(/✓ a/);
  await b.done();

  const { stdout, stderr } = await run.ended;
  expect(stderr).toContain("will not see 2 uncommitted files: README.md, notes.txt.");
  expect(stdout).toContain(`review: git log --stat main..convoy/${mol}`);
  expect((await rig.ok("show", "look")).step.result).toBe("a\nb\none");
  expect(await subjects(mol)).toEqual(["one", "b"]);
  expect(await git(`log -1 --format=%B convoy/${mol}~`)).toBe(
    `one\n\nWrote a.txt\n\n$(touch pwned)\n\nConvoy-Step: ${mol}.1`,
  );
  expect(await git(`diff --name-only main convoy/${mol}`)).toBe("a.txt\nb.txt");
  expect([await checkout(), await worktrees(), await git("branch --list 'convoy-work/*'")]).toEqual([before, 0, ""]);
  expect((await rig.run("gates")).stdout).toMatch(
    /the work of a:\n {4}\w{8} {2}1 file, \+1 -0 {2}a.txt\n.*the work of b:.*all of it: git diff main...convoy/s,
  );

  await rig.ok("reject", "ok", "--reason", "More", "--rework", "a");
  const again = rig.start(["run"]);
  const second = await fake.next("a");
  expect((await second.sh("cat b.txt; echo more >> a.txt")).stdout).toBe("b\n");
  await second.done();
  await again.ended;
  expect(await subjects(mol)).toEqual(["one", "b", "a"]);
  await rig.ok("approve", "ok");
  expect((await rig.run("run", mol)).stdout).toContain(`land: convoy land ${mol}`);
});

test("two steps that are green alone and red together never land together", async () => {
  const { rig, fake, git, subjects } = await steeredRepository();
  const checks = [{ name: "one", run: "touch leftover; test $(ls *.lock | wc -l) = 1" }];
  const mol = await rig.pour(
    ["a", "b"].map((id) => ({ id, convoy: { checks: ["one"] } })),
    isolated({ checks }),
  );
  const run = startRun(rig);
  const [a, b] = [await fake.next("a"), await fake.next("b")];
  await Promise.all([a.sh("touch a.lock"), b.sh("touch b.lock")]);
  await a.done();
  await run.prints(/✓ a/);
  await b.done();
  const fixer = await fake.next("b");
  expect(fixer.prompt).toContain("It passed alone, and fails together");
  expect(await subjects(mol)).toEqual(["a"]);
  expect((await fixer.sh("ls; mv b.lock b.txt")).stdout).toBe("README.md\na.lock\nb.lock\n");
  await fixer.done();
  expect(await run.result()).toMatchObject({ verdict: "complete", branch: `convoy/${mol}` });
  expect(await git(`ls-tree --name-only convoy/${mol}`)).toBe("README.md\na.lock\nb.txt");
});

describe("a conflict", () => {
  async function conflicting() {
    const repository = await steeredRepository();
    const { rig, fake } = repository;
    const mol = await rig.pour([{ id: "a" }, { id: "b" }], isolated());
    const run = startRun(rig, "--attempts", "1");
    const [a, b] = [await fake.next("a"), await fake.next("b")];
    await Promise.all([a.sh("echo from a > README.md"), b.sh("echo from b > README.md")]);
    await a.done();
    await run.prints(/✓ a/);
    await b.done();
    return { ...repository, mol, run, resolver: await fake.next("b") };
  }

  test("goes back to an agent, with markers to resolve, at no attempt", async () => {
    const { git, mol, run, resolver, subjects } = await conflicting();
    expect(resolver.prompt).toContain(`conflicts with convoy/${mol} in README.md`);
    expect((await resolver.sh("cat README.md; echo from both > README.md")).stdout).toMatch(
      /^<{7} .*from a\n={7}\nfrom b\n>{7}/s,
    );
    await resolver.done();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    expect([await git(`show convoy/${mol}:README.md`), await subjects(mol)]).toEqual(["from both", ["a", "b"]]);
  });

  test("that is not resolved fails the step, with its branch kept and named, which clean keeps without --force", async () => {
    const { rig, git, mol, run, resolver, worktrees } = await conflicting();
    await resolver.done();
    expect(await run.result()).toMatchObject({
      code: 1,
      undone: [{ why: expect.stringContaining(`kept on the branch convoy-work/${mol}.2`) }],
    });
    expect([await git(`show convoy/${mol}:README.md`), await git(`show convoy-work/${mol}.2:README.md`)]).toEqual([
      "from a",
      expect.stringContaining("from b"),
    ]);

    const kept = { kind: "worktree", reason: `1 file not on convoy/${mol}: README.md` };
    expect(await rig.ok("clean")).toMatchObject({ removed: [], kept: [kept, { kind: "logs" }] });
    await rig.sh(`rm -r '${resolver.cwd}'`);
    expect((await rig.ok("clean")).kept[0]).toMatchObject({ kind: "branch", name: `convoy-work/${mol}.2` });
    expect((await rig.ok("clean", "--force", "--dry-run")).removed).toHaveLength(1);
    expect(await git("branch --list 'convoy-work/*'")).not.toBe("");
    await rig.ok("clean", "--force");
    expect([await worktrees(), await git("branch --list 'convoy-work/*'")]).toEqual([0, ""]);
  });
});

test.each([
  [
    "a .env that it committed itself",
    "echo A=1 > .env; git add -f .env; git commit -qm oops",
    {},
    "It would commit a secret: .env, by its name.",
  ],
  [
    "a key in a source file",
    `echo "t = 'gh""p_${"A1b2".repeat(9)}'" > app.js`,
    {},
    "It would commit a secret: app.js:1, GITHUB_TOKEN.",
  ],
  [
    "a change outside its files",
    "mkdir src; touch src/a.js src/a.css; echo x > README.md",
    { files: ["src/*.js"] },
    "It changed README.md, src/a.css, outside its files: src/*.js.",
  ],
  ["no change to its files", "true", { files: "src/" }, "It changed none of its files: src."],
  ["any change by a read-only step", "touch new", { readonly: true }, "It is read-only, and changed new."],
])("%s fails the attempt, and nothing lands", async (_name, script, convoy, why) => {
  const { rig, fake, subjects } = await steeredRepository({ ".gitignore": ".env\n" });
  const mol = await rig.pour([{ id: "a", convoy }], isolated());
  const run = startRun(rig, "--attempts", "1");
  const worker = await fake.next();
  succeeded({ ...(await worker.sh(script)), text: script });
  await worker.done();
  expect(await run.result()).toMatchObject({ code: 1, undone: [{ why: expect.stringContaining(why) }] });
  expect(await subjects(mol)).toEqual([]);
});

test("a secret that was there before, and a .env.example, stop nothing", async () => {
  const { rig, subjects } = await repositoryRig({ "old.js": `t = 'ghp_${"A1b2".repeat(9)}'\n` });
  const mol = await rig.pour([command("a", "echo more >> old.js; echo A= > .env.example")], isolated());
  expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
  expect(await subjects(mol)).toEqual(["a"]);
});

test("steps whose files overlap never run together, under run or in the loop", async () => {
  const { rig, fake } = await steeredRepository();
  const files = { a: ["src"], b: ["src/b/*.js"], c: ["srcs/c.js"] };
  await rig.pour(
    Object.entries(files).map(([id, list]) => ({ id, convoy: { files: list } })),
    isolated(),
  );
  const run = startRun(rig);
  const [a, c] = [await fake.next("a"), await fake.next("c")];
  expect(await rig.refused("claim", "b")).toMatchObject({
    exit: 5,
    message: expect.stringContaining("a, which may change the same files"),
  });
  for (const [worker, path] of [
    [a, "src/a"],
    [c, "srcs/c.js"],
    [undefined, "src/b/b.js"],
  ]) {
    const each = worker ?? (await fake.next("b"));
    await each.sh(`mkdir -p $(dirname ${path}); touch ${path}`);
    await each.done();
  }
  expect(await run.result()).toMatchObject({ verdict: "complete", attempts: 3 });
});

test("8 steps that start together never collide on a git lock, whatever hooks or a missing identity would do", async () => {
  const { rig, git, subjects } = await repositoryRig();
  for (const hook of ["post-checkout", "pre-commit", "reference-transaction"])
    rig.write(`.git/hooks/${hook}`, "#!/bin/sh\nsleep 600\n", 0o755);
  rig.write("../home/.gitconfig", "");
  const mol = await rig.pour(
    independent(8).map(({ id }) => command(id, `echo ${id} > ${id}.txt`)),
    isolated(),
  );
  const { verdict, attempts, warnings } = await runToEnd(rig, "--jobs", "8");
  expect({ verdict, attempts, warnings }).toEqual({ verdict: "complete", attempts: 8 });
  expect((await subjects(mol)).sort()).toEqual(independent(8).map(({ id }) => id));
  expect(await git(`log -1 --format=%an convoy/${mol}`)).toBe("convoy");
});

test("a workspace with spaces in its path, inside a larger repository, lands on a named branch from a named base", async () => {
  const { rig, git } = await repositoryRig({
    "my app/.convoy/config.toml": 'isolation = "worktree"\nbranch = "feature/{{name}}"\nbase = "old"',
  });
  await rig.sh(
    "git branch old; echo two > README.md; git commit -qam second; mv ../project '../a project'; ln -s 'a project' ../project",
  );
  rig.env.XDG_STATE_HOME = join(rig.top, "state of things");
  const formula = rig.write("../f.json", {
    formula: "f",
    vars: { name: "x" },
    steps: [{ ...command("a", "cat ../README.md > 'new file'", {}, { files: ["new file"] }), title: "A" }],
  });
  expect(await runToEnd(rig, formula, "-C", "my app")).toMatchObject({
    verdict: "complete",
    branch: "feature/x",
    review: { diff: "git diff old...feature/x" },
  });
  expect(await git("show 'feature/x:my app/new file'")).toBe("one");
});

test("the branch is not moved while the user has it checked out, and the result waits", async () => {
  const { rig, fake, git, checkout, subjects } = await steeredRepository();
  const mol = await rig.pour(chain("a"), isolated());
  const run = startRun(rig);
  const a = await fake.next();
  await git(`switch -q convoy/${mol}`);
  const before = await checkout();
  await a.sh("touch a");
  await a.done();
  expect(await run.result()).toMatchObject({ verdict: "parked", hint: expect.stringContaining("switch --detach") });
  expect(await checkout()).toBe(before);
  await git("switch -q main");
  expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
  expect([await subjects(mol), fake.starts.length]).toEqual([["a"], 1]);
});

test("a branch that was deleted halfway is made again with what had landed", async () => {
  const { rig, git, subjects } = await repositoryRig();
  const mol = await rig.pour(
    [command("a", "touch a"), { id: "ok", type: "human", needs: ["a"] }, command("b", "cp a b", { needs: ["ok"] })],
    isolated(),
  );
  await runToEnd(rig);
  await git(`branch -qD convoy/${mol}`);
  await rig.ok("approve", "ok");
  expect(await runToEnd(rig)).toMatchObject({ verdict: "complete" });
  expect(await subjects(mol)).toEqual(["a", "b"]);
});

test.each([
  ["with no commit", "git init -q", "has no commit"],
  ["with no repository", "true", "need a git repository"],
])("a workspace %s is refused before anything is poured", async (_name, script, message) => {
  const rig = await rigOn();
  await rig.sh(script);
  for (const verb of ["pour", "run"]) {
    expect(await rig.refused(verb, "tour", "--isolation", "worktree")).toMatchObject({
      exit: 1,
      message: expect.stringContaining(message),
      hint: expect.stringContaining("--isolation none"),
    });
  }
  expect((await rig.ok("list")).convoys).toEqual([]);
});

describe("in the loop", () => {
  test("claim answers with the worktree, and done checks and merges it, also from inside it", async () => {
    const { rig, checkout, subjects, worktrees } = await repositoryRig();
    const before = await checkout();
    const steps = [{ id: "a", convoy: { checks: ["has a"] } }, command("b", "cp a b", { needs: ["a"] })];
    const mol = await rig.pour(steps, isolated({ checks: [{ name: "has a", run: "test -f a" }] }));
    expect(await rig.refused("done", "a", "--result", "In the checkout")).toMatchObject({
      exit: 5,
      hint: `convoy claim ${mol}.1`,
    });
    const { worktree } = await rig.ok("next", "--claim");
    expect((await rig.ok("show", "a")).worktree).toBe(worktree);
    expect(await rig.refused("done", "a", "--result", "ok")).toMatchObject({ exit: 6 });
    writeFileSync(join(worktree, "a"), "a");
    expect(await rig.ok("check")).toMatchObject({ ok: true, cwd: worktree });
    expect((await rig.ok("clean", "--force")).kept).toMatchObject([
      { reason: expect.stringContaining("is working in it") },
    ]);
    const { json } = await rig.sh("convoy done a >/dev/null; convoy next", { cwd: worktree });
    expect(json.step.key).toBe("b");
    expect(await rig.ok("exec", "b")).toMatchObject({ state: "complete", commit: expect.stringMatching(/^\w{40}$/) });
    expect([await subjects(mol), await checkout(), await worktrees()]).toEqual([["a", "b"], before, 0]);
  });

  test("a conflict exits 6, and the next holder finds the work that the last one left", async () => {
    const { rig, git } = await repositoryRig();
    const mol = await rig.pour(independent(2), isolated());
    const places = [
      (await rig.ok("claim", "s1", "--as", "x")).worktree,
      (await rig.ok("claim", "s2", "--as", "y")).worktree,
    ];
    for (const place of places) writeFileSync(join(place, "README.md"), place);
    await rig.ok("done", "s1", "--as", "x", "--result", "ok");
    expect(await rig.refused("done", "s2", "--as", "y", "--result", "ok")).toMatchObject({
      exit: 6,
      code: "merge_conflict",
    });
    writeFileSync(join(places[1], "README.md"), "both");
    await rig.ok("unclaim", "s2", "--as", "y");
    await rig.ok("claim", "s2");
    await rig.finish("s2");
    expect(await git(`show convoy/${mol}:README.md`)).toBe("both");
  });

  test("a setup that fails gives the step back, with its output", async () => {
    const { rig } = await repositoryRig();
    const mol = await rig.pour(chain("a"), isolated({ setup: "echo no network; exit 7" }));
    expect(await rig.refused("claim", "a")).toMatchObject({
      exit: 6,
      message: expect.stringContaining("setup exited with 7.\nno network"),
    });
    expect(await rig.states()).toEqual({ a: "ready" });
    await rig.ok("set", mol, "setup=true");
    expect(existsSync((await rig.ok("claim", "a")).worktree)).toBe(true);
  });
});

test("clean removes old logs, and a clean worktree that a cancel left", async () => {
  const { rig, worktrees } = await repositoryRig();
  const { run } = await runToEnd(rig, await rig.pour([command("a", "true")]));
  await rig.sh(`cd .convoy/state/runs/${run}; sed 's/"endedAt":"[0-9]*/"endedAt":"2020/' run.json > x; mv x run.json`);
  const mol = await rig.pour(chain("a"), isolated());
  await rig.ok("claim", "a");
  await rig.ok("cancel", mol, "--reason", "Dropped");
  expect(await rig.ok("clean")).toMatchObject({ removed: [{ kind: "worktree" }, { kind: "logs" }], kept: [] });
  expect([await worktrees(), (await rig.ok("runs")).runs]).toEqual([0, []]);
});

onBeads("with .beads tracked in git", () => {
  test("a step closed from its worktree is closed in the main checkout, and what bd writes does not land", async () => {
    const { rig, fake, git } = await steeredRepository({}, "beads");
    await rig.sh("git add -f .beads/metadata.json .beads/config.yaml; git commit -qm beads");
    const mol = await rig.pour(chain("a", "b"), isolated());
    const { worktree } = await rig.ok("claim", "a");
    succeeded(
      await rig.sh("test -d .beads; echo >> .beads/metadata.json; touch a; convoy done a --result ok", {
        cwd: worktree,
      }),
    );
    expect((await rig.bdJson("show", `${mol}.1`))[0].status).toBe("closed");

    const run = startRun(rig);
    const b = await fake.next();
    expect((await b.sh(`bd show ${mol}.1 --json`)).stdout).toContain('"closed"');
    await b.done();
    expect(await run.result()).toMatchObject({ verdict: "complete" });
    expect(await git(`diff --name-only main convoy/${mol}`)).toBe("a");
  });
});
