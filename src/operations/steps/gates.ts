import { readyGates } from "../../core/answers/conditions.ts";
import { type GateView, gateView } from "../../core/answers/views.ts";
import { type CurrentMolecule, type Molecule, requireStep, stepsNamed } from "../../core/model/molecule.ts";
import type { PermissionRequest } from "../../core/model/records.ts";
import { nameOf, requestOn, type Step } from "../../core/model/step.ts";
import { settingsFor } from "../../core/model/step-settings.ts";
import { commandToGoOn } from "../../core/policy/supervision.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { tell } from "../../core/talk/messages.ts";
import { ruleFor } from "../../core/talk/requests.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { isPlainApproval } from "../../core/text/plain-approval.ts";
import { approve as approveGate, reject as rejectGate } from "../../core/transitions/gates.ts";
import { allowAlways, alwaysAllowedPath } from "../../project/always-allowed.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { look, lookAtAll } from "../../transactions/look.ts";
import { change } from "../../transactions/transaction.ts";
import { newSuffix, type Reopened, reopenedBy, type StepChange, stepChange } from "./mend.ts";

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

/** A request belongs to a run, so its hint is never one of the loop's. */
function afterAnswer(context: Context, molecule: CurrentMolecule, gate: string): StepChange {
  const after = stepChange(context, molecule, gate);
  return after.state === "blocked" && requestOn(requireStep(molecule, gate))
    ? { ...after, hint: commandToGoOn(molecule) }
    : after;
}

export interface Approval extends StepChange {
  /** With `always`: the rule that was saved, and the file that has it. */
  rule?: string;
  file?: string;
}

export async function approve(
  context: Context,
  request: GateAnswer & { note?: string; always?: boolean },
): Promise<Approval> {
  const { caller, workspace, env } = context;
  requireNotWorker(caller, "answer a gate");
  const { token, always } = request;
  const note = context.mask(request.note ?? "");
  const suffix = newSuffix();
  const { molecule, asked } = await change(context, request, (current) => {
    const gate = requireStep(current, request.step);
    requireAsSeen(current, gate, request);
    const writes = approveGate(current, gate, caller, { token, note, always });
    const [asker] = requestOn(gate) ? stepsNamed(current, gate.bead.frozen.added?.blocks ?? []) : [];
    // No agent takes words with a yes, so they go as a message.
    const hasWords = asker && gate.state === "ready" && note.trim() && !isPlainApproval(note);
    const message = hasWords ? tell(current, asker, caller, note, `${current.id}.${suffix}`) : [];
    return { asked: requestOn(gate), writes: [...message, ...writes] };
  });
  const approval = afterAnswer(context, molecule, request.step);
  if (!always || !asked) return approval;
  allowAlways(workspace, env, ruleFor(asked));
  return { ...approval, rule: ruleFor(asked), file: alwaysAllowedPath(workspace, env) };
}

export interface Rejection extends StepChange, Reopened {
  /** The key of the step that the work went back to. */
  rework?: string;
  /** The gate has had `max_rework` reworks, so this rejection failed it. */
  exhausted: boolean;
  /** The gate was a worker's request. */
  request?: PermissionRequest;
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
  return {
    ...afterAnswer(context, molecule, request.step),
    rework: rework?.key,
    exhausted,
    request: requestOn(requireStep(molecule, request.step)),
    ...effect,
  };
}
