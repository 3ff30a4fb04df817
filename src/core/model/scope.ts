import type { SettingKey, Settings } from "../settings/settings.ts";
import type { Step } from "./step.ts";

/** The paths that a step may change, its groups' included. Empty means any. */
export function filesOf(step: Step): string[] {
  const files: string[] = [];
  for (let at: Step | undefined = step; at; at = at.parent) files.push(...(at.bead.frozen.settings?.files ?? []));
  return files.map((path) => path.replace(/^(?:\.\/)+|\/+$/g, "").replace(/^\.?$/, "**"));
}

/** It errs towards yes: a pattern is taken for everything that begins as it does. */
export function filesOverlap(a: Step, b: Step): boolean {
  const stem = (path: string): string => /^([^*?[{(]*)[*?[{(]/.exec(path)?.[1] ?? `${path}/`;
  const [ours, theirs] = [filesOf(a).map(stem), filesOf(b).map(stem)];
  return ours.some((one) => theirs.some((other) => one.startsWith(other) || other.startsWith(one)));
}

/** A step's own, or else that of the nearest group around it. */
export function ownSetting<Key extends SettingKey>(step: Step, key: Key): Settings[Key] {
  return step.bead.frozen.settings?.[key] ?? (step.parent && ownSetting(step.parent, key));
}

export const isReadonly = (step: Step): boolean => ownSetting(step, "readonly") ?? false;
