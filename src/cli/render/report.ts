import { stringify } from "csv-stringify/sync";
import { formatUsd } from "../../core/policy/usage.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { count } from "../../core/text/wording.ts";
import type { CostReport, Figures } from "../../operations/reports/report.ts";
import { fitsTerminal, lines, oneLine, style, table } from "../../present/style.ts";

const HEADINGS = ["attempts", "time", "input", "cached", "output", "cost"];
const NUMERIC = HEADINGS.map((_, index) => index + 1);

function cells(figures: Figures): string[] {
  const { attempts, seconds, inputTokens, cachedTokens, outputTokens, costUsd, estimated, unpriced } = figures;
  const tokens = [inputTokens, cachedTokens, outputTokens].map((amount) => amount?.toLocaleString("en-US") ?? "-");
  const unknown = attempts > 0 ? "?" : "-";
  const cost = costUsd === null ? unknown : `${estimated ? "~" : ""}${formatUsd(costUsd)}${unpriced > 0 ? "+" : ""}`;
  return [String(attempts), seconds === null ? "-" : formatDuration(seconds * 1000), ...tokens, cost];
}

export function renderReport({ mol, title = "", steps, models, runs, total }: CostReport): string {
  const severalConvoys = new Set(steps.map(({ mol }) => mol)).size > 1;
  const section = <T extends Figures>(heading: string, items: T[], row: (item: T) => string[]): string[][] =>
    items.length > 0 ? [[], [heading, ...HEADINGS, heading === "step" ? "by" : ""], ...items.map(row)] : [];
  const rows = [
    ...section("step", steps, (step) => [
      oneLine(severalConvoys ? `${step.mol} ${step.key}` : step.key),
      ...cells(step),
      oneLine(step.by.join(", ")),
    ]),
    ...section("model", models, (each) => [
      oneLine(each.model ? `${each.agent} ${each.model}` : each.agent),
      ...cells(each),
    ]),
    ...section("run", runs, (each) => [each.run, ...cells(each)]),
    [],
    ["total", ...cells(total)],
  ];
  const whole = table(rows.slice(1), NUMERIC);
  // The models have rows of their own, so a narrow terminal does without the last column.
  const withoutBy = rows.slice(1).map((row) => row.slice(0, HEADINGS.length + 1));
  return lines(
    mol && `${style.bold(mol)}  ${oneLine(title)}\n`,
    fitsTerminal(whole) ? whole : table(withoutBy, NUMERIC),
    total.estimated && style.dim("~ is an estimate from tokens, not a bill."),
    total.unpriced > 0 && style.dim(`? and + stand for ${count(total.unpriced, "session")} whose cost is not known.`),
  );
}

const COLUMNS = ["by", "mol", "id", "key", "title", "state", "agent", "model", "run"];
const FIGURES: (keyof Figures)[] = [
  "attempts",
  "seconds",
  "inputTokens",
  "cachedTokens",
  "outputTokens",
  "costUsd",
  "estimated",
  "unpriced",
];

/** All totals go in one table, whose first column says what a row totals. An empty cell is unknown. */
export function toCsv({ steps, models, runs, total }: CostReport): string {
  const rows = [
    ...steps.map((step) => ({ ...step, agent: step.by.join("; "), by: "step" })),
    ...models.map((model) => ({ ...model, by: "model" })),
    ...runs.map((run) => ({ ...run, by: "run" })),
    { ...total, by: "total" },
  ];
  // A title that begins with = would otherwise be run by a spreadsheet.
  return stringify(rows, {
    header: true,
    columns: [...COLUMNS, ...FIGURES],
    escape_formulas: true,
    cast: { boolean: String },
  }).trimEnd();
}
