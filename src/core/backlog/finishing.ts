import { isOneIssue } from "../issues/issue.ts";
import { isBehind } from "../issues/storing.ts";
import { type Bead, isAdopted, isClosed, isFiled, isUnmerged } from "../model/bead.ts";
import type { GitFacts, WorkspaceFacts } from "../model/caller.ts";
import { dependencyOrder } from "../model/graph.ts";
import { COMMENT_PREFIX } from "../model/history.ts";
import { type Molecule, prerequisites, stepsInRole } from "../model/molecule.ts";
import { isConvoysOwn, isFinished, isOfLanding, isWork, type Step } from "../model/step.ts";
import { EditedSnapshot, update, type Write } from "../model/write.ts";
import { branchOf } from "../policy/checks.ts";
import { runOn } from "../policy/supervision.ts";
import { baseRefs, landedCommits, lostSteps, roundsLanded, tipOf } from "../policy/tip.ts";
import { isoTime } from "../text/duration.ts";
import { command } from "../text/hint.ts";
import { headWithin } from "../text/limits.ts";
import { once } from "../text/values.ts";

// An issue whose work is on a branch stays in progress in bd, and closes when that work is in the base.

/** How much of its last step's result a root's close reason repeats. */
const REASON_BYTES = 2000;

export function closeReasonOf({ root, steps }: Molecule): string {
  const last =
    isOneIssue(root) && steps.findLast((step) => step.state === "done" && isWork(step) && !isConvoysOwn(step));
  return last ? headWithin(last.bead.closeReason, REASON_BYTES) : "All steps are done.";
}

const hasOnlyLandingLeft = ({ root, steps, missing }: Molecule): boolean =>
  !root.marks.cancelled &&
  missing.length === 0 &&
  steps.length > 0 &&
  steps.every((step) => isFinished(step) || isOfLanding(step));

/** Marks each finished issue with its branch, and then as merged. The store shows both in bd. */
export function noteFinished(molecule: Molecule, { git }: WorkspaceFacts): Write[] {
  const { id, root, steps, outside } = molecule;
  const branch = isAdopted(root) ? branchOf(molecule) : null;
  if (!branch) return [];
  const lacks = once(() => lackingInBase(molecule, git));
  // An agent's step with no commit counts as merged only with the rest of the branch, or after `land`, so that an
  // agent's word that nothing needed changing closes no issue.
  const isInBase = (step: Step): boolean => {
    if (step.bead.marks.landed) return !lacks().has(step.id);
    const hasCommits = steps.some(({ bead }) => bead.marks.landed);
    return (
      step.kind !== "agent" ||
      isConvoysOwn(step) ||
      hasLanded(molecule) ||
      (hasCommits && hasOnlyLandingLeft(molecule) && lacks().size === 0)
    );
  };
  const unmerged = new Set([...outside.values()].filter(isUnmerged).map((bead) => bead.id));

  const note = (bead: Bead, isDone: boolean, isMerged: () => boolean, result: string): Write[] => {
    const { finished } = bead.marks;
    if (finished?.isMerged && (isDone || root.marks.cancelled)) return [];
    if (!isDone) return finished ? [update(bead, { marks: { finished: undefined } })] : [];
    if (!finished && bead.inBd?.status === "closed" && !bead.marks.landed) return [];
    const commit =
      finished?.commit ?? bead.marks.landed?.commit ?? tipOf(molecule, git) ?? landedCommits(molecule).at(-1);
    if (isMerged()) return [update(bead, { marks: { finished: { branch, commit, isMerged: true } } })];
    unmerged.add(bead.id);
    if (finished) return [];
    const text = `${COMMENT_PREFIX}Finished on the branch ${branch}. It closes once that is merged, as by: ${command("land", id)}\n\n${result}`;
    const comment = { author: "convoy", text, at: isoTime(molecule.now) };
    return [{ op: "comment", id: bead.id, comment }, update(bead, { marks: { finished: { branch, commit } } })];
  };

  const writes: Write[] = [];
  for (const step of dependencyOrder(steps, (each) => prerequisites(molecule, each)).order) {
    const needs = [...step.needs, ...step.children.map((child) => child.id)];
    const isMerged = (): boolean =>
      root.marks.finished?.isMerged ?? (!needs.some((need) => unmerged.has(need)) && isInBase(step));
    const isDone = step.state === "done" && !root.marks.cancelled;
    if (isFiled(step.bead) && isWorkOfUser(step))
      writes.push(...note(step.bead, isDone, isMerged, step.bead.closeReason));
    else if (isClosed(step.bead) && !isOfLanding(step) && !isMerged()) unmerged.add(step.id);
  }
  const isMerged = (): boolean => !steps.some((step) => unmerged.has(step.id));
  return [...writes, ...note(root, hasOnlyLandingLeft(molecule), isMerged, closeReasonOf(molecule))];
}

/** A gate or a timer has no work to merge. */
const isWorkOfUser = ({ kind }: Step): boolean => kind === "agent" || kind === "group";

function hasLanded(molecule: Molecule): boolean {
  const [[land], [pullRequest]] = [stepsInRole(molecule, "land"), stepsInRole(molecule, "pull-request")];
  const { frozen, marks } = molecule.root;
  // A landing that finds its work in the base already opens no pull request.
  return (
    land?.state === "done" &&
    (frozen.settings?.land === "merge" || !marks.pullRequest || pullRequest?.bead.marks.merged !== undefined)
  );
}

/** The steps whose commits are not known to be in the base. */
function lackingInBase(molecule: Molecule, git: GitFacts): Set<string> {
  if (hasLanded(molecule)) return new Set();
  const landed = roundsLanded(molecule);
  // git is asked once the work is at rest, and not after each step of a run.
  const isAtWork = runOn(molecule.root) && !hasOnlyLandingLeft(molecule);
  const refs = !isAtWork && landed.every(({ commit }) => git.commitOf(commit)) ? baseRefs(molecule, git) : [];
  const lacking = refs.length > 0 ? git.lacking(landed, refs) : landed.map(({ step }) => step);
  return new Set(lacking.map((step) => step.split(" ")[0] ?? ""));
}

/** Deleting an issue's branch drops its work, and the issue is open again. */
export function cancelDropped(molecule: Molecule, { git }: WorkspaceFacts): Write[] {
  const { root, now } = molecule;
  if (!isAdopted(root) || !isUnmerged(root) || !hasOnlyLandingLeft(molecule)) return [];
  if (git.commitOf(`refs/heads/${branchOf(molecule)}`)) return [];
  const reason = `Its branch, ${branchOf(molecule)}, was deleted before it was merged.`;
  const isDropped = root.marks.checkout?.host === git.checkout()?.host && lostSteps(molecule, git).length > 0;
  return isDropped ? [update(root, { marks: { cancelled: { reason, by: "convoy", at: isoTime(now) } } })] : [];
}

/** Rewrites the issues for which bd does not show what it should. */
export function catchUpInBd({ snapshot }: Molecule): Write[] {
  const { stored } = snapshot;
  const view = new EditedSnapshot(snapshot);
  return (stored ? [...stored.steps, stored.root] : []).flatMap((before) => {
    const bead = before.tracking && view.get(before.id);
    return bead && isBehind(snapshot, bead, before) ? update(bead, {}) : [];
  });
}
