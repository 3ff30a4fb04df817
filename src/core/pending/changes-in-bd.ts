import { isAdopted, isClosed } from "../model/bead.ts";
import type { WorkspaceFacts } from "../model/caller.ts";
import { inverted, reachable } from "../model/graph.ts";
import { record } from "../model/history.ts";
import { type Molecule, perGraph, prerequisites, stepsNamed } from "../model/molecule.ts";
import { claimOn, endingOf, holderIn, isWork, type Step } from "../model/step.ts";
import { lineageOf } from "../model/step-settings.ts";
import { update, type Write } from "../model/write.ts";
import { needsVerifying } from "../policy/checks.ts";
import { isWorkerOf } from "../policy/supervision.ts";
import { isoTime, latestMeaning } from "../text/duration.ts";
import { headWithin, LIMITS } from "../text/limits.ts";
import { putOutMarks } from "../transitions/claim.ts";

// What is done with bd counts, except where it would pass for work that convoy has not verified.

/** Only a fresh read can show a change made with bd, so the steps to look at are found once for each. */
const candidatesOf = perGraph((molecule) => {
  const idsOf = (fits: (step: Step) => unknown): string[] => molecule.steps.filter(fits).map(({ id }) => id);
  return {
    unverified: idsOf((step) => isUnverified(molecule, step)),
    closedUnbegun: idsOf(isClosedUnbegun),
    ousted: idsOf(wasOustedInBd),
  };
});

function isUnverified(molecule: Molecule, step: Step): boolean {
  const { bead } = step;
  if (!isClosed(bead) || molecule.root.marks.cancelled) return false;
  // A claim made with bd leaves no mark. A convoy with no digest is from a release that took such closes.
  const wasClaimedInBd = bead.assignee !== "" && holderIn(bead.assignee) === bead.assignee && !endingOf(bead);
  const isHeldToProof = molecule.root.frozen.digest !== undefined && isWork(step) && needsVerifying(molecule, step);
  // A holder's own subtask is verified with the step that it is part of.
  const isSubtask =
    bead.frozen.key === undefined && lineageOf(step).some((each) => each !== step && each.bead.marks.claim);
  return bead.marks.unproven === true || (wasClaimedInBd && isHeldToProof && !isSubtask);
}

const isClosedUnbegun = ({ bead }: Step): boolean => isClosed(bead) && !bead.marks.claim && !endingOf(bead);

function wasOustedInBd({ bead }: Step): boolean {
  const { claim } = bead.marks;
  return claim?.by !== undefined && !isClosed(bead) && claimOn(bead)?.token !== claim.token;
}

const reasonOf = ({ bead }: Step, { mask }: WorkspaceFacts): string => mask?.(bead.closeReason) ?? bead.closeReason;
const noted = (facts: WorkspaceFacts, step: Step, reason: string): Write =>
  record(step.id, {
    event: "reopened",
    by: "convoy",
    at: isoTime(facts.now),
    reason,
    result: reasonOf(step, facts) || undefined,
  });

/** The close of a step that must be verified is only its holder's report. The claim stands. */
export function takeBackUnverified(molecule: Molecule, facts: WorkspaceFacts): Write[] {
  const steps = stepsNamed(molecule, candidatesOf(molecule).unverified).filter((step) => isUnverified(molecule, step));
  return steps.flatMap((step) => {
    const [{ assignee }, closeReason] = [step.bead, reasonOf(step, facts)];
    const reported = step.kind === "command" ? undefined : headWithin(closeReason, LIMITS.reasonBytes) || "Closed";
    return [
      noted(facts, step, "It was closed in bd, and its work has yet to be verified."),
      update(step.bead, { status: assignee ? "in_progress" : "open", marks: { unproven: true, reported } }),
    ];
  });
}

/** A gate or step that was closed while a worker had the work before it, is closed over work that nobody has seen. */
export function takeBackEarlyCloses(molecule: Molecule, facts: WorkspaceFacts): Write[] {
  const run = molecule.root.marks.run?.id;
  // People close their own issues at any time, and a worker's bd cannot.
  const isPeoples = (step: Step): boolean => isAdopted(molecule.root) && step.kind !== "human";
  const closed = stepsNamed(molecule, candidatesOf(molecule).closedUnbegun).filter(
    (step) => isClosedUnbegun(step) && !isPeoples(step),
  );
  if (!run || closed.length === 0 || molecule.root.marks.cancelled) return [];
  const neededBy = inverted(closed, (step) => prerequisites(molecule, step));
  const early = molecule.index.all("held").flatMap((held) => {
    const { holder = "", since = "" } = held.claim ?? {};
    const closedSince = (step: Step): Step[] =>
      neededBy(step).filter(({ bead }) => latestMeaning(bead.closedAt ?? bead.updatedAt) >= Date.parse(since));
    return isWorkerOf(run, holder) ? [...reachable(closedSince(held), closedSince)] : [];
  });
  return [...new Set(early)].flatMap((step) => [
    noted(facts, step, "It was closed in bd while a worker still had the work before it."),
    update(step.bead, { status: "open" }),
  ]);
}

/** A holder whose claim was ended with bd is put out, as by `unclaim --force`. */
export function noteOusted(molecule: Molecule): Write[] {
  return stepsNamed(molecule, candidatesOf(molecule).ousted)
    .filter(wasOustedInBd)
    .map((step) => {
      const { claim } = step.bead.marks;
      const marks = putOutMarks(molecule, step, claim?.by ?? "");
      return update(step.bead, { marks: { ...marks, claim: claim && { ...claim, by: undefined } } });
    });
}
