import { join } from "node:path";
import { headlineOf } from "../../core/landing/description.ts";
import type { CheckResult } from "../../core/model/records.ts";
import { checkoutId } from "../../core/policy/checkout.ts";
import type { Verification } from "../../core/policy/checks.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { excerpt, shortCommit } from "../../core/text/wording.ts";
import { STEP_TRAILER } from "../../git/lacking.ts";
import { fastForward } from "../../git/landing/fast-forward.ts";
import { holdsAll } from "../../git/landing/merged.ts";
import { SQUASH_TRAILER } from "../../git/landing/squashes.ts";
import { headRef } from "../../git/repository.ts";
import type { Work } from "../../git/worktree/files.ts";
import { here } from "../../system/processes/liveness.ts";
import { convoysUnderWay, occupantsIn } from "../../transactions/under-way.ts";
import type { Candidate } from "../stages/attempt.ts";
import { roundOf } from "../workspace/phase.ts";
import { type Staged, targetOf } from "../workspace/staging.ts";
import { commitOfLanding, settleAt } from "./commits.ts";
import { keptMoving, MOST_MOVES, requireOnlyOwnWork, whileOurs } from "./guards.ts";
import { judgeLanding } from "./judge.ts";

const MOST_LISTED = 200;

/** Lands on a local branch. Landings on one branch take turns, and each is checked on the one before. */
export async function mergeIntoBase(candidate: Candidate): Promise<Verification> {
  const { place, watch } = candidate.attempt;
  const { into } = await targetOf(place);
  return place.repository.merging(into, () => merge(candidate), watch.signal);
}

async function merge(candidate: Candidate): Promise<Verification> {
  const { attempt, worktree, branch } = candidate;
  const { place, molecule, step } = attempt;
  const { repository } = place;
  let passed: CheckResult[] | undefined;
  for (let moves = 0; ; moves++) {
    await place.ensureBranch(branch);
    const [{ into, base }, tip] = [await targetOf(place), await repository.git.run(["rev-parse", headRef(branch)])];
    const { proof } = worktree.notes;
    const round = `${roundOf(step)} ${tip}`;
    if (proof?.round === round && (await repository.git.contains(base, proof.landed.commit))) {
      await settleAt(candidate, proof.landed.commit);
      return {
        is: "passed",
        checks: proof.checks,
        summary: `Landed on ${into} as ${shortCommit(proof.landed.commit)}.`,
      };
    }
    if (await holdsAll(repository, base, tip))
      return { is: "passed", checks: [], summary: `${into} has all of its work already.` };
    if (moves === MOST_MOVES) return keptMoving(into);
    await requireOnlyOwnWork(candidate, { from: base, to: tip }, into);

    const judged = await judgeLanding(candidate, { tip, base, into, passed });
    if (judged.is !== "fit") return judged;
    const { work, staged, checks } = judged;
    passed = checks;
    const isSquash = molecule.root.frozen.landing?.squash;
    const commit = await (isSquash
      ? squashCommit(candidate, work, base, tip)
      : mergeCommit(candidate, work, staged, into));
    // In this order, a crash leaves either work that is still to land, or a proof that it has.
    worktree.note({ proof: { round, checks, landed: await worktree.files.diffstat(base, commit) } });
    await requireFreeCheckout(candidate, into);
    const hasMoved = await whileOurs(
      candidate,
      async () =>
        (await repository.tip(branch)) === tip &&
        fastForward(repository, into, { from: base, to: commit }, `convoy: land ${molecule.id}`),
    );
    if (hasMoved === undefined) return { is: "interrupted", checks };
  }
}

/** The base is the first parent, so that its own line of history has only commits on which all checks passed. */
async function mergeCommit(
  candidate: Candidate,
  work: Work,
  { commit, tip, base }: Staged,
  into: string,
): Promise<string> {
  const { attempt, branch } = candidate;
  if (commit !== tip && base)
    return commitOfLanding(candidate, work.tree, [base, tip], `Merge ${branch}: ${headlineOf(attempt.molecule)}`);
  return work.changes.length === 0 ? tip : commitOfLanding(candidate, work.tree, [tip], `Mend ${branch} for ${into}`);
}

function squashCommit(candidate: Candidate, work: Work, base: string, tip: string): Promise<string> {
  const { molecule } = candidate.attempt;
  const steps = molecule.steps.filter(({ bead }) => bead.marks.landed);
  const listed = steps.slice(0, MOST_LISTED).map(({ title }) => `* ${excerpt(title, 100)}`);
  const subject = `${headlineOf(molecule)}\n\n${listed.join("\n")}`;
  return commitOfLanding(candidate, work.tree, [base], subject, [
    ...steps.map(({ id }) => `${STEP_TRAILER}: ${id}`),
    `${SQUASH_TRAILER}: ${tip}`,
  ]);
}

/** A landing changes the files of the checkout that has the base, so it is one of that checkout's writers. */
async function requireFreeCheckout({ attempt: { context, place } }: Candidate, into: string): Promise<void> {
  const path = await place.repository.checkedOutAt(into);
  if (!path) return;
  const checkout = checkoutId({ host: here().host, path: join(path, place.worktree?.place.prefix.slice(0, -1) ?? "") });
  const [busy] = await occupantsIn(context, convoysUnderWay(context.store), checkout);
  if (busy)
    throw new ConvoyError(
      "held",
      `The work has passed, but ${busy.step.claim?.holder} is at ${busy.step.key} of ${busy.mol} in the checkout of ${into}.`,
      command("wait", busy.mol),
    );
}
