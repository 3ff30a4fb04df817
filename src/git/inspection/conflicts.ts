import { join } from "node:path";
import { readIfPresent, statIfPresent } from "../../system/files.ts";
import type { Worktree } from "../worktree/worktree.ts";
import { named } from "./inspection.ts";

/** git labels each side with its commit. */
const MARKER = /^(?:<{3,}|>{3,}) [0-9a-f]{40}/m;

export function markedIn({ notes, place }: Worktree): string[] {
  const hasMarkers = (path: string): boolean =>
    statIfPresent(path)?.isFile() === true && MARKER.test(readIfPresent(path) ?? "");
  return (notes.conflict?.paths ?? []).filter((path) => hasMarkers(join(place.path, path)));
}

/** What an agent needs to resolve the conflict that its worktree has. */
export function conflictBrief(worktree: Worktree, branch: string): string {
  const { paths = [], own } = worktree.notes.conflict ?? {};
  const marked = markedIn(worktree);
  const unmarked = paths.filter((path) => !marked.includes(path));
  return [
    `Its work conflicts with ${branch} in ${named(paths)}. Its worktree now holds both, with no git merge to continue or abort.`,
    marked.length > 0 &&
      `Resolve the markers in ${named(marked)}, keeping what both sides meant. The branch's side comes first.`,
    unmarked.length > 0 &&
      `No markers can show it in ${named(unmarked)}, where one side deleted or renamed a file, or it is not text. Choose for each: git checkout HEAD -- FILE takes the branch's, and git checkout ${own} -- FILE this step's.`,
    `The work as it was is the commit ${own}.`,
  ]
    .filter(Boolean)
    .join("\n");
}
