import { convoyStatus } from "../../core/answers/convoy-status.ts";
import { type StepSummary, summarize } from "../../core/answers/views.ts";
import type { Bead } from "../../core/model/bead.ts";
import type { Caller } from "../../core/model/caller.ts";
import { type Molecule, requireStep } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import type { Write } from "../../core/model/write.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { leftByRun } from "../../core/policy/supervision.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { cancel as cancelMolecule } from "../../core/transitions/cancel.ts";
import { retry as retryStep } from "../../core/transitions/finish.ts";
import { requireNotCancelled } from "../../core/transitions/guards.ts";
import { moveToBranch, set as setSettings } from "../../core/transitions/set.ts";
import { startAfresh } from "../../core/transitions/supervise.ts";
import { pin, powersIn, unpinned } from "../../project/trust.ts";
import { type Context, factsIn } from "../../transactions/context.ts";
import { change } from "../../transactions/transaction.ts";

// The verbs that take a whole convoy, or either a convoy or a step.

/** The named step, or undefined if the name is absent or is the convoy's id. */
function stepOrWhole(molecule: Molecule, name: string | undefined): Step | undefined {
  return name === undefined || name === molecule.id ? undefined : requireStep(molecule, name);
}

export interface Cancelled {
  mol: string;
  /** How many steps will now never be done. */
  cancelled: number;
  /** The steps that someone was working on. */
  interrupted: StepSummary[];
}

export async function cancel(context: Context, request: { mol: string; reason: string }): Promise<Cancelled> {
  requireNotWorker(context.caller, "cancel a convoy");
  const { molecule, interrupted } = await change(context, request, (current) => ({
    writes: cancelMolecule(current, context.caller, context.mask(request.reason)),
    interrupted: current.steps.filter(({ claim }) => claim).map((step) => summarize(step, context.caller)),
  }));
  return {
    mol: molecule.id,
    cancelled: molecule.steps.filter(({ state }) => state === "cancelled").length,
    interrupted,
  };
}

export interface Retried {
  retried: (StepSummary & { mol: string })[];
  /** Rejected gates, which are asked again only by name. */
  rejected: (StepSummary & { mol: string })[];
  hint: Hint;
}

/** Puts failed steps back on offer, and clears attempts and pauses. A rejected gate is included only if it is named. */
function requeue(molecule: Molecule, named: Step | undefined, caller: Caller): { ids: Set<string>; writes: Write[] } {
  const steps = named ? [named] : molecule.steps.filter(({ kind }) => kind !== "human");
  const wasLeft = ["parked", "stopped"].includes(leftByRun(molecule)?.verdict ?? "") || molecule.root.marks.attempts;
  const paused = steps.filter(
    ({ state, kind, bead }) => state === "ready" && kind !== "human" && (wasLeft || bead.marks.attempts),
  );
  const failed = steps.filter((step) => step.state === "failed" || (named && paused.length === 0));
  return {
    ids: new Set([...failed, ...paused].map(({ id }) => id)),
    writes: [...failed.flatMap((step) => retryStep(molecule, step, caller)), ...startAfresh(molecule, paused)],
  };
}

export async function retry(
  context: Context,
  request: { name?: string; mol?: string; open?: boolean },
): Promise<Retried> {
  const { caller, store } = context;
  requireNotWorker(caller, "retry a step");
  const mols = request.open
    ? (await store.reading((reader) => reader.roots("unfinished"))).map(({ id }) => id)
    : [request.mol];
  const result: Retried = { retried: [], rejected: [], hint: command("list") };
  for (const mol of mols) {
    const { molecule, ids } = await change(context, { mol, step: request.name }, (current) => {
      const named = stepOrWhole(current, request.name);
      if (!request.open) requireNotCancelled(current);
      return requeue(current, named, caller);
    });
    const listed = (steps: Step[]) => steps.map((step) => ({ mol: molecule.id, ...summarize(step, caller) }));
    result.retried.push(...listed(molecule.steps.filter(({ id }) => ids.has(id))));
    result.rejected.push(...listed(molecule.steps.filter(({ state, kind }) => state === "failed" && kind === "human")));
    if (mols.length === 1) result.hint = convoyStatus(molecule).hint;
  }
  return result;
}

export interface SettingsChange {
  mol: string;
  /** The id of the step or the convoy that was changed. */
  id: string;
  settings: Settings;
}

export async function set(
  context: Context,
  request: { name: string; mol?: string; changes: Map<string, string> },
): Promise<SettingsChange> {
  const { name, changes } = request;
  const { caller, workspace } = context;
  requireNotWorker(caller, "change a setting");
  const beadIn = (molecule: Molecule): Bead => stepOrWhole(molecule, name)?.bead ?? molecule.root;
  const decide = (current: Molecule): Write[] => {
    const [step, branch, facts] = [stepOrWhole(current, name), changes.get("branch"), factsIn(context)()];
    return branch && changes.size === 1 && !step && !isIsolated(current)
      ? moveToBranch(current, caller, branch, facts.git.checkout())
      : setSettings(current, step, caller, changes, facts);
  };
  const { molecule, wasPinned } = await change(context, { mol: request.mol, step: name }, (current) => ({
    writes: decide(current),
    wasPinned: !unpinned(workspace, current.root, [current.root, ...current.snapshot.steps]).some(
      ({ id }) => id === beadIn(current).id || id === beadIn(current).frozen.copy?.of,
    ),
  }));
  const bead = beadIn(molecule);
  // Settings that the user has just typed are trusted, unless that would also trust an unread command on the step.
  const allTyped = !bead.frozen.pattern && Object.keys(powersIn(bead.frozen.settings)).every((key) => changes.has(key));
  if (wasPinned || allTyped) pin(workspace, molecule.root, [bead]);
  return { mol: molecule.id, id: bead.id, settings: bead.frozen.settings ?? {} };
}
