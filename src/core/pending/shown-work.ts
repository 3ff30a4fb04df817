import type { GitFacts, WorkspaceFacts } from "../model/caller.ts";
import { findStep, type Molecule } from "../model/molecule.ts";
import { isApproval, type Step } from "../model/step.ts";
import { isReadonly } from "../model/step-settings.ts";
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
import { runOn } from "../policy/supervision.ts";
import { tipOf } from "../policy/tip.ts";
import { digest } from "../text/digest.ts";
import { ownSignature } from "../transitions/finish.ts";
import { reopenStep } from "../transitions/rework.ts";
import { describeEdits, editsBehind } from "./uncommitted.ts";

// A gate's `shown` mark says what was approved. A step ships only that, and what the gate let go ahead.

/** Completes a gate's mark with what the checkout holds, and moves it on with the steps that the gate let go ahead. */
export function noteShownWork(molecule: Molecule, { git, reporting }: WorkspaceFacts): Write[] {
  const named = reporting === undefined ? undefined : findStep(molecule, reporting);
  return gatesInForce(molecule).flatMap((gate) => {
    const { shown } = gate.bead.marks;
    // A commit or an edit in a checkout names no step, so it is taken for the work of one that is under way.
    const underWay = isIsolated(molecule)
      ? []
      : [
          ...molecule.index.all("held").filter((step) => !hasYetToStart(step)),
          ...(named?.state === "ready" ? [named] : []),
        ];
    const isFollowed = underWay.some((step) => sidesOf(molecule, gate).after.has(step.id) && !isReadonly(step));
    const commit = (isFollowed || !shown?.commit ? tipOf(molecule, git) : undefined) ?? shown?.commit;
    const edits = (shown?.edited ? undefined : editsBehind(molecule, gate, git)) ?? shown?.edits;
    if (shown && commit === shown.commit && edits === shown.edits) return [];
    // An edit that no such step made is kept in mind, or the next one to start would take it for its own.
    const isOthers = !isFollowed && shown?.edits !== undefined && edits !== shown.edits;
    const edited = isOthers ? describeEdits(molecule, gate, git) : shown?.edited;
    const steps = shown?.steps ?? stepsShown(molecule, gate);
    return update(gate.bead, { marks: { shown: { ...shown, steps, commit, edits, edited } } });
  });
}

/** Takes an approval back if the work has changed, at the moment that a step is ready to ship it. */
export function askAgain(molecule: Molecule, { git }: WorkspaceFacts): Write[] {
  if (gatesInForce(molecule).length === 0) return [];
  const aboutToStart = [...molecule.index.all("work"), ...molecule.index.all("held").filter(hasYetToStart)];
  // An agent in its own session may begin its step with no claim, so an edit can be its own work.
  const startedByConvoy = aboutToStart.filter(({ kind }) => kind === "command" || runOn(molecule.root));
  const countsEdits = new Set(gatesReliedOnBy(molecule, startedByConvoy));
  return gatesReliedOnBy(molecule, aboutToStart).flatMap((gate) => {
    const { shown, reopened } = gate.bead.marks;
    const how = howChanged(molecule, gate, git, countsEdits.has(gate));
    if (!shown || !how) return [];
    return reopenStep(molecule, gate, {
      id: digest([reopened?.id, shown.steps, shown.commit]),
      from: gate.id,
      reason: `The work has changed since ${isApproval(gate) ? "it was approved" : "GitHub passed it"}${how}`,
      ...ownSignature(molecule),
    });
  });
}

function howChanged(molecule: Molecule, gate: Step, git: GitFacts, countsEdits: boolean): string | undefined {
  const { shown } = gate.bead.marks;
  if (hasUnapprovedCommit(molecule, gate, git))
    return `. This shows how: git diff ${shown?.commit} ${tipOf(molecule, git)}`;
  if (shown?.steps !== stepsShown(molecule, gate)) return ", by a step that was added or done again.";
  return countsEdits && shown.edited ? `: ${shown.edited}` : undefined;
}
