import type { CheckResult } from "../../core/model/records.ts";
import { settingsFor } from "../../core/model/step-settings.ts";
import type { Setback, Verification } from "../../core/policy/checks.ts";
import { isSlight, lastBlock, type ReviewKind, reviewName, reviewOf, SMALL } from "../../core/policy/review.ts";
import { digest } from "../../core/text/digest.ts";
import { headWithin, LIMITS } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Work } from "../../git/worktree/files.ts";
import type { Candidate } from "./attempt.ts";
import type { Vote } from "./reviewer.ts";

const STOPPED: Setback = { is: "stopped", reason: "Its review was stopped." };
const against = (votes: (Vote | null)[]): Vote[] => votes.flatMap((vote) => (vote && !vote.passes ? vote : []));

/** A review's outcome is returned as a check result, so that it is stored and shown like one. */
export async function review(candidate: Candidate, work: Work): Promise<Verification> {
  const { molecule, step, context, supervision } = candidate.attempt;
  const kind = reviewOf(molecule, step);
  if (!kind || (step.bead.frozen.final && work.changes.length === 0)) return { is: "passed", checks: [] };
  const started = performance.now();
  const outcome = (detail: string, status: CheckResult["status"]): CheckResult[] => [
    { name: reviewName(detail), status, blocking: true, ms: Math.round(performance.now() - started) },
  ];
  if (kind === "auto" && (await canSkipReview(candidate, work)))
    return { is: "passed", checks: outcome("none needed for so small a change", "passed") };
  if (supervision && !supervision.task.reviewers) return { is: "interrupted", checks: [] };

  const { votes, setback } = await collectVotes(candidate, work, kind);
  const blocks = against(votes);
  const passes = votes.filter((vote) => vote?.passes).length;
  if (Math.max(passes, blocks.length) * 2 < votes.length)
    return { is: "unreviewed", checks: [], reason: setback.reason, ending: setback };
  const detail = kind === "panel" ? `panel, ${passes} for and ${blocks.length} against` : kind;
  if (passes > blocks.length) {
    for (const { by, findings } of blocks)
      context.warn(`On ${step.key}, ${by} was outvoted: ${excerpt(findings, 400)}`);
    return { is: "passed", checks: outcome(detail, "passed") };
  }
  const room = Math.floor((LIMITS.reasonBytes - 120) / blocks.length);
  const found = blocks.map(({ by, findings }) => headWithin(`From ${by}:\n${findings || "It gave no reason."}`, room));
  const reason = [
    "The review blocked this work. Mend each finding, or say in your result why it is wrong.",
    ...found,
  ].join("\n\n");
  return { is: "red", checks: outcome(detail, "failed"), reason };
}

/** Work that was blocked does not get through by shrinking, and a conflict's few lines can drop a whole change. */
async function canSkipReview(
  { attempt, worktree: { files, notes } }: Candidate,
  { base, tree, changes }: Work,
): Promise<boolean> {
  if (lastBlock(attempt.step) || (notes.staged && notes.conflict) || changes.length > SMALL.files) return false;
  return isSlight(await files.lineCounts(base, tree), (await files.patch(base, tree, SMALL.patchBytes * 4)).text);
}

/**
 * Asks the reviewers in turn, so that a review takes one worker's place. A vote is kept while the diff is the same, so
 * none is paid for twice and retrying cannot clear a block. A blocked diff is reviewed once more if its result changes.
 */
async function collectVotes(
  candidate: Candidate,
  work: Work,
  kind: ReviewKind,
): Promise<{ votes: (Vote | null)[]; setback: Setback }> {
  const { attempt, worktree } = candidate;
  const { molecule, step, watch } = attempt;
  const named = settingsFor(molecule, step, {}).reviewers;
  const subject = digest([kind, named, work.base, work.tree, step.bead.marks.reopened?.id]);
  const result = digest(candidate.result);
  const known = worktree.notes.review?.subject === subject ? worktree.notes.review : undefined;
  const mayAppeal =
    known && !known.isAppeal && known.result !== result && against(known.votes).length * 2 > known.votes.length;
  const empty: (Vote | null)[] = kind === "panel" ? [null, null, null] : [null];
  const round = known && !mayAppeal ? known : { subject, result, isAppeal: known !== undefined, votes: empty };

  const { votes } = round;
  const isDecided = [true, false].some(
    (side) => votes.filter((vote) => vote?.passes === side).length * 2 > votes.length,
  );
  let setback: Setback | undefined;
  for (const seat of isDecided ? [] : votes.keys()) {
    if (votes[seat] || watch.signal?.aborted) continue;
    // The agents are loaded only now, so that a `done` with no review does without them.
    const answer = await (await import("./reviewer.ts")).askReviewer(candidate, work, seat);
    if ("is" in answer) setback ??= answer;
    else votes[seat] = { ...answer, findings: headWithin(answer.findings, LIMITS.reasonBytes) };
    worktree.note({ review: round });
  }
  return { votes, setback: setback ?? STOPPED };
}
