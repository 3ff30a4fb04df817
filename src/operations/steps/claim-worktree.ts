import { noteCheckout } from "../../attempt/stages/elsewhere.ts";
import type { Watch } from "../../attempt/workspace/command.ts";
import { StepWorkspace } from "../../attempt/workspace/step-workspace.ts";
import type { Answer } from "../../core/answers/answer.ts";
import { type Molecule, requireStep } from "../../core/model/molecule.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { unclaim } from "../../core/transitions/claim.ts";
import { portOf } from "../../git/ports.ts";
import { expected } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { change } from "../../transactions/transaction.ts";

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
    await place.open(true);
    await noteCheckout(place);
    const { mol, state, claimed, token } = answer;
    const port = place.worktree && portOf(context.env, place.worktree.place.path);
    // The worktree stands near the start of the answer, where it is not overlooked.
    return Object.assign({ mol, state, claimed, token, worktree: place.cwd, port }, answer);
  } catch (thrown) {
    await change(context, { mol: molecule.id }, (current) => ({
      writes: unclaim(current, requireStep(current, step.id), context.caller, { token: answer.token }),
    }));
    const { code, message, hint } = expected(thrown);
    throw new ConvoyError(code, `${step.key} was not claimed, since its worktree could not be made. ${message}`, hint);
  }
}
