import { ConvoyError } from "../core/errors.ts";
import { type Molecule, requireStep } from "../core/molecule.ts";
import type { Settings } from "../core/settings.ts";
import { standingOf } from "../core/standing.ts";
import type { Step } from "../core/step.ts";
import { cancel as cancelMolecule } from "../core/transitions/cancel.ts";
import { retry as retryStep } from "../core/transitions/finish.ts";
import { requireNotCancelled } from "../core/transitions/guards.ts";
import { set as setSettings } from "../core/transitions/set.ts";
import { type StepSummary, summarize } from "../core/views.ts";
import { pin } from "../work/trust.ts";
import type { Context } from "./context.ts";
import { change } from "./transaction.ts";

// The verbs that take a whole convoy, or either a convoy or a step.

/** Undefined where the name is the convoy's own. */
function stepOrWhole(molecule: Molecule, name: string | undefined): Step | undefined {
  return name === undefined || name === molecule.id ? undefined : requireStep(molecule, name);
}

export interface Cancelled {
  mol: string;
  /** How many steps will now never be done. */
  cancelled: number;
  /** Those that someone was working on. */
  interrupted: StepSummary[];
}

export async function cancel(context: Context, request: { mol: string; reason: string }): Promise<Cancelled> {
  const { molecule, interrupted } = await change(context, request, (current) => ({
    writes: cancelMolecule(current, context.caller, request.reason),
    interrupted: current.steps.filter(({ claim }) => claim).map((step) => summarize(step, context.caller.holder)),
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
  hint: string;
}

export async function retry(
  context: Context,
  request: { name?: string; mol?: string; open?: boolean },
): Promise<Retried> {
  const { caller, store } = context;
  if (request.open && (request.name ?? request.mol) !== undefined) {
    throw new ConvoyError(
      "usage",
      "--open means every open convoy, so none can be named beside it.",
      "convoy retry --open",
    );
  }
  const mols = request.open
    ? (await store.reading((reader) => reader.roots("unfinished"))).map(({ id }) => id)
    : [request.mol];
  const result: Retried = { retried: [], rejected: [], hint: "convoy list" };
  for (const mol of mols) {
    const { molecule, ids } = await change(context, { mol, step: request.name }, (current) => {
      const named = stepOrWhole(current, request.name);
      if (!request.open) requireNotCancelled(current);
      const steps = named ? [named] : current.steps.filter(({ state, kind }) => state === "failed" && kind !== "human");
      return {
        ids: new Set(steps.map(({ id }) => id)),
        writes: steps.flatMap((step) => retryStep(current, step, caller)),
      };
    });
    const listed = (steps: Step[]) => steps.map((step) => ({ mol: molecule.id, ...summarize(step, caller.holder) }));
    result.retried.push(...listed(molecule.steps.filter(({ id }) => ids.has(id))));
    result.rejected.push(...listed(molecule.steps.filter(({ state, kind }) => state === "failed" && kind === "human")));
    if (mols.length === 1) result.hint = standingOf(molecule).hint;
  }
  return result;
}

export interface SettingsChange {
  mol: string;
  /** The step's or the convoy's. */
  id: string;
  settings: Settings;
}

export async function set(
  context: Context,
  request: { name: string; mol?: string; changes: Map<string, string> },
): Promise<SettingsChange> {
  const { name, changes } = request;
  const { molecule } = await change(context, { mol: request.mol, step: name }, (current) => ({
    writes: setSettings(current, stepOrWhole(current, name), context.caller, changes),
  }));
  const bead = stepOrWhole(molecule, name)?.bead ?? molecule.root;
  // A command that was typed here needs no second look.
  if (changes.has("run")) pin(context.workspace, molecule.root, [bead]);
  return { mol: molecule.id, id: bead.id, settings: bead.frozen.settings ?? {} };
}
