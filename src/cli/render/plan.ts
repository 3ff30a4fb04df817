import wrapAnsi from "wrap-ansi";
import type { PreviewStep } from "../../core/answers/preview.ts";
import { formatUsd } from "../../core/policy/usage.ts";
import { definitionsIn } from "../../core/settings/settings.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { count, excerpt, someOf } from "../../core/text/wording.ts";
import type { Planned } from "../../operations/planning/planner.ts";
import { fitsTerminal, indent, lines, oneLine, quote, style, table, terminalWidth } from "../../present/style.ts";

function whoDoes({ kind, model, readonly, review }: PreviewStep): string {
  if (kind !== "agent") return kind === "human" ? "you (gate)" : kind;
  return [
    model ? `${model} model` : "agent",
    readonly && "read-only",
    review && review !== "auto" && `${review} review`,
  ]
    .filter(Boolean)
    .join(", ");
}

function renderSteps(steps: PreviewStep[]): string {
  const rows = steps
    .toSorted((a, b) => a.stage - b.stage)
    .map((step) =>
      [step.key, excerpt(step.title, 44), whoDoes(step), someOf(step.needs, 3), someOf(step.files ?? [], 4)].map(
        oneLine,
      ),
    );
  const whole = indent(
    table([["STEP", "TITLE", "BY", "NEEDS", "FILES"], ...rows.map((row) => row.map((cell) => cell || "–"))]),
  );
  if (fitsTerminal(whole)) return whole.replace(/^.*/, (head) => style.dim(head));
  const stacked = ([key = "", title, by, needs, files]: string[]): string =>
    lines(
      `${style.bold(key)}: ${title}`,
      style.dim(
        indent(wrapped([`by ${by}`, needs && `after ${needs}`, files && `in ${files}`].filter(Boolean).join("; "))),
      ),
    );
  return indent(lines(...rows.map(stacked)));
}

/** Broken between words, with room for a margin. */
const wrapped = (text: string): string => wrapAnsi(text, terminalWidth() - 4, { trim: false });

export function renderPlanned({
  formula,
  description,
  steps,
  settings,
  file,
  spec,
  reviewed,
  planning,
}: Planned): string {
  const checks = definitionsIn(settings);
  const commands = [
    ...(settings.setup ? [["setup, in each worktree", settings.setup]] : []),
    ...checks.map(({ name, run, when }) => [
      `the check ${name}, ${when === "final" ? "at the end" : "before each merge"}`,
      run,
    ]),
    ...steps.flatMap(({ key, run }) => (run === undefined ? [] : [[`the step ${key}`, run]])),
  ];
  const { agent, model, sessions, seconds, costUsd, estimated } = planning;
  const cost = costUsd === null ? "cost unknown" : `${estimated ? "~" : ""}${formatUsd(costUsd)}`;
  return lines(
    spec && `${quote(wrapped(spec.text.trimEnd()))}\n`,
    `${style.bold(formula)}: ${excerpt(description, 200).replace(/…$/, "")}`,
    "",
    renderSteps(steps),
    "",
    ...commands.map(([label = "", command = ""]) => `Runs ${oneLine(label)}:\n${quote(command)}`),
    checks.length === 0 &&
      style.yellow("The plan has no check, so convoy does not test the work. Add [[convoy.checks]] to the formula."),
    `The work lands on ${settings.branch ?? "a new branch"}. Your checkout is not touched.`,
    `Planned by ${oneLine([agent, model].filter(Boolean).join(" "))} in ${count(sessions, "session")}, ${formatDuration(Math.max(1000, seconds * 1000))}, ${cost}.`,
    reviewed !== undefined && `A second agent has read it, and passed it. ${excerpt(oneLine(reviewed), 200)}`.trim(),
    `Saved as ${file}${spec ? `, with its spec in ${spec.file}` : ""}`,
  );
}
