import type { Molecule } from "../../core/model/molecule.ts";
import type { CheckResult, Landed } from "../../core/model/records.ts";
import { hostOfClaim, type Step } from "../../core/model/step.ts";
import { isIsolated, pendingOffer } from "../../core/policy/checks.ts";
import { markedIn } from "../../git/inspection/conflicts.ts";
import { landedBy } from "../../git/inspection/ranges.ts";
import type { Work } from "../../git/worktree/files.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { statIfPresent } from "../../system/files.ts";
import { here } from "../../system/processes/liveness.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { StepWorkspace } from "./step-workspace.ts";

// How far a step has come, read from the store and from its worktree's notes, so that any process can go on with it.

type Conflict = NonNullable<Worktree["notes"]["conflict"]>;

export type Phase =
  | { is: "missing" }
  /** The work is on the branch, and only the step's close was interrupted. */
  | { is: "landed"; checks: CheckResult[]; landed: Landed }
  | OpenPhase;

export type OpenPhase = { work: Work } & (
  | { is: "unchecked" }
  /** Checks were cut short in the loop, and these files have changed since they began. */
  | { is: "checksCut"; since: Work }
  /** The agent has not been told of the conflict, or has left markers in. */
  | { is: "conflicted" }
  /** The conflict was resolved to the branch's side alone. */
  | { is: "emptied"; conflict: Conflict }
);

/** A result that only needs verifying. Its files must be on this host, or it would close a step with no work. */
export function pendingResult(
  { workspace, env }: { workspace: Workspace; env: NodeJS.ProcessEnv },
  molecule: Molecule,
  step: Step,
): string | undefined {
  const { reported } = step.bead.marks;
  const offer =
    reported === undefined ? pendingOffer(molecule, step) : { result: reported, host: hostOfClaim(step.bead) };
  if (!offer || (offer.host ?? here().host) !== here().host) return undefined;
  return !isIsolated(molecule) || statIfPresent(worktreePlace(workspace, env, worktreeName(step)).path)
    ? offer.result
    : undefined;
}

/** For a step with a worktree, whose result has been reported. */
export async function phaseOf(place: StepWorkspace, worktree: Worktree, branch: string): Promise<Phase> {
  await place.resume(worktree);
  if (!worktree.exists) return { is: "missing" };
  await place.ensureBranch(branch);
  const work = await worktree.work(branch);
  const landed = work.changes.length === 0 && (await landedBefore(place, worktree, work.base));
  if (landed) return landed;

  const { checking, conflict } = worktree.notes;
  const since = checking && (await worktree.files.against(checking));
  if (since && since.changes.length > 0) return { is: "checksCut", work, since };
  if (conflict && (!conflict.isTold || markedIn(worktree).length > 0)) return { is: "conflicted", work };
  return conflict && work.changes.length === 0 ? { is: "emptied", work, conflict } : { is: "unchecked", work };
}

async function landedBefore(place: StepWorkspace, worktree: Worktree, tip: string): Promise<Phase | undefined> {
  const { step, repository } = place;
  const { proof } = worktree.notes;
  const isProven = proof?.round === roundOf(step);
  // With no proof here, another host may have checked and pushed it.
  const commit = isProven ? proof.landed.commit : pendingOffer(place.molecule, step)?.commit;
  // The final checks vouch for all that is on the branch, so nothing may have come after them.
  if (!commit || !(step.bead.frozen.final ? commit === tip : await repository.git.contains(tip, commit)))
    return undefined;
  if (isProven) return { is: "landed", checks: proof.checks, landed: proof.landed };
  return { is: "landed", checks: [], landed: await landedBy(worktree, place.molecule, step, commit) };
}

/** The round changes with each rework, so that a proof of earlier work does not close the step again. */
export const roundOf = ({ bead }: Step): string => bead.marks.reopened?.id ?? "";
