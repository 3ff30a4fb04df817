import { LEAST_SHARE_USD } from "../../agents/session/budget.ts";
import { isClosed } from "../../core/model/bead.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Usage } from "../../core/model/records.ts";
import { isConvoysOwn, isFinished } from "../../core/model/step.ts";
import { runOn } from "../../core/policy/supervision.ts";
import { formatUsd, totalOf } from "../../core/policy/usage.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { Lineup, RunOptions } from "../../core/settings/run-options.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { shellWord } from "../../core/text/wording.ts";
import { requireNotCancelled } from "../../core/transitions/guards.ts";
import { activeAttempts } from "../../run/records/active-attempts.ts";
import { endedAttempts } from "../../run/records/ledger.ts";
import { allRuns, isRunId, type RunRecord, requireRun, stateOf } from "../../run/records/run-record.ts";
import { recoverOrphans, usageOfOrphan } from "../../run/workers/recovery.ts";
import { here } from "../../system/processes/liveness.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { look, lookAtAll } from "../../transactions/look.ts";
import { retry } from "../convoys/mend.ts";
import { dryRun } from "./dry-run.ts";
import { preflight } from "./preflight.ts";

/** How an unfinished run would go on. */
export interface Resumption {
  /** The run that is resumed. */
  from: string;
  /** `failed` has the keys of the steps that are requeued. */
  molecules: { mol: string; title: string; failed: string[] }[];
  options: RunOptions;
}

export interface ResumeRequest {
  /** A convoy or a run. */
  name?: string;
  /** In place of what is left. */
  budgetUsd?: number;
  untilMs?: number;
}

/** The newest run of this machine that was given the convoy, if it recorded its flags. */
export function lastRunOf(runs: RunRecord[], mol: string): RunRecord | undefined {
  const run = runs.findLast(({ named = [], molecules }) => {
    const taken = molecules.find((each) => each.mol === mol);
    return taken ? taken.verdict !== "occupied" : named.includes(mol);
  });
  // A record could have come with a clone, and its flags can lift denials.
  return run?.options && run.process.machine === here().machine ? run : undefined;
}

/** Finds what `resume` would do, and writes nothing. */
export async function planResumption(
  context: Context,
  { name, budgetUsd, untilMs }: ResumeRequest,
): Promise<Resumption> {
  const { workspace } = context;
  const runs = allRuns(workspace);
  const isRun = name !== undefined && isRunId(name);
  const all =
    name === undefined || isRun
      ? (await lookAtAll(context, "unfinished")).molecules
      : [await unfinished(context, name)];
  const free = all.filter(({ root }) => !isClosed(root) && !runOn(root));
  const isOver = (run: RunRecord): boolean => stateOf(workspace, run) !== "running" || (name !== undefined && !isRun);
  const convoysOf = (run: RunRecord): Molecule[] => free.filter(({ id }) => lastRunOf(runs, id)?.id === run.id);
  const run = (isRun ? [requireRun(workspace, name)] : runs).findLast(
    (each) => isOver(each) && convoysOf(each).length > 0,
  );
  if (!run?.options) {
    const message =
      name === undefined || isRun
        ? `${isRun ? `${name} has` : "No run on this machine has"} ${isRun ? "no" : "an"} unfinished convoy to go on with.`
        : `No run on this machine has recorded its flags for ${name}.`;
    throw new ConvoyError("not_found", message, free[0] ? command("run", free[0].id) : command("runs"));
  }
  const molecules = convoysOf(run);
  const origin = run.options.origin ?? run.id;
  const left = budgetUsd ?? budgetLeft(workspace, runs, run, molecules);
  const { backlog, untilMs: end = 0 } = run.options;
  const isWhole = name === undefined || isRun;
  const taken = run.molecules.filter(({ mol }) => !run.named?.includes(mol)).length;
  return {
    from: run.id,
    molecules: molecules.map(({ id, root, index }) => ({
      mol: id,
      title: root.title,
      failed: index.all("failed").flatMap(({ key, kind }) => (kind === "human" ? [] : key)),
    })),
    options: {
      ...run.options,
      open: run.options.open && isWhole,
      backlog: isWhole && backlog ? { ...backlog, limit: backlog.limit && backlog.limit - taken } : undefined,
      untilMs: untilMs ?? (end > Date.now() ? end : undefined),
      budgetUsd: left,
      origin: budgetUsd === undefined ? origin : undefined,
    },
  };
}

async function unfinished(context: Context, mol: string): Promise<Molecule> {
  const { molecule } = await look(context, { mol });
  requireNotCancelled(molecule);
  const run = runOn(molecule.root);
  if (run) throw new ConvoyError("held", `${run.id} is already at work on ${mol}.`, command("wait", mol));
  if (isClosed(molecule.root))
    throw new ConvoyError("already_closed", `${mol} has no step left to do.`, command("status", mol));
  return molecule;
}

/** Runs that resume one another share one budget, so only one of them is live at a time. */
function budgetLeft(
  workspace: Workspace,
  runs: RunRecord[],
  run: RunRecord,
  molecules: Molecule[],
): number | undefined {
  const { budgetUsd, origin = run.id } = run.options ?? {};
  if (budgetUsd === undefined) return undefined;
  const sharing = runs.filter(({ id, options }) => (options?.origin ?? id) === origin);
  const afresh = command(
    "resume",
    ...(molecules.length === 1 ? molecules.map(({ id }) => id) : [run.id]),
    "--budget",
    "AMOUNT",
  );
  const live = sharing.find((each) => stateOf(workspace, each) === "running");
  if (live)
    throw new ConvoyError("held", `${live.id} is at work, and may yet spend all that is left of the budget.`, afresh);
  const spent =
    totalOf(sharing.slice(sharing.indexOf(run)).flatMap(({ id }) => usageOfRun(workspace, id))).costUsd ?? 0;
  const left = Math.max(0, Math.round((budgetUsd - spent) * 1e9) / 1e9);
  const needsAgents = molecules.some(({ steps }) =>
    steps.some((step) => step.kind === "agent" && !isFinished(step) && !isConvoysOwn(step)),
  );
  if (left < LEAST_SHARE_USD && needsAgents)
    throw new ConvoyError(
      "wrong_state",
      `The budget of ${formatUsd(sharing[0]?.options?.budgetUsd ?? budgetUsd)} is spent.`,
      afresh,
    );
  return left;
}

function usageOfRun(workspace: Workspace, run: string): Usage[] {
  const ended = endedAttempts(workspace, run);
  const orphans = activeAttempts(workspace, "").filter(
    (record) => record.run === run && !ended.some(({ folder }) => folder === record.folder),
  );
  return [
    ...ended.flatMap(({ usage, reviews = [] }) => [usage, ...reviews]),
    ...orphans.flatMap((record) => usageOfOrphan(workspace, record)),
  ];
}

/** Refuses what would stop the run, as far as a dry run can tell. */
export async function previewResumption(context: Context, request: ResumeRequest): Promise<Resumption> {
  const resumption = await planResumption(context, request);
  const names = resumption.molecules.map(({ mol }) => mol);
  const [problem] = (await dryRun(context, { names, pour: {}, fresh: false, options: resumption.options })).problems;
  if (problem) throw new ConvoyError(problem.code, problem.message, problem.hint);
  return resumption;
}

/** Makes all ready for the run that goes on. Failed steps are requeued last, once nothing can refuse the run. */
export async function prepareResumption(
  context: Context,
  request: ResumeRequest,
): Promise<Resumption & { lineup: Lineup }> {
  requireNotWorker(context.caller, "start a run");
  // A dead run's workers spend until they are ended.
  await recoverOrphans(context);
  const resumption = await planResumption(context, request);
  const names = resumption.molecules.map(({ mol }) => mol);
  const lineup = await preflight(context, { names, pour: {}, fresh: false, options: resumption.options });
  for (const mol of names) await retry(context, { mol });
  return { ...resumption, lineup };
}

/** A run's options as flags, less its budget. */
export function flagsOf(options: RunOptions): string[] {
  const {
    settings: { permission, ...settings },
    agentPer,
    follow,
    open,
    everyMs,
    isolateConfig,
    backlog,
    smart,
  } = options;
  const valued = Object.entries({
    ...settings,
    smart_model: smart?.model,
    every: everyMs && formatDuration(everyMs),
    agent_per: agentPer === "molecule" && agentPer,
  });
  return [
    ...valued.flatMap(([key, value]) =>
      [value || []].flat().map((each) => `--${key.replace("_", "-")} ${shellWord(String(each))}`),
    ),
    ...Object.entries({
      ask: permission && !smart,
      smart,
      follow,
      open,
      ready: backlog,
      "no-config-isolation": !isolateConfig,
    }).flatMap(([name, isOn]) => (isOn ? `--${name}` : [])),
  ];
}
