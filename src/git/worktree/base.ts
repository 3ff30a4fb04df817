import type { Work } from "./files.ts";
import type { Worktree } from "./worktree.ts";

// An agent can move HEAD without its files, as with a soft reset. Read against that HEAD, its files would seem to undo
// the work between, or to repeat it. So where HEAD has left the noted base, the files decide.

const MOST_CANDIDATES = 30;

export async function workSinceBase(worktree: Worktree, branch: string): Promise<Work> {
  const { git, files, notes } = worktree;
  const noted = notes.base;
  const common = (await git.ask(["merge-base", "HEAD", branch])) ?? noted ?? (await git.run(["rev-parse", branch]));
  if (!noted || noted === common) return files.against(common);
  const work = await files.against(noted);
  // If the branch was rewound or rebased, what it no longer has must not come back as this step's work.
  if (!(await git.contains(branch, noted))) return (await git.contains("HEAD", noted)) ? work : files.against(common);
  if (await git.contains(common, noted)) return (await hasSeen(worktree, work, common)) ? files.against(common) : work;
  const nearest = await nearestTo(worktree, work, common);
  return nearest === noted ? work : files.against(nearest);
}

/** Whether the files hold all that landed up to a later commit. */
async function hasSeen(worktree: Worktree, work: Work, later: string): Promise<boolean> {
  if ((await absentFrom(worktree, work.tree, work.base, later)).length > 0) return false;
  const { tree, conflicts } = await worktree.repository.mergeOnto(later, work, "A trial");
  if (conflicts.length === 0) return tree === work.tree;
  // Both changed the same lines. That is a resolved conflict, unless HEAD came here by a reset.
  const log = await worktree.git.reflog("HEAD");
  const isReset = log.some(
    ({ commit, message }, index) => message.startsWith("reset") && commit !== (log[index + 1]?.commit ?? commit),
  );
  return !isReset && log.some(({ message }) => /^(?:merge|rebase|pull|checkout|commit \(merge)/.test(message));
}

/** Of the commits from an earlier one up to the work's base, the one from which the files differ least. */
async function nearestTo({ git, files }: Worktree, { base, tree }: Work, earlier: string): Promise<string> {
  const between = await git.lines(["rev-list", "--first-parent", `-${MOST_CANDIDATES}`, `${earlier}..${base}`]);
  let nearest = { commit: base, distance: Number.POSITIVE_INFINITY };
  for (const commit of [earlier, ...between.reverse()]) {
    const counts = await files.lineCounts(commit, tree);
    const distance = counts.reduce((total, { added, removed }) => total + 1 + added + removed, 0);
    if (distance < nearest.distance) nearest = { commit, distance };
  }
  return nearest.commit;
}

/** The paths that a commit changed since `base`, and that a tree still has as they were there. */
export async function absentFrom({ files }: Worktree, tree: string, base: string, commit: string): Promise<string[]> {
  const touched = new Set((await files.changesBetween(base, tree)).map(({ path }) => path));
  return (await files.changesBetween(base, commit)).flatMap(({ path }) => (touched.has(path) ? [] : path));
}
