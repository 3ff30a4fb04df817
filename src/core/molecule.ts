import { type Bead, childrenByParent, isClosed, parentOf, type Snapshot } from "./bead.ts";
import { ConvoyError } from "./errors.ts";
import { linkNeeds, waitOf } from "./readiness.ts";
import { filesOf, filesOverlap } from "./scope.ts";
import { cancelText, claimOn, endingOf, isFinished, isWork, kindOf, type Step, type StepState } from "./step.ts";
import { didYouMean, someOf } from "./wording.ts";

/** A snapshot as it stands at one moment. */
export interface Molecule {
  id: string;
  root: Bead;
  snapshot: Snapshot;
  now: number;
  /** In formula order. */
  steps: Step[];
  stepsById: Map<string, Step>;
  outside: Map<string, Bead>;
  /** Steps that the root records and the store does not have. */
  missing: string[];
}

export function buildMolecule(snapshot: Snapshot, now: number): Molecule {
  const { root } = snapshot;
  const children = childrenByParent([...snapshot.steps, ...snapshot.outside]);
  const steps = orderedSteps(snapshot, children);
  const stepsById = new Map(steps.map((step) => [step.id, step]));
  for (const step of steps) {
    step.parent = stepsById.get(parentOf(step.bead) ?? "");
    step.parent?.children.push(step);
  }
  const outside = new Map(snapshot.outside.map((bead) => [bead.id, bead]));
  const missing = recordedSteps(root).filter((id) => !stepsById.has(id));
  const molecule: Molecule = { id: root.id, root, snapshot, now, steps, stepsById, outside, missing };

  linkNeeds(molecule, children);
  for (const step of steps) {
    if (step.holds) {
      step.title = `Gate: ${step.holds.title}`;
      // bd's own text for a gate says nothing, and a formula's may be the question.
      const question = step.bead.frozen.key === undefined ? "" : step.description;
      step.description = [question, step.holds.description].filter(Boolean).join("\n\n");
    }
    if (!isClosed(step.bead) && step.bead.status !== "blocked" && !root.marks.cancelled) {
      step.claim = claimOn(step.bead);
      if (!step.claim) Object.assign(step, waitOf(molecule, step));
      // A person's name on a gate, set with bd, must not hide the question.
      if (step.kind === "human") step.claim = undefined;
    }
    step.state = stateOf(molecule, step);
  }
  if (root.frozen.settings?.isolation === "worktree") keepApart(steps);
  return molecule;
}

/** Steps that may change the same files never run together. */
function keepApart(steps: Step[]): void {
  const held = steps.filter((step) => step.claim && step.blockers.length === 0 && filesOf(step).length > 0);
  for (const step of held.length > 0 ? steps : []) {
    const rival = step.state === "ready" && isWork(step) && held.find((other) => filesOverlap(step, other));
    if (rival) Object.assign(step, { state: "blocked", waitingFor: `${rival.key}, which may change the same files` });
  }
}

const byNumber = (a: string, b: string): number => a.length - b.length || (a < b ? -1 : 1);

function orderedSteps({ root, steps }: Snapshot, children: Map<string, Bead[]>): Step[] {
  const adopted = new Map(root.marks.adopted?.keys.map(([id, key], order) => [id, { key, order }]));
  const place = (bead: Bead): number => bead.frozen.order ?? adopted.get(bead.id)?.order ?? Number.MAX_VALUE;
  return steps
    .toSorted(
      (a, b) => place(a) - place(b) || Date.parse(a.createdAt) - Date.parse(b.createdAt) || byNumber(a.id, b.id),
    )
    .map((bead, position) => ({
      id: bead.id,
      key: bead.frozen.key ?? adopted.get(bead.id)?.key ?? bead.id,
      title: bead.title,
      description: bead.description,
      kind: kindOf(bead, children.has(bead.id)),
      state: "blocked",
      position,
      bead,
      children: [],
      needs: [],
      blockers: [],
    }));
}

function recordedSteps(root: Bead): string[] {
  const poured = Array.from({ length: root.frozen.steps ?? 0 }, (_, index) => `${root.id}.${index + 1}`);
  return [...poured, ...(root.marks.added ?? [])];
}

function stateOf({ root, missing }: Molecule, step: Step): StepState {
  const { bead } = step;
  const { cancelled } = root.marks;
  if (cancelled && (!isClosed(bead) || bead.closeReason === cancelText(cancelled.reason))) return "cancelled";
  if (isClosed(bead)) return endingOf(bead)?.how === "skipped" ? "skipped" : "done";
  if (bead.status === "blocked") return "failed";
  if (step.claim) return "in_progress";
  // A missing step took its edges with it, so nothing is known to be free.
  const free = step.blockers.length === 0 && step.waitingFor === undefined && missing.length === 0;
  return free && step.kind !== "group" ? "ready" : "blocked";
}

export function isComplete(molecule: Molecule): boolean {
  const { root, steps, missing } = molecule;
  return !root.marks.cancelled && missing.length === 0 && steps.length > 0 && steps.every(isFinished);
}

export function progressOf({ steps, missing }: Molecule): { done: number; total: number } {
  return { done: steps.filter(isFinished).length, total: steps.length + missing.length };
}

/** By id, else by key. Never by part of either. */
export function findStep(molecule: Molecule, name: string): Step | undefined {
  return molecule.stepsById.get(name) ?? molecule.steps.find((step) => step.key === name.normalize());
}

export function requireStep(molecule: Molecule, name: string): Step {
  const step = findStep(molecule, name);
  if (step) return step;
  const hint = `convoy status ${molecule.id}`;
  if (name === molecule.id) throw new ConvoyError("usage", `${name} is a convoy, not a step.`, hint);
  if (molecule.missing.includes(name)) {
    throw new ConvoyError("not_found", `The step ${name} has been deleted from the store.`, hint);
  }
  const keys = molecule.steps.map(({ key }) => key);
  const nested = keys.find((key) => key.endsWith(`.${name}`));
  const advice =
    didYouMean(nested ?? name, [...keys, ...molecule.stepsById.keys()]) || ` Its steps are ${someOf(keys, 8)}.`;
  throw new ConvoyError("not_found", `${molecule.id} has no step "${name}".${keys.length > 0 ? advice : ""}`, hint);
}

export function keysOf(molecule: Molecule, ids: readonly string[]): string[] {
  return ids.map((id) => molecule.stepsById.get(id)?.key ?? id);
}

/** The steps that must close before this one can. */
export function prerequisites(molecule: Molecule, step: Step): Step[] {
  const needed = step.needs.flatMap((id) => molecule.stepsById.get(id) ?? []);
  return step.kind === "group" ? [...needed, ...step.children] : needed;
}
