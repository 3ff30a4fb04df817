import { headWithin } from "../../core/text/limits.ts";
import { changedPaths } from "../../git/inspection/inspection.ts";
import { mergeWithBase } from "../../git/landing/squashes.ts";
import type { Change, Work } from "../../git/worktree/files.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import type { Staged } from "../workspace/staging.ts";

// Whoever resolves a conflict may take one side of a file, or of the whole tree, and undo the rest of the other.

/**
 * Outside its conflicts, a repair never takes a file back to before the base changed it. It may take back one of the
 * convoy's, unless a reset did that.
 */
export async function putBackDropped(
  worktree: Worktree,
  { commit, tip, base }: Staged,
  into: string,
): Promise<string | undefined> {
  const { files, notes, git } = worktree;
  if (commit === tip || !base) return undefined;
  const work = await files.against(commit);
  const sides = work.changes.length === 0 ? [] : (await git.contains("HEAD", commit)) ? [tip] : [tip, base];
  const dropped: Change[] = [];
  for (const side of sides) {
    const apart = new Set([
      ...(await files.changesBetween(side, work.tree)).map(({ path }) => path),
      ...(notes.conflict?.paths ?? []),
    ]);
    dropped.push(...work.changes.filter(({ path }) => !apart.has(path)));
  }
  if (dropped.length === 0) return undefined;
  const ref = await worktree.setAside(work.tree, "With a side of the merge undone");
  await worktree.moveTo(await files.without(work, dropped), commit);
  return `It undid what ${into} or the convoy had changed in ${changedPaths({ ...work, changes: dropped })}. That was put back, and its files are kept at ${ref}. Keep both sides, or if that cannot be, ask.`;
}

const CONFLICT = /^<{3,} [0-9a-f]{40}.*\n[\s\S]*?^={3,}\r?\n([\s\S]*?)^>{3,} [0-9a-f]{40}.*$\n?/gm;

/** In a file that conflicted, the base's other changes must stay. They have gone if a second merge would bring them. */
export async function undoneInConflicts(
  worktree: Worktree,
  { tip, base }: Staged,
  work: Work,
  into: string,
): Promise<string | undefined> {
  const { repository, git, notes } = worktree;
  if (!base || !notes.conflict) return undefined;
  const again = await mergeWithBase(repository, base, await repository.commit(work.tree, [tip], "The resolution"));
  const linesOf = async (tree: string, path: string): Promise<Set<string> | undefined> => {
    const text = await git.ask(["cat-file", "blob", `${tree}:${path}`]);
    return text === undefined || text.includes("\0")
      ? undefined
      : new Set(
          text
            .replace(CONFLICT, "$1")
            .split("\n")
            .map((line) => line.trim())
            .filter(Boolean),
        );
  };
  for (const path of notes.conflict.paths) {
    const [resolved, merged] = [await linesOf(work.tree, path), await linesOf(again.tree, path)];
    if (!resolved || !merged) continue;
    const lacks = [...merged].filter((line) => !resolved.has(line)).map((line) => `+${line}`);
    const lines = [...[...resolved].filter((line) => !merged.has(line)).map((line) => `-${line}`), ...lacks];
    if (lines.length > 0)
      return `It undid what ${into} had changed in ${path}, apart from the conflict. Keep both sides, or if that cannot be, ask. This is missing:\n${headWithin(lines.join("\n"), 2000)}`;
  }
  return undefined;
}
