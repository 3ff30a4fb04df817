import { byPeople, isOfSession, issueOf, restsOnSeen, seenOf } from "../issues/issue.ts";
import { type Bead, isAdopted, isClosed, isFiled, isUnmerged, workId } from "../model/bead.ts";
import { type Molecule, perGraph, stepsNamed } from "../model/molecule.ts";
import { whenHeldBack } from "../model/readiness.ts";
import type { Marks } from "../model/records.ts";
import { isFinished, isOfLanding, type Step } from "../model/step.ts";
import { isReadonly, lineageOf } from "../model/step-settings.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { digest } from "../text/digest.ts";
import { headWithin, LIMITS } from "../text/limits.ts";
import { giveBack, putOutMarks } from "../transitions/claim.ts";
import { close, markFailed, ownSignature } from "../transitions/finish.ts";
import { reopenStep, startReopening } from "../transitions/rework.ts";

// People go on using bd while convoy works on their issues. What they do there is obeyed.

/** A close by a session that holds the step is its report, and any other is a person's. */
export function obeyCloses(molecule: Molecule): Write[] {
  const { root, steps } = molecule;
  if (!isAdopted(root) || root.marks.cancelled) return [];
  const { at } = ownSignature(molecule);
  const hasWorkLeft = isUnmerged(root) || steps.some((step) => !isFinished(step) && !isOfLanding(step));
  const isReport = steps.some(({ id, bead }) => id === workId(root.id) && isClosed(bead) && !isUnmerged(root));
  if (isClosed(root) && root.inBd?.isByHand && hasWorkLeft && !isReport) {
    const reason = headWithin(`It was closed in bd: ${root.closeReason}`, LIMITS.reasonBytes);
    return [update(root, { marks: { cancelled: { reason, by: "bd", at } } })];
  }
  return steps.flatMap(({ bead }) => {
    if (!isFiled(bead) || !isClosed(bead) || !bead.marks.unproven || isOfSession(bead.assignee)) return [];
    return close(bead, bead.closeReason, { how: "skipped", by: "bd", via: "bd", at });
  });
}

/** A deferral ends a claim, also that of an issue inside the deferred one. Its worktree stays. */
export function obeyDeferrals(molecule: Molecule): Write[] {
  const { root, index, now } = molecule;
  return (isAdopted(root) ? index.all("held") : []).flatMap((step) => {
    const { holder = "", token } = step.claim ?? {};
    const isDeferred = token && whenHeldBack([root, ...lineageOf(step).map(({ bead }) => bead)], now);
    return isDeferred ? giveBack(molecule, step, putOutMarks(molecule, step, holder)) : [];
  });
}

/** A worker that changes its own issue in each attempt would never be done. */
const MOST_CHANGES = 10;

const withIssues = perGraph((molecule) => molecule.steps.flatMap((step) => (issueOf(molecule, step) ? step.id : [])));

/** Reopens a step whose issue has changed since its worker saw it. The work so far is kept. */
export function obeyChanges(molecule: Molecule): Write[] {
  const steps = molecule.root.marks.cancelled ? [] : stepsNamed(molecule, withIssues(molecule));
  return steps.flatMap((step) => {
    const [issue, { seen, reopened, reworks = 0 }] = [issueOf(molecule, step), step.bead.marks];
    const change = issue && seen && whatChanged(step, issue, seen);
    if (!change || step.claim?.outdated) return [];
    const signed = ownSignature(molecule);
    const id = digest([
      seenOf(issue).text,
      seenOf(issue).notes,
      byPeople(issue.comments).length,
      step.bead.marks.claim?.token,
    ]);
    if (reopened?.id === id) return [];
    if (step.claim && reworks >= MOST_CHANGES) {
      const reason = `${issue.id} has changed under its worker ${MOST_CHANGES} times.`;
      return withMarks(markFailed(molecule, step, reason, signed), step.bead, {
        seen: seenOf(issue),
        reworks: undefined,
      });
    }
    const reason = `${change} since this work was begun. Read the issue again, and bring the work into line with it.`;
    const writes = reopenStep(molecule, step, { id, from: step.id, reason, ...signed });
    return withMarks(writes, step.bead, { reworks: reworks + 1 });
  });
}

/** A finished formula is done again if none of its workers saw the issue's present text. */
export function obeyChangeAfterFormula(molecule: Molecule): Write[] {
  const { root } = molecule;
  const isFinishedWork = isUnmerged(root) && root.inBd?.status !== "closed" && !root.marks.cancelled;
  if (!root.frozen.formula || !isFinishedWork || root.marks.reopening) return [];
  const seen = seenOf(root);
  const workers = stepsNamed(molecule, withIssues(molecule)).filter(
    ({ bead, state }) => bead.marks.seen && state === "done",
  );
  const [first] = workers;
  // The root keeps a `seen` mark too, so that a listing of the backlog can tell a later change without reading steps.
  if (!first || workers.some(({ bead }) => bead.marks.seen?.text === seen.text))
    return root.marks.seen?.text === seen.text ? [] : [update(root, { marks: { seen } })];
  const reason = `The text of ${root.id} has changed since this work was done. Read the issue again, and bring the work into line with it.`;
  const from = workers.find((step) => !isReadonly(step)) ?? first;
  const id = digest([seen.text, from.bead.marks.claim?.token]);
  return withMarks([startReopening(molecule, { id, from: from.id, reason, ...ownSignature(molecule) })], root, {
    finished: undefined,
  });
}

function whatChanged(step: Step, issue: Bead, seen: NonNullable<Marks["seen"]>): string | undefined {
  const { text, notes } = seenOf(issue);
  const isOwnWork = issue === step.bead || step.id === workId(issue.id);
  // Notes and comments on finished work are about that work, and ask for no other.
  const isFinishedWork = step.state === "done" && isOwnWork && isUnmerged(issue) && issue.inBd?.status !== "closed";
  if (text !== seen.text && (isFinishedWork || restsOnSeen(step.bead))) return `The text of ${issue.id} has changed`;
  if (!restsOnSeen(step.bead)) return undefined;
  if (notes !== seen.notes) return `The notes of ${issue.id} have changed`;
  return byPeople(issue.comments.slice(seen.comments)).length > 0 ? `${issue.id} has had a comment` : undefined;
}
