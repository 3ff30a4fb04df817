import type { WorkspaceFacts } from "../model/caller.ts";
import { findStep, type Molecule } from "../model/molecule.ts";
import { update, type Write } from "../model/write.ts";
import {
  gatesInForce,
  gatesReliedOnBy,
  hasUnapprovedCommit,
  hasYetToStart,
  sidesOf,
  stepsShown,
} from "../policy/approvals.ts";
import { isIsolated } from "../policy/checks.ts";
import { tipOf } from "../policy/tip.ts";
import { digest } from "../text/digest.ts";
import { ownSignature } from "../transitions/finish.ts";
import { reopenStep } from "../transitions/rework.ts";

// A gate's `shown` mark says what was approved. A step ships only that, and what the gate let go ahead.

/** Completes the mark of a gate that was closed in bd, or on a host that does not have the work. */
export function noteShownWork(molecule: Molecule, { git, reporting }: WorkspaceFacts): Write[] {
  const named = reporting === undefined ? undefined : findStep(molecule, reporting);
  return gatesInForce(molecule).flatMap((gate) => {
    const { shown } = gate.bead.marks;
    // A commit in a checkout names no step, so it is taken for the work of one that is under way.
    const underWay = isIsolated(molecule)
      ? []
      : [
          ...molecule.index.all("held").filter((step) => !hasYetToStart(step)),
          ...(named?.state === "ready" ? [named] : []),
        ];
    const isFollowed = !shown?.commit || underWay.some(({ id }) => sidesOf(molecule, gate).after.has(id));
    const commit = (isFollowed ? tipOf(molecule, git) : undefined) ?? shown?.commit;
    if (shown && commit === shown.commit) return [];
    return update(gate.bead, { marks: { shown: { steps: shown?.steps ?? stepsShown(molecule, gate), commit } } });
  });
}

/** Takes an approval back if the work has changed, at the moment that a step is ready to ship it. */
export function askAgain(molecule: Molecule, { git }: WorkspaceFacts): Write[] {
  if (gatesInForce(molecule).length === 0) return [];
  const aboutToStart = [...molecule.index.all("work"), ...molecule.index.all("held").filter(hasYetToStart)];
  return gatesReliedOnBy(molecule, aboutToStart).flatMap((gate) => {
    const { shown } = gate.bead.marks;
    const hasCommit = hasUnapprovedCommit(molecule, gate, git);
    if (!shown || (!hasCommit && shown.steps === stepsShown(molecule, gate))) return [];
    const since = hasCommit ? ` This shows how: git diff ${shown.commit} ${tipOf(molecule, git)}` : "";
    return reopenStep(molecule, gate, {
      id: digest([gate.bead.marks.reopened?.id, shown.steps, shown.commit]),
      from: gate.id,
      reason: `The work has changed since it was approved${hasCommit ? "" : ", by a step that was added or done again"}.${since}`,
      ...ownSignature(molecule),
    });
  });
}
