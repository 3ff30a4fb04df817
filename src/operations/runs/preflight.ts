import { requireUsable } from "../../agents/registry.ts";
import { timeoutsIn } from "../../agents/session/deadlines.ts";
import { AgentSelector } from "../../attempt/worker/agent-selector.ts";
import { unpouredMolecule } from "../../core/answers/preview.ts";
import { restartCancelled } from "../../core/backlog/adopting.ts";
import { isLanding } from "../../core/landing/request.ts";
import { isClosed, isFiled, isWellFormedId } from "../../core/model/bead.ts";
import { type Molecule, stepsInRole } from "../../core/model/molecule.ts";
import type { Plan } from "../../core/model/plan.ts";
import { isFinished } from "../../core/model/step.ts";
import { runOn } from "../../core/policy/supervision.ts";
import { baseNames } from "../../core/policy/tip.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { Lineup, RunOptions } from "../../core/settings/run-options.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { homeOf } from "../../core/transitions/takeover.ts";
import { Git } from "../../git/git.ts";
import { requireNoFailedStart } from "../../project/failed-start.ts";
import { looksLikeFile } from "../../project/formulas/formula-files.ts";
import { keepVariables } from "../../project/secret-variables.ts";
import { requireTrusted, requireTrustedConfig } from "../../project/trust.ts";
import { leaseLengthIn } from "../../run/lease/lease.ts";
import { leftOn } from "../../run/shared-queue.ts";
import { here } from "../../system/processes/liveness.ts";
import { adoptIn } from "../../transactions/adopt.ts";
import type { Context } from "../../transactions/context.ts";
import { look, lookAtAll } from "../../transactions/look.ts";
import { type PourRequest, planFor } from "../../transactions/plans.ts";
import { transact } from "../../transactions/transaction.ts";
import { fromIssue, type IssueTarget, sampleIssue } from "../backlog/targets.ts";
import { checkIsolation, pourPlan } from "../convoys/pour.ts";
import { storeLanding, vetLanding } from "../landing/request.ts";
import { convoyToResume, openConvoyOf } from "./same-work.ts";
import { warnBeforeRun } from "./warnings.ts";

export interface RunRequest {
  /** Convoys, formulas and files. */
  names: string[];
  pour: Omit<PourRequest, "formula">;
  /** Pour even if the same convoy is open. */
  fresh: boolean;
  /** How each convoy lands once its steps are done. */
  land?: Settings["land"];
  /** The formula that each issue is taken through. */
  formula?: string;
  options: RunOptions;
}

/** A convoy to run. With a plan, it is not poured yet. */
export interface RunTarget extends IssueTarget {
  plan?: Plan;
  /** The plan by which an open convoy was named, which may bring a new value for a secret. */
  resumedBy?: Plan;
  /** True if the convoy was not named, and is included only by `--open`. */
  isUnnamed?: boolean;
}

/** Resolves the names to convoys and plans, without writing anything. */
export async function findTargets(
  context: Context,
  request: RunRequest,
): Promise<{ targets: RunTarget[]; unreadable: string[] }> {
  const { names, options, pour } = request;
  const targets: RunTarget[] = [];
  const damaged: string[] = [];
  let formulas = 0;
  for (const name of names) {
    const molecule = await convoyNamed(context, name);
    if (request.formula !== undefined && !(molecule && isFiled(molecule.root)))
      throw usageError(`--formula is for issues, and ${name} is none.`, command("run", "--help"));
    formulas += Number(!molecule);
    if (molecule) targets.push(isFiled(molecule.root) ? fromIssue(context, request, molecule) : { molecule });
    else targets.push(await fromFormula(context, request, name));
  }
  const hasIssues = options.backlog !== undefined || targets.some(({ molecule }) => isFiled(molecule.root));
  if (request.formula !== undefined && !hasIssues)
    throw usageError(
      "--formula is for issues, and none is named.",
      command("run", "--ready", "--formula", request.formula),
    );
  if (
    formulas === 0 &&
    ((request.formula === undefined && (pour.vars?.size || pour.skip || pour.human?.length)) ||
      (pour.isolation && !hasIssues) ||
      pour.title ||
      request.fresh)
  ) {
    throw usageError(
      "--var, --skip, --human, --title, --isolation and --new are for a formula, and none is named.",
      command("run", "--help"),
    );
  }
  if (options.open && request.land)
    throw usageError(
      "--land and --pr are for the convoys that you name, and --open takes any.",
      'Set land = "merge" or "pr" in the config, or afterwards: convoy land --all',
    );
  if (options.open) {
    const { molecules, unreadable } = await lookAtAll(context, "unfinished");
    for (const { error } of unreadable) context.warn(error.message);
    damaged.push(...unreadable.map(({ mol }) => mol));
    targets.push(...molecules.filter(({ root }) => !isClosed(root)).map((molecule) => ({ molecule, isUnnamed: true })));
  } else if (names.length === 0 && !options.backlog) {
    const sight = await look(context, { mindsEpics: true });
    if (sight.fallback) requireNoFailedStart(context.workspace, sight.molecule);
    targets.push(sight);
  }
  const distinct = targets.filter(
    ({ molecule, plan }, index) => plan ?? targets.findIndex((other) => other.molecule.id === molecule.id) === index,
  );
  return { targets: distinct, unreadable: damaged };
}

async function convoyNamed(context: Context, name: string): Promise<Molecule | undefined> {
  if (name.trim() !== "" && (!isWellFormedId(name) || looksLikeFile(name))) return undefined;
  try {
    return (await look(context, { mol: name })).molecule;
  } catch (error) {
    if (error instanceof ConvoyError && error.code === "not_found" && !name.includes("-mol-")) return undefined;
    throw error;
  }
}

async function fromFormula(context: Context, { pour, fresh, land }: RunRequest, formula: string): Promise<RunTarget> {
  const plan = planFor(context, { ...pour, isolation: pour.isolation ?? (land && "worktree"), formula });
  const molecule = fresh ? undefined : await convoyToResume(context, plan);
  return molecule ? { molecule, resumedBy: plan } : { molecule: unpouredMolecule(plan), plan };
}

/** How a convoy of the run is to land, if it is. */
export function landingOf({ molecule, plan, adoption }: RunTarget, { land }: RunRequest): Settings["land"] {
  return land ?? (plan || adoption || isLanding(molecule) ? molecule.root.frozen.settings?.land : undefined);
}

/** An unnamed convoy that cannot run here is skipped with a warning, if another host or `trust` can fix that. */
export function isPassedOver({ store, warn }: Context, { molecule, isUnnamed }: RunTarget, error: unknown): boolean {
  if (!(error instanceof ConvoyError && isUnnamed && (store.isShared() || error.code === "not_trusted"))) return false;
  warn(`${molecule.id} cannot be run here. ${error.message} Next: ${error.hint}`);
  return true;
}

/** Refuses a convoy whose commits are only on another host, since taking it would record this host as having them. */
async function requireWorkHere({ workspace, env }: Context, molecule: Molecule): Promise<void> {
  const home = homeOf(molecule);
  const commit = molecule.steps.findLast(({ bead }) => bead.marks.landed)?.bead.marks.landed?.commit;
  if (!home || home === here().host || !commit || (await new Git(workspace.checkout, env).commitOf(commit))) return;
  const { detail, hint } = leftOn(home, molecule);
  throw new ConvoyError("held", `${molecule.id} cannot be run here. ${detail}`, hint);
}

/** Refuses whatever is already known to fail, then pours the formulas. */
export async function preflight(context: Context, request: RunRequest): Promise<Lineup> {
  const { options, fresh } = request;
  requireNotWorker(context.caller, "start a run");
  requireTrustedConfig(context.workspace, context.projectConfig);
  timeoutsIn(context.env, true);
  leaseLengthIn(context.env);
  // Leases expire first, so that a dead host's convoy is checked like any other free one.
  await (await context.store.leases())?.expire();
  const { targets, unreadable } = await findTargets(context, request);
  const selector = new AgentSelector(context, options);
  const signedIn = new Set<string>();
  const samples: RunTarget[] = options.backlog ? [sampleIssue(context, options.backlog)] : [];
  for (const target of [...targets, ...samples].filter(({ molecule: { root } }) => !runOn(root))) {
    const { molecule, plan, isUnnamed, adoption } = target;
    const unfinished = molecule.steps.filter((step) => !isFinished(step));
    try {
      if (!plan && !adoption) requireTrusted(context.workspace, molecule, unfinished);
      if (!isClosed(molecule.root)) await checkIsolation(context, molecule.root.frozen.settings, baseNames(molecule));
      if (!isUnnamed) await requireWorkHere(context, molecule);
      const lands = landingOf(target, request);
      if (lands) await vetLanding(context, molecule, lands);
      warnBeforeRun(context, target);
      const assignments = selector
        .tasksIn(molecule)
        .flatMap((task) => [task.assignment ?? [], task.reviewers ?? [], task.judge ?? []].flat());
      for (const { agent } of assignments) {
        if (!signedIn.has(agent.name)) await requireUsable(agent, context.workspace.checkout);
        signedIn.add(agent.name);
      }
    } catch (error) {
      if (!isPassedOver(context, target, error)) throw error;
    }
  }

  const mols: string[] = [];
  for (const { molecule, plan, resumedBy, adoption } of targets.filter(({ isUnnamed }) => !isUnnamed)) {
    // The search for an open convoy is repeated under the lock, so that two runs at once do not pour it twice.
    const pourOnce = (of: Plan) =>
      context.store.writing(
        async (writer) =>
          (fresh ? undefined : await openConvoyOf(writer, of)) ?? (await pourPlan(context, writer, of)).mol,
      );
    const mol = plan ? await pourOnce(plan) : molecule.id;
    mols.push(mol);
    if (adoption)
      await transact(context, { mol }, async (transaction) => {
        await transaction.apply((current) => ({ writes: restartCancelled(current) }));
        await adoptIn(context, transaction, adoption);
      });
    const { settings, landing } = molecule.root.frozen;
    const isAsked =
      settings?.land === request.land && (isLanding(molecule) || stepsInRole(molecule, "land")[0]?.state === "done");
    if (request.land && !isAsked && !adoption)
      await storeLanding(context, mol, { into: landing?.into, how: request.land });
    if (resumedBy) keepVariables(context.workspace, molecule.id, resumedBy);
  }
  // A merge by hand frees the issues that waited for it, once it has been seen.
  if (options.backlog) await lookAtAll(context, "unmerged");
  const open = targets.flatMap(({ molecule: { id }, isUnnamed }) => (isUnnamed && !mols.includes(id) ? id : []));
  return { named: [...new Set(mols)], open: [...open, ...unreadable] };
}
