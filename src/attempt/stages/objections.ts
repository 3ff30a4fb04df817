import { isReadonly } from "../../core/model/step-settings.ts";
import { alarmReason, isCleared } from "../../core/policy/alarms.ts";
import { red, type Verification } from "../../core/policy/checks.ts";
import { digest } from "../../core/text/digest.ts";
import { advice } from "../../core/text/hint.ts";
import { shellWord } from "../../core/text/wording.ts";
import { foreignChangesIn } from "../../git/inspection/foreign.ts";
import { changedPaths, largeFilesIn, linksOutOf, nestedWorkIn, outOfScope } from "../../git/inspection/inspection.ts";
import { headRef } from "../../git/repository.ts";
import type { Work } from "../../git/worktree/files.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import type { OpenPhase } from "../workspace/phase.ts";
import { alarmIn } from "./alarm.ts";
import type { Candidate } from "./attempt.ts";
import { workElsewhere } from "./elsewhere.ts";
import { sendBackConflict } from "./land.ts";

/** Whatever is wrong with a step's work before any check has run. */
export async function objectionTo(candidate: Candidate, phase: OpenPhase): Promise<Verification | undefined> {
  const { worktree } = candidate;
  const { work } = phase;
  const bypass = await branchBypassed(candidate, work);
  if (bypass) return bypass;
  // Interrupted checks and an emptied conflict are reported once, and then left to the agent's judgement.
  if (worktree.notes.checking) worktree.note({ checking: undefined });
  switch (phase.is) {
    case "checksCut":
      return checksWereCut(phase.since);
    case "conflicted":
      return sendBackConflict(candidate, work);
    case "emptied":
      worktree.note({ conflict: undefined });
      return red(
        `Since its conflict, none of its work is left. If that is not meant, it is in the commit ${phase.conflict.own}.`,
      );
    case "unchecked":
      return faultIn(candidate, work);
  }
}

export const checksWereCut = (since: Work): Verification =>
  red(
    `Its checks were cut short, and these have changed since they began: ${changedPaths(since)}. Undo what the checks did there.`,
  );

export async function faultIn(candidate: Candidate, work: Work): Promise<Verification | undefined> {
  const { attempt, worktree, result } = candidate;
  const { molecule, step, context } = attempt;
  const astray = [await takeOutForeign(worktree, work), await workElsewhere(candidate, work)]
    .filter(Boolean)
    .join("\n");
  if (astray) return red(astray);
  if (work.changes.length === 0 && worktree.notes.lostResult === digest(result))
    return red(
      `Its worktree was lost with the work of that result. Do the step again in ${worktree.place.cwd}, or report why nothing is needed.`,
    );
  const fault =
    outOfScope(step, worktree, work) ??
    (await nestedWorkIn(worktree, work, context.env)) ??
    linksOutOf(worktree, work) ??
    (await largeFilesIn(worktree, work));
  if (fault && isReadonly(step) && work.changes.length > 0) {
    const ref = await worktree.setAside(work.tree, `What ${step.key} changed`);
    await worktree.moveTo(work.base, work.base);
    return red(`${fault} Those changes were put back, and are kept at ${ref}.`);
  }
  if (fault) return red(fault);
  const alarm = await alarmIn(candidate, work);
  return alarm && !isCleared(molecule, step, alarm)
    ? { is: "red", checks: [], reason: alarmReason(alarm), alarm }
    : undefined;
}

async function takeOutForeign(worktree: Worktree, work: Work): Promise<string | undefined> {
  const changes = await foreignChangesIn(worktree, work);
  if (changes.length === 0) return undefined;
  const ref = await worktree.setAside(work.tree, "With work that was not its own");
  await worktree.moveTo(await worktree.files.without(work, changes));
  return `Its files held work of another's, from a stash, another branch or an unfinished step: ${changedPaths({ ...work, changes })}. That was taken out, and is kept at ${ref}. Make sure that your own work is whole.`;
}

/** Commits that an agent put on the convoy's branch itself were never checked, and only a person can take them off. */
async function branchBypassed({ worktree, branch }: Candidate, work: Work): Promise<Verification | undefined> {
  const { base = work.base } = worktree.notes;
  const undo = `git branch -f ${shellWord(branch)} ${base}`;
  if ((await worktree.git.ask(["symbolic-ref", "--quiet", "HEAD"])) === headRef(branch)) {
    const reason = `Its agent switched to ${branch} itself, so any commits that it made there were never checked.`;
    const hint = advice`git -C ${shellWord(worktree.place.path)} switch -C ${worktree.place.branch}, and to take them off: ${undo}`;
    return { is: "held", checks: [], reason, hint };
  }
  const since = base === work.base ? [] : await worktree.git.lines(["rev-list", `${base}..${work.base}`]);
  const own = since.length > 0 ? await worktree.ownCommits() : new Set<string>();
  if (!since.some((commit) => own.has(commit))) return undefined;
  const reason = `Its agent put commits on ${branch} itself, so they were never checked.`;
  return { is: "held", checks: [], reason, hint: advice`Take them off, as with ${undo}` };
}
