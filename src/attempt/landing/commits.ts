import { ownReport } from "../../core/policy/handoffs.ts";
import { paragraphs } from "../../core/text/markdown.ts";
import { trailersOf } from "../../git/lacking.ts";
import type { Candidate } from "../stages/attempt.ts";
import { asPlainText } from "../stages/commit-message.ts";

/** A commit of a landing, signed as the repository asks. */
export async function commitOfLanding(
  { attempt, result }: Candidate,
  tree: string,
  parents: string[],
  subject: string,
  trailers: string[] = [],
): Promise<string> {
  const { context, place, step } = attempt;
  const message = [
    subject,
    result === ownReport(step) ? "" : result.trim(),
    [...trailers, trailersOf(attempt.molecule, step)].join("\n"),
  ];
  const text = context.mask(asPlainText(paragraphs(...message)));
  return place.repository.commit(tree, parents, text, { signed: await place.repository.signsCommits() });
}

/** Notes that the worktree's work has arrived in this commit, so that the worktree can go. */
export async function settleAt({ worktree }: Candidate, commit: string): Promise<void> {
  worktree.note({ staged: { commit, tip: commit }, base: commit, conflict: undefined });
  await worktree.commitTo(commit, `${commit}^{tree}`);
}
