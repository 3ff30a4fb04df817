import { paragraphs } from "../text/markdown.ts";
import { type Bead, childrenByParent, isClosed, parentOf, recordedSteps, type Snapshot } from "./bead.ts";
import type { Molecule } from "./molecule.ts";
import { linkNeeds, waitOf } from "./readiness.ts";
import { cancelText, claimOn, endingOf, kindOf, type Step, type StepState } from "./step.ts";
import { StepIndex } from "./step-index.ts";
import { filesOf, filesOverlap } from "./step-settings.ts";

export function buildMolecule(snapshot: Snapshot, now: number): Molecule {
  const { root } = snapshot;
  const children = childrenByParent(snapshot.steps.concat(snapshot.outside));
  const steps = orderedSteps(snapshot, children);
  const index = new StepIndex(steps);
  for (const step of children.size > 1 ? steps : []) {
    step.parent = index.get(parentOf(step.bead) ?? "");
    step.parent?.children.push(step);
  }
  const outside = new Map(snapshot.outside.map((bead) => [bead.id, bead]));
  const missing = recordedSteps(snapshot)
    .filter((id) => !index.has(id))
    .concat(snapshot.unread ?? []);
  const molecule: Molecule = { id: root.id, root, snapshot, now, steps, index, outside, missing };

  linkNeeds(molecule, children);
  for (const step of steps) {
    if (step.holds) {
      step.title = `Gate: ${step.holds.title}`;
      // bd gives a gate a generic description, while one that convoy poured may hold the question.
      const question = step.bead.frozen.key === undefined ? "" : step.description;
      step.description = paragraphs(question, step.holds.description);
    }
    judgeStep(molecule, step);
  }
  if (root.frozen.settings?.isolation === "worktree") keepApart(molecule);
  return molecule;
}

/** Sets a new step's state, from its bead and its blockers. */
export function judgeStep(molecule: Molecule, step: Step): void {
  if (!isClosed(step.bead) && step.bead.status !== "blocked" && !molecule.root.marks.cancelled) {
    step.claim = claimOn(step.bead);
    if (!step.claim) Object.assign(step, waitOf(molecule, step));
    // A person's name on a gate, set with bd, must not hide the question.
    if (step.kind === "human") step.claim = undefined;
  }
  step.state = stateOf(molecule, step);
  molecule.index.put(step);
}

/** Steps that may change the same files never run together. */
function keepApart({ index }: Molecule): void {
  const held = index.all("held").filter((step) => step.blockers.length === 0 && filesOf(step).length > 0);
  for (const step of held.length > 0 ? index.all("work") : []) {
    const rival = held.find((other) => filesOverlap(step, other));
    if (rival)
      index.put(Object.assign(step, { state: "blocked", waitingFor: `${rival.key}, which may change the same files` }));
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
      parent: undefined,
      children: [],
      needs: [],
      blockers: [],
      claim: undefined,
    }));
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
