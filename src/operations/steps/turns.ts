import type { Caller } from "../../core/model/caller.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { nameOf, type Step } from "../../core/model/step.ts";
import { hasYetToStart, whenShippingOther } from "../../core/policy/approvals.ts";
import { describeRival, type Occupant, rivalsIn } from "../../core/policy/checkout.ts";
import { isWorkerOf } from "../../core/policy/supervision.ts";
import { isRunningUnclaimed } from "../../core/policy/workers.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { currentFacts } from "../../system/processes/liveness.ts";
import { type Context, factsIn } from "../../transactions/context.ts";

/** Gives a test of whether a step's last worker, who was put out of it, has yet to end. */
export async function oustedAtWork({ workspace }: Context, molecule: Molecule): Promise<(step: Step) => boolean> {
  const run = molecule.root.marks.run?.id;
  const lostWorker = ({ bead: { marks } }: Step): unknown =>
    run && marks.left?.why === "forced" && isWorkerOf(run, marks.left.holder);
  // A worker's checks are run by its run, so only the record of its attempt tells when they have ended.
  const records = molecule.index.all("work").some(lostWorker)
    ? await import("../../run/records/active-attempts.ts")
    : undefined;
  const live = records?.activeAttempts(workspace, "").filter((record) => records.lifeOfRun(record) === "alive") ?? [];
  return (step) =>
    isRunningUnclaimed(step, currentFacts()) || live.some(({ token }) => token === step.bead.marks.claim?.token);
}

/** Refuses to start a step beside whoever still works on it, or uses its checkout. */
export function requireItsTurn(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  elsewhere: Occupant[],
  isStillWorkedOn: (step: Step) => boolean,
): void {
  // A claimed command may have made way for another step, and so takes its turn again when it starts.
  if (step.state !== "ready" && !(step.claim && hasYetToStart(step))) return;
  if (!step.claim && isStillWorkedOn(step))
    throw new ConvoyError(
      "held",
      `The last worker of ${nameOf(step)} has lost its claim, and has yet to end.`,
      "Repeat the command once it has.",
    );
  const rival = rivalsIn(molecule, caller, elsewhere)(step);
  if (!rival) return;
  const { detail, hint } = describeRival(molecule, rival);
  throw new ConvoyError("held", `${nameOf(step)} must wait its turn: ${detail}.`, hint);
}

export function requireApprovedBranch(context: Context, molecule: Molecule, step: Step): void {
  const switched = whenShippingOther(molecule, step, factsIn(context)().git);
  if (switched)
    throw new ConvoyError(
      "outdated",
      `${nameOf(step)} would ship work that was not approved: ${switched.detail}.`,
      switched.hint,
    );
}
