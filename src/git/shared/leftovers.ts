import { basename } from "node:path";
import { linkedGitFolder } from "../../system/workspace.ts";
import { headRef } from "../repository.ts";
import { setAsideCommit } from "../set-aside.ts";
import type { Change } from "../worktree/files.ts";
import type { Worktree } from "../worktree/worktree.ts";
import type { Stash } from "./stash.ts";
import { branchOfStash, dropStash, isOfStep, readStashes, stashesSince, takesStash } from "./stash.ts";
import type { GitCommand } from "./trace.ts";

// Work that an agent left in git and not in its files: in a stash, or on a branch that it then left.

/** The worktree's HEAD, by a name that works even if its folder is gone. */
export const headOf = ({ name, place }: Worktree): string =>
  `worktrees/${basename(linkedGitFolder(place.path) ?? name)}/HEAD`;

/** Keeps a commit under a ref, to be compared with the step's work when that is reported. */
export async function noteLeftover(worktree: Worktree, what: string, commit: string, since?: string): Promise<string> {
  const { git } = worktree.repository;
  const base = since ?? (await git.ask(["merge-base", headOf(worktree), commit])) ?? "HEAD";
  const ref = await setAsideCommit(git, commit);
  worktree.note({ leftovers: [...(worktree.notes.leftovers ?? []), { what, ref, base }] });
  return ref;
}

/** `commands` are the agent's, where it was traced. `ofUser` are the user's stashes from before it began. */
export async function gatherLeftovers(
  worktree: Worktree,
  commands?: GitCommand[],
  ofUser: Stash[] = [],
): Promise<void> {
  const { git } = worktree.repository;
  const [branch, head] = [headRef(worktree.place.branch), headOf(worktree)];
  if (commands?.length === 0) return;
  const [log, [ahead]] = await Promise.all([
    git.reflog(head),
    git.lines(["rev-list", "-1", `${head}..${branch}`, "--"]),
  ]);
  if (ahead && (await worktree.ownCommits()).has(ahead)) {
    await noteLeftover(worktree, `the branch ${worktree.place.branch}`, ahead);
    await git.run(["update-ref", branch, head]);
  }
  const stashedAt = placesOfStashing(worktree.place.branch, log);
  const mayHaveStashed =
    commands?.some(({ verb }) => verb === "stash") ?? (stashedAt.size > 0 || (await readStashes(git)).length > 0);
  if (mayHaveStashed) await gatherStashes(worktree, stashedAt, commands, ofUser);
}

/** A stash resets HEAD to where it is, so HEAD's log tells the branch and commit of each. */
function placesOfStashing(first: string, log: { commit: string; message: string }[]): Set<string> {
  const places = new Set<string>();
  let branch = first;
  for (const { commit, message } of log.toReversed()) {
    branch = /^checkout: moving from \S+ to (\S+)/.exec(message)?.[1] ?? branch;
    if (message !== "reset: moving to HEAD") continue;
    places.add(`${branch} ${commit}`);
    if (branch !== first) places.add(`(no branch) ${commit}`);
  }
  return places;
}

async function gatherStashes(
  worktree: Worktree,
  stashedAt: Set<string>,
  commands: GitCommand[] | undefined,
  ofUser: Stash[],
): Promise<void> {
  const { place, repository, notes } = worktree;
  const { git } = repository;
  const [listed, recent] = [await readStashes(git), await stashesSince(repository, notes.createdAt ?? 0)];
  const isIn = (stashes: Stash[], { commit }: Stash): boolean => stashes.some((each) => each.commit === commit);
  const all = [...recent, ...[...listed, ...ofUser].filter((stash) => !isIn(recent, stash))];
  const isOwn = (stash: Stash): boolean =>
    branchOfStash(stash) === place.branch ||
    (stashedAt.has(`${branchOfStash(stash)} ${stash.parent}`) && !isIn(ofUser, stash));
  const hasTaken = commands?.some(takesStash);
  const own = all.filter((stash) => isOwn(stash) && !notes.stashes?.includes(stash.commit));
  for (const stash of own) {
    // With nobody else at the stash, one that is gone was popped or dropped by its own agent.
    if (isIn(listed, stash) || hasTaken === false || !all.every(isOwn))
      await noteLeftover(worktree, "a stash", stash.commit, `${stash.commit}^`);
    await dropStash(git, stash);
  }
  // In the loop, the user may have asked their agent to apply a stash of theirs.
  const foreign = all.filter((stash) => !isOwn(stash) && (hasTaken ?? isOfStep(stash)));
  const commits = (stashes: Stash[], known: string[] = []): string[] => [
    ...new Set([...known, ...stashes.map(({ commit }) => commit)]),
  ];
  worktree.note({ stashes: commits(own, notes.stashes), foreign: commits(foreign, notes.foreign) });
}

/** What a stash or commit changed. A stash keeps untracked files in its third parent. */
export async function changesIn({ git, files }: Worktree, base: string, commit: string): Promise<Change[]> {
  const untracked = await git.commitOf(`${commit}^3`);
  const nothing = untracked && (await git.run(["mktree"]));
  return [
    ...(await files.changesBetween(base, commit)),
    ...(nothing ? await files.changesBetween(nothing, untracked) : []),
  ];
}
