import { exitCodeOf } from "../../core/answers/verdict.ts";
import type { Lineup, RunOptions } from "../../core/settings/run-options.ts";
import { EXIT_CODES } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { detach } from "../../operations/runs/detach.ts";
import { dryRun } from "../../operations/runs/dry-run.ts";
import { preflight, type RunRequest } from "../../operations/runs/preflight.ts";
import { planResumption, prepareResumption } from "../../operations/runs/resume.ts";
import { runOptionsOf } from "../../operations/runs/run-flags.ts";
import { printableCopy, write } from "../../present/output.ts";
import { lines } from "../../present/style.ts";
import { commandToRetryAll } from "../../run/convoy-run.ts";
import { newRunId } from "../../run/records/run-record.ts";
import { Supervisor } from "../../run/supervisor.ts";
import { killAllJobs } from "../../system/processes/job.ts";
import { keepHeapSmall } from "../../system/processes/memory.ts";
import { firstSignal } from "../../system/signals.ts";
import type { Context } from "../../transactions/context.ts";
import { molOf } from "../input/arguments.ts";
import { pouringOf } from "../input/pouring.ts";
import type { Flags, Handler, VerbResult } from "../input/verb.ts";
import { noteBesideId, outcome } from "../render/outcome.ts";
import { Progress } from "../render/progress.ts";
import { renderResumption, renderRunPlan, renderRunResult } from "../render/run.ts";

export const run: Handler = async (call) => {
  const { args, flags, context: open } = call;
  keepHeapSmall();
  const options = runOptionsOf(flags);
  const context = await open();
  const request = {
    names: [...args, ...(flags.mol === undefined ? [] : [flags.mol])],
    pour: await pouringOf(call),
    fresh: flags.new === true,
    options,
  };
  if (flags.dryRun) {
    const plan = await dryRun(context, request);
    return outcome(plan, renderRunPlan, plan.problems.length > 0 ? 1 : 0);
  }
  return start(context, request, flags);
};

export const resume: Handler = async (call) => {
  const { flags } = call;
  keepHeapSmall();
  const request = { name: molOf(call), budgetUsd: runOptionsOf(flags, "resume").budgetUsd };
  const context = await call.context();
  if (flags.dryRun) {
    const resumption = await planResumption(context, request);
    return outcome({ dryRun: true, ...resumption }, (plan) => lines(renderResumption(plan), "Nothing was started."));
  }
  const { lineup, ...resumption } = await prepareResumption(context, request);
  if (!flags.quiet && !flags.json) await write("stderr", `${renderResumption(printableCopy(resumption))}\n`);
  return (flags.detach ? inBackground : inForeground)(context, lineup, resumption.options, flags);
};

export async function start(context: Context, request: RunRequest, flags: Flags): Promise<VerbResult> {
  const lineup = await preflight(context, request);
  return (flags.detach ? inBackground : inForeground)(context, lineup, request.options, flags);
}

async function inForeground(context: Context, lineup: Lineup, options: RunOptions, flags: Flags): Promise<VerbResult> {
  const interrupted = firstSignal(killAllJobs);
  const progress = new Progress(
    flags.quiet ? "quiet" : flags.verbose ? "verbose" : "normal",
    lineup.named.length > 1 || options.open,
  );
  const warn = (message: string): void => progress.around(() => context.warn(message));
  const supervisor = new Supervisor({ ...context, warn }, newRunId(), options, progress.hooks);
  interrupted.addEventListener("abort", () => progress.say("Stopping the workers. A second Ctrl+C kills them."));
  progress.show(supervisor.convoys);
  const molecules = await supervisor.run(lineup, interrupted).finally(() => progress.close());
  const exitCode = interrupted.aborted ? EXIT_CODES.interrupted : exitCodeOf(molecules, flags.strict === true);
  return outcome(
    { run: supervisor.id, molecules, retryAll: commandToRetryAll(molecules, options.open) },
    renderRunResult,
    exitCode,
  );
}

async function inBackground(context: Context, lineup: Lineup, options: RunOptions, flags: Flags): Promise<VerbResult> {
  const id = newRunId();
  const molecules = await detach(context, id, lineup, options);
  const judged = molecules.flatMap(({ verdict, ...rest }) => (verdict ? { verdict, ...rest } : []));
  for (const { mol, verdict, detail } of judged) context.warn(`${mol} is ${verdict}: ${detail}`);
  const hint = command("wait", ...(options.open ? ["--open"] : lineup.named));
  noteBesideId(flags, `Running in the background. Next: convoy logs ${id} -f, or ${hint}`);
  const exitCode = exitCodeOf(judged, flags.strict === true);
  return outcome({ run: id, detached: true, molecules, hint }, ({ run: started }) => started, exitCode);
}
