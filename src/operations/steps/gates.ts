import { readyGates } from "../../core/answers/conditions.ts";
import { type GateView, gateView } from "../../core/answers/views.ts";
import { requireStep } from "../../core/model/molecule.ts";
import { settingsFor } from "../../core/model/step-settings.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { approve as approveGate, reject as rejectGate } from "../../core/transitions/gates.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { look, lookAtAll } from "../../transactions/look.ts";
import { change } from "../../transactions/transaction.ts";
import { changeStep, type Reopened, reopenedBy, type StepChange, stepChange } from "./mend.ts";

/** Every waiting gate, of one convoy or of all. */
export async function gates(context: Context, mol?: string): Promise<{ gates: GateView[] }> {
  const { molecules, unreadable } =
    mol === undefined
      ? await lookAtAll(context, "unfinished")
      : { molecules: [(await look(context, { mol })).molecule], unreadable: [] };
  for (const { error } of unreadable) context.warn(error.message);
  return { gates: molecules.flatMap((molecule) => readyGates(molecule).map((gate) => gateView(molecule, gate))) };
}

export function approve(
  context: Context,
  request: StepTarget & { note?: string; token?: string },
): Promise<StepChange> {
  requireNotWorker(context.caller, "answer a gate");
  const answer = { token: request.token, note: request.note && context.mask(request.note) };
  return changeStep(context, request, (molecule, gate) => approveGate(molecule, gate, context.caller, answer));
}

export interface Rejection extends StepChange, Reopened {
  /** The key of the step that the work went back to. */
  rework?: string;
  /** The gate has had `max_rework` reworks, so this rejection failed it. */
  exhausted: boolean;
}

export async function reject(
  context: Context,
  request: StepTarget & { reason: string; rework?: string | false; token?: string },
): Promise<Rejection> {
  requireNotWorker(context.caller, "answer a gate");
  const id = randomId(8);
  const { molecule, rework, exhausted } = await change(context, request, (current) => {
    const gate = requireStep(current, request.step);
    const settings = settingsFor(current, gate, context.config);
    return rejectGate(current, gate, context.caller, {
      ...request,
      reason: context.mask(request.reason),
      maxRework: settings.max_rework,
      id,
    });
  });
  const effect = rework ? reopenedBy(context, molecule, rework.id, id) : { reopened: [], outdated: [] };
  return { ...stepChange(context, molecule, request.step), rework: rework?.key, exhausted, ...effect };
}
