import { type Bead, copyId } from "../model/bead.ts";
import { buildMolecule } from "../model/build.ts";
import type { Molecule } from "../model/molecule.ts";
import { folded, type PlannedStep, stepBead, withKeys } from "../model/plan.ts";
import type { Pattern } from "../model/records.ts";
import { isFinished, type Step } from "../model/step.ts";
import { normalPath } from "../model/step-settings.ts";
import { SETTINGS } from "../settings/settings.ts";
import { isoTime } from "../text/duration.ts";
import { LIMITS } from "../text/limits.ts";
import { mapStrings, textOf } from "../text/values.ts";
import { excerpt } from "../text/wording.ts";
import { needsAmong, notAList } from "./list.ts";
import { withItem } from "./placeholders.ts";

export interface Growth {
  group: Step;
  pattern: Pattern;
  /** An item that is undefined leaves the placeholders as they are. */
  items: unknown[];
  /** The number of the first copy. */
  first: number;
  at: string;
}

/** The steps of all the copies, each after those that it needs. Throws if an item cannot be made into one. */
export function copiesOf(molecule: Molecule, { group, pattern, items, first, at }: Growth): Bead[] {
  const size = folded(pattern.steps).length;
  if (
    molecule.steps.filter(({ id }) => !id.startsWith(`${group.id}.c`)).length + (first - 1 + items.length) * size >
    LIMITS.steps
  )
    throw notAList(
      `Its ${items.length} items would take the convoy past ${LIMITS.steps.toLocaleString("en-US")} steps.`,
    );
  const outer = new Map(molecule.steps.map(({ key, id }) => [key, id]));
  const { needs, order } = needsAmong(items);
  const idIn = (place: number, part = 0): string => copyId(group.id, (first - 1 + place) * size + part);

  return order.flatMap((place, turn) => {
    const [item, number] = [items[place], first + place];
    const fill = (text: string): string => (item === undefined ? text : withItem(text, item, place));
    for (const text of Object.values(pattern.vars ?? {})) fill(text);
    const steps = folded(withKeys(pattern.steps, (key) => `${group.key}.${number}${key.slice(group.key.length)}`));
    const own = new Map(steps.map(({ key }, part) => [key, idIn(place, part)]));
    const before = group.bead.frozen.settings?.sequential
      ? order.slice(Math.max(0, turn - 1), turn)
      : (needs[place] ?? []);
    return steps.map((step, part) => {
      const top = part === 0 && { parent: group.key, needs: before.map((other) => idIn(other)) };
      const idOf = (key: string): string => own.get(key) ?? outer.get(key) ?? key;
      const bead = stepBead({ ...filled(step, fill), ...top }, idIn(place, part), molecule.id, at, idOf);
      const copy = { of: group.id, number, ...(top && item !== undefined && { item: textOf(item), place }) };
      return { ...bead, frozen: { ...bead.frozen, order: group.bead.frozen.order, copy } };
    });
  });
}

/**
 * Fills an item into a step's texts. A step that will itself grow is left alone, since its placeholders are for its own
 * items.
 */
function filled(step: PlannedStep, fill: (text: string) => string): PlannedStep {
  if (step.pattern) return step;
  const files = step.settings.files?.map(fill);
  // An item names a file or folder. As a pattern, it could widen the step's files to any.
  const isWider = (path: string, at: number): boolean =>
    normalPath(path).split("*").length > normalPath(step.settings.files?.[at] ?? "").split("*").length;
  const stray = files?.find((path, at) => isWider(path, at) || !SETTINGS.files().safeParse([path]).success);
  if (stray !== undefined)
    throw notAList(`"${excerpt(stray)}" is not the path of one file or folder inside the project.`);
  return {
    ...step,
    title: excerpt(fill(step.title), LIMITS.titleCharacters - 1),
    description: fill(step.description),
    notes: fill(step.notes),
    metadata: mapStrings(step.metadata, fill),
    settings: { ...step.settings, ...(files && { files }) },
  };
}

/** The convoy with one copy in each step that has yet to grow, so that a run can be checked before it starts. */
export function withSampleCopies(molecule: Molecule): Molecule {
  const at = isoTime(molecule.now);
  const samples = molecule.steps.flatMap((group) => {
    const { pattern } = group.bead.frozen;
    if (!pattern || group.children.length > 0 || isFinished(group)) return [];
    return copiesOf(molecule, { group, pattern, items: [undefined], first: group.bead.marks.grown?.first ?? 1, at });
  });
  const { snapshot, now } = molecule;
  if (samples.length === 0) return molecule;
  return withSampleCopies(buildMolecule({ ...snapshot, steps: [...snapshot.steps, ...samples] }, now));
}
