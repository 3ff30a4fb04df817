import { isAttended } from "../../core/policy/attempts.ts";
import type { Verification } from "../../core/policy/checks.ts";
import { gatherLeftovers } from "../../git/shared/leftovers.ts";
import type { Candidate } from "../stages/attempt.ts";
import { checksWereCut } from "../stages/objections.ts";
import { mergeIntoBase } from "./merge.ts";
import { pushPullRequest } from "./pull-request.ts";

/** The pipeline's check, review and land, for the step that lands the convoy's branch. */
export async function verifyLanding(candidate: Candidate): Promise<Verification> {
  const { attempt, worktree } = candidate;
  const { place, molecule, doer, policy } = attempt;
  await place.resume(worktree);
  if (!worktree.exists || !worktree.notes.staged) await place.open(isAttended(policy));
  if (doer.is === "holder") await gatherLeftovers(worktree);
  const { checking } = worktree.notes;
  const since = checking && (await worktree.files.against(checking));
  worktree.note({ checking: undefined });
  if (since && since.changes.length > 0) return checksWereCut(since);
  return molecule.root.frozen.settings?.land === "pr" ? pushPullRequest(candidate) : mergeIntoBase(candidate);
}
