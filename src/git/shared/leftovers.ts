import { dirname } from "node:path";
import { namesIn } from "../../system/files.ts";
import { headRef } from "../repository.ts";
import { setAsideCommit } from "../set-aside.ts";
import type { Change } from "../worktree/files.ts";
import { madeIn, type Worktree } from "../worktree/worktree.ts";
import { stepIdIn } from "../worktree-places.ts";
import { branchOfStash, dropStash, isOfStep, readStashes, type Stash, stashesSince, takesStash } from "./stash.ts";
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

/**
 * `commands` are the agent's, where it was traced. `ofUser` are the user's stashes from before it began.
 * Returns whether it may have taken one of those.
 */
export async function gatherLeftovers(
  worktree: Worktree,
  commands?: Trace["commands"],
  ofUser: Stash[] = [],
): Promise<boolean> {
  const { git } = worktree.repository;
  const [branch, head] = [headRef(worktree.place.branch), worktree.head];
  if (commands?.length === 0) return false;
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
    noteForeign(worktree, [
      ...(await commitsOfOtherSteps(worktree, log, own)),
      ...(await commitsStoodOn(worktree, log, own)),
    ]);
  // A stash resets HEAD to where it is.
  const mayHaveStashed =
    commands?.some(({ verb }) => verb === "stash") ??
    (log.some(({ message }) => message === "reset: moving to HEAD") || (await readStashes(git)).length > 0);
  return mayHaveStashed && gatherStashes(worktree, commands, ofUser);
}

type Log = { commit: string; message: string }[];

function noteForeign(worktree: Worktree, commits: string[]): void {
  if (commits.length > 0) worktree.note({ foreign: [...new Set([...(worktree.notes.foreign ?? []), ...commits])] });
}

const MOST_FOREIGN = 200;

async function commitsOf(
  { repository, notes }: Worktree,
  log: Log,
  own: Set<string>,
  but: string[] = [],
): Promise<string[]> {
  if (log.length === 0) return [];
  const input = [...log.map(({ commit }) => commit), ...[notes.base ?? "HEAD", ...but].map((ref) => `^${ref}`)].join(
    "\n",
  );
  const listed = await repository.git.run(
    ["rev-list", "--no-merges", "--ignore-missing", `-${MOST_FOREIGN}`, "--stdin"],
    { input },
  );
  return listed.split("\n").filter((commit) => commit && !own.has(commit));
}

/** The commits of other steps' agents that HEAD has had. Their changes may still be in the files. */
async function commitsOfOtherSteps(worktree: Worktree, log: Log, own: Set<string>): Promise<string[]> {
  const { repository, place, name } = worktree;
  const had = await commitsOf(worktree, log, own);
  const neighbours =
    had.length > 0 ? namesIn(dirname(place.path)).flatMap((each) => /^(.+)\.json$/.exec(each)?.[1] ?? []) : [];
  const found: string[] = [];
  for (const neighbour of neighbours.filter((each) => stepIdIn(each) !== stepIdIn(name))) {
    const theirs = madeIn(await repository.git.reflog(`worktrees/${neighbour}/HEAD`));
    found.push(...had.filter((commit) => theirs.has(commit)));
  }
  return found;
}

/** The commits of another branch that the agent switched or reset to. To merge one is taken for the step's intent. */
async function commitsStoodOn(worktree: Worktree, log: Log, own: Set<string>): Promise<string[]> {
  const { upstream, base } = worktree.notes;
  const moves = log.filter(
    ({ commit, message }) =>
      /^(?:checkout|reset|rebase.*\(start\))/.test(message) && commit !== base && !own.has(commit),
  );
  const merged = log.flatMap(({ message }) => /^merge (\w\S*):/.exec(message)?.[1] ?? []);
  // A commit that the worktree began with is from an earlier attempt.
  const first = log.slice(-1).map(({ commit }) => commit);
  return upstream ? commitsOf(worktree, moves, own, [...upstream, ...merged, ...first]) : [];
}

/** A file's time can lag the clock by one tick of the kernel. */
const TICK_MS = 10;

async function gatherStashes(
  worktree: Worktree,
  commands: Trace["commands"] | undefined,
  ofUser: Stash[],
): Promise<boolean> {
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
  const removals = commands?.filter((each) => takesStash(each) && each.args[0] !== "apply") ?? [];
  const hasPoppedOnlyOwn =
    removals.length <= own.filter((stash) => !isIn(listed, stash)).length &&
    removals.every(({ args }) => args[0] !== "clear") &&
    recent.every((stash) => isOwn(stash) || isIn(ofUser, stash) || (!isOfStep(stash) && isIn(listed, stash)));
  return removals.length > 0 && !hasPoppedOnlyOwn;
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
