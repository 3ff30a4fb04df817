import { type Bead, isClosed, type Snapshot } from "./bead.ts";
import { buildMolecule, judgeStep } from "./build.ts";
import { inverted } from "./graph.ts";
import { type Molecule, perGraph } from "./molecule.ts";
import { isAskedAgain } from "./readiness.ts";
import type { Step } from "./step.ts";
import { filesOf } from "./step-settings.ts";
import { editedPositions } from "./write.ts";

/** Keyed by the root issue's object identity, which only snapshots derived by this process's own writes share. */
const latest = new WeakMap<Bead, Molecule>();

/** Gives the same result as `buildMolecule`, but where it can, recomputes only the steps that a write affected. */
export function moleculeOf(snapshot: Snapshot, now: number): Molecule {
  const earlier = latest.get(snapshot.root);
  const molecule = (earlier && advanced(earlier, snapshot, now)) ?? buildMolecule(snapshot, now);
  latest.set(snapshot.root, molecule);
  return molecule;
}

const linksOf = perGraph(({ id: rootId, root, steps }) => {
  const waitsFor = ({ edges }: Bead): string[] => edges.flatMap(({ type, to }) => (type === "waits-for" ? to : []));
  const isKeptApart = root.frozen.settings?.isolation === "worktree" && steps.some((step) => filesOf(step).length > 0);
  const held = new Set(steps.map(({ holds }) => holds));
  const isIndependent = (step: Step): boolean =>
    !step.parent && step.children.length === 0 && !step.holds && !held.has(step) && waitsFor(step.bead).length === 0;
  // With file scopes, a gate that is asked again or a `waits-for` edge on the root, any step can affect any other.
  const isCoupled =
    isKeptApart ||
    steps.some(isAskedAgain) ||
    waitsFor(root).length > 0 ||
    steps.some(({ bead }) => waitsFor(bead).includes(rootId));
  const needs = new Map(steps.map((step) => [step.id, step.needs]));
  return {
    /** The steps that can be updated alone: no other step refers to them, and their needs are fixed. */
    independent: new Set(isCoupled ? [] : steps.filter(isIndependent).map(({ id }) => id)),
    neededBy: inverted(needs.keys(), (id) => needs.get(id) ?? []),
  };
});

function advanced(earlier: Molecule, snapshot: Snapshot, now: number): Molecule | undefined {
  const changed = changedBeads(earlier.snapshot, snapshot);
  const hasWoken = ({ wakesAt }: Step): boolean => wakesAt !== undefined && wakesAt <= now;
  if (!changed || now < earlier.now || earlier.index.all("waiting").some(hasWoken)) return undefined;
  if (changed.length === 0) return { ...earlier, snapshot, now };

  const steps = earlier.steps.slice();
  const molecule = { ...earlier, snapshot, now, steps, index: earlier.index.copyFor(steps) };
  const { independent, neededBy } = linksOf(earlier);
  const recompute = (id: string, changes: (step: Step) => Partial<Step>): boolean => {
    const step = molecule.index.get(id);
    if (!step || !independent.has(id)) return false;
    judgeStep(molecule, { ...step, claim: undefined, waitingFor: undefined, wakesAt: undefined, ...changes(step) });
    return true;
  };
  const applyChange = (bead: Bead): boolean =>
    recompute(bead.id, () => ({ bead })) &&
    (!isClosed(bead) ||
      neededBy(bead.id).every((id) =>
        recompute(id, ({ blockers }) => ({ blockers: blockers.filter((each) => each !== bead.id) })),
      ));
  return changed.every(applyChange) ? molecule : undefined;
}

/** Undefined unless the only difference is that steps were claimed, given back, failed, closed or marked. */
function changedBeads(before: Snapshot, after: Snapshot): Bead[] | undefined {
  if (before.outside !== after.outside || before.steps.length !== after.steps.length) return undefined;
  const changed: Bead[] = [];
  for (const at of editedPositions(before.steps, after.steps)) {
    const old = before.steps[at];
    const bead = after.steps[at];
    if (old === bead || !old || !bead) continue;
    const isSame = old.edges === bead.edges && old.frozen === bead.frozen && old.labels === bead.labels;
    if (!isSame || (isClosed(old) && !isClosed(bead))) return undefined;
    changed.push(bead);
  }
  return changed;
}
