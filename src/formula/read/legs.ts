import * as z from "zod/mini";
import { joinProse } from "../../core/text/markdown.ts";
import { isTable } from "../syntax/document.ts";
import { type Place, within } from "../syntax/problems.ts";
import { itemsOf, readTable } from "../syntax/table.ts";
import type { Compilation } from "./compilation.ts";
import { blankDraft, type Draft, ref, toKey, type Variable } from "./draft.ts";
import { STEP_FIELDS } from "./schema.ts";

// Gas Town's convoy formulas have parallel `legs` and a `synthesis`, with prompts in Go's template syntax.

const { id, title, description, depends_on, needs } = STEP_FIELDS;
const LEG_FIELDS = { id, title, description, focus: z.string("text") };
const SYNTHESIS_FIELDS = { title, description, depends_on, needs };
const ACTION = /\{\{-?\s*([^{}]{1,200}?)\s*-?\}\}/g;
/** Variables that Gas Town generates for each run. */
const RUN_IDS = ["design_id", "review_id"];

export interface LegTables {
  legs?: unknown;
  synthesis?: unknown;
  prompts?: unknown;
  output?: unknown;
}

export function readLegs(
  tables: LegTables,
  top: Place,
  name: string,
  vars: Map<string, Variable>,
  compilation: Compilation,
): Draft[] {
  const { report, budget, given } = compilation;
  const place = within(top, "legs");
  report.warn(place, 'Gas Town\'s "legs" are poured as steps side by side, with "synthesis" after them.');
  const textIn = (table: unknown, key: string): string =>
    isTable(table) && typeof table[key] === "string" ? table[key] : "";

  const common = new Map([["formula_name", name], ...[...vars.keys()].map((key) => [key, `{{${key}}}`] as const)]);
  for (const key of RUN_IDS.filter((each) => !vars.has(each))) common.set(key, given.has(key) ? `{{${key}}}` : name);
  const isSet = (key: string, values: Map<string, string>): boolean =>
    Boolean(vars.has(key) || given.has(key) ? (given.get(key) ?? vars.get(key)?.default) : values.get(key));
  const unknown = (key: string): string => {
    if (given.has(key)) return `{{${key}}}`;
    report.warn(
      place,
      `{{.${key}}} is no input of this formula, so it is left out.`,
      `Pass --var ${key}=VALUE to fill it.`,
    );
    return "";
  };
  const render = (text: string, values: Map<string, string>): string =>
    renderTemplate(
      text,
      (key) => values.get(key) ?? unknown(key),
      (key) => isSet(key, values),
      (size) => budget.spend("characters", size, place),
    );
  const directory = render(textIn(tables.output, "directory"), common);
  common.set("output.directory", directory).set("output.synthesis", textIn(tables.output, "synthesis"));

  const items = itemsOf(tables.legs, place, report);
  budget.spend("drafts", items.length, place);
  const legs = items.flatMap(([item, where]) => {
    const { values } = readTable(item, where, { name: "a leg", fields: LEG_FIELDS, critical: ["id"] }, report);
    if (!values.id) report.error(where, "This leg has no id.");
    budget.spend("links", common.size, where);
    const own = new Map(common);
    for (const key of ["id", "title", "focus", "description"] as const) {
      own.set(`leg.${key}`, render(values[key] ?? "", common));
    }
    own.set("output_path", [directory, render(textIn(tables.output, "leg_pattern"), own)].filter(Boolean).join("/"));
    const prompt = textIn(tables.prompts, "base");
    const task = prompt.includes(".leg.description")
      ? undefined
      : joinProse(own.get("leg.focus"), own.get("leg.description"));
    const fields = { title: own.get("leg.title") || values.id, description: joinProse(render(prompt, own), task) };
    return values.id ? blankDraft(toKey(values.id), where, fields) : [];
  });
  if (tables.synthesis === undefined) return legs;

  const where = within(top, "synthesis");
  const { values } = readTable(
    tables.synthesis,
    where,
    { name: "the synthesis", fields: SYNTHESIS_FIELDS, critical: ["depends_on", "needs"] },
    report,
  );
  const joined = values.depends_on ?? values.needs ?? legs.map((leg) => leg.id);
  const synthesis = blankDraft("synthesis", where, {
    title: render(values.title ?? "Synthesis", common),
    description: render(values.description ?? "", common),
    needs: joined.map((leg, index) => ref(leg, within(where, "depends_on", index))),
  });
  return [...legs, synthesis];
}

/** Renders `{{.key}}`, `{{if .key}}`, `{{else}}` and `{{end}}`. Values are text, so a `range` has one round, as `with` does. */
function renderTemplate(
  text: string,
  valueFor: (key: string) => string,
  isSet: (key: string) => boolean,
  spend: (characters: number) => void,
): string {
  const blocks: boolean[] = [];
  /** For each open block, the key that `{{.}}` stands for. */
  const subjects: (string | undefined)[] = [];
  let hidden = 0;
  const enter = (shown: boolean): void => {
    blocks.push(shown);
    if (!shown) hidden++;
  };
  const leave = (): boolean => {
    const shown = blocks.pop() ?? true;
    if (!shown) hidden--;
    return shown;
  };
  spend(text.length);
  // Splitting on a pattern with one group puts the actions at the odd places.
  const pieces = text.split(ACTION).map((piece, index) => {
    if (index % 2 === 0) return hidden > 0 ? "" : piece;
    const [word = "", subject = ""] = piece.split(/\s+/);
    if (word === "if" || word === "with" || word === "range") {
      enter(isSet(subject.slice(1)));
      subjects.push(word === "if" ? subjects.at(-1) : subject.slice(1));
    } else if (word === "else") enter(!leave());
    else if (word === "end") {
      leave();
      subjects.pop();
    } else if (hidden === 0) {
      const key = word.startsWith(".") ? word.slice(1) || subjects.at(-1) : undefined;
      const value = key ? valueFor(key) : `{{${piece}}}`;
      spend(value.length);
      return value;
    }
    return "";
  });
  return pieces.join("");
}
