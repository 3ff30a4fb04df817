import { dirname } from "node:path";
import { namesIn } from "../../system/files.ts";
import { headRef } from "../repository.ts";
import { setAsideCommit } from "../set-aside.ts";
import type { Change } from "../worktree/files.ts";
import type { Worktree } from "../worktree/worktree.ts";
import { madeIn } from "../worktree/worktree.ts";
import { stepIdIn } from "../worktree-places.ts";
import type { Stash } from "./stash.ts";
import { branchOfStash, dropStash, isOfStep, readStashes, stashesSince, takesStash } from "./stash.ts";
import type { Trace } from "./trace.ts";

// Work that an agent left in git and not in its files: in a stash, or on a branch that it then left.

/** Keeps a commit under a ref, to be compared with the step's work when that is reported. */
export async function noteLeftover(worktree: Worktree, what: string, commit: string, since?: string): Promise<string> {
  const { git } = worktree.repository;
  const base = since ?? (await git.ask(["merge-base", worktree.head, commit])) ?? "HEAD";
  const ref = await setAsideCommit(git, commit);
  worktree.note({ leftovers: [...(worktree.notes.leftovers ?? []), { what, ref, base }] });
  return ref;
}

/** `commands` are the agent's, where it was traced. `ofUser` are the user's stashes from before it began. */
export async function gatherLeftovers(
  worktree: Worktree,
  commands?: Trace["commands"],
  ofUser: Stash[] = [],
): Promise<void> {
  const { git } = worktree.repository;
  const [branch, head] = [headRef(worktree.place.branch), worktree.head];
  if (commands?.length === 0) return;
  const [log, [ahead]] = await Promise.all([
    git.reflog(head),
    git.lines(["rev-list", "-1", `${head}..${branch}`, "--"]),
  ]);
  const own = madeIn(log);
  if (ahead && own.has(ahead)) {
    await noteLeftover(worktree, `the branch ${worktree.place.branch}`, ahead);
    await git.run(["update-ref", branch, head]);
  }
  if (log.some(({ message }) => /^(?:merge|rebase|pull|reset|checkout)/.test(message)))
    await noteCommitsOfOthers(worktree, log, own);
  // A stash resets HEAD to where it is.
  const mayHaveStashed =
    commands?.some(({ verb }) => verb === "stash") ??
    (log.some(({ message }) => message === "reset: moving to HEAD") || (await readStashes(git)).length > 0);
  if (mayHaveStashed) await gatherStashes(worktree, commands, ofUser);
}

/** Notes the commits of other steps' agents that HEAD has had, since their changes may still be in the files. */
async function noteCommitsOfOthers(worktree: Worktree, log: { commit: string }[], own: Set<string>): Promise<void> {
  const { repository, place, notes, name } = worktree;
  const input = [...log.map(({ commit }) => commit), `^${notes.base ?? "HEAD"}`].join("\n");
  const had = (await repository.git.run(["rev-list", "--no-merges", "--ignore-missing", "--stdin"], { input })).split(
    "\n",
  );
  const others = had.filter((commit) => commit && !own.has(commit));
  const neighbours =
    others.length > 0 ? namesIn(dirname(place.path)).flatMap((each) => /^(.+)\.json$/.exec(each)?.[1] ?? []) : [];
  for (const neighbour of neighbours.filter((each) => stepIdIn(each) !== stepIdIn(name))) {
    const theirs = madeIn(await repository.git.reflog(`worktrees/${neighbour}/HEAD`));
    const foreign = others.filter((commit) => theirs.has(commit));
    if (foreign.length > 0) worktree.note({ foreign: [...new Set([...(worktree.notes.foreign ?? []), ...foreign])] });
  }
}

/** A file's time can lag the clock by one tick of the kernel. */
const TICK_MS = 10;

async function gatherStashes(
  worktree: Worktree,
  commands: Trace["commands"] | undefined,
  ofUser: Stash[],
): Promise<void> {
  const { place, repository, notes } = worktree;
  const { git } = repository;
  const [listed, recent] = [await readStashes(git), await stashesSince(repository, notes.createdAt ?? 0)];
  const isIn = (stashes: Stash[], { commit }: Stash): boolean => stashes.some((each) => each.commit === commit);
  const all = [...recent, ...[...listed, ...ofUser].filter((stash) => !isIn(recent, stash))];
  const wasMadeHere = ({ at = 0 }: Stash): unknown =>
    commands?.some((each) => each.verb === "stash" && !takesStash(each) && at >= each.from - TICK_MS && at <= each.to);
  const isOwn = (stash: Stash): unknown =>
    isOfStep(stash) ? branchOfStash(stash) === place.branch : !isIn(ofUser, stash) && wasMadeHere(stash);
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
