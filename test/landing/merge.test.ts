import { expect, test } from "vitest";
import { finished, isolated, repositoryRig, steeredRepository } from "../support/repository.ts";
import { chain, formulaOf, onBothStores, SLOW } from "../support/rig.ts";
import { runToEnd, startLanding } from "../support/steering.ts";

const LINES = `${[1, 2, 3, 4, 5, 6, 7, 8, 9].join("\n")}\n`;
const edit = (line: number, text: string) => `sed -i.bak '${line}s/.*/${text}/' list; rm list.bak`;
const commit = (script: string) => `${script}; git add -A; git commit -qm mine`;
/** The check is red if both flags exist, and logs each tree on which it passed. */
const CHECK = `checks = [{ name = "test", run = "test ! -e one -o ! -e other; git rev-parse HEAD^{tree} >> ~/passed" }]\nretry_delay = 0`;
const verdicts = ({ json }) => json.molecules.map(({ verdict }) => verdict);

onBothStores("landing", (store) => {
  test("three convoys land by one command on a main that has moved, which never holds an unchecked commit", async () => {
    const { rig, git, fake, worktrees } = await steeredRepository({ list: LINES }, store);
    rig.configure(CHECK);
    const mols = [
      await finished(rig, "touch one"),
      await finished(rig, edit(1, "theirs"), { review: "auto" }),
      await finished(rig, "touch other"),
    ];
    await rig.sh(`${commit(edit(1, "mine"))}; echo draft > README.md`);
    const before = await git("rev-parse main");
    expect((await rig.ok("land", "--all", "--dry-run")).molecules).toMatchObject([
      { conflicts: [], checks: ["test"] },
      { conflicts: ["list"] },
      { conflicts: [] },
    ]);

    const landing = startLanding(rig, "--all");
    const resolver = await fake.next();
    expect(resolver.prompt).toContain(`convoy/${mols[1]} conflicts with main in list`);
    expect((await resolver.sh("convoy land --all")).stderr).toContain("cannot land");
    await resolver.sh("git show main:list | sed '1s/.*/both/' > list");
    await resolver.done("Kept both");
    const reviewer = await fake.next();
    expect(reviewer.prompt).toMatch(/^-theirs$.*^\+both$/ms);
    await reviewer.done("PASS: fine");
    const mender = await fake.next();
    expect(mender.prompt).toContain('The check "test" exited');
    await mender.sh("mv other another");
    await mender.done();
    const ended = await landing.ended;

    expect([ended.code, verdicts(ended)]).toEqual([0, ["complete", "complete", "complete"]]);
    expect((await rig.sh("ls; head -1 list; git status --porcelain -uno")).stdout).toBe(
      "README.md\nanother\nlist\none\nboth\n M README.md\n",
    );
    const held = (await git("reflog main --format=%T")).split("\n").slice(0, -2).reverse();
    expect((await git(`log --first-parent --reverse --format=%T ${before}..main`)).split("\n")).toEqual(held);
    expect([held.length, rig.read("../home/passed").split("\n")]).toEqual([3, expect.arrayContaining(held)]);
    expect([await git("branch --no-merged"), await worktrees(), (await rig.ok("list")).unmerged]).toEqual(["", 0, []]);
    expect(await rig.ok("land", ...mols)).toMatchObject({ molecules: [], merged: mols });
  });

  test("one that fails holds up only what was built on it", async () => {
    const { rig, git, fake } = await steeredRepository({}, store);
    rig.configure(CHECK);
    const red = await finished(rig, "touch one");
    const stacked = await finished(rig, "touch stacked", { base: `convoy/${red}` });
    const apart = await finished(rig, "touch apart");
    await rig.sh(commit("touch other"));
    expect(await rig.refused("land", stacked)).toMatchObject({
      code: "not_ready",
      hint: `convoy land ${red} ${stacked}`,
    });

    const first = startLanding(rig, stacked, red, apart, "--attempts", "1");
    const worker = await fake.next();
    await worker.sh("touch tried");
    await worker.done();
    const ended = await first.ended;
    expect([ended.code, verdicts(ended), await git("ls-files [!.]*")]).toEqual([
      1,
      ["failed", "waiting", "complete"],
      "README.md\napart\nother",
    ]);

    await rig.sh(commit("rm other"));
    expect((await rig.run("land", "--all", "--squash")).code).toBe(0);
    expect([await git("ls-files [!.]*"), (await git("log -2 --format=%p")).includes(" ")]).toEqual([
      "README.md\napart\none\nstacked\ntried",
      false,
    ]);
  });
});

test.each([
  ["an edit", "echo mine > list", "list"],
  ["an untracked file", "echo mine > new", "new"],
  ["an ignored file", "echo new > .git/info/exclude; echo mine > new", "new"],
])("%s in the way is never overwritten, whatever git is set to do", async (_name, script, path) => {
  const { rig, git } = await repositoryRig({ list: LINES });
  const mol = await finished(rig, `${edit(1, "theirs")}; echo theirs > new`);
  await rig.sh(
    `git config merge.autoStash true; git config merge.ff false; git config branch.main.mergeOptions --squash; ${script}`,
  );
  const before = await git("rev-parse main");
  const { code, json } = await rig.run("land", "--json");
  expect([code, json.molecules[0].detail]).toEqual([
    2,
    expect.stringContaining(`overwrite what is not committed there: ${path}.`),
  ]);
  expect([await git("rev-parse main"), rig.read(path), await git("stash list")]).toEqual([before, "mine\n", ""]);
  await rig.sh("git checkout -q .; rm -f new");
  await rig.ok("land");
  expect(await git("rev-parse main")).toBe(await git(`rev-parse convoy/${mol}`));
});

test("it lands beside a checkout of the branch, keeps a checkout sparse, and waits for a merge or a writer there", async () => {
  const { rig, git } = await repositoryRig({ "in/a": "", "out/a": "" });
  const [first, second] = [await finished(rig, "touch in/b out/b"), await finished(rig, "touch in/c out/c")];
  await git(`switch -q convoy/${first}`);
  await rig.ok("land", first);
  await rig.sh("git switch -q main; git sparse-checkout set in; git rev-parse HEAD > .git/MERGE_HEAD");
  const detail = async () => (await rig.run("land", second, "--json")).json.molecules[0].detail;
  expect(await detail()).toContain("is under way");
  await rig.sh("rm .git/MERGE_HEAD");
  const writing = await rig.pour(chain("w"));
  await rig.ok("claim", "w", "--mol", writing, "--as", "me");
  expect(await detail()).toContain(`me is at w of ${writing}`);
  await rig.ok("done", "w", "--mol", writing, "--as", "me", "--result", "ok");
  await rig.ok("land", second);
  expect((await rig.sh("ls . in; git status --porcelain; git ls-files out")).stdout).toBe(
    ".:\nREADME.md\nin\n\nin:\na\nb\nc\nout/a\nout/b\nout/c\n",
  );
});

test("a resolution outlasts a base that moves, markers never land, and neither does a resolution that drops all the work", async () => {
  const { rig, git, fake } = await steeredRepository({ list: LINES });
  rig.configure(CHECK);
  await finished(rig, edit(1, "theirs"));
  await rig.sh(commit(edit(1, "mine")));
  const landing = startLanding(rig);
  await (await fake.next()).done();
  const dropper = await fake.next();
  expect(dropper.prompt).toContain("Resolve the markers in list");
  await dropper.sh("git checkout main -- list");
  await dropper.done();
  const resolver = await fake.next();
  expect(resolver.prompt).toContain("none of the convoy's work would land");
  await resolver.sh(edit(1, "both"));
  await rig.sh(commit(edit(9, "later")));
  await resolver.done();
  expect((await landing.ended).code).toBe(0);
  expect([rig.read("list"), await git("log -1 --format=%s main^")]).toEqual([
    LINES.replace("1", "both").replace("9", "later"),
    "mine",
  ]);
});

test.each([
  ["main's", "git reset -q --hard HEAD^2", "mine"],
  ["main's, with no reset,", "rm mine", "mine"],
  ["the convoy's", "git reset -q --hard main", "theirs"],
])("a resolution that undoes %s other work goes back", async (_name, script, path) => {
  const { rig, git, fake } = await steeredRepository({ list: LINES });
  await finished(rig, `${edit(1, "theirs")}; touch theirs`);
  await rig.sh(commit(`${edit(1, "mine")}; touch mine`));
  const landing = startLanding(rig);
  const careless = await fake.next();
  await careless.sh(`${script}; echo both > list`);
  await careless.done();
  const next = await fake.next();
  expect(next.prompt).toContain(`had changed in ${path}. That was put back`);
  await next.done();
  expect([(await landing.ended).code, await git("ls-files"), rig.read("list")]).toEqual([
    0,
    "README.md\nlist\nmine\ntheirs",
    "both\n",
  ]);
});

test("a commit during the checks is checked too, and a file that one side deleted needs a choice", async () => {
  const { rig, git, fake } = await steeredRepository({ list: LINES });
  await finished(rig, `${edit(1, "theirs")}; touch one`);
  const meanwhile = `if mkdir ~/once; then cd $CONVOY_WORKSPACE; env -u GIT_TRACE2_EVENT sh -c 'git rm -q list; git commit -qm gone'; fi`;
  rig.configure(`checks = [{ name = "test", run = ${JSON.stringify(meanwhile)} }]`);
  const landing = startLanding(rig);
  const worker = await fake.next();
  expect(worker.prompt).toContain("There are no markers in list");
  await worker.done("It is still needed");
  expect((await landing.ended).code).toBe(0);
  expect(await git("ls-files")).toBe("README.md\nlist\none");
});

test("run --land and the land setting land what is complete, after its gates, and an approval of other work lands nothing", async () => {
  const { rig, git } = await repositoryRig();
  const formula = (file: string) => [
    { id: "build", convoy: { run: `touch ${file}` } },
    { id: "ok", type: "human", needs: ["build"] },
  ];
  const mol = await rig.pour(formula("a"), isolated({ land: "merge" }));
  expect((await runToEnd(rig)).verdict).toBe("gated");
  expect(await rig.refused("land", mol)).toMatchObject({ code: "not_ready" });
  await rig.ok("approve", "ok");
  await rig.sh(`git switch -q convoy/${mol}; ${commit("touch unseen")}; git switch -q main`);
  expect([(await runToEnd(rig)).verdict, await git("ls-files")]).toEqual(["gated", "README.md"]);
  await rig.ok("approve", "ok");
  expect(await runToEnd(rig)).toMatchObject({
    verdict: "complete",
    landed: expect.stringMatching(/^Landed on main as/),
  });

  const file = rig.write("../f.json", formulaOf(formula("b").slice(0, 1)));
  expect((await rig.refused("run", file, "--land", "--isolation", "none")).message).toContain("no branch to land");
  expect((await rig.run("run", file, "--land", "--dry-run")).stdout).toContain("Then it lands");
  await rig.ok("run", file, "--land");
  expect(await git("ls-files")).toBe("README.md\na\nb\nunseen");
});

test("in the loop, a landing is a step like any other, and one that is skipped stays called off", async () => {
  const { rig, git } = await repositoryRig();
  const landing = await finished(rig, "touch a", { land: "merge" });
  await rig.ok("claim", "land");
  expect((await rig.ok("done", "land", "--result", "ok")).state).toBe("complete");
  await rig.ok("add", "More", "--mol", landing);
  expect(await rig.states(landing)).toMatchObject({ land: "blocked" });

  const mol = await rig.pour([{ id: "build", convoy: { run: "date +%N >> b" } }], isolated({ land: "merge" }));
  for (const line of ["skip land --reason no", "exec build", "reopen build --reason again", "exec build"])
    await rig.ok(...line.split(" "), "--mol", mol);
  expect([await git("ls-files"), (await rig.ok("status", mol)).unmerged.land]).toEqual([
    "README.md\na",
    `convoy land ${mol}`,
  ]);
  await rig.ok("land", mol);
  expect(await git("ls-files")).toBe("README.md\na\nb");
});

test("a landing that came with a clone needs trust, and a base that is no branch needs --into", async () => {
  const { rig, git } = await repositoryRig({ ".convoy/config.toml": 'land = "merge"' });
  const mol = await rig.pour(
    [{ id: "build", convoy: { run: "touch a" } }],
    isolated({ base: await git("rev-parse HEAD") }),
  );
  expect((await rig.refused("run")).code).toBe("not_trusted");
  await rig.ok("trust", mol, "--yes");
  await rig.ok("exec", "build");
  expect((await rig.refused("land")).hint).toBe(`convoy land ${mol} --into BRANCH`);
  await rig.ok("land", "--into", "main");
  expect(rig.has("a")).toBe(true);
});

test.each([
  ["convoy's", (mol: string) => `convoy land ${mol} --squash`],
  ["the user's", (mol: string) => `git merge -q --squash convoy/${mol}; git commit -qm squashed`],
])(
  "after a squash of %s, later and stacked work does not bring back what the base has removed",
  SLOW,
  async (_whose, squash) => {
    const { rig, git } = await repositoryRig();
    const mol = await finished(rig, "echo a > a; echo debug > debug");
    const stacked = await finished(rig, "echo b > b", { base: `convoy/${mol}` });
    await rig.sh(`${squash(mol)}; ${commit("git rm -q debug")}`);
    await rig.ok("land", stacked, "--squash");
    expect(await git("ls-files")).toBe("README.md\na\nb");

    await rig.ok("add", "More", "--mol", mol);
    await rig.sh("echo more > more", { cwd: (await rig.ok("claim", "more")).worktree });
    await rig.ok("done", "more", "--result", "ok");
    await rig.ok("land", mol);
    expect(await git("ls-files")).toBe("README.md\na\nb\nmore");
  },
);

test("a squash that took a repair counts as merged, and a repair that fails keeps its cause", SLOW, async () => {
  const { rig, git, fake } = await steeredRepository();
  rig.configure(CHECK);
  await finished(rig, "touch other");
  await rig.sh(commit("touch one"));
  const failing = startLanding(rig, "--squash", "--attempts", "1");
  const helpless = await fake.next();
  await helpless.sh("convoy fail --reason 'No idea'");
  await helpless.exit();
  await failing.ended;
  expect((await rig.ok("report", "--since", "1h")).failures[0].cause).toMatch(/The check "test" exited.*No idea/s);

  const landing = startLanding(rig, "--squash");
  const mender = await fake.next();
  await mender.sh("mv other another");
  await mender.done();
  await landing.ended;
  await rig.sh(commit("git rm -q one"));
  expect([(await rig.ok("list")).unmerged, (await rig.ok("land", "--all")).molecules]).toEqual([[], []]);
  expect(await git("ls-files")).toBe("README.md\nanother");
});

test("a resolution that takes one side of a whole file goes back for the base's other lines", async () => {
  const { rig, fake } = await steeredRepository({ list: LINES });
  const mol = await finished(rig, edit(1, "theirs"));
  await rig.sh(commit(`${edit(1, "mine")}; ${edit(9, "mine too")}`));
  const landing = startLanding(rig);
  const careless = await fake.next();
  await careless.sh(`git show convoy/${mol}:list > list`);
  await careless.done();
  const next = await fake.next();
  expect(next.prompt).toContain("This is missing:\n-9\n+mine too");
  await next.sh(edit(9, "mine too"));
  await next.done();
  expect([(await landing.ended).code, rig.read("list")]).toEqual([0, "theirs\n2\n3\n4\n5\n6\n7\n8\nmine too\n"]);
});
