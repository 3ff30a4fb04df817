import { sep } from "node:path";
import type { Molecule } from "../../core/model/molecule.ts";
import { isFinished, type Step } from "../../core/model/step.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { unmergedIn } from "../../git/inspection.ts";
import { Repository } from "../../git/repository.ts";
import { Worktree } from "../../git/worktree.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { expected, statIfPresent } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";

/** Removes the worktrees of those steps that are finished, unless something in one is not on the branch. */
export async function removeLanded(context: Context, molecule: Molecule, steps: Step[]): Promise<void> {
  const { workspace, env, cwd } = context;
  const branch = branchOf(molecule);
  if (!branch) return;
  const repository = new Repository(workspace, env);
  for (const name of steps.filter(isFinished).map((step) => worktreeName(step))) {
    const { path } = worktreePlace(workspace, env, name);
    if (!statIfPresent(`${path}.json`) || `${cwd}${sep}`.startsWith(`${path}${sep}`)) continue;
    try {
      const worktree = new Worktree(repository, name);
      const unmerged = worktree.exists && (await unmergedIn(worktree, branch, env));
      if (unmerged) context.warn(`${path} is kept: ${unmerged}.`);
      else await repository.exclusively((lock) => worktree.remove(lock));
    } catch (thrown) {
      context.warn(`${path} could not be removed. convoy clean tries again. ${expected(thrown).message}`);
    }
  }
}
