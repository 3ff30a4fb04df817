import { expect, test } from "vitest";
import { cloneOf } from "../../support/clones.ts";
import { isolated, repositoryRig } from "../../support/repository.ts";
import { chain, formulaOf, onServer, succeeded } from "../../support/rig.ts";
import { runToEnd } from "../../support/steering.ts";

const travelling = isolated({ remote: "origin" });
const appending = (...keys: string[]) =>
  chain(...keys).map((step) => ({ ...step, convoy: { run: 'echo "$CONVOY_STEP_KEY" >> log; echo "$HOME"' } }));

async function withOrigin(store: "local" | "beads" = "local") {
  const repository = await repositoryRig({}, store);
  const { rig } = repository;
  succeeded(
    await rig.sh(
      `git init -q --bare ../origin.git; git remote add origin ${rig.top}/origin.git; git push -q origin main`,
    ),
  );
  const onOrigin = (line: string) => repository.git(`-C ../origin.git ${line}`);
  const hook = (name: string, script: string) =>
    rig.write(`../origin.git/hooks/${name}`, `#!/bin/sh\n${script}\n`, 0o755);
  return { ...repository, onOrigin, hook };
}

test("a remote that the repository lacks, or that is no name, is refused at the pour", async () => {
  const { rig } = await repositoryRig();
  const pour = (remote: string) =>
    rig.refused("pour", rig.write("../f.json", formulaOf(chain("a"), isolated({ remote }))));
  expect(await pour("origin")).toMatchObject({
    code: "git_failed",
    hint: expect.stringContaining("git remote add origin"),
  });
  expect((await pour("ext::sh -c x")).message).toContain("the name of a git remote");
});

test("a remote from a cloned config pushes nothing until it is trusted", async () => {
  const { rig, onOrigin } = await withOrigin();
  rig.write(".convoy/config.toml", 'isolation = "worktree"\nremote = "origin"\n');
  const mol = await rig.pour(appending("a"));
  expect((await rig.refused("exec", "a")).code).toBe("not_trusted");
  await rig.ok("trust", mol, "--yes");
  await rig.ok("exec", "a");
  expect(await onOrigin(`show convoy/${mol}:log`)).toBe("a");
});

test("a push that is refused parks the step with its result, and nothing is done twice", async () => {
  const { rig, onOrigin, hook, subjects } = await withOrigin();
  const mol = await rig.pour(appending("a", "b"), travelling);
  hook("pre-receive", "echo protected >&2; exit 1");
  expect(await runToEnd(rig)).toMatchObject({ verdict: "parked", detail: expect.stringContaining("protected") });
  expect(await subjects(mol)).toEqual([]);
  hook("pre-receive", "exit 0");
  expect(await runToEnd(rig)).toMatchObject({
    verdict: "complete",
    review: { fetch: expect.stringContaining("git fetch origin") },
  });
  expect(await onOrigin(`show convoy/${mol}:log`)).toBe("a\nb");
  expect(await onOrigin("for-each-ref --format='%(refname:short)'")).toBe(`convoy/${mol}\nmain`);
});

test("a commit that reaches the remote first is merged, checked with the step's work, and never overwritten", async () => {
  const { rig, onOrigin } = await withOrigin();
  // The first time that it runs, which is after the fetch, someone else pushes.
  const race = `[ -e "$HOME/raced" ] || (touch "$HOME/raced"; git clone -q ${rig.top}/origin.git "$HOME/other"; cd "$HOME/other"
    touch theirs; git add .; git commit -qm theirs; git push -q origin "HEAD:refs/heads/$CONVOY_BRANCH"); ls >> "$HOME/seen"`;
  const [step] = appending("a");
  const mol = await rig.pour(
    [{ ...step, convoy: { ...step.convoy, checks: ["race"] } }],
    isolated({ remote: "origin", checks: [{ name: "race", run: race }] }),
  );
  expect((await runToEnd(rig)).verdict).toBe("complete");
  expect(await onOrigin(`log --format=%s convoy/${mol}`)).toBe("a: Do a\ntheirs\nfirst");
  expect(rig.read("../home/seen")).toBe("README.md\nlog\nREADME.md\nlog\ntheirs\n");
});

test.each(["receivepack", "uploadpack"])("a remote whose %s is slow holds up no other convoy", async (end) => {
  const { rig, git } = await withOrigin();
  const slow = await rig.pour(appending("a"), travelling);
  const other = await rig.pour(chain("b"), isolated());
  const program = `git-${end.replace("pack", "-pack")}`;
  rig.write("../slow", `#!/bin/sh\ntouch ~/asked; until [ -e ~/go ]; do sleep 0.02; done; ${program} "$@"\n`, 0o755);
  await git(`config remote.origin.${end} ${rig.top}/slow`);
  const exec = rig.start(["exec", `${slow}.1`]);
  await expect.poll(() => rig.has("../home/asked")).toBe(true);
  const giveUp = setTimeout(() => rig.write("../home/go", ""), 30_000);
  expect(await rig.ok("next", other, "--claim")).toMatchObject({ claimed: true });
  clearTimeout(giveUp);
  expect(rig.has("../home/go")).toBe(false);
  rig.write("../home/go", "");
  expect((await exec.ended).json.state).toBe("complete");
});

test("a result whose worktree is gone is not taken for done", async () => {
  const { rig, onOrigin, git } = await withOrigin();
  const mol = await rig.pour(appending("a"), travelling);
  await git(`branch convoy/${mol}`);
  await git(`switch -q convoy/${mol}`);
  expect((await runToEnd(rig)).verdict).toBe("parked");
  await git("switch -q main");
  await rig.sh(
    `rm -r "$HOME/.local/state"; git branch -qf -D convoy-work/${mol}.1 || git update-ref -d refs/heads/convoy-work/${mol}.1`,
  );
  expect((await runToEnd(rig)).verdict).toBe("complete");
  expect(await onOrigin(`show convoy/${mol}:log`)).toBe("a");
});

onServer("a run that dies at its push", () => {
  test.each([
    ["before", "pre-receive", "other"],
    ["after", "post-receive", "rig"],
  ])("%s it arrives is resumed in another clone, with the step's work there once", async (_when, name, doer) => {
    const { rig, onOrigin, hook } = await withOrigin("beads");
    const mol = await rig.pour(appending("a", "b"), travelling);
    const other = cloneOf(rig);
    hook(name, `touch ${rig.top}/pushing; until [ -e ${rig.top}/dead ]; do sleep 0.02; done; rm "$0"; exit 1`);
    const run = rig.start(["run"]);
    await expect.poll(() => rig.has("../pushing")).toBe(true);
    run.kill();
    rig.write("../dead", "");
    await expect.poll(() => rig.has(`../origin.git/hooks/${name}`)).toBe(false);

    await other.ok("trust", mol, "--yes");
    expect((await runToEnd(other)).verdict).toBe("complete");
    expect(await onOrigin(`show convoy/${mol}:log`)).toBe("a\nb");
    expect(await other.ok("show", "a")).toMatchObject({
      step: { result: { rig, other }[doer].env.HOME },
      changes: { paths: ["log"] },
    });
  });
});
