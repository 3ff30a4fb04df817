import type { CheckResult } from "../../core/model/records.ts";
import { isAttended } from "../../core/policy/attempts.ts";
import { red, type Verification } from "../../core/policy/checks.ts";
import { baseNames } from "../../core/policy/tip.ts";
import { advice } from "../../core/text/hint.ts";
import { shellWord } from "../../core/text/wording.ts";
import { holdOn } from "../../core/transitions/guards.ts";
import { announcePush } from "../../core/transitions/offer.ts";
import { conflictBrief } from "../../git/inspection/conflicts.ts";
import { changedPaths, named } from "../../git/inspection/inspection.ts";
import { landedBy } from "../../git/inspection/ranges.ts";
import { headRef } from "../../git/repository.ts";
import type { Work } from "../../git/worktree/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import { transact } from "../../transactions/transaction.ts";
import { roundOf } from "../workspace/phase.ts";
import { alarmIn } from "./alarm.ts";
import type { Candidate } from "./attempt.ts";
import { check } from "./check.ts";
import { messageOfCommit } from "./commit-message.ts";

/** What the work has passed. A review's verdict stays valid when only the checks are repeated. */
interface Passed {
  checked: CheckResult[];
  reviewed: CheckResult[];
}

/** Takes the step's turn to merge, and puts its work on the convoy's branch as one commit. */
export function land(candidate: Candidate, work: Work, passed: Passed): Promise<Verification> {
  const { place, watch } = candidate.attempt;
  return place.repository.merging(candidate.branch, (lock) => merge(candidate, work, passed, lock), watch.signal);
}

/** If the branch has moved, the work is merged with it and checked again, until it is on the tip. */
async function merge(candidate: Candidate, work: Work, passed: Passed, lock: Lock): Promise<Verification> {
  const { attempt, worktree, branch } = candidate;
  const { place, step, policy, watch } = attempt;
  const since = isAttended(policy) ? await worktree.files.against(work.tree) : undefined;
  if (since?.changes.length)
    return red(`These changed after its checks, while it waited to merge: ${changedPaths(since)}. Nothing landed.`);
  const isEmpty = work.changes.length === 0;
  if (isEmpty) await place.ensureBranch(branch);
  const tip = await place.repository.git.run(["rev-parse", "--verify", headRef(branch)]);
  if (tip === work.base && isEmpty) return { is: "passed", checks: [...passed.checked, ...passed.reviewed] };
  if (tip === work.base) {
    const verification = await commit(candidate, work, [...passed.checked, ...passed.reviewed], lock);
    return verification ?? merge(candidate, await worktree.work(branch), passed, lock);
  }

  const merged = await place.merged(work, tip);
  if (merged.conflicts.length > 0 && step.bead.marks.conflicted) return giveUp(candidate, work, merged.conflicts);
  await place.rebase(work, merged, tip);
  if (merged.conflicts.length > 0) return sendBackConflict(candidate, work);
  const lead = `It passed alone, and fails together with what has since landed on ${branch}. That is now merged into its worktree.\n`;
  const together = await check(candidate, { ...work, base: tip, tree: merged.tree }, lead);
  const moved = together.is === "passed" && !watch.signal?.aborted && (await worktree.work(branch));
  if (moved && (moved.changes.length > 0 || step.bead.frozen.final))
    return merge(candidate, moved, { ...passed, checked: together.checks }, lock);
  return { ...together, checks: [...together.checks, ...passed.reviewed] };
}

/** Undefined if another host's commit reached the remote first. */
async function commit(
  candidate: Candidate,
  { base, tree }: Work,
  checks: CheckResult[],
  lock: Lock,
): Promise<Verification | undefined> {
  const { attempt, worktree, branch, result } = candidate;
  const { context, molecule, step, token, place } = attempt;
  const { repository, remote } = place;
  const checkout = await repository.exclusively(() => repository.checkedOutAt(branch));
  if (checkout) {
    const reason = `${branch} is checked out in ${checkout}, and a merge would change that checkout under you.`;
    return { is: "held", checks, reason, hint: advice`git -C ${shellWord(checkout)} switch --detach` };
  }
  const { mergedIn } = worktree.notes;
  const parents = mergedIn && !(await repository.git.contains(base, mergedIn)) ? [base, mergedIn] : [base];
  const made = await repository.commit(tree, parents, messageOfCommit(candidate), {
    signed: await repository.signsCommits(),
  });
  const landed = await landedBy(worktree, molecule, step, made);
  // In this order, a crash leaves either work that is still to land, or a proof that it has.
  worktree.note({ proof: { round: roundOf(step), checks, landed }, conflict: undefined });
  await worktree.commitTo(landed.commit, tree);

  // A local branch moves under the store's lock, so that the step cannot be lost in between.
  const isOurs = await transact(context, { mol: molecule.id }, async (transaction) => {
    const { isOurs } = await transaction.apply((current) => {
      const now = current.index.get(step.id);
      if (!now || holdOn(current, now, context.caller, token).is !== "ours") return { isOurs: false, writes: [] };
      return { isOurs: true, writes: remote ? announcePush(current, now, result, landed.commit) : [] };
    });
    const move = ["update-ref", "-m", `convoy: ${step.id}`, headRef(branch), landed.commit, base];
    if (isOurs && !remote) await repository.git.run(move, { lock });
    return isOurs;
  });
  if (!isOurs) return { is: "interrupted", checks };
  // A push may take minutes, so it holds only the branch's lock. A next holder finds the commit in the offer.
  const hasArrived = !remote || (await remote.push(landed.commit, lock));
  if (remote) await place.ensureBranch(branch);
  if (hasArrived) worktree.note({ base: landed.commit, messages: undefined });
  return hasArrived ? { is: "passed", checks, landed } : undefined;
}

/** An agent is told of a conflict once. */
export async function sendBackConflict(candidate: Candidate, work: Work): Promise<Verification> {
  const { attempt, worktree, branch } = candidate;
  const { conflict } = worktree.notes;
  if (attempt.step.bead.marks.conflicted) return giveUp(candidate, work, conflict?.paths ?? []);
  worktree.note({ conflict: conflict && { ...conflict, isTold: true } });
  return { is: "conflict", checks: [], reason: conflictBrief(worktree, branch) };
}

async function giveUp(candidate: Candidate, work: Work, paths: string[]): Promise<Verification> {
  const { attempt, worktree, branch } = candidate;
  const { branch: kept, path } = worktree.place;
  // Where markers could not show the conflict, the step's own side is only in that earlier commit.
  const parents = [work.base, ...(worktree.notes.conflict ? [worktree.notes.conflict.own] : [])];
  if (!(await alarmIn(candidate, work)))
    await worktree.moveTo(
      work.tree,
      await attempt.place.repository.commit(work.tree, parents, messageOfCommit(candidate)),
    );
  const reason = `Its work conflicts with ${branch} in ${named(paths)}. It has been sent back for that once already. The work is kept on the branch ${kept}, in ${path}.`;
  return { is: "conflict", checks: [], reason };
}

/** Notes that an agent merged the user's branch in. Without that parent, the user would meet the conflicts again. */
export async function noteMergedIn(
  { attempt: { place, molecule }, worktree }: Candidate,
  { base }: Work,
): Promise<void> {
  if (!(await worktree.git.ask(["rev-list", "--merges", "--max-count=1", `${base}..HEAD`]))) return;
  const theirs = await place.repository.baseCommit(baseNames(molecule));
  const common = theirs && (await worktree.git.ask(["merge-base", "HEAD", theirs]));
  if (common && !(await place.repository.git.contains(base, common))) worktree.note({ mergedIn: common });
}
