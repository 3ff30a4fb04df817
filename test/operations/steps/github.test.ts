import { describe, expect, test } from "vitest";
import { isolated, repositoryRig } from "../../support/repository.ts";
import { succeeded } from "../../support/rig.ts";

/** A gh that answers from a file. It lists runs by --commit and --limit, as the real one does. */
const GH = `#!/usr/bin/env node
const fs = require("fs"), args = process.argv.slice(2), flag = (name) => args.includes(name) && args[args.indexOf(name) + 1];
fs.appendFileSync("../gh-calls", args.join(" ") + "\\n");
const answer = JSON.parse(fs.readFileSync("../gh-answer"));
const listed = () => answer.filter(({ headSha }) => [false, headSha].includes(flag("--commit"))).slice(0, flag("--limit"));
console.log(JSON.stringify(args[1] === "list" ? listed() : answer));`;
const OTHER = "f".repeat(40);

/** A convoy whose one step has made a commit, and whose next waits for GitHub. */
async function pushed(gate, more = {}, settings = {}) {
  const { rig, git } = await repositoryRig();
  rig.write("../bin/gh", GH, 0o755);
  await git("remote add origin git@github.com:me/app.git");
  const push = { id: "push", convoy: { run: "touch work; git add work; git commit -qm work" } };
  await rig.pour([push, { id: "ship", needs: ["push"], gate, ...more }], settings);
  const { commit = await git("rev-parse HEAD") } = await rig.ok("exec", "push");
  /** The state of the GitHub step, once gh has given this answer. */
  const given = async (answer) => {
    rig.write("../gh-answer", answer);
    await rig.run("wait", "--timeout", "0");
    return (await rig.states())["gate-ship"];
  };
  const run = (conclusion: string, age = 0, fields = {}) => ({
    ...{ databaseId: 7, status: conclusion ? "completed" : "in_progress", conclusion, headSha: commit, event: "push" },
    ...{ createdAt: new Date(Date.now() + 60_000 - age * 1000).toISOString(), ...fields },
  });
  return { rig, git, commit, given, run };
}

describe("a workflow's gate", () => {
  const CI = { type: "gh:run", id: "--evil.yml" };

  test("waits for a run of the convoy's own commit since its work began, behind any number of others", async () => {
    const { rig, given, run } = await pushed(CI);
    const others = Array(150).fill(run("success", 0, { headSha: OTHER }));
    expect(await given([...others, run("success", 86_400)])).toBe("blocked");
    expect(await given([...others, run("success", 1), run("", 2, { event: "pull_request" })])).toBe("blocked");
    expect(await given([...others, run("failure", 5)])).toBe("failed");
    await rig.ok("retry");
    expect(await given([run("success", 1), run("skipped", 2, { event: "pull_request" }), run("failure", 5)])).toBe(
      "done",
    );
    expect(rig.read("../gh-calls")).toContain("--workflow=--evil.yml");
  });

  test("with worktrees is about the convoy's branch, and is not passed by a run that was skipped", async () => {
    const { git, given, run } = await pushed(CI, {}, isolated());
    expect(await given([run("success", 0, { headSha: await git("rev-parse HEAD") })])).toBe("blocked");
    expect(await given([run("skipped")])).toBe("failed");
  });

  test.each([
    ["in one checkout", {}, "main"],
    ["with worktrees", isolated({ branch: "out" }), "out"],
  ])("%s is asked again about a commit that came after its green run", async (_name, settings, branch) => {
    const { rig, git, given, run } = await pushed(CI, { convoy: { run: "true" } }, settings);
    expect(await given([run("success")])).toBe("done");
    const late = await git(`commit-tree -p ${branch} -m late ${branch}^{tree}`);
    await git(`update-ref refs/heads/${branch} ${late}`);
    expect((await rig.refused("exec", "ship")).code).toBe("not_ready");
    expect(await given([run("success")])).toBe("blocked");
    expect(await given([run("success"), run("success", 0, { headSha: late })])).toBe("done");
    await rig.ok("exec", "ship");
  });

  test("about outside work is not asked again after a commit", async () => {
    const more = { convoy: { run: "true" }, metadata: { repo: "them/library" } };
    const { rig, git, given, run } = await pushed(CI, more);
    await given([run("success", 0, { headSha: OTHER })]);
    await git("commit -q --allow-empty -m late");
    expect((await rig.states()).ship).toBe("ready");
  });

  test("fails on a run by number that is of another commit, and at its timeout", async () => {
    const numbered = await pushed({ type: "gh:run", id: "7" });
    expect(await numbered.given(numbered.run("success", 0, { headSha: OTHER }))).toBe("failed");
    const { rig, run } = await pushed({ ...CI, timeout: "0.2" });
    rig.write("../gh-answer", [run("")]);
    expect((await rig.run("wait")).stdout).toContain("Timed out");
  });

  test.each([
    ["them/library", "done"],
    ["me/app", "blocked"],
  ])("in %s, by metadata.repo, is %s by another commit's run", async (repo, state) => {
    const { rig, given, run } = await pushed(CI, { metadata: { repo } });
    expect(await given([run("success", 0, { headSha: OTHER })])).toBe(state);
    expect(rig.read("../gh-calls")).toContain(`--repo=${repo}`);
  });
});

describe("a pull request's gate", () => {
  const old = { state: "MERGED", headRefOid: OTHER, commits: [{ oid: OTHER }] };

  test("is passed only by one that holds the convoy's commit, and never by a gh that fails", async () => {
    const { rig, commit, given } = await pushed({ type: "gh:pr", id: "feature" });
    for (const answer of [old, { ...old, state: "CLOSED" }, { state: "OPEN", headRefOid: commit }, "not JSON"])
      expect(await given(answer)).toBe("blocked");
    expect((await rig.run("wait", "--timeout", "0")).stderr).toContain("Cannot ask GitHub");
    expect(await given({ ...old, commits: [{ oid: commit }, { oid: OTHER }] })).toBe("done");
  });

  test("by number fails if that one lacks the work, or was closed unmerged", async () => {
    const { rig, commit, given } = await pushed({ type: "gh:pr", id: "12" });
    expect(await given(old)).toBe("failed");
    await rig.ok("retry");
    expect(await given({ state: "CLOSED", headRefOid: commit })).toBe("failed");
    expect((await rig.ok("next")).failed[0].reason).toContain("without a merge");
  });
});

test("a gate waits while an agent's edits are not committed, and a pull after the merge does not fail it", async () => {
  const { rig, git } = await repositoryRig();
  rig.write("../bin/gh", GH, 0o755);
  await git("init -q --bare ../origin && git remote add origin ../origin && git push -qu origin main");
  await rig.pour([{ id: "edit" }, { id: "ship", needs: ["edit"], gate: { type: "gh:pr", id: "12" } }]);
  const merged = async () => {
    const oid = await git("rev-parse HEAD");
    rig.write("../gh-answer", { state: "MERGED", headRefOid: OTHER, mergeCommit: { oid }, mergedAt: new Date() });
  };
  await rig.run("claim", "edit");
  rig.write("README.md", "two\n");
  await rig.finish("edit");
  await merged();
  expect((await rig.run("wait", "--timeout", "0")).stderr).toContain("has not seen README.md");
  await git("commit -qam edit");
  await merged();
  await git("commit -q --allow-empty -m colleague && git push -q");
  await rig.run("wait", "--timeout", "0");
  expect((await rig.states())["gate-ship"]).toBe("done");
});

test("a person's gate and GitHub's are each asked again, and what was done between them stands", async () => {
  const { rig, git } = await repositoryRig();
  rig.write("../bin/gh", GH, 0o755);
  await rig.pour([
    { id: "bump", gate: { type: "gh:run", id: "ci.yml" }, convoy: { run: "git commit -q --allow-empty -m bump" } },
    { id: "ok", type: "human", needs: ["bump"] },
    { id: "ship", needs: ["ok"], convoy: { run: "true" } },
  ]);
  const pass = async () => {
    const run = { databaseId: 7, status: "completed", conclusion: "success", createdAt: new Date(Date.now() + 60_000) };
    rig.write("../gh-answer", [{ ...run, headSha: await git("rev-parse HEAD") }]);
    await rig.run("wait", "--timeout", "0");
  };
  await pass();
  await rig.ok("exec", "bump");
  await rig.ok("approve", "ok");
  expect((await rig.states()).ship).toBe("ready");
  await git("commit -q --allow-empty -m late");
  expect(await rig.states()).toEqual({ "gate-bump": "blocked", bump: "done", ok: "blocked", ship: "blocked" });
  await pass();
  await rig.ok("approve", "ok");
  await rig.ok("exec", "ship");
});

test("a gate holds an edit that came while it waited or after it passed, until that is put back", async () => {
  const { rig, git, given, run } = await pushed({ type: "gh:run", id: "ci.yml" }, { convoy: { run: "true" } });
  for (const _time of ["while", "after"]) {
    rig.write("README.md", "edited");
    expect(await given([run("success")])).toBe("blocked");
    await git("checkout README.md");
    expect(await given([run("success")])).toBe("done");
  }
});

describe("after an approved branch is squashed into main", () => {
  async function squashed() {
    const { rig, git } = await repositoryRig();
    rig.write("../bin/gh", GH, 0o755);
    await git("init -q --bare ../origin && git remote add origin ../origin && git push -qu origin main");
    await git("switch -qc feat");
    rig.env.MOL = await rig.pour([
      { id: "work", convoy: { run: "touch work; git add work; git commit -qm work" } },
      { id: "ok", type: "human", needs: ["work"] },
      { id: "ship", needs: ["ok"], gate: { type: "gh:pr", id: "feat" }, convoy: { run: "true" } },
    ]);
    await rig.ok("exec", "work");
    await rig.ok("approve", "ok");
    const oid = await git("commit-tree -p main -m squashed feat^{tree}");
    await git(`push -q origin ${oid}:main`);
    const pull = { headRefOid: await git("rev-parse feat"), mergeCommit: { oid }, baseRefName: "main" };
    rig.write("../gh-answer", { state: "MERGED", mergedAt: new Date(), ...pull });
    await rig.run("wait", "--timeout", "0");
    return { rig, git };
  }

  test.each([
    ["the branch", "true", "complete"],
    ["the pulled main", "git switch main; git pull", "complete"],
    ["a main that is not pulled", "git switch main", "git pull"],
    ["a main that is not pulled, by choice", "git switch main; convoy set $MOL branch=main", "gate-ship"],
    [
      "a main with a commit that is not pushed",
      "git switch main; git pull; git commit --allow-empty -m x",
      "gate-ship",
    ],
    ["the branch with a later commit", "git commit --allow-empty -m x", "gate-ship"],
    ["another branch", "git switch -c x origin/main; git commit --allow-empty -m x; git push -u origin x", "on x"],
  ])("a command in %s", async (_name, script, said) => {
    const { rig } = await squashed();
    succeeded(await rig.sh(`set -e; ${script}`));
    await rig.run("wait", "--timeout", "0");
    const { code, json } = await rig.run("exec", "ship");
    expect(JSON.stringify(json)).toContain(said);
    expect(code === 0).toBe(said === "complete");
  });
});
