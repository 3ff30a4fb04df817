import stringWidth from "string-width";
import wrapAnsi from "wrap-ansi";
import { style } from "../../present/style.ts";
import type { Size } from "./terminal.ts";

export interface Frame {
  heading: string;
  /** Rows are functions, so that only those on the screen are rendered. */
  rows: (() => string)[];
  selected: number;
  paneTitle: string;
  pane: string;
  /** A log is read from its end. `scroll` counts lines away from where it is read from. */
  fromEnd: boolean;
  scroll: number;
  /** The line above the keys. */
  notice: string;
  keys: string;
}

const SIDE_BY_SIDE_FROM = 120;
const SMALLEST = { columns: 30, rows: 10 };
const MOST_PANE_LINES = 2000;

const wrapped = (text: string, width: number): string[] =>
  wrapAnsi(text.replaceAll("\t", "  "), width, { hard: true, trim: false }).split("\n");

/** Cuts or pads text to exactly `width` columns. */
function fitted(text: string, width: number): string {
  const isLong = stringWidth(text) > width;
  const cut = isLong
    ? `${wrapAnsi(text.slice(0, width * 12), width - 1, { hard: true, wordWrap: false, trim: false }).split("\n", 1)[0]}…`
    : text;
  return cut + " ".repeat(Math.max(0, width - stringWidth(cut)));
}

/** A wrapped line keeps its indent and its bar, so that an agent's text cannot pose as convoy's. */
function paneLines(text: string, width: number, wanted: number, fromEnd: boolean): string[] {
  const all = text.split("\n");
  const some = fromEnd ? all.slice(-Math.min(wanted, MOST_PANE_LINES)) : all.slice(0, wanted);
  return some.flatMap((line) => {
    // biome-ignore lint/suspicious/noControlCharactersInRegex: the margin may be dimmed
    const [margin = ""] = /^(?:\x1b\[2m)? {0,9}(?:(?:\x1b\[2m)?│(?:\x1b\[22m)? )?/.exec(line) ?? [];
    const hanging = margin.includes("│") ? "" : "  ";
    const rest = wrapped(line.slice(margin.length), Math.max(10, width - stringWidth(margin + hanging)));
    return rest.map((part, place) => margin + (place > 0 ? hanging : "") + part);
  });
}

/** Lays out the screen's lines, and clamps the scroll to the pane's text. */
export function compose(frame: Frame, { columns, rows }: Size): { lines: string[]; scroll: number } {
  if (columns < SMALLEST.columns || rows < SMALLEST.rows) {
    return { lines: ["Too small. q quits.", ...Array(rows).fill("")].slice(0, rows), scroll: frame.scroll };
  }
  const notice = frame.notice === "" ? [] : wrapped(frame.notice, columns).slice(-3);
  const room = rows - 2 - notice.length;
  const isWide = columns >= SIDE_BY_SIDE_FROM;
  const listWidth = isWide ? Math.min(72, Math.floor(columns * 0.45)) : columns;
  const listHeight = isWide ? room : Math.min(frame.rows.length, Math.floor((rows - 2) * 0.45));
  const pane = { width: isWide ? columns - listWidth - 3 : columns, height: (isWide ? room : room - listHeight) - 1 };

  const top = Math.max(0, Math.min(frame.selected - Math.floor(listHeight / 2), frame.rows.length - listHeight));
  const list = Array.from({ length: listHeight }, (_, row) => {
    const isSelected = top + row === frame.selected && frame.rows.length > 0;
    const line = fitted(`${isSelected ? ">" : " "} ${frame.rows[top + row]?.() ?? ""}`, listWidth);
    return isSelected ? style.inverse(line) : line;
  });

  const text = paneLines(frame.pane, pane.width, frame.scroll + pane.height + 1, frame.fromEnd);
  const scroll = Math.max(0, Math.min(frame.scroll, text.length - pane.height));
  const first = frame.fromEnd ? Math.max(0, text.length - pane.height - scroll) : scroll;
  const more = `${first > 0 ? " ↑ PgUp" : ""}${first + pane.height < text.length ? " ↓ PgDn" : ""}`;
  const title = fitted(
    `${style.dim("──")} ${frame.paneTitle} ${style.dim("─".repeat(pane.width))}`,
    pane.width - more.length + 1,
  ).replace(/…$/, "");
  const shown = [title + style.dim(more), ...Array.from({ length: pane.height }, (_, row) => text[first + row] ?? "")];

  const body = isWide ? list.map((line, row) => `${line} ${style.dim("│")} ${shown[row]}`) : [...list, ...shown];
  return { lines: [fitted(frame.heading, columns), ...body, ...notice, fitted(frame.keys, columns)], scroll };
}
