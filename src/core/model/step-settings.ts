import { mergeSettings, type Resolved, resolveSettings, type Settings } from "../settings/settings.ts";
import { type Molecule, roundAt } from "./molecule.ts";
import { isAddedJudge, isConvoysOwn, type Step } from "./step.ts";

/** A step and the groups around it, outermost first. */
export const lineageOf = (step: Step): Step[] => (step.parent ? [...lineageOf(step.parent), step] : [step]);

/** What a step and its groups set themselves. The step wins over its groups, and lists of rules add up. */
export function ownSettings(step: Step): Settings {
  const {
    parent,
    bead: { frozen },
  } = step;
  if (!parent) return frozen.settings ?? {};
  // A group's files and checks are about its work, which is none of its judge's.
  const ofWork = isAddedJudge(step) && { files: undefined, checks: undefined };
  return mergeSettings({ ...ownSettings(parent), ...ofWork }, frozen.settings);
}

/** The settings in effect for a step, or with no step for the convoy. A step's own win over flags. */
export function settingsFor(molecule: Molecule, step: Step | undefined, config: Settings, flags?: Settings): Resolved {
  const settings = resolveSettings(config, molecule.root.frozen.settings, flags, step && ownSettings(step));
  // The first try at such a step has no agent, and `attempts` counts the repairs.
  if (step && startsWithoutAgent(molecule, step)) return { ...settings, attempts: settings.attempts + 1 };
  // A command would fail the same way again, so it gets one attempt unless the step itself sets more.
  return step?.kind === "command" ? { ...settings, attempts: step.bead.frozen.settings?.attempts ?? 1 } : settings;
}

export const startsWithoutAgent = (molecule: Molecule, step: Step): boolean =>
  isConvoysOwn(step) && roundAt(molecule, step)?.text === undefined;

export const isReadonly = (step: Step): boolean => ownSettings(step).readonly ?? false;

/** The paths that a step may change. Empty means any. */
export function filesOf(step: Step): string[] {
  return (ownSettings(step).files ?? []).map(normalPath);
}

export const normalPath = (path: string): string => path.replace(/^(?:\.\/)+|\/+$/g, "").replace(/^\.?$/, "**");

/** Whether two steps may change the same file. To be safe, a pattern stands for every path that begins as it does. */
export function filesOverlap(a: Step, b: Step): boolean {
  const stem = (path: string): string => /^([^*?[{(]*)[*?[{(]/.exec(path)?.[1] ?? `${path}/`;
  const [ours, theirs] = [filesOf(a).map(stem), filesOf(b).map(stem)];
  return ours.some((one) => theirs.some((other) => one.startsWith(other) || other.startsWith(one)));
}
