import type { GitFacts, WorkspaceFacts } from "../model/caller.ts";
import { findStep, type Molecule } from "../model/molecule.ts";
import { needsMetAt } from "../model/readiness.ts";
import { isApproval, type Step } from "../model/step.ts";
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
import { isAtHome, tipOf } from "../policy/tip.ts";
import { digest } from "../text/digest.ts";
import { someOf } from "../text/wording.ts";
import { ownSignature } from "../transitions/finish.ts";
import { reopenStep } from "../transitions/rework.ts";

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
    const isFollowed = underWay.some(({ id }) => sidesOf(molecule, gate).after.has(id));
    const commit = (isFollowed || !shown?.commit ? tipOf(molecule, git) : undefined) ?? shown?.commit;
    const edits = (isFollowed || !shown?.edits ? editsBehind(molecule, gate, git) : undefined) ?? shown?.edits;
    if (shown && commit === shown.commit && edits === shown.edits) return [];
    const steps = shown?.steps ?? stepsShown(molecule, gate);
    return update(gate.bead, { marks: { shown: { steps, commit, edits } } });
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
  const { shown, ended } = gate.bead.marks;
  if (hasUnapprovedCommit(molecule, gate, git))
    return `. This shows how: git diff ${shown?.commit} ${tipOf(molecule, git)}`;
  if (shown?.steps !== stepsShown(molecule, gate)) return ", by a step that was added or done again.";
  if (!countsEdits || (editsBehind(molecule, gate, git) ?? shown.edits) === shown.edits) return undefined;
  const newer = git.uncommitted().flatMap(({ path, at }) => (at >= Date.parse(ended?.at ?? "") ? path : []));
  return `, by an edit that is not committed${newer.length > 0 ? `: ${someOf(newer)}` : ""}. This shows how: git status`;
}

/**
 * A digest of the uncommitted work that a person approves. An untracked file counts if it was written with the work
 * before the gate, since a later one may be a log that never stops growing.
 */
function editsBehind(molecule: Molecule, gate: Step, git: GitFacts): string | undefined {
  if (isIsolated(molecule) || !isApproval(gate) || !isAtHome(molecule, git)) return undefined;
  const [from, to] = [Date.parse(molecule.root.createdAt) - 1000, needsMetAt(molecule, gate)];
  const work = git.uncommitted().filter(({ isTracked, at }) => isTracked || (at >= from && at <= to));
  return digest(work.map(({ path, stamp }) => [path, stamp]).sort());
}
