import { chain, type Rig, rigOn, succeeded } from "./rig.ts";
import { steered } from "./steering.ts";

export const isolated = (more = {}) => ({ convoy: { isolation: "worktree", ...more } });

/** A rig whose workspace is a real repository with these files committed. */
export async function repositoryRig(files: Record<string, string> = {}, store: "local" | "beads" = "local") {
  const rig = await rigOn(store);
  for (const [path, content] of Object.entries({ "README.md": "one\n", ...files })) rig.write(path, content);
  succeeded(await rig.sh("git init -q && git add -A && git commit -qm first"));
  const git = async (line: string) => succeeded(await rig.sh(`git ${line}`)).stdout.trimEnd();
  /** All that the user would notice of their own checkout. */
  const checkout = async () =>
    succeeded(
      await rig.sh(
        "git symbolic-ref HEAD; git rev-parse HEAD; git status --porcelain; git ls-files -s; git stash list",
      ),
    ).stdout;
  const subjects = async (mol: string) =>
    (await git(`log --reverse --format=%s main..convoy/${mol}`))
      .split("\n")
      .filter(Boolean)
      .map((subject) => subject.split(":")[0]);
  const worktrees = async () => (await git("worktree list --porcelain")).match(/^worktree /gm).length - 1;
  return { rig, git, checkout, subjects, worktrees };
}

export async function steeredRepository(files = {}, store: "local" | "beads" = "local") {
  const repository = await repositoryRig(files, store);
  return { ...repository, fake: await steered(repository.rig, "fake", "") };
}

/** A convoy with worktrees in the loop, whose step "a" is claimed. */
export async function claimed({ steps = chain("a"), settings = {}, files = {}, prepare = "true" } = {}) {
  const repository = await repositoryRig(files);
  const { rig } = repository;
  succeeded(await rig.sh(prepare));
  const mol = await rig.pour(steps, isolated(settings));
  const enter = async (key: string) => {
    const { worktree, port } = await rig.ok("claim", key, "--as", key);
    const sh = async (script: string) => succeeded(await rig.sh(script, { cwd: worktree })).stdout;
    const done = async () => (await rig.run("done", key, "--as", key, "--result", "ok")).json;
    return { worktree, port, sh, done };
  };
  const landed = () => repository.git(`diff --name-only main convoy/${mol}`);
  return { ...repository, mol, enter, landed, a: await enter("a") };
}

export const checking = (...runs: string[]) => ({
  steps: [{ id: "a", convoy: { checks: ["*"] } }],
  settings: { checks: runs.map((run, index) => ({ name: `c${index}`, run })) },
});

/** Pours a convoy of one command step, and finishes it. */
export async function finished(rig: Rig, script: string, settings = {}, ...flags: string[]) {
  const mol = await rig.pour([{ id: "build", convoy: { run: script } }], isolated(settings), ...flags);
  await rig.ok("exec", "build", "--mol", mol);
  return mol;
}
