import { patch } from "@decimalturn/toml-patch";
import { parse, stringify } from "smol-toml";
import { usageError } from "../../core/text/errors.ts";
import { entryOf, inKeyOrder, unlessEmpty } from "../../core/text/values.ts";
import { excerpt } from "../../core/text/wording.ts";
import { isTable, type Table } from "../../formula/syntax/document.ts";

// A config as its user wrote it, which is changed one value at a time.

/** The parts of a dotted key, as TOML reads it. A part with a dot of its own is in quotes. */
export function partsOfKey(key: string): string[] {
  const parts: string[] = [];
  try {
    for (let at: unknown = parse(`${key} = 0`); isTable(at); at = Object.values(at)[0]) parts.push(...Object.keys(at));
  } catch {
    parts.length = 0;
  }
  if (parts.length > 0 && !/[\n=#]/.test(key.replace(/"[^"\n]*"/g, "")) && !parts.includes("__proto__")) return parts;
  throw usageError(`"${excerpt(key)}" is no key.`, "convoy config list");
}

/** A check is named by its name, as in `checks.test.run`. */
export function settingAt(table: unknown, [part, ...rest]: string[]): unknown {
  if (part === undefined) return table;
  const inner = Array.isArray(table)
    ? table.find((each) => isTable(each) && each.name === part)
    : isTable(table)
      ? entryOf(table, part)
      : undefined;
  return inner === undefined ? undefined : settingAt(inner, rest);
}

/** A copy of a config with one value set, or with `undefined` removed, and with it any table that that empties. */
export function withValue(config: Table, [key = "", ...rest]: string[], value: unknown): Table {
  const put = (table: unknown, [part, ...deeper]: string[]): unknown => {
    if (part === undefined) return value;
    const entries = {
      ...(isTable(table) ? table : {}),
      [part]: put(isTable(table) ? entryOf(table, part) : undefined, deeper),
    };
    const kept = Object.entries(entries).filter(([, each]) => each !== undefined);
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  };
  const [name, ...inCheck] = rest;
  if (key !== "checks" || name === undefined) return (put(config, [key, ...rest]) ?? {}) as Table;
  const checks: unknown[] = Array.isArray(config.checks) ? config.checks : [];
  const old = settingAt(checks, [name]);
  const changed =
    inCheck.length > 0 || value !== undefined
      ? put(old ?? { name }, inCheck.length > 0 ? inCheck : ["run"])
      : undefined;
  const all = (old ? checks.map((each) => (each === old ? changed : each)) : [...checks, changed]).filter(Boolean);
  return withValue(config, [key], unlessEmpty(all));
}

/** The text for `wanted` that keeps the layout and comments of `text`. Undefined if none can be made. */
export function patched(text: string, before: Table, wanted: Table): string | undefined {
  const isRight = (candidate: string): boolean =>
    JSON.stringify(parse(candidate), inKeyOrder) === JSON.stringify(wanted, inKeyOrder);
  const fresh = Object.entries(wanted).filter(([key]) => !Object.hasOwn(before, key));
  const [key = "", value] = fresh[0] ?? [];
  const isNewTable = fresh.length === 1 && (isTable(value) || (Array.isArray(value) && value.some(isTable)));
  try {
    const changed = isNewTable
      ? `${text.trimEnd()}\n\n${stringify({ [key]: value }).trim()}\n`.trimStart()
      : patch(text, wanted);
    const whole = withCommentsOf(text, changed.replace(/(?<=[^\n])$/, "\n"));
    return isRight(whole) ? whole : undefined;
  } catch {
    return undefined;
  }
}

/** The patch takes a removed key's comment with it. A line that is only a comment may be about more, and so stays in its place. */
function withCommentsOf(text: string, changed: string): string {
  const rows = changed.split("\n");
  let at = 0;
  let lost: string[] = [];
  for (const line of text.split("\n").filter((each) => each.trim() !== "")) {
    const found = rows.indexOf(line, at);
    if (found >= 0) {
      rows.splice(found, 0, ...lost);
      [at, lost] = [found + lost.length + 1, []];
    } else if (/^\s*#/.test(line) && !changed.includes(line.trim())) lost.push(line);
  }
  return rows.toSpliced(-1, 0, ...lost).join("\n");
}
