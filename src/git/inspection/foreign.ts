import { changesIn } from "../shared/leftovers.ts";
import type { Change, Work } from "../worktree/files.ts";
import type { Worktree } from "../worktree/worktree.ts";

/** The changes of some work that came, byte for byte, from another's stash, or from the commits of an unfinished step. */
export async function foreignChangesIn(worktree: Worktree, work: Work): Promise<Change[]> {
  if (work.changes.length === 0) return [];
  const theirs = new Set<string>();
  const versionOf = ({ path, newBlob }: Change): string => `${newBlob} ${path}`;
  for (const commit of worktree.notes.foreign ?? [])
    if (await worktree.git.commitOf(commit))
      for (const change of await changesIn(worktree, `${commit}^`, commit)) theirs.add(versionOf(change));
  // Two steps may each have made the same change.
  for (const commit of theirs.size > 0 ? (worktree.notes.stashes ?? []) : [])
    if (await worktree.git.commitOf(commit))
      for (const change of await changesIn(worktree, `${commit}^`, commit)) theirs.delete(versionOf(change));
  return work.changes.filter((change) => theirs.has(versionOf(change)));
}
