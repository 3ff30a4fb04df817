import { dependencyOrder } from "../model/graph.ts";
import { type Molecule, perGraph, prerequisites } from "../model/molecule.ts";
import { isFinished, isWork, type Step } from "../model/step.ts";
import { type Resolved, resolveSettings, type Settings } from "../settings/settings.ts";

/** The positions of the open steps: by priority, and then first those with the longest line of work behind them. */
const startingOrderOf = perGraph((molecule): number[] => {
  const before = (step: Step): Step[] => prerequisites(molecule, step).filter((need) => !isFinished(need));
  const open = molecule.steps.filter((step) => !isFinished(step));
  const behind = new Map<Step, number>();
  for (const step of dependencyOrder(open, before).order.reverse()) {
    const length = (behind.get(step) ?? 0) + Number(isWork(step));
    for (const need of before(step)) behind.set(need, Math.max(behind.get(need) ?? 0, length));
  }
  return open
    .sort((a, b) => a.bead.priority - b.bead.priority || (behind.get(b) ?? 0) - (behind.get(a) ?? 0))
    .map(({ position }) => position);
});

export const inStartingOrder = (molecule: Molecule): Step[] => molecule.index.all("work", startingOrderOf(molecule));

/** The settings of a step, or with no step the convoy's. A step's own win over its groups', and those over flags. */
export function settingsFor({ root }: Molecule, step: Step | undefined, config: Settings, flags?: Settings): Resolved {
  const own: (Settings | undefined)[] = [];
  for (let at = step; at; at = at.parent) own.unshift(at.bead.frozen.settings);
  const settings = resolveSettings(config, root.frozen.settings, flags, ...own);
  // The final checks are tried first with no agent, and `attempts` counts the repairs.
  if (step?.bead.frozen.final) return { ...settings, attempts: settings.attempts + 1 };
  // A command gives the same answer twice, unless its author says otherwise.
  return step?.kind === "command" ? { ...settings, attempts: step.bead.frozen.settings?.attempts ?? 1 } : settings;
}
