import { cpSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { namesIn, statIfPresent } from "../../system/files.ts";
import type { Repository } from "../repository.ts";

/** The folders of git itself, and of tools that find theirs from any worktree. */
const NO_KEYS =
  /^(?:objects|refs|reftable|logs|hooks|info|branches|remotes|worktrees|modules|lfs|annex|svn|rr-cache|rebase-\w+|sequencer|(?:beads|convoy).*)$/;
const MOST_ENTRIES = 100;

/** A filter such as git-crypt looks for its key in the worktree's own git folder, already during the checkout. */
export async function copyFilterKeys({ git, folder }: Repository, gitFolder: string): Promise<void> {
  const keys = namesIn(folder).filter(
    (name) => !NO_KEYS.test(name) && statIfPresent(join(folder, name))?.isDirectory(),
  );
  const filters = keys.length > 0 ? await git.lines(["config", "--name-only", "--get-regexp", "^filter\\."]) : [];
  if (filters.every((key) => key.startsWith("filter.lfs."))) return;
  for (const name of keys)
    if (readdirSync(join(folder, name), { recursive: true }).length <= MOST_ENTRIES)
      cpSync(join(folder, name), join(gitFolder, name), {
        recursive: true,
        filter: (path) => !lstatSync(path).isSocket(),
      });
}
