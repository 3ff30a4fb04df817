import { mkdirSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { withScratch } from "../system/files.ts";
import type { Repository } from "./repository.ts";

/** Gives `use` the workspace's folder in a checkout of `base`, which is deleted afterwards with all that is in it. */
export function inThrowawayWorktree<T>(
  repository: Repository,
  base: string | undefined,
  use: (cwd: string) => Promise<T>,
): Promise<T> {
  const { workspace, git } = repository;
  return withScratch(async (scratch) => {
    const path = join(scratch, basename(workspace.gitTop ?? workspace.checkout));
    const commit = (await repository.baseCommit([base ?? "HEAD"])) ?? "HEAD";
    await repository.exclusively((lock) =>
      git.run(["worktree", "add", "--quiet", "--detach", "--", path, commit], { lock }),
    );
    const cwd = join(path, relative(workspace.gitTop ?? workspace.checkout, workspace.checkout));
    mkdirSync(cwd, { recursive: true });
    try {
      return await use(cwd);
    } finally {
      await repository.exclusively((lock) =>
        git.attempt(["worktree", "remove", "--force", "--force", "--", path], { lock }),
      );
    }
  });
}
