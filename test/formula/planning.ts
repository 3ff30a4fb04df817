import { formulaOf, type Rig, rulesOn } from "../support/rig.ts";

/** A workspace in which each formula can be named. A list stands for a formula with those steps. */
export async function withFormulas(formulas: Record<string, object | string>) {
  const rig = await rulesOn();
  for (const [name, content] of Object.entries(formulas)) {
    const { steps = [], ...more } = Array.isArray(content) ? { steps: content } : (content as { steps?: object[] });
    const file = `.convoy/formulas/${name}.formula`;
    if (typeof content === "string") rig.write(`${file}.toml`, content);
    else rig.write(`${file}.json`, JSON.stringify(formulaOf(steps, { formula: name, ...more }), undefined, 1));
  }
  return rig;
}

/** Each key with its needs, in order, as "a b". */
export function graphOf({ steps }) {
  return Object.fromEntries(steps.map(({ key, needs }) => [key, needs.toSorted().join(" ")]));
}

export const preview = (rig: Rig, ...flags: string[]) => rig.ok("pour", "main", "--dry-run", ...flags);

export async function planOf(main: object | string, others = {}, ...flags: string[]) {
  return preview(await withFormulas({ main, ...others }), ...flags);
}

export async function problemsOf(main: object | string, others = {}, ...flags: string[]) {
  const rig = await withFormulas({ main, ...others });
  return (await rig.json("validate", "main", ...flags)).json.formulas[0].problems;
}
