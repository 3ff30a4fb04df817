import { exitCodeOf } from "../../core/answers/verdict.ts";
import type { Lineup, RunOptions } from "../../core/settings/run-options.ts";
import { EXIT_CODES, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { previewBacklog } from "../../operations/backlog/preview.ts";
import { issueOptionsOf } from "../../operations/backlog/targets.ts";
import { planLanding } from "../../operations/landing/plan.ts";
import { previewLanding } from "../../operations/landing/preview.ts";
import { detach } from "../../operations/runs/detach.ts";
import { dryRun } from "../../operations/runs/dry-run.ts";
import { prepareLanding } from "../../operations/runs/land.ts";
import { preflight, type RunRequest } from "../../operations/runs/preflight.ts";
import { prepareResumption, previewResumption } from "../../operations/runs/resume.ts";
import { runOptionsOf } from "../../operations/runs/run-flags.ts";
import { printableCopy, write } from "../../present/output.ts";
import { lines } from "../../present/style.ts";
import { type ConvoyResult, commandToRetryAll } from "../../run/convoy-run.ts";
import { newRunId } from "../../run/records/run-record.ts";
import { Supervisor } from "../../run/supervisor.ts";
import { killAllJobs } from "../../system/processes/job.ts";
import { keepHeapSmall } from "../../system/processes/memory.ts";
import { firstSignal } from "../../system/signals.ts";
import type { Context } from "../../transactions/context.ts";
import { landOf, molOf } from "../input/arguments.ts";
import { backlogFilterOf, limitOf } from "../input/backlog.ts";
import { pouringOf } from "../input/pouring.ts";
import { confirm, hasTerminal } from "../input/prompt.ts";
import { RequestPrompt } from "../input/requests.ts";
import type { Flags, Handler, VerbResult } from "../input/verb.ts";
import { noteBesideId, outcome } from "../render/outcome.ts";
import { Progress } from "../render/progress.ts";
import { renderBacklog, renderResumption, renderRunPlan, renderRunResult } from "../render/run.ts";
import { renderLandingPreview, renderNothingToLand } from "../render/summary.ts";

export const run: Handler = async (call) => {
  const { args, flags, context: open } = call;
  keepHeapSmall();
  const options = runOptionsOf(flags);
  const names = [...args, ...(flags.mol === undefined ? [] : [flags.mol])];
  const filter = backlogFilterOf(flags, "run", names[0]);
  if (filter && options.open)
    throw usageError("--ready and --open are both given.", "Give one, and start a second run for the other.");
  const context = await open();
  const request = {
    names,
    pour: await pouringOf(call),
    fresh: flags.new === true,
    land: landOf(flags),
    formula: flags.formula,
    options,
  };
  options.backlog = filter && {
    ...filter,
    ...issueOptionsOf(context, request),
    limit: limitOf(flags),
    foundBefore: flags.discovered ? undefined : Date.now(),
  };
  if (flags.dryRun) {
    const plan = await dryRun(context, request);
    return outcome(plan, renderRunPlan, plan.problems.length > 0 ? 1 : 0);
  }
  if (!options.backlog) return start(context, request, flags);

  const lineup = await preflight(context, request);
  const preview = await previewBacklog(context, options.backlog);
  const isIdle = preview.issues.length === 0 && !options.follow;
  if (isIdle) return outcome({ molecules: [], ...preview }, renderBacklog);
  if (!flags.yes && hasTerminal()) {
    await write("stderr", `${renderBacklog(printableCopy(preview))}\n\n`);
    if (!(await confirm("Start?").catch(() => false)))
      return outcome({ molecules: [], ...preview }, () => "Nothing was started.");
  }
  return (flags.detach ? inBackground : inForeground)(context, lineup, options, flags);
};

export const resume: Handler = async (call) => {
  const { flags } = call;
  keepHeapSmall();
  const { budgetUsd, untilMs } = runOptionsOf(flags, "resume");
  const request = { name: molOf(call), budgetUsd, untilMs };
  const context = await call.context();
  if (flags.dryRun) {
    const resumption = await previewResumption(context, request);
    return outcome({ dryRun: true, ...resumption }, (plan) => lines(renderResumption(plan), "Nothing was started."));
  }
  const { lineup, ...resumption } = await prepareResumption(context, request);
  if (!flags.quiet && !flags.json) await write("stderr", `${renderResumption(printableCopy(resumption))}\n`);
  return (flags.detach ? inBackground : inForeground)(context, lineup, resumption.options, flags);
};

export const land: Handler = async ({ args, flags, context: open }) => {
  keepHeapSmall();
  const { all, pr, into, squash, draft, merge, mol } = flags;
  const options = runOptionsOf({ ...flags, follow: flags.follow ?? merge }, "land");
  const context = await open();
  const plan = await planLanding(context, {
    mols: [...args, ...(mol === undefined ? [] : [mol])],
    ...{ all, pr, into, squash, draft, merge },
  });
  const { planned, merged } = plan;
  if (flags.dryRun)
    return outcome({ dryRun: true, molecules: await previewLanding(context, plan), merged }, renderLandingPreview);
  if (planned.length === 0) return outcome({ molecules: [], merged }, () => renderNothingToLand(merged, true));
  const lineup = await prepareLanding(context, plan, options);
  if (flags.detach) return inBackground(context, lineup, options, flags);
  const { data, text, exitCode } = await inForeground(context, lineup, options, flags, exitCodeOfLanding);
  return { data: { ...data, merged }, text: () => lines(text?.(), renderNothingToLand(merged, false)), exitCode };
};

/** Exit 0 says that each has landed, or has its pull request. */
function exitCodeOfLanding(results: ConvoyResult[]): number {
  return exitCodeOf(
    results.filter(({ verdict, landed }) => verdict !== "waiting" || !landed),
    true,
  );
}

export async function start(context: Context, request: RunRequest, flags: Flags): Promise<VerbResult> {
  const lineup = await preflight(context, request);
  return (flags.detach ? inBackground : inForeground)(context, lineup, request.options, flags);
}

async function inForeground(
  context: Context,
  lineup: Lineup,
  options: RunOptions,
  flags: Flags,
  codeOf = (results: ConvoyResult[]): number => exitCodeOf(results, flags.strict === true),
): Promise<VerbResult> {
  const interrupted = firstSignal(killAllJobs);
  const progress = new Progress(
    flags.quiet ? "quiet" : flags.verbose ? "verbose" : "normal",
    lineup.named.length > 1 || options.open || options.backlog !== undefined,
  );
  const warn = (message: string): void => progress.around(() => context.warn(message));
  const supervisor = new Supervisor({ ...context, warn }, newRunId(), options, progress.hooks);
  interrupted.addEventListener("abort", () => progress.say("Stopping the workers. A second Ctrl+C kills them."));
  progress.show(supervisor.convoys);
  const prompt = hasTerminal()
    ? new RequestPrompt({ ...context, warn }, supervisor.convoys, (print) => progress.around(print))
    : undefined;
  progress.prompt = prompt;
  const molecules = await supervisor.run(lineup, interrupted).finally(() => {
    prompt?.close();
    progress.close();
  });
  const exitCode = interrupted.aborted ? EXIT_CODES.interrupted : codeOf(molecules);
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
  const hint = options.backlog
    ? command("report", "--since", "12h")
    : command("wait", ...(options.open ? ["--open"] : lineup.named));
  noteBesideId(flags, `Running in the background. Next: convoy logs ${id} -f, or ${hint}`);
  const exitCode = exitCodeOf(judged, flags.strict === true);
  return outcome({ run: id, detached: true, molecules, hint }, ({ run: started }) => started, exitCode);
}
