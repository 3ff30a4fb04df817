import type * as z from "zod/mini";
import { closest } from "../../core/text/wording.ts";
import { isTable, type Table } from "./document.ts";
import { type Place, type ProblemReport, within } from "./problems.ts";

export type Shape = Record<string, z.ZodMiniType>;

export interface TableRules<S extends Shape, N extends string> {
  /** What messages call the table, such as "a step". */
  name: string;
  fields: S;
  /** Keys whose values the caller reads itself. */
  nested?: readonly N[];
  /** Other names for a key, which are accepted with a warning. */
  aliases?: Record<string, string>;
  /** Keys that order or gate steps. Ignoring a misspelt one would change what runs when, so that is an error. */
  critical?: readonly string[];
  /** Other tools' words for a critical key, each with what to write instead. Using one is an error. */
  mistaken?: Record<string, string>;
  /** Keys that convoy cannot carry out, each with what happens instead. */
  unsupported?: Record<string, string>;
  /** Called for an unknown key that is not a misspelt critical one. Returns true if it has dealt with the key. */
  onUnknown?(key: string, value: unknown, place: Place): boolean;
}

export interface ReadTable<S extends Shape, N extends string> {
  values: { [K in keyof S]?: z.infer<S[K]> } & { [K in N]?: unknown };
  /** The place of a key as it was spelt. */
  placeOf(key: (keyof S & string) | N): Place;
}

export const sameAdvice = (keys: string[], advice: string): Record<string, string> =>
  Object.fromEntries(keys.map((key) => [key, advice]));

const own = (record: Record<string, string> | undefined, key: string): string | undefined =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;

const keysOf = ({ fields, nested = [] }: TableRules<Shape, string>): string[] => [...Object.keys(fields), ...nested];

/** Checks a table key by key, so that one bad value hides no other. */
export function readTable<S extends Shape, N extends string = never>(
  raw: unknown,
  place: Place,
  rules: TableRules<S, N>,
  report: ProblemReport,
): ReadTable<S, N> {
  const values: Table = {};
  const spelling = new Map<string, string>();
  const isKnown = (key: string): boolean =>
    Object.hasOwn(rules.fields, key) || rules.nested?.some((nested) => nested === key) === true;
  if (!isTable(raw)) report.error(place, `This must be a table, holding ${rules.name}.`);

  for (const [written, value] of Object.entries(isTable(raw) ? raw : {})) {
    // bd takes a key in any case.
    const lower = written.trim().toLowerCase();
    const key =
      [written, lower].find(isKnown) ??
      own(rules.aliases, lower) ??
      keysOf(rules).find((each) => each.toLowerCase() === lower);
    const here = (): Place => within(place, written);
    if (key === undefined) reportUnknown(written, value, here(), rules, report);
    else if (spelling.has(key)) {
      report.error(here(), `"${written}" and "${spelling.get(key)}" mean the same, and both are given.`, "Keep one.");
    } else if (value !== null) {
      if (key !== written) report.warn(here(), `"${written}" is taken as "${key}".`);
      spelling.set(key, written);
      const schema = rules.fields[key];
      values[key] = schema ? readField(key, value, schema, here, report) : value;
    }
  }
  return { values: values as ReadTable<S, N>["values"], placeOf: (key) => within(place, spelling.get(key) ?? key) };
}

function readField(
  key: string,
  value: unknown,
  schema: z.ZodMiniType,
  place: () => Place,
  report: ProblemReport,
): unknown {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const wanted = parsed.error.issues[0]?.message;
  const meant = coercions(value).find((reading) => schema.safeParse(reading).success);
  if (meant === undefined) report.error(place(), `"${key}" must be ${wanted}.`);
  else report.warn(place(), `"${key}" should be ${wanted}, and is taken as ${JSON.stringify(meant)}.`);
  return meant;
}

/** A number, boolean or date as the text that was typed. */
export function asText(value: unknown): unknown {
  if (value instanceof Date) return value.toISOString();
  return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
}

/** What a value of the wrong type may plainly mean. */
function coercions(value: unknown): unknown[] {
  if (Array.isArray(value)) return [value.map(asText)];
  if (isTable(value)) return [Object.fromEntries(Object.entries(value).map(([key, item]) => [key, asText(item)]))];
  if (typeof value !== "string") return [asText(value), [asText(value)]];
  const word = value.trim().toLowerCase();
  return [
    ...(/^p?\d+$/.test(word) ? [Number(word.replace("p", ""))] : []),
    ...(word === "true" || word === "false" ? [word === "true"] : []),
    value
      .split(",")
      .map((item) => item.trim())
      .filter(Boolean),
  ];
}

function reportUnknown(
  key: string,
  value: unknown,
  place: Place,
  rules: TableRules<Shape, string>,
  report: ProblemReport,
): void {
  const word = key.trim().toLowerCase().replaceAll("-", "_");
  const instead = own(rules.unsupported, word);
  const advice = own(rules.mistaken, word);
  const unknown = `"${key}" is not a key of ${rules.name}`;
  const meant = closest(key, keysOf(rules));
  const marksGate = meant === "labels" && /human/i.test(JSON.stringify(value));
  const suggestion = advice ?? (meant && `Did you mean "${meant}"?`);

  if (instead) report.warn(place, `convoy does not carry out "${key}". ${instead}`);
  else if (advice || marksGate || rules.critical?.includes(meant ?? "")) report.error(place, `${unknown}.`, suggestion);
  else if (!rules.onUnknown?.(key, value, place)) report.warn(place, `${unknown}, and is ignored.`, suggestion);
}

/** The items of a list of tables. One table stands for a list of one, as `[steps]` does for `[[steps]]`. */
export function itemsOf(raw: unknown, place: Place, report: ProblemReport): [item: unknown, place: Place][] {
  if (raw === undefined) return [];
  if (Array.isArray(raw)) return raw.map((item, index) => [item, within(place, index)]);
  const key = place.path.at(-1);
  if (isTable(raw) && !Object.values(raw).some(isTableWithTitle)) {
    report.warn(place, `"${key}" should be a list, and is taken as a list of one.`);
    return [[raw, place]];
  }
  report.error(
    place,
    `"${key}" must be a list of tables.`,
    place.document.syntax === "yaml"
      ? "Begin each with a dash."
      : `In TOML, begin each with double brackets, as in [[${key}]].`,
  );
  return [];
}

const isTableWithTitle = (value: unknown): boolean => isTable(value) && "title" in value && !("id" in value);
