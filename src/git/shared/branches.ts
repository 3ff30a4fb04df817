import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { entryOf } from "../../core/text/values.ts";
import type { Git } from "../git.ts";
import { headRef } from "../repository.ts";
import type { Worktree } from "../worktree/worktree.ts";
import { WORK_BRANCHES } from "../worktree-places.ts";
import type { GitCommand } from "./trace.ts";

/** The commit of each branch. */
export type Branches = Map<string, string>;

export async function readRefs(git: Git): Promise<{ branches: Branches; tags: Map<string, string> }> {
  const listing =
    (await git.ask(["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"])) ?? "";
  const under = (pattern: RegExp) =>
    [...listing.matchAll(pattern)].map(([, name = "", id = ""]) => [name, id] as const);
  return {
    branches: new Map(under(/^refs\/heads\/(\S+) (\w+)/gm).filter(([name]) => !name.startsWith(WORK_BRANCHES))),
    tags: new Map(under(/^refs\/tags\/(\S+) (\w+)/gm)),
  };
}

/** Puts back the tags that these commands moved or deleted. A new tag stays, since a release step makes one. */
export async function restoreTags(git: Git, before: [string, string][], commands: GitCommand[]): Promise<string[]> {
  const overwrites = ({ verb, args }: GitCommand): boolean =>
    verb === "tag" && args.some((arg) => /^(?:-\w*[fd]\w*|--force|--delete)$/.test(arg));
  const named = new Set(commands.filter(overwrites).flatMap(({ args }) => args));
  const { tags: now } = named.size > 0 ? await readRefs(git) : { tags: new Map(before) };
  const changed = before.filter(([name, id]) => named.has(name) && now.get(name) !== id);
  for (const [name, id] of changed) await git.run(["update-ref", `refs/tags/${name}`, id]);
  return changed.map(([name]) => name);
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
  const now = names.size > 0 ? (await readRefs(git)).branches : before;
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
