import { requireLandingBranch } from "../../core/policy/tip.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { mergeWithBase } from "../../git/landing/squashes.ts";
import { headRef, type Repository } from "../../git/repository.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import { MANIFEST } from "./preparation.ts";
import type { StepWorkspace } from "./step-workspace.ts";

// A landing's worktree starts from the merge that would land. Its agent's work is only what it changes from there.

export type Staged = NonNullable<Worktree["notes"]["staged"]>;

interface Start {
  commit: string;
  conflict: Worktree["notes"]["conflict"];
}

/** Makes the worktree hold `tip` merged with `base`. Its agent's work is carried over, or else set aside under the ref that is returned. */
export async function stage(
  place: StepWorkspace,
  worktree: Worktree,
  wanted: Omit<Staged, "commit">,
): Promise<string | undefined> {
  const { repository, step } = place;
  const { notes, files } = worktree;
  const work = await files.against(notes.staged?.commit ?? notes.base ?? wanted.tip);
  const hasWork = work.changes.length > 0;
  const { commit, conflict } =
    (hasWork && (await underResolution(worktree, wanted))) || (await afresh(repository, wanted));
  const carried = hasWork ? await place.merged(work, commit) : undefined;
  const isLost = carried !== undefined && carried.conflicts.length > 0;
  const ref = isLost ? await worktree.setAside(work.tree, `The work of ${step.id} on an earlier merge`) : undefined;
  const tree = carried && !isLost ? carried.tree : await repository.git.run(["rev-parse", `${commit}^{tree}`]);
  const needsSetup =
    notes.needsSetup || (await files.changesBetween(work.base, commit)).some(({ path }) => MANIFEST.test(path));
  worktree.note({ staged: { ...wanted, commit }, base: commit, conflict, needsSetup, move: { tree, commit } });
  await worktree.moveTo(tree, commit);
  return ref;
}

const SUBJECT = "The merge that is to land";

async function afresh(repository: Repository, { tip, base }: Omit<Staged, "commit">): Promise<Start> {
  if (!base || (await repository.git.contains(tip, base))) return { commit: tip, conflict: undefined };
  const { tree, conflicts: paths } = await mergeWithBase(repository, base, tip);
  const commit = await repository.commit(tree, [base, tip], SUBJECT);
  return { commit, conflict: paths.length > 0 ? { paths, own: tip, isTold: false } : undefined };
}

/** A later base is merged into the conflict as it was, markers and all, so that its resolution still applies. */
async function underResolution(
  { repository, notes: { staged, conflict } }: Worktree,
  { tip, base }: Omit<Staged, "commit">,
): Promise<Start | undefined> {
  if (!conflict || !base || staged?.tip !== tip || !(await repository.git.contains(base, staged.base ?? base)))
    return undefined;
  const { tree, conflicts } = await repository.merge(base, staged.commit);
  return conflicts.length > 0
    ? undefined
    : { commit: await repository.commit(tree, [base, staged.commit], SUBJECT), conflict };
}

/** The branch that the convoy lands on, and its tip here. */
export async function targetOf({
  molecule,
  repository,
  where,
}: StepWorkspace): Promise<{ into: string; base: string }> {
  const into = requireLandingBranch(molecule, gitFactsIn(where.workspace, where.env));
  return { into, base: await repository.git.run(["rev-parse", "--verify", headRef(into)]) };
}
