import { join } from "node:path";
import { changedAt, namesIn } from "../../system/files.ts";
import type { Git } from "../git.ts";
import type { Repository } from "../repository.ts";
import { WORK_BRANCHES } from "../worktree-places.ts";
import type { GitCommand } from "./trace.ts";

// All worktrees share one stash, so a pop in one can take what another, or the user, put there.

export interface Stash {
  commit: string;
  message: string;
  /** When git wrote it, where that is known. */
  at?: number;
}

export const branchOfStash = ({ message }: Stash): string => /^(?:WIP on|On) (.+?): /.exec(message)?.[1] ?? "";
export const isOfStep = (stash: Stash): boolean => branchOfStash(stash).startsWith(WORK_BRANCHES);

/** Newest first. */
export const readStashes = (git: Git): Promise<Stash[]> => git.reflog("refs/stash");

export const takesStash = ({ verb, args: [action = ""] }: GitCommand): boolean =>
  verb === "stash" && ["pop", "apply", "drop", "clear", "branch"].includes(action);

/** Stores again those of the user's stashes that are gone, and returns how many. */
export async function restoreStashes(git: Git, before: Stash[]): Promise<number> {
  const present = new Set((await readStashes(git)).map(({ commit }) => commit));
  const gone = before.filter(({ commit }) => !present.has(commit)).reverse();
  for (const { commit, message } of gone) await git.run(["stash", "store", "--message", message, commit]);
  return gone.length;
}

export async function dropStash(git: Git, { commit }: Stash): Promise<void> {
  const index = (await readStashes(git)).findIndex((each) => each.commit === commit);
  if (index >= 0) await git.run(["stash", "drop", "--quiet", `stash@{${index}}`]);
}

/** The stashes made since a time. One that was popped is on no list, and is found among the new objects. */
export async function stashesSince({ git, folder }: Repository, since: number): Promise<Stash[]> {
  const objects = join(folder, "objects");
  // A file's time may lag the clock.
  const isNew = (path: string): boolean => changedAt(path) >= since - 2000;
  const ids = namesIn(objects)
    .filter((prefix) => prefix.length === 2 && isNew(join(objects, prefix)))
    .flatMap((prefix) =>
      namesIn(join(objects, prefix)).flatMap((rest) =>
        /^[0-9a-f]+$/.test(rest) && isNew(join(objects, prefix, rest)) ? prefix + rest : [],
      ),
    );
  const typed = await git.run(["cat-file", "--batch-check"], { input: ids.map((id) => `${id}\n`).join("") });
  const commits = typed.match(/^\w+(?= commit )/gm) ?? [];
  if (commits.length === 0) return [];
  const log = await git.run(["log", "--no-walk", "--merges", "--stdin", "--format=%H %s"], {
    input: commits.join("\n"),
  });
  const stashes = [...log.matchAll(/^(\w+) ((?:WIP on|On) .+)/gm)];
  return stashes.map(([, commit = "", message = ""]) => ({
    commit,
    message,
    at: changedAt(join(objects, commit.slice(0, 2), commit.slice(2))),
  }));
}
