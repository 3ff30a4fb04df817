import { rigOn, succeeded } from "./rig.ts";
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
