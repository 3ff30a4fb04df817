import { joinProse } from "../../core/text/markdown.ts";
import { type Document, isTable, offsetsOf } from "../syntax/document.ts";
import { GiveUp, type Place, type ProblemReport, within } from "../syntax/problems.ts";
import { asText, readTable } from "../syntax/table.ts";
import type { Compilation } from "./compilation.ts";
import { type Formula, ref, toKey, type Variable } from "./draft.ts";
import { readLegs } from "./legs.ts";
import { readAdvice, readComposition } from "./read-composition.ts";
import { readSettings } from "./read-settings.ts";
import { readSteps, STRAYED_FROM_STEP, textOfFile } from "./read-step.ts";
import { FORMULA_FIELDS, VARIABLE_FIELDS } from "./schema.ts";

const PARTS = ["vars", "steps", "template", "compose", "advice", "convoy"] as const;
const GAS_TOWN_PARTS = ["legs", "synthesis", "prompts", "output", "inputs"] as const;

export function nameInPath(file: string): string {
  return (file.split("/").at(-1) ?? file).replace(/(?:\.formula)?(?:\.(?:toml|jsonc?))?$/i, "");
}

/** Reads one file, without loading the formulas that it names. */
export function readFormula(document: Document, compilation: Compilation): Formula {
  const { report } = compilation;
  const place: Place = { document, path: [] };
  const raw = report.parse(document);
  if (!raw) throw new GiveUp();
  const hasLegs = "legs" in raw;
  const rules = {
    name: "a formula",
    fields: FORMULA_FIELDS,
    nested: hasLegs ? [...PARTS, ...GAS_TOWN_PARTS] : PARTS,
    aliases: { ...("formula" in raw ? {} : { name: "formula" }), variables: "vars" },
    critical: ["steps", "extends", "template", "compose", "advice", "convoy"],
    mistaken: {
      ...STRAYED_FROM_STEP,
      gate: "A gate belongs to a step: write [steps.gate] below that step.",
      children: "Children belong to a step: write [[steps.children]] below that step.",
      loop: "A loop belongs to a step: write [steps.loop] below that step.",
    },
  };
  const { values, placeOf } = readTable(raw, place, rules, report);

  const name = values.formula?.trim() || nameInPath(document.file);
  if (!values.formula?.trim()) {
    report.warn(place, `The formula has no name, and takes "${name}" from its file.`, `Add formula = "${name}".`);
  }
  if (values.phase?.toLowerCase() === "vapor") {
    report.warn(
      placeOf("phase"),
      'convoy has no "vapor" phase. This is poured as an ordinary convoy, which stays in the store.',
    );
  }
  const vars = readVariables(values.vars, placeOf("vars"), report);
  for (const [key, input] of readVariables(values.inputs, placeOf("inputs"), report)) {
    vars.set(key, { required: false, ...input });
  }

  return {
    name,
    place,
    description: joinProse(
      values.description,
      values.description_file && textOfFile(values.description_file, placeOf("description_file"), compilation),
    ),
    extends: values.extends?.map((parent, index) => ref(parent, within(placeOf("extends"), index))) ?? [],
    vars,
    steps: [
      ...readSteps(values.steps, placeOf("steps"), compilation),
      ...(hasLegs ? readLegs(values, place, name, vars, compilation) : []),
    ],
    template: readSteps(values.template, placeOf("template"), compilation),
    composition: {
      ...readComposition(values.compose, placeOf("compose"), compilation),
      advice: readAdvice(values.advice, placeOf("advice"), compilation),
    },
    settings: readSettings(values.convoy, placeOf("convoy"), "formula", report),
  };
}

function readVariables(raw: unknown, place: Place, report: ProblemReport): Map<string, Variable> {
  const vars = new Map<string, Variable>();
  const typed = numbersAsTyped(raw, place);
  const declare = (name: unknown, definition: unknown, where: Place): void => {
    if (typeof name !== "string" || !/^[\p{L}_][\p{L}\p{M}\p{N}_-]*$/u.test(name)) {
      report.error(
        where,
        name === undefined ? "This variable has no name." : `${JSON.stringify(name)} cannot be a variable's name.`,
        "Use letters, digits and underscores, beginning with a letter.",
      );
    } else if (name === "extends" && !isTable(definition)) {
      report.error(
        where,
        '"extends" stands among the variables, where it extends nothing.',
        "In TOML, move it above the first [table] line.",
      );
    } else if (vars.has(toKey(name))) report.error(where, `The variable "${name}" is declared twice.`);
    else vars.set(toKey(name), readVariable(definition, where, report, typed.get(where.path.at(-1))));
  };

  if (isTable(raw)) {
    for (const [name, definition] of Object.entries(raw)) declare(name, definition, within(place, name));
  } else if (Array.isArray(raw)) {
    for (const [index, item] of raw.entries()) {
      const { name, ...definition } = isTable(item) ? item : { name: item };
      declare(name, definition, within(place, index));
    }
  } else if (raw !== undefined) report.error(place, "The variables must be a table, with a key for each.");
  return vars;
}

/** The source text of numeric defaults, by name or position, since parsing turns the version 1.10 into 1.1. */
function numbersAsTyped(raw: unknown, { document, path }: Place): Map<unknown, string> {
  const entries = Array.isArray(raw) ? [...raw.entries()] : Object.entries(isTable(raw) ? raw : {});
  const numbers = entries.flatMap(([key, definition]) => {
    const [value, where] = isTable(definition) ? [definition.default, [key, "default"]] : [definition, [key]];
    return typeof value === "number" ? { key, value, path: [...path, ...where] } : [];
  });
  if (numbers.length === 0) return new Map();
  const paths = numbers.map((number) => number.path);
  const offsets = offsetsOf(document, paths);
  return new Map(
    numbers.map(({ key, value }, index) => {
      const typed = /[=:]\s*([-+\w.]+)/.exec(document.text.slice(offsets[index]).slice(0, 400))?.[1] ?? "";
      return [key, typed !== "" && Number(typed) === value ? typed : String(value)];
    }),
  );
}

function readVariable(written: unknown, place: Place, report: ProblemReport, typedNumber?: string): Variable {
  if (typedNumber !== undefined) {
    report.warn(within(place, "default"), `A default should be text, and this one is taken as "${typedNumber}".`);
  }
  const raw =
    typedNumber === undefined ? written : isTable(written) ? { ...written, default: typedNumber } : typedNumber;
  const bare = asText(raw);
  if (typeof bare === "string") {
    if (bare !== raw) report.warn(place, `A default should be text, and this one is taken as "${bare}".`);
    return { default: bare, place };
  }
  const { values, placeOf } = readTable(
    raw ?? {},
    place,
    { name: "a variable", fields: VARIABLE_FIELDS, mistaken: STRAYED_FROM_STEP },
    report,
  );
  if (values.required && values.default !== undefined) {
    report.warn(
      placeOf("required"),
      '"required" stands beside a default. The default is used when no value is passed.',
    );
  }
  return { ...values, place };
}
