import { readyGates } from "../../core/answers/conditions.ts";
import { type GateView, gateView } from "../../core/answers/views.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { requireStep } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { nameOf } from "../../core/model/step.ts";
import { settingsFor } from "../../core/model/step-settings.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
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

interface GateAnswer extends StepTarget {
  token?: string;
  /** The state in which the person saw the gate. With it, an answer that another has already given is refused. */
  seen?: "ready" | "failed";
}

function requireAsSeen({ id }: Molecule, gate: Step, { seen }: GateAnswer): void {
  if (seen && gate.kind === "human" && gate.state !== seen)
    throw new ConvoyError("outdated", `${nameOf(gate)} no longer waits for this answer.`, command("gates", id));
}

export function approve(context: Context, request: GateAnswer & { note?: string }): Promise<StepChange> {
  requireNotWorker(context.caller, "answer a gate");
  const answer = { token: request.token, note: request.note && context.mask(request.note) };
  return changeStep(context, request, (molecule, gate) => {
    requireAsSeen(molecule, gate, request);
    return approveGate(molecule, gate, context.caller, answer);
  });
}

export interface Rejection extends StepChange, Reopened {
  /** The key of the step that the work went back to. */
  rework?: string;
  /** The gate has had `max_rework` reworks, so this rejection failed it. */
  exhausted: boolean;
}

export async function reject(
  context: Context,
  request: GateAnswer & { reason: string; rework?: string | false },
): Promise<Rejection> {
  requireNotWorker(context.caller, "answer a gate");
  const id = randomId(8);
  const { molecule, rework, exhausted } = await change(context, request, (current) => {
    const gate = requireStep(current, request.step);
    requireAsSeen(current, gate, request);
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
