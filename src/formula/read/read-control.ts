import { shellWord } from "../../core/text/wording.ts";
import { type Place, within } from "../syntax/problems.ts";
import { readTable, type Shape } from "../syntax/table.ts";
import { attemptLoad, type Compilation } from "./compilation.ts";
import { type Draft, ref } from "./draft.ts";
import { readSettings } from "./read-settings.ts";
import { CHECK_FIELDS, DRAIN_FIELDS, ON_COMPLETE_FIELDS, RETRY_FIELDS, SCRIPT_FIELDS } from "./schema.ts";

// bd's and Gas City's tables on a step. Each key may guard the work, so an unknown one is an error.

export const CONTROL_TABLES = ["check", "retry", "drain", "on_complete"] as const;
type ControlTable = (typeof CONTROL_TABLES)[number];

export function readControl(
  draft: Draft,
  tables: Partial<Record<ControlTable, unknown>>,
  placeOf: (key: ControlTable) => Place,
  compilation: Compilation,
): void {
  const given = CONTROL_TABLES.filter((key) => tables[key] !== undefined);
  for (const key of given) READERS[key](draft, tables[key], placeOf(key), compilation);
  const { for_each, until } = draft.settings;
  const ways = [...given.filter((key) => key !== "retry"), ...(until ? ["until"] : [])];
  if (for_each !== undefined) draft.needs.push(ref(for_each, within(draft.place, "convoy", "for_each")));
  if (ways.length > 1)
    compilation.report.error(
      draft.place,
      `A step cannot have both ${ways[0]} and ${ways[1]}.`,
      "Put one on a group around it.",
    );
}

function strictly<S extends Shape, N extends string = never>(
  raw: unknown,
  place: Place,
  rules: { name: string; fields: S; nested?: N[] },
  { report }: Compilation,
) {
  const onUnknown = (key: string, _: unknown, where: Place): boolean => {
    const known = [...Object.keys(rules.fields), ...(rules.nested ?? [])].join(", ");
    report.error(where, `"${key}" is not a key of ${rules.name}.`, `Its keys are ${known}.`);
    return true;
  };
  return readTable(raw, place, { ...rules, onUnknown }, report);
}

/** How often a script that exits with 75 is run. */
const SCRIPT_ATTEMPTS = 3;

function readCheck(draft: Draft, raw: unknown, place: Place, compilation: Compilation): void {
  const { report, loader } = compilation;
  const outer = strictly(raw, place, { name: "a check", fields: CHECK_FIELDS, nested: ["check"] }, compilation);
  const where = outer.placeOf("check");
  const { path, timeout } = strictly(
    outer.values.check ?? {},
    where,
    { name: "its script", fields: SCRIPT_FIELDS },
    compilation,
  ).values;
  if (!path || path.includes("{")) {
    const advice = 'Write check.path = "FILE", with no variable. For a check of convoy\'s own, write convoy.checks.';
    report.error(place, "This check names no script.", advice);
    return;
  }
  const script = attemptLoad(compilation, within(where, "path"), () => loader.script(path, place.document.file));
  const variables = 'GC_BEAD_ID="$CONVOY_JUDGED" GC_ITERATION="$CONVOY_ROUND" GC_WORK_DIR="$PWD"';
  const run = `${variables} ${shellWord(script ?? path)}`;
  const settings = readSettings({ run, attempts: SCRIPT_ATTEMPTS, ...(timeout && { timeout }) }, where, "step", report);
  draft.check = { settings, max: outer.values.max_attempts ?? 1 };
}

function readRetry(draft: Draft, raw: unknown, place: Place, compilation: Compilation): void {
  const { values } = strictly(raw, place, { name: "a retry", fields: RETRY_FIELDS }, compilation);
  if (values.max_attempts) draft.settings.attempts ??= values.max_attempts;
  if (values.on_exhausted === "soft_fail") draft.settings.may_fail ??= true;
}

function readDrain(draft: Draft, raw: unknown, place: Place, compilation: Compilation): void {
  const { values, placeOf } = strictly(raw, place, { name: "a drain", fields: DRAIN_FIELDS }, compilation);
  if (!values.formula) compilation.report.error(place, 'This drain lacks "formula".');
  else
    draft.each = {
      formula: ref(values.formula, placeOf("formula")),
      vars: { convoy_id: "{{item.id}}", issue: "{{item.id}}" },
      sequential: values.context === "shared",
      most: values.max_units,
    };
}

function readOnComplete(draft: Draft, raw: unknown, place: Place, compilation: Compilation): void {
  const { values, placeOf } = strictly(raw, place, { name: "on_complete", fields: ON_COMPLETE_FIELDS }, compilation);
  const [start, ...path] = values.for_each?.split(".") ?? [];
  if (start !== "output" || !values.bond) {
    const advice = 'Write, for example, for_each = "output.items" and bond = "FORMULA".';
    compilation.report.error(place, "on_complete names a list in the step's output, and a formula.", advice);
    return;
  }
  // bd counts from 0.
  const doubled = (text: string): string =>
    text.replace(/(?<!\{)\{(item(?:\.[\w-]+)*|index)\}/g, (_, name) => `{{${name === "index" ? "index0" : name}}}`);
  draft.each = {
    formula: ref(values.bond, placeOf("bond")),
    path,
    vars: Object.fromEntries(Object.entries(values.vars ?? {}).map(([name, text]) => [name, doubled(text)])),
    sequential: values.sequential === true,
  };
}

const READERS = { check: readCheck, retry: readRetry, drain: readDrain, on_complete: readOnComplete };
