import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { entryOf } from "../../core/settings/settings.ts";
import type { Git } from "../git.ts";
import { headRef } from "../repository.ts";
import type { Worktree } from "../worktree/worktree.ts";
import { WORK_BRANCHES } from "../worktree-places.ts";
import type { GitCommand } from "./trace.ts";

/** The commit of each branch. */
export type Branches = Map<string, string>;

export async function readBranches(git: Git): Promise<Branches> {
  const lines = await git.lines(["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads"]);
  const entries = lines.map((line) => line.split(" ")).map(([name = "", commit = ""]) => [name, commit] as const);
  return new Map(entries.filter(([name]) => !name.startsWith(WORK_BRANCHES)));
}

/** The branches that a command may make, move, delete, or check out and then commit on. */
export function branchesWrittenBy({ verb, args }: GitCommand): string[] {
  const words = args.filter((arg) => !arg.startsWith("-"));
  const made = args.filter((_, index) => /^(?:-\w*[bBcC]|--(?:force-)?create|--orphan)$/.test(args[index - 1] ?? ""));
  const lists = args.some((arg) => /^(?:-l|--list|--(?:no-)?(?:contains|merged)|--points-at)/.test(arg));
  const takesAll = args.some((arg) => /^(?:-\w*[dDmMcC]|--delete|--move|--copy)$/.test(arg));
  const switched = made.length > 0 ? made : args.includes("--") || args.includes("--detach") ? [] : words;
  const refspecs = words.flatMap((word) => word.split(":").slice(1));
  const written: Record<string, string[]> = {
    branch: lists ? [] : takesAll ? words : words.slice(0, 1),
    "update-ref": words.filter((word) => word.startsWith("refs/heads/")).slice(0, 1),
    switch: switched,
    checkout: switched,
    rebase: words.length > 1 ? words.slice(-1) : [],
    worktree: made,
    push: refspecs,
    fetch: refspecs,
  };
  return (entryOf(written, verb) ?? []).map((name) => name.replace(/^refs\/heads\//, ""));
}

export interface MovedBranch {
  name: string;
  /** Where the worker had left it, unless it deleted it. */
  commit?: string;
  isNew: boolean;
}

/** Puts back those of these branches that have changed, unless the user or convoy was the last to move them. */
export async function restoreBranches(
  worktree: Worktree,
  before: Branches,
  names: Set<string>,
): Promise<MovedBranch[]> {
  const { repository } = worktree;
  const { git } = repository;
  const now = names.size > 0 ? await readBranches(git) : before;
  const changed = [...names].filter((name) => before.get(name) !== now.get(name));
  const byUser = changed.length > 0 ? await git.in(repository.top).reflog("HEAD") : [];
  const moved: MovedBranch[] = [];
  for (const name of changed) {
    const commit = now.get(name);
    const isOthers = (entry: { commit: string; message: string }): boolean =>
      entry.commit === before.get(name) ||
      entry.message.startsWith("convoy:") ||
      byUser.some((each) => isDeepStrictEqual(each, entry));
    const old = (commit && (await git.reflog(headRef(name))).find(isOthers)?.commit) ?? before.get(name);
    const checkout = await repository.checkedOutAt(name);
    const isHere = checkout !== undefined && basename(checkout) === worktree.name;
    if (old === commit || (checkout && !isHere && !old)) continue;
    if (isHere && commit) await git.run(["update-ref", "--no-deref", worktree.head, commit]);
    await git.run([
      "update-ref",
      "-m",
      "convoy: put back",
      ...(old ? [headRef(name), old] : ["-d", headRef(name)]),
      commit ?? "",
    ]);
    moved.push({ name, commit, isNew: !old });
  }
  return moved;
}
