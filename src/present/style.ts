import { Chalk } from "chalk";
import type { CheckResult } from "../core/model/records.ts";
import type { StepState } from "../core/model/step.ts";
import { describeCheck } from "../core/policy/checks.ts";
import { formatDuration } from "../core/text/duration.ts";
import type { Hint } from "../core/text/hint.ts";

const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
const wanted = FORCE_COLOR ? FORCE_COLOR !== "0" : process.stdout.isTTY && TERM !== "dumb";
export const style = new Chalk({ level: wanted && !NO_COLOR ? 1 : 0 });

export const GLYPHS: Record<StepState, string> = {
  done: "✓",
  ready: "▸",
  in_progress: "◐",
  blocked: "·",
  failed: "✗",
  skipped: "↷",
  cancelled: "⊘",
};
const COLOURS = {
  done: style.green,
  ready: style.cyan,
  in_progress: style.yellow,
  blocked: style.dim,
  failed: style.red,
  skipped: style.dim,
  cancelled: style.dim,
};

export const glyph = (state: StepState): string => COLOURS[state](GLYPHS[state]);

/** A title with a line break could otherwise pose as a row of its own. */
export const oneLine = (text: string): string => text.replace(/\s*[\n\t]\s*/g, " ");

export const indent = (text: string, by = "  "): string => text.trimEnd().replace(/^(?=.)/gm, by);

/** Marks every line, so that an agent's text cannot pose as convoy's. */
export const quote = (text: string, by = "  "): string => text.trimEnd().replace(/^/gm, `${by}${style.dim("│")} `);

export const age = (since: string): string => formatDuration(Math.max(1000, Date.now() - Date.parse(since)));

export const nextLine = (hint: Hint | string): string => `${style.dim("next:")} ${hint}`;

export const lines = (...parts: (string | false | undefined)[]): string =>
  parts.filter((part) => typeof part === "string").join("\n");

/** Joins the parts of a row, leaving out those that are empty. */
export const spaced = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join("  ");

/** The width of a column. One very long cell does not push all the others aside. */
export function widthOf(cells: string[], most = 36): number {
  return cells.reduce((width, cell) => (cell.length <= most ? Math.max(width, cell.length) : width), 0);
}

/** Columns padded to fit, those named in `right` to the right. The last column may hold colour. */
export function table(rows: string[][], right: number[] = []): string {
  const cellsIn = (column: number): string[] => rows.map((row) => row[column] ?? "");
  const widths = (rows[0] ?? []).map((_, column) => widthOf(cellsIn(column), 48));
  const cell = (text: string, column: number): string =>
    right.includes(column) ? text.padStart(widths[column] ?? 0) : text.padEnd(widths[column] ?? 0);
  return rows.map((row) => row.map(cell).join("  ").trimEnd()).join("\n");
}

/** A pipe or a file takes lines of any length. */
export const terminalWidth = (): number => process.stdout.columns || Number.POSITIVE_INFINITY;

export const fitsTerminal = (text: string): boolean => text.split("\n").every((line) => line.length <= terminalWidth());

export function renderCheck(check: CheckResult): string {
  const mark = check.status === "passed" ? glyph("done") : check.blocking ? glyph("failed") : style.yellow("!");
  return `${mark} ${oneLine(describeCheck(check))}`;
}
