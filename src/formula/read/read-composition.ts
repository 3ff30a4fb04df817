import { type Place, within } from "../syntax/problems.ts";
import { itemsOf, readTable } from "../syntax/table.ts";
import type { Compilation } from "./compilation.ts";
import { type Advice, type Composition, type Draft, type Ref, ref } from "./draft.ts";
import { readSteps } from "./read-step.ts";
import { ADVICE_FIELDS, BRANCH_FIELDS, COMPOSE_FIELDS, EXPAND_FIELDS, GATE_RULE_FIELDS, MAP_FIELDS } from "./schema.ts";

const RULE_LISTS = ["expand", "map", "branch", "gate"] as const;
const SIDES = ["before", "after"] as const;
const ADVICE_PARTS = [...SIDES, "around"] as const;
const ADVICE_RULES = {
  name: "advice",
  fields: ADVICE_FIELDS,
  nested: ADVICE_PARTS,
  critical: [...ADVICE_PARTS, "target"],
};
const AROUND_RULES = { name: "around", fields: {}, nested: SIDES, critical: SIDES };

export function readComposition(raw: unknown, place: Place, compilation: Compilation): Omit<Composition, "advice"> {
  const { report } = compilation;
  const compose = readTable(
    raw ?? {},
    place,
    { name: "compose", fields: COMPOSE_FIELDS, nested: RULE_LISTS, critical: [...RULE_LISTS, "aspects"] },
    report,
  );
  for (const key of ["bond_points", "hooks"] as const) {
    if (compose.values[key] !== undefined) {
      report.warn(compose.placeOf(key), `"${key}" has no effect at a pour, in bd or here.`);
    }
  }

  /** Reads one list of rules, reporting and dropping those that lack a part. */
  const rules = <S extends typeof EXPAND_FIELDS | typeof MAP_FIELDS | typeof BRANCH_FIELDS | typeof GATE_RULE_FIELDS>(
    list: (typeof RULE_LISTS)[number],
    fields: S,
  ) =>
    itemsOf(compose.values[list], compose.placeOf(list), report).flatMap(([item, where]) => {
      const keys = Object.keys(fields) as (keyof S & string)[];
      const tableRules = { name: `a compose.${list} rule`, fields, critical: keys };
      const { values, placeOf } = readTable(item, where, tableRules, report);
      const missing = keys.filter((key) => key !== "vars" && values[key] === undefined);
      if (missing.length > 0) report.error(where, `This rule lacks ${missing.map((key) => `"${key}"`).join(" and ")}.`);
      const named = (key: keyof S & string): Ref => ref(String(values[key]), placeOf(key));
      return missing.length > 0 ? [] : { values, placeOf, named };
    });
  const refs = (names: string[] | undefined, list: Place): Ref[] =>
    names?.map((name, index) => ref(name, within(list, index))) ?? [];
  const asMap = (vars: Record<string, string> = {}): Map<string, string> => new Map(Object.entries(vars));

  return {
    expand: rules("expand", EXPAND_FIELDS).map(({ values, named }) => ({
      target: named("target"),
      template: named("with"),
      vars: asMap(values.vars),
    })),
    map: rules("map", MAP_FIELDS).map(({ values, named }) => ({
      target: named("select"),
      template: named("with"),
      vars: asMap(values.vars),
    })),
    branch: rules("branch", BRANCH_FIELDS).map(({ values, placeOf, named }) => ({
      from: named("from"),
      steps: refs(values.steps, placeOf("steps")),
      join: named("join"),
    })),
    gate: rules("gate", GATE_RULE_FIELDS).map(({ named }) => ({
      before: named("before"),
      condition: named("condition").name,
    })),
    aspects: refs(compose.values.aspects, compose.placeOf("aspects")),
  };
}

export function readAdvice(raw: unknown, place: Place, compilation: Compilation): Advice[] {
  const { report } = compilation;
  const steps = (written: unknown, where: Place): Draft[] => {
    // bd takes a single step here, so it is wrapped in a list without the usual warning.
    const drafts = readSteps(written === undefined || Array.isArray(written) ? written : [written], where, compilation);
    return drafts.map((draft) => ({ ...draft, title: draft.title || draft.id }));
  };
  return itemsOf(raw, place, report).flatMap(([item, where]) => {
    const rule = readTable(item, where, ADVICE_RULES, report);
    const around = readTable(rule.values.around ?? {}, rule.placeOf("around"), AROUND_RULES, report);
    const [before = [], after = []] = SIDES.map((side) => [
      ...steps(rule.values[side], rule.placeOf(side)),
      ...steps(around.values[side], around.placeOf(side)),
    ]);
    if (rule.values.target) return { target: ref(rule.values.target, rule.placeOf("target")), before, after };
    report.error(where, 'This advice lacks "target".');
    return [];
  });
}
