import * as z from "zod/mini";
import { attemptLoad, type Compilation } from "../read/compilation.ts";
import { isTable, type Table } from "../syntax/document.ts";
import { type Place, type ProblemReport, within } from "../syntax/problems.ts";
import { type ReadTable, readTable, type Shape, sameAdvice, type TableRules } from "../syntax/table.ts";

/** A part of a translated formula, with where it was written, so that the compiler's problems point there. */
export class Sourced {
  constructor(
    readonly value: unknown,
    readonly place: Place,
  ) {}
}

export const at = (place: Place, value: unknown): Sourced | undefined =>
  value === undefined ? undefined : new Sourced(value, place);

/** Turns another tool's file into a formula. Undefined and empty parts are dropped afterwards. */
export type Translator = (raw: Table, top: Place, translation: Translation) => Table;

export const TEXT = z.string("text");
export const TEXTS = z.array(z.string("a list of text"), "a list of text");
/** A list of commands or paths. A single string is one item, and is not split at its commas. */
export const LINES = z.pipe(
  z.transform((typed: unknown) => (typeof typed === "string" ? [typed] : typed)),
  TEXTS,
);
export const SWITCH = z.boolean("true or false");
export const COUNT = z.int("a whole number, 0 or more").check(z.gte(0, "a whole number, 0 or more"));
/** Accepts any value, for a field that the compiler checks later or that only describes. */
export const ANYTHING = z.unknown();
/** A keyword that matches in any letter case, as convoy's own keywords do. */
export const wordOf = <const T extends string>(...words: [T, ...T[]]) =>
  z.pipe(
    z.transform((typed: unknown) => words.find((word) => word.toLowerCase() === String(typed).toLowerCase()) ?? typed),
    z.enum(words, `one of ${words.join(", ")}`),
  );

interface Rules<S extends Shape, N extends string> extends Pick<TableRules<S, N>, "name" | "fields" | "nested"> {
  /** Fields that only describe, so a misspelling is a warning. Misspelling any other field is an error. */
  cosmetic?: string[];
  /** Fields with no equivalent, each with what happens instead. */
  dropped?: Record<string, string>;
  /** Unsupported fields that limit an agent, though their names do not match `SOUNDS_LIKE_LIMIT`. */
  limits?: string[];
}

/** An unknown key is treated as a limit if its name, or that of a key inside it, matches this. */
const SOUNDS_LIKE_LIMIT =
  /budget|cost|spend|usd|limit|^max|_max|deny|allow|forbid|never|permission|tools|sandbox|timeout|read_?only|gate|approv|guard|retries|^checks$|^human$/i;

function soundsLikeLimit(key: string, value: unknown): boolean {
  const inner = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return SOUNDS_LIKE_LIMIT.test(key) || inner.some(([name, each]) => soundsLikeLimit(name, each));
}

const DEPENDS_ON_SYNONYMS = sameAdvice(
  ["needs", "after", "requires", "deps", "depends", "dependencies", "blocked_by"],
  'Did you mean "depends_on"?',
);

const isEmptyValue = (value: unknown): boolean =>
  value === null || (typeof value === "object" && !(value instanceof Date) && Object.keys(value).length === 0);

export interface Fields<S extends Shape, N extends string> extends ReadTable<S, N> {
  /** A field's unchanged value with its place, to put in the formula. */
  from(key: (keyof S & string) | N): Sourced | undefined;
}

export class Translation {
  readonly #told = new Set<string>();
  readonly report: ProblemReport;

  constructor(
    readonly compilation: Compilation,
    /** Which of the file's pipelines is meant. */
    readonly part?: string,
  ) {
    this.report = compilation.report;
  }

  read<S extends Shape, N extends string = never>(raw: unknown, place: Place, rules: Rules<S, N>): Fields<S, N> {
    const { cosmetic = [], dropped = {}, limits = [] } = rules;
    const known = [...Object.keys(rules.fields), ...(rules.nested ?? [])];
    const isForeign = ([key]: [string, unknown]): boolean => Object.hasOwn(dropped, key) || limits.includes(key);
    const entries = Object.entries(isTable(raw) ? raw : {});
    for (const [key] of entries.filter(isForeign).filter(([, each]) => each !== false && !isEmptyValue(each))) {
      const here = within(place, key);
      if (limits.includes(key)) this.dropLimit(here, key);
      else this.drop(here, key, dropped[key]);
    }
    const onUnknown = (key: string, value: unknown, here: Place): boolean => {
      // By convention, an `x-` key only holds a YAML anchor.
      if (key.startsWith("x-")) return true;
      if (isEmptyValue(value) || !soundsLikeLimit(key, value)) return false;
      this.dropLimit(here, key);
      return true;
    };
    const rest = isTable(raw) ? Object.fromEntries(entries.filter((entry) => !isForeign(entry))) : (raw ?? {});
    const critical = known.filter((key) => !cosmetic.includes(key));
    const mistaken = known.includes("depends_on") ? DEPENDS_ON_SYNONYMS : {};
    const table = readTable(rest, place, { ...rules, critical, onUnknown, mistaken }, this.report);
    return { ...table, from: (key) => at(table.placeOf(key), table.values[key]) };
  }

  /** Warns that a field is ignored, only at its first occurrence. */
  drop(place: Place, field: string, instead = ""): void {
    if (!this.#told.has(field))
      this.report.warn(place, `"${field}" has no equivalent in convoy. ${instead || "It is ignored."}`);
    this.#told.add(field);
  }

  dropLimit(place: Place, field: string, why = "convoy has no equivalent"): void {
    const { report, lossy } = this.compilation;
    const message = `"${field}" limits what an agent may do or spend, and ${why}.`;
    if (lossy) report.warn(place, `${message} It is dropped.`);
    else report.error(place, message, "Remove it, or go without it: convoy import --lossy prints a formula that does.");
  }

  /** Reads a file that is named at `place`. If that fails, it reports the cause and returns undefined. */
  text(path: string, place: Place, namedIn = place.document.file): string | undefined {
    const { budget, loader } = this.compilation;
    const text = attemptLoad(this.compilation, place, () => loader.text(path, namedIn));
    budget.spend("files", 1, place);
    budget.spend("sourceBytes", text?.length ?? 0, place);
    return text?.replace(/\r\n?/g, "\n").trim();
  }
}

/** The file's name without its extensions, for a file that declares no name. */
export const stemOf = ({ document: { file } }: Place): string =>
  /([^/]+?)(?:\.convoy)?(?:\.\w+)?$/.exec(file)?.[1] ?? file;

/** A Markdown text's title, if it opens with one. */
export const headingOf = (text = ""): string | undefined => /^#[ \t\u00a0]+(.{1,200}?)[ #]*(?:\n|$)/.exec(text)?.[1];

export const PERMISSION_MODE = wordOf("default", "acceptEdits", "auto", "dontAsk", "bypassPermissions", "plan");

/** Maps Claude Code's modes to `permission`. Callers also map `plan` to `readonly`, which only a step can have. */
export const permissionOf = (mode: z.infer<typeof PERMISSION_MODE> | undefined): string | undefined =>
  mode && (mode === "bypassPermissions" ? "full" : "restricted");
