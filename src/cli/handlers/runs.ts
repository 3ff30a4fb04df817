import { logPath } from "../../agents/session/output-log.ts";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { readLogs, selectLogs } from "../../operations/reports/logs.ts";
import { report as reportOn } from "../../operations/reports/report.ts";
import { summarySince } from "../../operations/reports/summary.ts";
import { durationOf } from "../../operations/runs/run-flags.ts";
import * as operations from "../../operations/runs/runs.ts";
import { takeover as takeOver } from "../../operations/runs/takeover.ts";
import { ActivityRenderer, renderEntry } from "../../present/activity.ts";
import { printable, write } from "../../present/output.ts";
import { attemptFolder } from "../../run/records/active-attempts.ts";
import { molOf, requireNoneBesideOpen } from "../input/arguments.ts";
import type { Handler } from "../input/verb.ts";
import { outcome } from "../render/outcome.ts";
import { renderReport, toCsv } from "../render/report.ts";
import { renderRuns, renderStopped, renderTakenOver } from "../render/run.ts";
import { renderSummary, summaryAsMarkdown } from "../render/summary.ts";

export const runs: Handler = async ({ surroundings, flags }) =>
  outcome(operations.runs(surroundings, flags.all), renderRuns);

export const stop: Handler = async ({ args: [name], flags, context }) =>
  outcome(await operations.stop(await context(), name, flags), renderStopped);

export const takeover: Handler = async ({ args: [host = ""], context }) =>
  outcome(await takeOver(await context(), host), renderTakenOver);

export const report: Handler = async (call) => {
  const { csv, json, markdown, since } = call.flags;
  const [name, open] = [molOf(call), call.flags.open === true];
  const formats = Object.entries({ csv, json, markdown }).flatMap(([format, isOn]) => (isOn ? `--${format}` : []));
  if (formats.length > 1) throw usageError(`${formats.join(" and ")} are both given.`, "Give one.");
  requireNoneBesideOpen("report", call.flags, name);
  const ms = durationOf("--since", since);
  if (ms === undefined && markdown)
    throw usageError("--markdown is for the summary.", command("report", "--since", "12h", "--markdown"));
  if (ms === undefined)
    return outcome(await reportOn(await call.context(), { name, open }), csv ? toCsv : renderReport);
  if (name !== undefined || open)
    throw usageError(
      "--since covers every convoy, so none can be chosen beside it.",
      command("report", "--since", since ?? ""),
    );
  const summary = await summarySince(await call.context(), Math.max(0, Date.now() - ms));
  return outcome(summary, csv ? toCsv : markdown ? summaryAsMarkdown : renderSummary);
};

export const logs: Handler = async ({ args: [name], flags, context: open }) => {
  const context = await open();
  const { workspace } = context;
  const selection = await selectLogs(context, name, flags.mol);
  const renderer = new ActivityRenderer(selection.step === undefined);
  const entries: object[] = [];
  let attempts = 0;
  for await (const item of readLogs(workspace, selection, flags.follow === true)) {
    if ("entry" in item && item.entry.event === "attempt_started") attempts++;
    if (flags.json) {
      if ("entry" in item)
        entries.push(
          "folder" in item.entry ? { ...item.entry, log: logPath(attemptFolder(workspace, item.entry)) } : item.entry,
        );
      continue;
    }
    let text: string;
    if ("entry" in item)
      text = flags.raw ? "" : renderer.flush() + renderEntry(item.entry, selection.mol === undefined);
    else if (flags.raw) text = process.stdout.isTTY ? printable(item.output) : item.output;
    else text = renderer.output(item.attempt, item.output);
    if (text !== "" && (await write("stdout", text))) break;
  }
  if (attempts === 0 && selection.step) context.warn(`No worker has started on ${name} yet.`);
  return { data: { entries }, text: () => renderer.flush().trimEnd() };
};
