import { isReadonly } from "../core/model/step-settings.ts";
import { red, type Verification } from "../core/policy/checks.ts";
import { advice } from "../core/text/hint.ts";
import { shellWord } from "../core/text/wording.ts";
import { changedPaths, nestedWorkIn, outOfScope, secretsIn } from "../git/inspection.ts";
import { headRef } from "../git/repository.ts";
import type { Work } from "../git/worktree-files.ts";
import type { Candidate } from "./attempt.ts";
import { sendBackConflict } from "./land.ts";
import type { OpenPhase } from "./workspace/phase.ts";

/** Whatever is wrong with a step's work before any check has run. */
export async function objectionTo(candidate: Candidate, phase: OpenPhase): Promise<Verification | undefined> {
  const { attempt, worktree } = candidate;
  const { step, context } = attempt;
  const { work } = phase;
  const bypass = await branchBypassed(candidate, work);
  if (bypass) return bypass;
  // Interrupted checks and an emptied conflict are reported once, and then left to the agent's judgement.
  if (worktree.notes.checking) worktree.note({ checking: undefined });
  switch (phase.is) {
    case "checksCut":
      return red(
        `Its checks were cut short, and these have changed since they began: ${changedPaths(phase.since)}. Undo what the checks did there.`,
      );
    case "conflicted":
      return sendBackConflict(candidate, work);
    case "emptied":
      worktree.note({ conflict: undefined });
      return red(
        `Since its conflict, none of its work is left. If that is not meant, it is in the commit ${phase.conflict.own}.`,
      );
    case "unchecked": {
      const fault =
        outOfScope(step, worktree, work) ??
        (await nestedWorkIn(worktree, work, context.env)) ??
        (await secretsIn(worktree, work));
      if (fault && isReadonly(step)) await worktree.moveTo(work.base, work.base);
      return fault ? red(fault) : undefined;
    }
  }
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
  if (!(await worktree.madeAnyOf(base, work.base))) return undefined;
  const reason = `Its agent put commits on ${branch} itself, so they were never checked.`;
  return { is: "held", checks: [], reason, hint: advice`Take them off, as with ${undo}` };
}
