import type { HistoryEvent } from "../../core/model/history.ts";
import type { Input } from "../../core/model/inputs.ts";
import { paragraphs } from "../../core/text/markdown.ts";
import type { StepDetail } from "../../operations/convoys/inspect.ts";
import { age, glyph, indent, lines, nextLine, oneLine, quote, renderCheck, style } from "../../present/style.ts";
import { renderChanges } from "./work.ts";

const SOURCES = {
  gate: "the answer at",
  external: "from",
  skipped: "from",
  rework: "sent back at",
  failure: "the last attempt at",
  item: "its item from",
  files: "and",
  request: "the answer at",
  message: "told in",
};

export function renderInputs(inputs: Input[]): string {
  return lines(
    ...inputs.flatMap(({ key, result, source }) => [
      `  ${style.dim(`${source ? SOURCES[source] : "from"} ${oneLine(key)}:`)}`,
      quote(result),
    ]),
  );
}

function renderEvent({ at, event, by, via, holder, reason, result }: HistoryEvent): string {
  const when = new Date(at).toLocaleString("sv-SE");
  const who = [
    by && `${event === "refused" ? "from" : "by"} ${by}`,
    via && via !== "cli" && `through ${via}`,
    holder && !result && event !== "refused" && `from ${holder}`,
  ]
    .filter(Boolean)
    .join(" ");
  return lines(
    `  ${style.dim(when)} ${oneLine(`${event} ${who}`)}`.trimEnd(),
    reason && quote(reason, "    "),
    result &&
      lines(
        `    ${style.dim(event === "refused" ? "the result offered:" : "the earlier result:")}`,
        quote(result, "    "),
      ),
  );
}

export function renderStep(detail: StepDetail): string {
  const { step, inputs, history, hint, worktree, offered, checks = [], changes } = detail;
  const section = (heading: string, body: string | undefined): string | false =>
    Boolean(body) && `\n${style.bold(heading)}\n${body}`;
  const { run, ...settings } = step.settings;
  const facts = [
    step.id,
    step.kind === "human" ? "gate" : step.kind,
    step.holder !== undefined && step.since
      ? `held by ${step.holder}${step.mine ? " (you)" : ""} for ${age(step.since)}`
      : step.state,
    step.assignee && `meant for ${step.assignee}`,
    step.needs.length > 0 && `needs ${step.needs.join(", ")}`,
    step.waitingFor
      ? `waits for ${step.waitingFor}`
      : step.blockedBy.length > 0 && `waits for ${step.blockedBy.join(", ")}`,
    ...Object.entries(settings).map(([key, value]) => `${key} ${Array.isArray(value) ? value.join(", ") : value}`),
  ];
  return lines(
    `${glyph(step.state)} ${style.bold(oneLine(step.key))}  ${oneLine(step.title)}`,
    `  ${style.dim(oneLine(facts.filter(Boolean).join(" · ")))}`,
    step.outdated &&
      `  ${style.yellow("Its inputs were reopened after it was claimed, so its result would be refused.")}`,
    step.left && `  ${style.yellow(`${oneLine(step.left.holder)} held it before, and may have left work half done.`)}`,
    ...(step.groups ?? []).map(({ title, description, design, acceptance }) =>
      section(`Part of: ${oneLine(title)}`, quote(paragraphs(description || title, design, acceptance))),
    ),
    section(step.kind === "human" ? "Question" : "Instructions", step.description && quote(step.description)),
    section("Design", step.design && quote(step.design)),
    section("Acceptance criteria", step.acceptance && quote(step.acceptance)),
    section("Notes", step.notes && quote(step.notes)),
    section("Command", run && quote(run)),
    section("Inputs", renderInputs(inputs)),
    section("Worktree", worktree && `  ${worktree}`),
    section("Offered, and not passed yet", offered && quote(offered)),
    section("Checks", indent(lines(...checks.map(renderCheck)))),
    section("Changes", changes && `  ${renderChanges(changes)}`),
    section("Result", step.result && quote(step.result)),
    section("Left open", step.open && quote(step.open.join("\n"))),
    section("History", lines(...history.map(renderEvent))),
    `\n${nextLine(hint)}`,
  );
}
