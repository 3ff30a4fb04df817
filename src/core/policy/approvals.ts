import { isClosed, isPouredByConvoy } from "../model/bead.ts";
import type { GitFacts } from "../model/caller.ts";
import { dependencyOrder, inverted, reachable } from "../model/graph.ts";
import { type Molecule, perGraph, prerequisites, stepsNamed } from "../model/molecule.ts";
import { isApproval, isFinished, isGithubGate, isLand, isWork, type Step } from "../model/step.ts";
import { isReadonly, ownSettings } from "../model/step-settings.ts";
import { rightsIn } from "../settings/settings.ts";
import { digest } from "../text/digest.ts";
import { whenSwitched } from "./checkout.ts";
import { isIsolated } from "./checks.ts";
import { mayLag, tipOf } from "./tip.ts";

// What an approval covers, and which steps rely on it.

/** The ids of the steps on each side of a gate. */
interface Sides {
  /** A digest of the work before it, which changes only when a step is reopened, and the graph with it. */
  earlier: string;
  before: Set<string>;
  /** The formula's own steps after it. Their work is what the person let go ahead. */
  after: Set<string>;
}

const sidesByGate = perGraph(() => new Map<string, Sides>());
const wasAdded = ({ bead }: Step, { root }: Molecule): boolean =>
  !bead.frozen.role && (bead.frozen.added !== undefined || (isPouredByConvoy(root) && bead.frozen.order === undefined));
const writes = (step: Step): boolean => isWork(step) && !isReadonly(step);
const roundOf = ({ id, bead }: Step) => [id, isClosed(bead), bead.marks.reopened?.id, bead.marks.claim?.token];

const dependentsOf = perGraph((molecule) => inverted(molecule.index.graph.keys(), (id) => needsOf(molecule, id)));

function needsOf(molecule: Molecule, id: string): string[] {
  const step = molecule.index.get(id);
  return step ? prerequisites(molecule, step).map((need) => need.id) : [];
}

export function sidesOf(molecule: Molecule, gate: Step): Sides {
  const known = sidesByGate(molecule).get(gate.id);
  if (known) return known;
  const before = reachable([gate.id], (id) => needsOf(molecule, id));
  const later = stepsNamed(molecule, [...reachable([gate.id], dependentsOf(molecule))]);
  const after = new Set(later.flatMap((step) => (wasAdded(step, molecule) ? [] : step.id)));
  const earlier = digest(
    stepsNamed(molecule, [...before].sort())
      .filter(isWork)
      .map(roundOf),
  );
  sidesByGate(molecule).set(gate.id, { earlier, before, after });
  return { earlier, before, after };
}

const changersBySteps = new WeakMap<Step[], Step[]>();

/** The steps that have changed the work, and that neither lead to the gate nor were let go ahead by it. */
export function changesBeside(molecule: Molecule, gate: Step): Step[] {
  const hasChanged = (step: Step): unknown => {
    const { landed, reopened, claim } = step.bead.marks;
    if (isIsolated(molecule)) return landed;
    return (reopened ?? wasAdded(step, molecule)) && (claim ?? step.state === "done") && writes(step);
  };
  const changers = changersBySteps.get(molecule.steps) ?? molecule.steps.filter(hasChanged);
  changersBySteps.set(molecule.steps, changers);
  const { before, after } = sidesOf(molecule, gate);
  return changers.filter(({ id }) => !before.has(id) && !after.has(id));
}

/** A digest of what the store knows of the work behind a gate. Its commit tells the rest. */
export function stepsShown(molecule: Molecule, gate: Step): string {
  const beside = changesBeside(molecule, gate).map((step) => step.bead.marks.landed?.commit ?? roundOf(step));
  return digest([sidesOf(molecule, gate).earlier, beside]);
}

/** For each step that may ship the work, the gates of one kind that it relies on: the nearest ones before it. */
function gatesByShipper(molecule: Molecule, isGate: (step: Step) => boolean): Map<string, string[]> {
  const { steps } = molecule;
  const before = (step: Step): Step[] => prerequisites(molecule, step);
  const shippers = new Map<string, string[]>();
  const gates = steps.filter(isGate);
  if (gates.length === 0) return shippers;
  const beforeAGate = reachable(gates, before);
  const nearest = new Map<Step, string[]>();
  // A step is direct if no work lies between it and a gate. Of two gates in a row, both then count.
  const direct = new Set<Step>();
  for (const step of dependencyOrder(steps, before).order) {
    const passedOn = before(step).map((need) =>
      isGate(need) ? [need.id, ...((direct.has(need) && nearest.get(need)) || [])] : (nearest.get(need) ?? []),
    );
    const ids = passedOn.length === 1 && passedOn[0] ? passedOn[0] : [...new Set(passedOn.flat())];
    nearest.set(step, ids);
    if (before(step).some((need) => isGate(need) || (direct.has(need) && !writes(need)))) direct.add(step);
    const isLast = direct.has(step) && !beforeAGate.has(step) && !step.bead.frozen.final && !wasAdded(step, molecule);
    const reachesOut = Object.keys(rightsIn(ownSettings(step))).length > 0;
    if (
      ids.length > 0 &&
      !isFinished(step) &&
      (step.kind === "command" || isLand(step) || (writes(step) && (isLast || reachesOut)))
    )
      shippers.set(step.id, ids);
  }
  return shippers;
}

/** A person's word and GitHub's do not stand in for each other. */
const reliances = perGraph((molecule) => [isApproval, isGithubGate].map((isGate) => gatesByShipper(molecule, isGate)));
const idsIn = (lists: (string[] | undefined)[]): string[] => [
  ...new Set([...new Set(lists)].flatMap((ids) => ids ?? [])),
];
const reliedOn = perGraph((molecule) => idsIn(reliances(molecule).flatMap((gates) => [...gates.values()])));
/** A GitHub gate has no `shown` mark if it was about outside work. */
const isApproved = (gate: Step): boolean =>
  gate.state === "done" && (isApproval(gate) || gate.bead.marks.shown !== undefined);

/** Whether some step would ship the work once this gate has passed. */
export const guardsShipping = (molecule: Molecule, { id }: Step): boolean => reliedOn(molecule).includes(id);

/** The approved gates that some step has yet to rely on. */
export const gatesInForce = (molecule: Molecule): Step[] => stepsNamed(molecule, reliedOn(molecule)).filter(isApproved);

/** The approved gates whose work these steps would ship. */
export function gatesReliedOnBy(molecule: Molecule, steps: Step[]): Step[] {
  const ofStep = ({ id }: Step): Step[] => {
    const gates = stepsNamed(molecule, idsIn(reliances(molecule).map((each) => each.get(id)))).filter(isApproved);
    // A pull request that was merged stands for the gates before it, since the work goes on as another commit.
    const merges = gates.filter(({ bead }) => bead.marks.merged);
    return gates.filter((gate) => !merges.some((last) => last !== gate && sidesOf(molecule, last).before.has(gate.id)));
  };
  return [...new Set(steps.flatMap(ofStep))];
}

/** Whether the work has a commit that is neither what the gate showed, nor by a step that it let go ahead. */
export function hasUnapprovedCommit(molecule: Molecule, gate: Step, git: GitFacts): boolean {
  const approved = gate.bead.marks.shown?.commit;
  const tip = approved && tipOf(molecule, git);
  if (!tip || tip.startsWith(approved) || (mayLag(molecule, git) && git.contains(approved, tip) !== false))
    return false;
  if (isMergedIn(gate, tip, git) && git.contains(`${gate.bead.marks.shown?.base}@{upstream}`, tip)) return false;
  const { after } = sidesOf(molecule, gate);
  return !git.contains(tip, approved) || !git.stepsBetween(approved, tip)?.every((id) => after.has(id));
}

/** Whether a commit has what a gate's pull request was merged as. */
export const isMergedIn = ({ bead: { marks } }: Step, commit: string, git: GitFacts): boolean =>
  marks.merged !== undefined && marks.shown?.base !== undefined && git.contains(commit, marks.merged) === true;

/** A command that is claimed has done nothing until `exec` starts it. */
export const hasYetToStart = ({ kind, claim }: Step): boolean => kind === "command" && !claim?.record?.exec;

/** Why a step must not start in this checkout, if it would ship another branch than the one that was approved. */
export function whenShippingOther(molecule: Molecule, step: Step, git: GitFacts): ReturnType<typeof whenSwitched> {
  const isOther = ({ bead }: Step): boolean => !git.commitOf("HEAD")?.startsWith(bead.marks.shown?.commit ?? "");
  const switched = gatesInForce(molecule).length > 0 ? whenSwitched(molecule, git.checkout()) : undefined;
  return switched && gatesReliedOnBy(molecule, [step]).some(isOther) ? switched : undefined;
}
