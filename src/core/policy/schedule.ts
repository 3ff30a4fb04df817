import { dependencyOrder } from "../model/graph.ts";
import { type Molecule, perGraph, prerequisites } from "../model/molecule.ts";
import { isFinished, isWork, type Step } from "../model/step.ts";

/** The positions of the open steps, by priority and then by the longest chain of work that waits for each. */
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
