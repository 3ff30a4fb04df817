import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { paragraphs } from "../../core/text/markdown.ts";
import { isPlainApproval } from "../../core/text/plain-approval.ts";
import { shellWord } from "../../core/text/wording.ts";
import { Planner } from "../../operations/planning/planner.ts";
import { runOptionsOf } from "../../operations/runs/run-flags.ts";
import { ActivityRenderer } from "../../present/activity.ts";
import { printable, printableCopy, write } from "../../present/output.ts";
import { lines, nextLine, oneLine } from "../../present/style.ts";
import { killAllJobs } from "../../system/processes/job.ts";
import { keepHeapSmall } from "../../system/processes/memory.ts";
import { exitOnNextSignal, firstSignal } from "../../system/signals.ts";
import { landOf } from "../input/arguments.ts";
import { labelOf, readGivenText } from "../input/given-text.ts";
import { ask, discardTyped, hasTerminal } from "../input/prompt.ts";
import type { Flags, Handler, Invocation } from "../input/verb.ts";
import { outcome } from "../render/outcome.ts";
import { renderPlanned } from "../render/plan.ts";
import { start } from "./run.ts";

const USAGE = advice`${command("plan")} "Export a report as CSV", or ${command("plan", "--file")} prd.md`;
/** A single word is taken for a no, so that a slip of the hand costs no session. */
const A_NO = /^(?:\S*|no,? thanks?(?: you)?\W*|not (?:now|yet)\W*)$/i;

export const plan: Handler = async (call) => {
  const { flags } = call;
  if (flags.yes && flags.dryRun) throw usageError("--yes and --dry-run are both given.", "Give one.");
  const options = runOptionsOf(flags, "plan");
  const land = landOf(flags);
  const text = await requestOf(call);
  const context = await call.context();
  const renderer = new ActivityRenderer(false, context.mask);
  const source = { folder: "", mol: "" };
  const signal = (): AbortSignal => {
    exitOnNextSignal();
    return firstSignal(killAllJobs);
  };
  const planner = new Planner(context, {
    ...{ text, options, isUnread: flags.yes === true, signal },
    onProgress: (line) =>
      void (flags.quiet || process.stderr.write(`${renderer.flush()}${printable(oneLine(line))}\n`)),
    onActivity: flags.verbose ? (activity) => process.stderr.write(renderer.activity(source, activity)) : undefined,
  });
  let planned = await planner.plan().finally(exitOnNextSignal);

  const hint = laterCommand(planned.formula, flags);
  const notStarted = lines("Not started.", nextLine(printable(hint)));
  if (!flags.yes && (flags.dryRun || flags.file === "-" || !hasTerminal()))
    return outcome({ ...planned, started: false, hint }, (shown) => lines(renderPlanned(shown), "", notStarted));
  if (flags.yes && !flags.json) await write("stdout", `${renderPlanned(printableCopy(planned))}\n\n`);
  while (!flags.yes) {
    // The plan goes to standard error if standard output is JSON or not the terminal.
    await write(
      flags.json || !process.stdout.isTTY ? "stderr" : "stdout",
      `${renderPlanned(printableCopy(planned))}\n\n`,
    );
    await discardTyped();
    const answer = await ask("Run it? [y/N], or say what to change: ").catch(() => "");
    if (/^y$/i.test(answer) || isPlainApproval(answer)) break;
    if (A_NO.test(answer)) return outcome({ ...planned, started: false, hint }, () => notStarted);
    planned = await planner.revise(answer).finally(exitOnNextSignal);
  }

  keepHeapSmall();
  // --model chose the planner, and the steps have their tiers.
  const { model: _, ...settings } = options.settings;
  const budgetUsd = options.budgetUsd && Math.max(0, options.budgetUsd - (planned.planning.costUsd ?? 0));
  const request = { names: [planned.file], pour: {}, fresh: true, land, options: { ...options, settings, budgetUsd } };
  const ran = await start(context, request, flags).catch((error: unknown) => {
    if (error instanceof ConvoyError) context.warn(`The plan is saved. Once this is mended: ${hint}`);
    throw error;
  });
  return { ...ran, data: { ...planned, started: true, ...ran.data } };
};

async function requestOf({ args, flags: { file }, surroundings }: Invocation): Promise<string> {
  const source = { limitBytes: 1_000_000, tooLargeHint: "Name the file in a short request instead." };
  const read = file && (await readGivenText(surroundings.cwd, file, source));
  if (file !== undefined && !read?.trim()) throw usageError(`${labelOf(file)} is empty.`, USAGE);
  const words = args.join(" ").trim();
  if (file === undefined && /^\S+\.(?:md|txt)$/i.test(words))
    throw usageError(`"${words}" is the name of a file, and no request.`, command("plan", "--file", words));
  const text = paragraphs(words, read?.trim());
  if (text === "") throw usageError("Say what to plan.", USAGE);
  return text;
}

function laterCommand(formula: string, flags: Flags): string {
  const { C, agent, jobs, budget, detach, configIsolation, land, pr, ask, smart, smartModel } = flags;
  const valued = Object.entries({
    "-C": C,
    "--agent": agent?.toString(),
    "--jobs": jobs,
    "--budget": budget,
    "--smart-model": smartModel,
  });
  const words = [
    ...valued.flatMap(([flag, value]) => (value === undefined ? [] : [flag, value])),
    ...Object.entries({ ask, smart, land, pr, detach }).flatMap(([name, isOn]) => (isOn ? `--${name}` : [])),
    ...(configIsolation === false ? ["--no-config-isolation"] : []),
  ];
  return ["convoy", "run", formula, ...words].map(shellWord).join(" ");
}
