import { cpSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { randomId } from "../system/random.ts";
import { commonGitFolder } from "../system/workspace.ts";
import type { Git } from "./git.ts";

// What convoy takes out of the way and did not make is kept, as a ref or in a folder, until `clean --force`.

export const SET_ASIDE_REFS = "refs/convoy/set-aside/";

/** In git's common folder, which a sandboxed worker can write to and which outlasts a worktree. */
export const setAsideFolder = (top: string): string => join(commonGitFolder(top), "convoy-set-aside");

export async function setAsideCommit(git: Git, commit: string): Promise<string> {
  const ref = SET_ASIDE_REFS + commit.slice(0, 10);
  await git.run(["update-ref", ref, commit]);
  return ref;
}

/** Moves files to a new folder, and returns that. */
export function setAsideFiles(top: string, from: string, paths: string[]): string {
  const folder = join(setAsideFolder(top), `${basename(from)}-${randomId(6)}`);
  const options = { recursive: true, verbatimSymlinks: true, preserveTimestamps: true };
  for (const path of paths) cpSync(join(from, path), join(folder, path), options);
  for (const path of paths) rmSync(join(from, path), { recursive: true, force: true });
  return folder;
}
