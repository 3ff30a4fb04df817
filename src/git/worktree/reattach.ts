import { copyFileSync, existsSync, mkdirSync, realpathSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { ifPresent, readIfPresent, statIfPresent } from "../../system/files.ts";
import { linkedGitFolder } from "../../system/workspace.ts";
import type { Worktree } from "./worktree.ts";

/**
 * Finds a step's worktree again after its repository was moved, or its `.git` file deleted. One that belongs to
 * a repository which still exists, of which this one may be a copy, is left alone.
 */
export async function reattach(worktree: Worktree): Promise<void> {
  const { repository, place, name } = worktree;
  const own = join(repository.folder, "worktrees", name);
  const known = readIfPresent(join(own, "gitdir"))?.trim();
  const old = known && dirname(resolve(own, known));
  if (!old || !existsSync(old) || statIfPresent(join(old, ".git"))?.isDirectory()) return;
  const link = linkedGitFolder(old);
  if (link && existsSync(link) && (existsSync(place.path) || realpathSync(link) !== realpathSync(own))) return;
  if (!existsSync(place.path)) {
    mkdirSync(dirname(place.path), { recursive: true });
    ifPresent(() => copyFileSync(`${old}.json`, `${place.path}.json`));
    renameSync(old, place.path);
    // The step's holder knows the old path.
    symlinkSync(place.path, old);
    worktree.readNotes();
    worktree.note({ needsSetup: true });
  }
  writeFileSync(join(place.path, ".git"), `gitdir: ${own}\n`);
  await repository.git.run(["worktree", "repair", "--", place.path]);
}
