import { sep } from "node:path";
import type { Answer } from "../core/answers/answer.ts";
import { type Molecule, requireStep } from "../core/model/molecule.ts";
import { isReadonly } from "../core/model/scope.ts";
import { holderIn, isFinished, type Step, TOKEN_LENGTH } from "../core/model/step.ts";
import { withMarks } from "../core/model/write.ts";
import { branchOf, remoteOf, type Verification } from "../core/policy/checks.ts";
import { withUsage } from "../core/policy/usage.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { unclaim } from "../core/transitions/claim.ts";
import type { Offer } from "../core/transitions/finish.ts";
import { announcePush, endVerifying } from "../core/transitions/offer.ts";
import { unmergedIn } from "../git/inspection.ts";
import { Repository } from "../git/repository.ts";
import { Worktree } from "../git/worktree.ts";
import { worktreePlace } from "../git/worktree-places.ts";
import { explainFileError, statIfPresent } from "../system/files.ts";
import { randomId } from "../system/random.ts";
import type { Context } from "../transactions/context.ts";
import { change, transact } from "../transactions/transaction.ts";
import type { LandingRequest } from "./land.ts";
import type { Reviewers } from "./review.ts";
import { StepWorkspace, type Watch } from "./step-workspace.ts";
import { verify } from "./verify.ts";

// The slow parts of starting and ending a step, for the loop and for a run alike. They hold no lock of the store's.

/** For a step that is held under `token`. */
export function verifyHeld(
  context: Context,
  place: StepWorkspace,
  token: string | undefined,
  request: Omit<LandingRequest, "whileOwned">,
): Promise<Verification> {
  const { molecule, step } = place;
  const whileOwned = (commit: string, advance: () => Promise<void>): Promise<boolean> =>
    transact(context, { mol: molecule.id }, async (transaction) => {
      const { isOwned } = await transaction.apply((current) => {
        const now = current.index.get(step.id);
        const isOurs =
          now?.claim !== undefined && now.claim.token === token && !now.claim.outdated && now.blockers.length === 0;
        return {
          isOwned: isOurs,
          writes: isOurs && remoteOf(current) ? announcePush(current, now, request.result, commit) : [],
        };
      });
      if (isOwned) await advance();
      return isOwned;
    });
  return verify(place, { ...request, whileOwned });
}

/** The second half of a `done` whose result is stored, and has yet to pass. */
export async function verifyAndClose(
  context: Context,
  molecule: Molecule,
  step: Step,
  offer: Offer,
  { watch = {}, reviewers }: { watch?: Watch; reviewers?: Reviewers },
): Promise<{ refusal?: ConvoyError; verification: Verification }> {
  const token = step.claim?.token;
  const place = new StepWorkspace(context, molecule, step, watch);
  const verification = await verifyHeld(context, place, token, { result: offer.result, unattended: false, reviewers });
  const receipt = randomId(TOKEN_LENGTH);
  const { refusal, molecule: after } = await change(context, { mol: molecule.id }, (current) => {
    const now = requireStep(current, step.id);
    const ended = endVerifying(current, now, context.caller, { ...offer, token }, verification);
    if (place.reviews.length === 0) return ended;
    const spent = withUsage(now.bead.marks.spent, receipt, place.reviews);
    return { ...ended, writes: withMarks(ended.writes, now.bead, { spent }) };
  });
  if (
    !refusal &&
    verification.is === "passed" &&
    !verification.landed &&
    branchOf(molecule) &&
    step.kind === "agent" &&
    !isReadonly(step) &&
    !step.bead.frozen.final
  ) {
    context.warn(
      `Nothing in the worktree of ${step.key} had changed, so nothing was committed. Work done elsewhere is not merged.`,
    );
  }
  // A holder's last worktree was left if their shell stood in it.
  const own = after.steps.filter(({ bead }) => holderIn(bead.assignee) === context.caller.holder);
  await removeMerged(context, after, own);
  return { refusal, verification };
}

/** Adds the worktree to the answer of a claim. If it cannot be made, the step is given back. */
export async function withWorktree(
  context: Context,
  molecule: Molecule,
  answer: Answer,
  watch: Watch,
): Promise<Answer> {
  const step = requireStep(molecule, answer.step?.id ?? "");
  const place = new StepWorkspace(context, molecule, step, watch);
  try {
    await place.open(false);
    const { mol, state, claimed, token } = answer;
    // Near the start, where it is not overlooked.
    return Object.assign({ mol, state, claimed, token, worktree: place.cwd }, answer);
  } catch (thrown) {
    await change(context, { mol: molecule.id }, (current) => ({
      writes: unclaim(current, requireStep(current, step.id), context.caller, { token: answer.token }),
    }));
    const error = explainFileError(thrown);
    if (!(error instanceof ConvoyError)) throw error;
    throw new ConvoyError(
      error.code,
      `${step.key} was not claimed, since its worktree could not be made. ${error.message}`,
      error.hint,
    );
  }
}

/** Removes the worktrees of those steps that are finished, unless something in one is not on the branch. */
export async function removeMerged(context: Context, molecule: Molecule, steps: Step[]): Promise<void> {
  const { workspace, env, cwd } = context;
  const branch = branchOf(molecule);
  const repository = new Repository(workspace, env);
  for (const { id } of branch ? steps.filter(isFinished) : []) {
    const { path } = worktreePlace(workspace, env, id);
    if (!branch || !statIfPresent(`${path}.json`) || `${cwd}${sep}`.startsWith(`${path}${sep}`)) continue;
    try {
      const worktree = new Worktree(repository, id);
      const unmerged = worktree.exists && (await unmergedIn(worktree, branch, env));
      if (unmerged) context.warn(`${path} is kept: ${unmerged}.`);
      else await repository.exclusively((lock) => worktree.remove(lock));
    } catch (thrown) {
      const error = explainFileError(thrown);
      if (!(error instanceof ConvoyError)) throw error;
      context.warn(`${path} could not be removed. convoy clean tries again. ${error.message}`);
    }
  }
}
