import { isAttended } from "../../core/policy/attempts.ts";
import { checksOf, isRed, type Verification } from "../../core/policy/checks.ts";
import { advice } from "../../core/text/hint.ts";
import { headWithin } from "../../core/text/limits.ts";
import { Git } from "../../git/git.ts";
import { changedPaths, ignoredWork, named } from "../../git/inspection/inspection.ts";
import { Extras } from "../../git/worktree/extras.ts";
import type { Work } from "../../git/worktree/files.ts";
import { type CheckRun, judged } from "../workspace/checks.ts";
import { hasNewManifests, prepare, refresh } from "../workspace/preparation.ts";
import type { Attempt, Candidate } from "./attempt.ts";
import { judgedBesideBase } from "./base-checks.ts";

// Checks and reviewers run in the step's worktree, and what they change there is not the step's work.

/** Each check is given what a clone would have, even if the one before it rewrote some files. */
export async function check(candidate: Candidate, work: Work, lead?: string): Promise<Verification> {
  const { attempt, worktree } = candidate;
  const { place } = attempt;
  if (checksOf(attempt.molecule, attempt.step).length === 0) return { is: "passed", checks: [] };
  const inClone = async (isStale: boolean): Promise<CheckRun[]> => {
    await refresh(place, worktree, work, isStale);
    return (
      await restoringFiles(candidate, work.tree, "the checks", () =>
        place.check(() => worktree.files.restore(work.tree)),
      )
    ).value;
  };
  const runs = await worktree.asCommitted(work, () => new Extras(worktree).asInClone(inClone));
  if (!runs.some(isRed)) return judged(runs);
  const unseen = await ignoredWork(worktree, work);
  const absent =
    unseen.length > 0
      ? `The checks ran without these ignored files or empty folders, which no clone has: ${headWithin(named(unseen), 400)}. git add -f makes a file part of the work.\n`
      : "";
  // A judge changes nothing, so its base is the very work that it judges.
  if (attempt.step.bead.frozen.judge) return judged(runs, absent);
  return judgedBesideBase(candidate, work, runs, (lead ?? "") + absent);
}

const MOST_ROUNDS = 3;

/** Without a worktree, checks run on the checkout as it is. The final ones are repeated if a commit came meanwhile. */
export async function checkInCheckout({ context, step, place, watch }: Attempt): Promise<Verification> {
  const head = async () => step.bead.frozen.final && new Git(place.cwd, context.env).commitOf("HEAD");
  for (let round = 1; ; round++) {
    const before = await head();
    const verification = judged(await place.check());
    if (verification.is !== "passed" || watch.signal?.aborted || before === (await head())) return verification;
    const reason = "The checkout got a new commit each time that the final checks ran.";
    if (round === MOST_ROUNDS) return { is: "held", checks: [], reason, hint: advice`Stop whatever commits there` };
  }
}

/** Puts the files back to `tree` afterwards. `hadChanged` says whether that was needed. */
export async function restoringFiles<T>(
  { attempt: { context, policy }, worktree }: Candidate,
  tree: string,
  what: string,
  run: () => Promise<T>,
): Promise<{ value: T; hadChanged: boolean }> {
  // After a crash, a run's worktree is simply put back. In the loop the holder may have edited it since, and is asked.
  worktree.note(isAttended(policy) ? { checking: tree } : { move: { tree } });
  const value = await run();
  const after = await worktree.files.against(tree);
  const hadChanged = after.changes.length > 0;
  if (hadChanged && isAttended(policy)) {
    const ref = await worktree.setAside(after.tree, `What changed while ${what} ran`);
    context.warn(
      `These changed while ${what} ran, and were put back: ${changedPaths(after)}. git diff ${tree} ${ref} shows how.`,
    );
  }
  if (hadChanged) await worktree.moveTo(tree);
  worktree.note({ checking: undefined, move: undefined });
  return { value, hadChanged };
}

/** After a change of a manifest, `setup` may bring a lock file up to date, and that is then part of the work. */
export async function withLockFiles(
  { attempt: { place, molecule }, worktree, branch }: Candidate,
  work: Work,
): Promise<Work> {
  if (!molecule.root.frozen.settings?.setup || !hasNewManifests(worktree, work)) return work;
  await prepare(place, worktree, work);
  return worktree.work(branch);
}
