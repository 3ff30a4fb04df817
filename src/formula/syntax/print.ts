import { stringify } from "smol-toml";
import { isTable, type Table } from "./document.ts";

/** Bidirectional marks are escaped too, so that they cannot make a command look different from what runs. */
const escaped = (text: string): string =>
  JSON.stringify(text.toWellFormed()).replace(
    /[\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

function value(item: unknown): string {
  if (Array.isArray(item)) return `[${item.map(value).join(", ")}]`;
  if (typeof item !== "string") return String(item);
  if (!item.includes("\n")) return escaped(item);
  // The library would put a page of instructions on one line. A quote needs escaping only before another, or at the end.
  const lines = item.split("\n").map((line) =>
    escaped(line)
      .slice(1, -1)
      .replace(/\\(.)(?=(\\"|$)?)/g, (whole, next, then) => (next === '"' && then === undefined ? next : whole)),
  );
  return `"""\n${lines.join("\n")}"""`;
}

const keyOf = (key: string): string => stringify({ [key]: 0 }).replace(/ = 0\s*$/, "");
const isTables = (item: unknown): item is Table[] => Array.isArray(item) && item.length > 0 && item.every(isTable);

/** Tables inside a step are printed as dotted keys, so that a key added below cannot land in them by mistake. */
function pairs(table: Table, prefix = ""): string[] {
  return Object.entries(table).flatMap(([key, item]) =>
    item === undefined
      ? []
      : isTable(item)
        ? pairs(item, `${prefix}${keyOf(key)}.`)
        : `${prefix}${keyOf(key)} = ${value(item)}`,
  );
}

function sections(table: Table, name: string): string[] {
  const entries = Object.entries(table);
  const own = pairs(Object.fromEntries(entries.filter(([, item]) => !isTable(item) && !isTables(item))));
  const inner = entries.flatMap(([key, item]) => {
    const path = name ? `${name}.${keyOf(key)}` : keyOf(key);
    if (isTables(item)) return item.map((each) => [`[[${path}]]`, ...pairs(each)].join("\n"));
    return isTable(item) ? sections(item, path) : [];
  });
  return [...(own.length > 0 ? [[...(name ? [`[${name}]`] : []), ...own].join("\n")] : []), ...inner];
}

/** A formula as TOML that a person can edit, under some comments. */
export function printFormula({ vars, convoy, steps, ...head }: Table, comments: string[] = []): string {
  const remarks = comments
    .map((comment) => `# ${comment.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]+/gu, " ")}\n`)
    .join("");
  return `${remarks}${sections({ ...head, vars, convoy, steps }, "").join("\n\n")}\n`;
}
