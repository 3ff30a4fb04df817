import { type Answer, answerFor } from "../../core/answers/answer.ts";
import { type StepSummary, summarize } from "../../core/answers/views.ts";
import type { Caller } from "../../core/model/caller.ts";
import { type CurrentMolecule, isComplete, requireStep } from "../../core/model/molecule.ts";
import { isHeldBy, type Step } from "../../core/model/step.ts";
import { lineageOf } from "../../core/model/step-settings.ts";
import type { Write } from "../../core/model/write.ts";
import { BY_HOLDER } from "../../core/policy/attempts.ts";
import { commandToGoOn } from "../../core/policy/supervision.ts";
import { requireLoopAllowed, requireNotWorker, stepOfWorker } from "../../core/policy/workers.ts";
import { usageError } from "../../core/text/errors.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { checkReason } from "../../core/text/limits.ts";
import { add as addStep, type NewStep } from "../../core/transitions/add.ts";
import { ask as askAbout } from "../../core/transitions/ask.ts";
import { requireNotRunning, unclaim as unclaimStep } from "../../core/transitions/claim.ts";
import { conclude } from "../../core/transitions/conclude.ts";
import { skip as skipStep } from "../../core/transitions/finish.ts";
import { reopen as reopenStep, stepsFrom } from "../../core/transitions/rework.ts";
import { pin, unpinned } from "../../project/trust.ts";
import { currentFacts } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget, Target } from "../../transactions/locate.ts";
import { change } from "../../transactions/transaction.ts";

/** What a verb that changes one step reports: the step as it now is, and where that leaves the convoy. */
export interface StepChange {
  mol: string;
  step: StepSummary;
  state: Answer["state"];
  hint: Hint;
}

export function stepChange({ caller }: Context, molecule: CurrentMolecule, id: string): StepChange {
  const { state, hint } = answerFor(molecule, caller);
  const { id: mol } = molecule;
  const hints = { step: commandToGoOn(molecule), gate: command("gates", mol), blocked: hint, complete: hint };
  return { mol, step: summarize(requireStep(molecule, id), caller), state, hint: hints[state] };
}

export async function changeStep(
  context: Context,
  target: StepTarget,
  decide: (molecule: CurrentMolecule, step: Step) => Write[],
): Promise<StepChange> {
  const { molecule, id } = await change(context, target, (current) => {
    const step = requireStep(current, target.step);
    return { id: step.id, writes: decide(current, step) };
  });
  return stepChange(context, molecule, id);
}

export function unclaim(
  context: Context,
  request: StepTarget & { force?: boolean; token?: string },
): Promise<StepChange> {
  requireLoopAllowed(context.caller);
  if (request.force) requireNotWorker(context.caller, "end another's claim");
  return changeStep(context, request, (molecule, step) => {
    requireNotRunning(molecule, step, currentFacts(), request.force);
    return unclaimStep(molecule, step, context.caller, request);
  });
}

export function fail(context: Context, request: StepTarget & { reason: string; token?: string }): Promise<StepChange> {
  requireLoopAllowed(context.caller);
  const reason = context.mask(request.reason);
  checkReason(reason);
  return changeStep(context, { ...request, report: {} }, (molecule, step) => {
    requireNotRunning(molecule, step, currentFacts());
    const ended = { ending: { is: "failed", reason }, token: request.token } as const;
    const { writes, fate, refusal } = conclude(molecule, step, context.caller, ended, BY_HOLDER);
    if (fate === "lost") throw refusal;
    return writes;
  });
}

export function skip(context: Context, request: StepTarget & { reason: string }): Promise<StepChange> {
  requireNotWorker(context.caller, "skip a step");
  return changeStep(context, request, (molecule, step) => {
    requireNotRunning(molecule, step, currentFacts());
    return skipStep(molecule, step, context.caller, context.mask(request.reason));
  });
}

export interface Reopened {
  /** The keys of the steps that must be done again. */
  reopened: string[];
  /** Steps that someone is working on with inputs that no longer hold. */
  outdated: StepSummary[];
}

export function reopenedBy({ caller }: Context, molecule: CurrentMolecule, from: string, id: string): Reopened {
  const touched = stepsFrom(molecule, requireStep(molecule, from)).filter(({ bead }) => bead.marks.reopened?.id === id);
  return {
    reopened: touched.filter(({ claim }) => !claim).map(({ key }) => key),
    outdated: touched.filter(({ claim }) => claim).map((step) => summarize(step, caller)),
  };
}

export async function reopen(
  context: Context,
  request: StepTarget & { reason: string },
): Promise<StepChange & Reopened> {
  requireNotWorker(context.caller, "reopen a step");
  const id = randomId(8);
  const { molecule } = await change(context, request, (current) => ({
    writes: reopenStep(current, requireStep(current, request.step), context.caller, context.mask(request.reason), id),
  }));
  return { ...stepChange(context, molecule, request.step), ...reopenedBy(context, molecule, request.step, id) };
}

/** The suffix starts with a letter, so that it cannot collide with the numbers that bd gives to children. */
export const newSuffix = (): string => `a${randomId(5)}`;

/** Puts a gate before a step: the named one, or else the one that the caller holds. */
export async function ask(context: Context, request: Target & { question: string }): Promise<StepChange> {
  const { caller } = context;
  requireLoopAllowed(caller);
  const suffix = newSuffix();
  const { molecule, id } = await change(context, request, (current) => {
    const step = request.step === undefined ? heldStep(current, caller) : requireStep(current, request.step);
    requireNotRunning(current, step, currentFacts());
    const gateId = `${current.id}.${suffix}`;
    return { id: gateId, writes: askAbout(current, step, caller, context.mask(request.question), gateId) };
  });
  return { ...stepChange(context, molecule, id), hint: command("gates", molecule.id) };
}

function heldStep({ id, steps }: CurrentMolecule, caller: Caller): Step {
  const [held, ...more] = steps.filter((step) => isHeldBy(step, caller));
  if (held && more.length === 0) return held;
  const message = `You hold ${held ? "several steps" : "no step"} of ${id}, so the question has no step to stand before.`;
  throw usageError(message, command("ask", "<question>", "--step", "STEP"));
}

export async function add(context: Context, request: NewStep & { mol?: string }): Promise<StepChange> {
  const suffix = newSuffix();
  const text = { title: context.mask(request.title), description: context.mask(request.description ?? "") };
  const target = { mol: request.mol, step: request.blocks[0] ?? request.needs[0] };
  const { molecule, id, wasFinished } = await change(context, target, (current) => {
    const newId = `${current.id}.${suffix}`;
    return {
      id: newId,
      wasFinished: isComplete(current),
      writes: addStep(current, { ...request, ...text }, context.caller, newId),
    };
  });
  const own = context.caller.worker && stepOfWorker(molecule, context.caller);
  const lineage = own && lineageOf(own).map(({ bead }) => bead);
  // The new step has only the tools that its worker was trusted with, so it is trusted too.
  if (lineage && unpinned(context.workspace, molecule.root, lineage).length === 0)
    pin(context.workspace, molecule.root, [requireStep(molecule, id).bead]);
  if (wasFinished) context.warn(`${molecule.id} was complete, and is open again for this step.`);
  return stepChange(context, molecule, id);
}
