import { blankStep, type Plan, type PlannedStep, withKeys } from "../core/model/plan.ts";
import { definitionsIn, mergeSettings, SETTING_KEYS, type Settings } from "../core/settings/settings.ts";
import { unlessEmpty } from "../core/text/values.ts";
import type { Compilation } from "./read/compilation.ts";
import type { Each } from "./read/draft.ts";

// The formula that `drain` or `on_complete` runs for each item is compiled by itself, and then set inside a group.

type Compiled = Pick<Plan, "formula" | "description" | "settings" | "steps" | "vars">;

export function asCopy(
  { formula, description, settings, steps, vars }: Compiled,
  { path }: Each,
  key: string,
): PlannedStep[] {
  const name = (inner: string): string => `${key}.${inner}`;
  const ofSteps = Object.entries(settings).filter(([setting]) => setting !== "checks" && isOfSteps(setting));
  const group = {
    ...{ ...blankStep(), key, description, type: "epic", settings: Object.fromEntries(ofSteps) },
    title: path ? `${formula}, item {{index}}` : "{{item.id}}: {{item.title}}",
    each: { path, vars: unlessEmpty(vars) },
  };
  return [group, ...withKeys(steps, name).map((step) => ({ ...step, parent: step.parent ?? key }))];
}

const isOfSteps = (setting: string): boolean => SETTING_KEYS.step.some((each) => each === setting);

/** Adds the formula's checks to those of the convoy. Any other setting of a whole convoy must be the same in both. */
export function joinSettings(outer: Settings, inner: Settings, { formula }: Each, { report }: Compilation): Settings {
  const differs = (a: unknown, b: unknown): boolean => JSON.stringify(a) !== JSON.stringify(b);
  const [known, checks] = [definitionsIn(outer), definitionsIn(inner)];
  const clashes = [
    ...Object.entries(inner).flatMap(([key, value]) =>
      !isOfSteps(key) && differs(value, outer[key as keyof Settings]) ? key : [],
    ),
    ...checks.flatMap((check) =>
      known.some((other) => other.name === check.name && differs(other, check)) ? `the check "${check.name}"` : [],
    ),
  ];
  for (const clash of clashes)
    report.error(
      formula.place,
      `"${formula.name}" sets ${clash}, which holds for a whole convoy.`,
      "Set the same under this formula's [convoy].",
    );
  return checks.length > 0 ? mergeSettings(outer, { checks }) : outer;
}
