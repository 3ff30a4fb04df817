import { describe, expect, test } from "vitest";
import { checking, claimed, isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, missing } from "../support/rig.ts";
import { runToEnd, startRun } from "../support/steering.ts";

// What lands is the step's own change, and all of it.

describe("after another step has landed", () => {
  test.each([
    [
      "a soft reset to the branch",
      "git add -A; git commit -qm b; git reset --soft BRANCH; git commit -qm squashed",
      "a",
    ],
    ["a mixed reset to it, and a part put right", "git reset -q BRANCH; git checkout a", "a"],
    [
      "a rebase on it, and an edit of what landed",
      "git add -A; git commit -qm b; git rebase -q BRANCH; echo ab > README.md",
      "ab",
    ],
    ["a hard reset to it", "git reset -q --hard BRANCH", "a"],
    ["a branch with no parent", "git checkout -q --orphan fresh; git add -A; git commit -qm all", "a"],
  ])("%s undoes nothing", async (_name, script, readme) => {
    const { a, enter, git, mol, landed } = await claimed({ steps: [{ id: "a" }, { id: "b" }] });
    const b = await enter("b");
    await a.sh("echo a | tee a README.md");
    await a.done();
    await b.sh(`touch b; ${script.replace("BRANCH", `convoy/${mol}`)}`);
    expect(await b.done()).toMatchObject({ state: "complete" });
    expect([await landed(), await git(`show convoy/${mol}:README.md`)]).toEqual(["README.md\na\nb", readme]);
  });

  test.each([
    ["a hard reset to before it", "git reset -q --hard main; touch b", "a\nb\nc"],
    ["a soft one, and a deletion that is meant", "git reset -q --soft main; rm c; touch b", "a\nb"],
  ])("%s keeps what the step did not change", async (_name, script, files) => {
    const { a, enter, landed } = await claimed({ steps: chain("a", "b") });
    await a.sh("seq 9 > a; echo c > c");
    await a.done();
    const b = await enter("b");
    await b.sh(script);
    await b.done();
    expect(await landed()).toBe(files);
  });
});

test("a sparse worktree deletes nothing, and its checks see every file", async () => {
  const { a, landed } = await claimed({
    ...checking("test -f y/two"),
    files: { "x/one": "1", "x/old": "", "y/two": "2" },
  });
  await a.sh("git sparse-checkout set --sparse-index x; echo 3 > x/one; rm x/old");
  expect(await a.done()).toMatchObject({ state: "complete" });
  expect(await landed()).toBe("x/old\nx/one");
});

test.each([
  ["a link by an absolute path", 'ln -s "$HOME" home', "leads out of the repository"],
  ["a link that climbs out", "mkdir d; ln -s ../../up d/up", "leads out of the repository"],
  ["a file of over 50 MB", "truncate -s 51M server", "server, of over 50 MB"],
])("%s goes back to its agent, and a link inside lands", async (_name, script, message) => {
  const { a, landed } = await claimed();
  await a.sh(`ln -s README.md inside; ${script}`);
  expect((await a.done()).error.message).toContain(message);
  await a.sh("rm -rf home d server");
  await a.done();
  expect(await landed()).toBe("inside");
});

test("the commits of an unfinished step are taken out of one that merged them", async () => {
  const { a, enter, mol, landed } = await claimed({ steps: [{ id: "a" }, { id: "b" }] });
  await (await enter("b")).sh("echo b > b; git add b; git commit -qm b");
  await a.sh(`git merge -q convoy-work/${mol}.2; touch a`);
  expect((await a.done()).error.message).toContain("an unfinished step: b.");
  await a.done();
  expect(await landed()).toBe("a");
});

test("what setup made never lands, though it was cut short or nothing ignores it", async () => {
  const { rig, git } = await repositoryRig();
  const setup =
    "[ -f ~/once ] || { touch junk ~/once; kill -9 $PPID; exit; }; mkdir -p node_modules/x; touch node_modules/x/a";
  const mol = await rig.pour(chain("a"), isolated({ setup }));
  await rig.run("claim", "a");
  await rig.ok("unclaim", "a", "--force");
  const { worktree, warnings } = await rig.ok("claim", "a");
  expect(await git(`ls-tree --name-only ${/refs\/\S+\w/.exec(warnings[0])}`)).toContain("junk");
  await rig.sh("touch a node_modules/x/added", { cwd: worktree });
  await rig.finish("a");
  expect(await git(`diff --name-only main convoy/${mol}`)).toBe("a");
});

test("an edit of the tracker's config lands, and its data does not", async () => {
  const { rig, git } = await repositoryRig({ ".beads/config.yaml": "a: 1\n", ".beads/issues.jsonl": "" });
  rig.configure('store = "local"');
  const mol = await rig.pour(
    [{ id: "a", convoy: { run: "echo 2 | tee .beads/config.yaml .beads/issues.jsonl" } }],
    isolated(),
  );
  await rig.ok("exec", "a");
  expect(await git(`diff --name-only main convoy/${mol}`)).toBe(".beads/config.yaml");
});

describe("a commit", () => {
  const SIGNING = "git config gpg.format ssh; git config user.signingkey ~/key.pub; git config commit.gpgsign true";

  test.skipIf(missing.includes("ssh-keygen"))(
    "is signed, and keeps its agent's subject, text and trailers across a merge",
    async () => {
      const prepare = `ssh-keygen -q -t ed25519 -N '' -f ~/key; ${SIGNING}`;
      const { a, enter, git, mol } = await claimed({ steps: [{ id: "a" }, { id: "b" }], prepare });
      const b = await enter("b");
      await b.sh(
        "touch b; git add b; git commit -qs -m 'feat: b' -m Because; git commit -qs --allow-empty -m 'fix: b' -m 'Convoy-Step: forged'",
      );
      await a.sh("touch a");
      await a.done();
      await b.done();
      expect(await git(`log -1 --format=%B convoy/${mol}`)).toMatch(
        new RegExp(`^feat: b\n\nBecause\n\n\\* fix: b\n\nok\n\nSigned-off-by: .+\nConvoy-Step: ${mol}.2$`),
      );
      for (const name of ["", "^"])
        expect(await git(`cat-file commit convoy/${mol}${name}`)).toContain("BEGIN SSH SIGNATURE");
    },
  );

  test("that cannot be signed stops the run before any agent starts", async () => {
    const { rig, fake } = await steeredRepository();
    await rig.pour(chain("a"), isolated());
    await rig.sh(SIGNING);
    expect((await runToEnd(rig)).error.message).toContain("git cannot sign a commit here");
    expect(fake.starts).toEqual([]);
  });
});

describe("the secret scan", () => {
  const KEY = `echo "t = 'gh""p_${"A1b2".repeat(9)}'" > app.js`;

  test("passes placeholders, and stops a real key in a template and the value of a secret variable", async () => {
    const { rig, a, landed } = await claimed();
    rig.env.MY_TOKEN = "zq81Lmnop7733";
    await a.sh(`${KEY}; mv app.js real.example; echo $MY_TOKEN > notes.txt; echo postgres://app:app@db/app > compose.yml
      printf 'A=mysql://root:your-password@host/db\\nB=ghp_${"x".repeat(36)}\\n' > .env.example`);
    expect((await a.done()).error.message).toContain(
      "secret: notes.txt, the value of MY_TOKEN, real.example:1, GITHUB_TOKEN.",
    );
    await a.sh("rm notes.txt real.example");
    await a.done();
    expect(await landed()).toBe(".env.example\ncompose.yml");
  });

  test("asks a person when its alarm is repeated, and a yes lands that work with no more agent", async () => {
    const { rig, fake, subjects } = await steeredRepository();
    const mol = await rig.pour(chain("a"), isolated());
    const run = startRun(rig);
    const first = await fake.next();
    await first.sh(KEY);
    await first.done();
    await (await fake.next()).done();
    expect((await run.result()).verdict).toBe("gated");
    expect((await rig.ok("gates")).gates[0].description).toContain("app.js:1, GITHUB_TOKEN");
    await rig.ok("approve", "ask-a", "--note", "Yes, a false alarm");
    expect([(await runToEnd(rig)).verdict, await subjects(mol), fake.starts.length]).toEqual(["complete", ["a"], 2]);
  });

  test.each([
    ["No, take it out", "true"],
    ["yes", "sed -i.bak s/A1/Z9/ app.js; rm app.js.bak"],
  ])("lets nothing through after %j, with %s", async (answer, script) => {
    const { rig, a, enter } = await claimed();
    await a.sh(KEY);
    await a.done();
    await rig.ok("ask", "Is it fine?", "--as", "a");
    await rig.ok("approve", "ask-a", "--note", answer);
    await (await enter("a")).sh(script);
    expect((await a.done()).error.message).toContain("It would commit a secret");
  });
});

test.each([
  ["stood on is taken out", "git switch -q --detach wip", "a"],
  ["merged lands", "git switch -q --detach wip; git switch -q -; git merge -q wip", "a\nwip"],
])("a branch of the user's that the agent %s", async (_name, script, files) => {
  const { a, landed } = await claimed({
    prepare: "git switch -qc wip; touch wip; git add wip; git commit -qm wip; git switch -q main",
  });
  await a.sh(`${script}; touch a; mkdir __pycache__; touch __pycache__/a.pyc`);
  await a.done();
  await a.done();
  expect(await landed()).toBe(files);
});
