import { join } from "node:path";
import { isWellFormedId } from "../../core/model/bead.ts";
import { makeIgnoredFolder, namesIn } from "../../system/files.ts";
import { excludeFromGit } from "../../system/workspace.ts";

/**
 * The folders that a molecule's file moves through. Finished ones are set apart so that they cost nothing.
 * A file on its way into beads is `migrating`, and stays as a copy under `migrated`.
 */
export type StateFolder = "open" | "finished" | "migrating" | "migrated";

const EXTENSION = ".jsonl";

export function stateFolder(workspaceRoot: string): string {
  return join(workspaceRoot, ".convoy", "state");
}

/** Also excludes the folder, since `git clean -fdx` deletes its ignore file and `git add` then fails on the rest. */
export function makeStateFolder(state: string): void {
  if (makeIgnoredFolder(state)) excludeFromGit(state, "**/.convoy/state/");
}

export function convoyPath(state: string, folder: StateFolder, rootId: string): string {
  return join(state, folder, rootId + EXTENSION);
}

export function idsIn(state: string, folder: StateFolder): string[] {
  return namesIn(join(state, folder))
    .filter((name) => name.endsWith(EXTENSION))
    .map((name) => name.slice(0, -EXTENSION.length))
    .filter(isWellFormedId);
}
