import { gitFactsIn } from "../facts.ts";
import type { Repository } from "../repository.ts";

// git does not know that a squash has a branch's work. A later merge would bring all of that again, over whatever the
// base has done to it since.

/** On convoy's own squash: the tip that it was made of. */
export const SQUASH_TRAILER = "Convoy-Squash";

/** The commits of a branch up to which the base has its work by a squash. */
export async function squashedInto({ git, workspace, env }: Repository, base: string, tip: string): Promise<string[]> {
  const [theirs, own] = await Promise.all([
    git.lines(["log", `--format=%(trailers:key=${SQUASH_TRAILER},valueonly,separator=%x20)x`, `${tip}..${base}`, "--"]),
    git.lines(["rev-list", "--reverse", "--first-parent", `${base}..${tip}`, "--"]),
  ]);
  if (theirs.length === 0) return [];
  const all = new Set(await git.lines(["rev-list", `${base}..${tip}`, "--"]));
  const named = theirs.map((line) => line.slice(0, -1)).filter((commit) => all.has(commit));
  // A squash by hand is known by its files.
  const lacking = gitFactsIn(workspace, env).lacking(
    own.map((commit) => ({ step: commit, commit })),
    [base],
  );
  const first = own.findIndex((commit) => lacking.includes(commit));
  return [...new Set([...named, ...own.slice(0, first < 0 ? undefined : first).slice(-1)])];
}

/** Merges a branch with its base. The tree has markers in the files that conflict. */
export async function mergeWithBase(
  repository: Repository,
  base: string,
  tip: string,
): Promise<{ tree: string; conflicts: string[] }> {
  const squashed = await squashedInto(repository, base, tip);
  const ours = squashed.length > 0 ? await repository.commit(`${base}^{tree}`, [base, ...squashed], "The base") : base;
  return repository.merge(ours, tip);
}
