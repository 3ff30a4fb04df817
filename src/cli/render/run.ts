import type { Verdict } from "../../core/answers/verdict.ts";
import type { LeftAlone } from "../../core/backlog/picking.ts";
import { formatUsd } from "../../core/policy/usage.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { gistOf } from "../../core/text/gist.ts";
import type { Hint } from "../../core/text/hint.ts";
import { count, excerpt, someOf } from "../../core/text/wording.ts";
import type { BacklogPreview } from "../../operations/backlog/preview.ts";
import type { PlannedAttempt, RunPlan } from "../../operations/runs/dry-run.ts";
import { flagsOf, type Resumption } from "../../operations/runs/resume.ts";
import type { RunSummary, Stopped } from "../../operations/runs/runs.ts";
import type { TakenOver } from "../../operations/runs/takeover.ts";
import { age, glyph, lines, nextLine, oneLine, quote, spaced, style, table, widthOf } from "../../present/style.ts";
import type { ConvoyResult, Undone } from "../../run/convoy-run.ts";
import type { RecordedResult } from "../../run/records/run-record.ts";

const MOST_NAMED = 20;
const REASON_LINES = 8;

function colouredVerdict(verdict: Verdict): string {
  const tones = { complete: style.green, gated: style.magenta, failed: style.red, stuck: style.red };
  return (verdict in tones ? tones[verdict as keyof typeof tones] : style.yellow)(verdict);
}

const cost = ({ costUsd, estimated }: Omit<RecordedResult, "hint">): string =>
  costUsd ? `${estimated ? "~" : ""}${formatUsd(costUsd)}` : "";

function renderUndone({ id, key, state, why }: Undone): string {
  const head = `  ${glyph(state)} ${oneLine(key)}`;
  if (state !== "failed") return `${head}  ${style.dim(excerpt(oneLine(why), 200))}`;
  const {
    opening: [cause, ...more],
    telling,
  } = gistOf(why, REASON_LINES);
  const shown = [...more, ...telling];
  return lines(
    `${head}  ${cause}`,
    shown.length > 0 && quote(shown.join("\n"), "    "),
    style.dim(`    convoy logs ${id}`),
  );
}

function renderConvoy(result: ConvoyResult): string {
  const { mol, title, verdict, detail, hint, undone, unchanged, review, show, landed, open = [] } = result;
  // In a long list, blocked steps are only named in the "not done" line.
  const named = undone
    .filter(({ state }) => state !== "cancelled" && (state !== "blocked" || undone.length <= MOST_NAMED))
    .slice(0, MOST_NAMED);
  const rest = undone.filter((step) => !named.includes(step)).map(({ key }) => oneLine(key));
  const isShownBelow = /^(?:failed|waiting for a person): /.test(detail);
  return lines(
    spaced(
      style.bold(mol),
      oneLine(title),
      `${colouredVerdict(verdict)}${isShownBelow ? "" : `: ${oneLine(detail)}`}`,
      cost(result) && `(${cost(result)})`,
    ),
    ...named.map(renderUndone),
    rest.length > 0 && style.dim(`  not done: ${someOf(rest, MOST_NAMED)}`),
    unchanged && style.yellow(`  changed nothing: ${someOf(unchanged.map(oneLine), MOST_NAMED)}`),
    ...open
      .slice(0, MOST_NAMED)
      .map(({ key, text }) => `  ${style.yellow("left open")} by ${oneLine(key)}: ${oneLine(text)}`),
    landed && `  ${oneLine(landed)}`,
    !landed && review?.fetch && `${style.dim("in another clone:")} ${review.fetch}`,
    !landed && review && `${style.dim("review:")} ${review.log}, or ${review.diff}`,
    !landed && review && verdict === "complete" && `${style.dim("land:")} ${review.land}`,
    show && `${style.dim("result:")} ${show}`,
    verdict !== "complete" && nextLine(hint),
  );
}

export function renderRunResult({ molecules, retryAll }: { molecules: ConvoyResult[]; retryAll?: Hint }): string {
  const parts = [...molecules.map(renderConvoy), ...(retryAll ? [`${style.dim("to retry all:")} ${retryAll}`] : [])];
  return parts.join("\n\n") || "This run found no convoy to take.";
}

function who({ kind, state, agent, model, access, attempts, review, reviewers = [], judge }: PlannedAttempt): string {
  const by = reviewers.map((each) => `${each.agent} ${each.model ?? ""}`.trim()).join(" and ");
  const parts = agent
    ? [
        [agent, model].filter(Boolean).join(" "),
        access,
        judge && `judged by ${[judge.agent, judge.model].filter(Boolean).join(" ")}`,
        attempts && count(attempts, "attempt"),
        review && `${review} review by ${by}`,
      ]
    : [kind === "human" ? "gate" : kind];
  return `[${[...parts, (state === "failed" || state === "in_progress") && state].filter(Boolean).join(", ")}]`;
}

const growthOf = ({ forEach, rounds }: PlannedAttempt): string =>
  (forEach ? `, for each item of ${forEach}` : "") + (rounds ? `, up to ${count(rounds, "round")}` : "");

export function renderRunPlan({ molecules, problems, issues, leftAlone = [], each }: RunPlan): string {
  const convoy = ({ mol, title, occupiedBy, steps, land }: RunPlan["molecules"][number]): string => {
    const width = widthOf(steps.map(({ key }) => key));
    const row = (step: PlannedAttempt, index: number): string => {
      const stage = steps[index - 1]?.stage === step.stage ? "" : `${step.stage}.`;
      return lines(
        `${stage.padStart(4)} ${oneLine(step.key).padEnd(width)}  ${oneLine(step.title)}  ${style.dim(oneLine(who(step) + growthOf(step)))}`,
        step.run && quote(step.run, "       "),
      );
    };
    const note = occupiedBy ? `  (${occupiedBy} has it)` : steps.length === 0 ? "  (nothing is left to do)" : "";
    return lines(
      `${style.bold(mol ?? "a new convoy")}  ${oneLine(title)}${note}`,
      ...steps.map(row),
      land &&
        `     ${land === "pr" ? "Then it pushes its branch, and opens a pull request." : "Then it lands on its base."}`,
    );
  };
  const trouble = problems.map(({ message, hint }) =>
    lines(`${style.red("The run would not start:")} ${message}`, nextLine(hint)),
  );
  const backlog =
    issues && each
      ? [renderBacklog({ issues, leftAlone }), convoy({ ...each, mol: "", title: "" }).replace(/^.*/, "Each issue:")]
      : [];
  return [...molecules.map(convoy), ...backlog, ...trouble, "Nothing was started."].join("\n\n");
}

export function renderBacklog({ issues, leftAlone }: BacklogPreview): string {
  const isFiltered = ({ reason }: LeftAlone): boolean => reason.startsWith("--");
  const [filtered, others] = [leftAlone.filter(isFiltered), leftAlone.filter((each) => !isFiltered(each))];
  const named = ({ id, title }: Pick<LeftAlone, "id" | "title">): string[] => [
    `  ${oneLine(id)}`,
    excerpt(oneLine(title), 60),
  ];
  const taken = issues.map((issue) => [
    ...named(issue),
    style.dim(
      oneLine(
        [
          `P${issue.priority} ${issue.type}`,
          issue.after && `from the work of ${someOf(issue.after)}`,
          issue.begun && "begun",
        ]
          .filter(Boolean)
          .join(", "),
      ),
    ),
  ]);
  return lines(
    style.bold(
      issues.length > 0
        ? `${count(issues.length, "issue")} to start with, and then those that this frees:`
        : "No issue is ready.",
    ),
    taken.length > 0 && table(taken),
    leftAlone.length > 0 && style.bold("Left alone:"),
    others.length > 0 && table(others.map((each) => [...named(each), style.dim(oneLine(each.reason))])),
    filtered.length > 0 && style.dim(`  ${count(filtered.length, "issue")} that the flags leave out`),
  );
}

export function renderResumption({ from, molecules, options }: Resumption): string {
  const budget = options.budgetUsd !== undefined && `${formatUsd(options.budgetUsd)} to spend`;
  const terms = [flagsOf(options).join(" "), budget].filter(Boolean).join(", and ");
  return lines(
    `Going on with ${from}${terms && `, with ${oneLine(terms)}`}:`,
    ...molecules.map(
      ({ mol, title, failed }) =>
        `  ${spaced(style.bold(mol), oneLine(title), failed.length > 0 && `requeues ${oneLine(someOf(failed))}`)}`,
    ),
  );
}

export function renderRuns({ runs }: { runs: RunSummary[] }): string {
  const row = ({ run, state, startedAt, endedAt, error, molecules, pid }: RunSummary): string[] => {
    const unjudged = state === "running" ? "in hand" : "left";
    const convoys = molecules.map((each) =>
      [each.mol, each.verdict ? colouredVerdict(each.verdict) : unjudged, cost(each)].filter(Boolean).join(" "),
    );
    const took = endedAt
      ? formatDuration(Math.max(1000, Date.parse(endedAt) - Date.parse(startedAt)))
      : state === "running"
        ? age(startedAt)
        : "";
    const what = error ? `error: ${excerpt(error)}` : someOf(convoys, 4);
    const status = state === "running" ? `running (pid ${pid})` : state;
    return [run, status, new Date(startedAt).toLocaleString("sv-SE"), took, what];
  };
  return runs.length > 0 ? table(runs.map(row)) : "There has been no run in this workspace.";
}

export function renderStopped({ run, molecules, orphans, draining }: Stopped): string {
  if (draining)
    return lines(`${run} starts nothing new there, and lets its workers finish.`, nextLine(`convoy logs ${run} -f`));
  return lines(
    run === undefined && "No run is at work there.",
    run !== undefined && molecules.length === 0 && `Stopped ${run}.`,
    ...molecules.map(({ mol, verdict, hint }) =>
      lines(
        `${style.bold(mol)}  ${verdict ? colouredVerdict(verdict) : `left by ${run}`}`,
        verdict !== "complete" && nextLine(hint ?? `convoy run ${mol}`),
      ),
    ),
    orphans > 0 && `Cleared up after ${count(orphans, "worker")} of a dead run.`,
  );
}

export function renderTakenOver({ host, molecules, hint }: TakenOver): string {
  return lines(
    `Took ${count(molecules.length, "convoy")} from ${oneLine(host)}. Any run with --open --follow goes on with them.`,
    ...molecules.map(({ mol, title, steps }) =>
      spaced(style.bold(mol), oneLine(title), steps.length > 0 && `gave back ${oneLine(someOf(steps))}`),
    ),
    nextLine(hint),
  );
}
