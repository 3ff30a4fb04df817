import { headRef } from "../repository.ts";
import { SET_ASIDE_REFS, setAsideCommit } from "../set-aside.ts";
import type { Change } from "../worktree/files.ts";
import type { Worktree } from "../worktree/worktree.ts";
import type { Stash } from "./stash.ts";
import { branchOfStash, dropStash, isOfStep, readStashes, stashesSince, takesStash } from "./stash.ts";
import type { GitCommand } from "./trace.ts";

// Work that an agent left in git and not in its files: in a stash, or on a branch that it then left.

/** Keeps a commit under a ref, to be compared with the step's work when that is reported. */
export async function noteLeftover(worktree: Worktree, what: string, commit: string, since?: string): Promise<string> {
  const { git, notes } = worktree;
  const base = since ?? (await git.ask(["merge-base", "HEAD", commit])) ?? "HEAD";
  const ref = await setAsideCommit(git, commit);
  worktree.note({ leftovers: [...(notes.leftovers ?? []), { what, ref, base }] });
  return ref;
}

/** `commands` are the agent's, where it was traced. `ofUser` are the user's stashes from before it began. */
export async function gatherLeftovers(
  worktree: Worktree,
  commands?: GitCommand[],
  ofUser: Stash[] = [],
): Promise<void> {
  const { git, place } = worktree;
  if (commands?.length === 0) return;
  const [log, [ahead]] = await Promise.all([
    git.reflog("HEAD"),
    git.lines(["rev-list", "-1", `HEAD..${headRef(place.branch)}`, "--"]),
  ]);
  const isNoted = worktree.notes.leftovers?.some(({ ref }) => ahead?.startsWith(ref.slice(SET_ASIDE_REFS.length)));
  if (ahead && !isNoted && (await worktree.ownCommits()).has(ahead)) {
    await noteLeftover(worktree, `the branch ${place.branch}`, ahead);
    await git.run(["update-ref", headRef(place.branch), "HEAD"]);
  }
  // A stash resets HEAD to where it is.
  const mayHaveStashed =
    commands?.some(({ verb }) => verb === "stash") ?? log.some(({ message }) => message === "reset: moving to HEAD");
  if (mayHaveStashed || (!commands && (await readStashes(git)).length > 0))
    await gatherStashes(worktree, log, commands, ofUser);
}

async function gatherStashes(
  worktree: Worktree,
  log: Stash[],
  commands: GitCommand[] | undefined,
  ofUser: Stash[],
): Promise<void> {
  const { git, place, repository, notes } = worktree;
  const visited = log.flatMap(({ message }) => /^checkout: moving from \S+ to (\S+)/.exec(message)?.[1] ?? []);
  const branches = [place.branch, ...visited, ...(visited.length > 0 ? ["(no branch)"] : [])];
  const isOwn = (stash: Stash): boolean =>
    branches.includes(branchOfStash(stash)) && !ofUser.some(({ commit }) => commit === stash.commit);
  const [listed, recent] = [await readStashes(git), await stashesSince(repository, notes.createdAt ?? 0)];
  const others = [...recent, ...listed].filter(
    (stash) => !isOwn(stash) && (commands ? commands.some(takesStash) : isOfStep(stash)),
  );
  const mayBeTaken = recent.some((stash) => !isOwn(stash)) || others.length > 0 || listed.length > 0;
  const own = recent.filter((stash) => isOwn(stash) && !notes.stashes?.includes(stash.commit));
  for (const stash of own) {
    const isListed = listed.some(({ commit }) => commit === stash.commit);
    // With nobody else at the stash, one that is gone was popped or dropped by its own agent.
    if (isListed || mayBeTaken || commands?.some(takesStash) === false)
      await noteLeftover(worktree, "a stash", stash.commit, `${stash.commit}^`);
    if (isListed) await dropStash(git, stash);
  }
  const commits = (stashes: Stash[], known: string[] = []): string[] => [
    ...new Set([...known, ...stashes.map(({ commit }) => commit)]),
  ];
  worktree.note({
    stashes: commits(own, notes.stashes),
    foreign: commits([...others, ...(commands?.some(takesStash) ? ofUser : [])], notes.foreign),
  });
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
