import { isDeepStrictEqual } from "node:util";
import type { GitFacts, UncommittedFile } from "../core/model/caller.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { githubSteps, needsMetAt } from "../core/model/readiness.ts";
import type { Step } from "../core/model/step.ts";
import { isLog } from "../core/pending/uncommitted.ts";
import { guardsShipping } from "../core/policy/approvals.ts";
import { isIsolated } from "../core/policy/checks.ts";
import { someOf } from "../core/text/wording.ts";
import { concludeGithub, type GithubReport, subjectOf, turnsBefore } from "../core/transitions/github.ts";
import { askGithub } from "../forge/gates.ts";
import { GithubError } from "../forge/gh.ts";
import { type Context, factsIn } from "./context.ts";
import { change } from "./transaction.ts";

/** Asks gh about each unblocked GitHub step, and closes or fails it. True if anything was written. */
export async function checkGithubSteps(context: Context, molecule: Molecule): Promise<boolean> {
  let wrote = false;
  for (const step of githubSteps(molecule)) {
    const { git } = factsIn(context)();
    const subject = subjectOf(molecule, step, git);
    if (!subject) context.warn(`${step.key} is left to a host that has the work of ${molecule.id}.`);
    if (!step.bead.await || !subject) continue;
    const answer = await askGithub(step.bead.await, subject, git, {
      cwd: context.workspace.checkout,
      env: context.env,
    }).catch((error: unknown): GithubReport => {
      if (!(error instanceof GithubError)) throw error;
      context.warn(
        `Cannot ask GitHub about ${step.key}: ${error.message} It goes on waiting. To override it: convoy skip ${step.id} --reason "<why>"`,
      );
      return { state: "pending", text: `GitHub could not be asked: ${error.message}` };
    });
    const left = answer.state === "passed" && subject.commits.length > 0 ? uncommittedWork(molecule, step, git) : [];
    const text = `The work before it is not all committed, so GitHub has not seen ${someOf(left)}. Commit and push that, or put it back.`;
    const report: GithubReport = left.length > 0 ? { state: "pending", isAmiss: true, text } : answer;
    if (report.isAmiss) context.warn(`${step.key} goes on waiting. ${report.text}`);
    if (concludeGithub({ ...molecule, now: Date.now() }, step, report).length === 0) continue;

    // gh was asked outside the lock. A rework or a commit meanwhile would make its answer one about earlier work.
    await change(context, { mol: molecule.id }, (current) => {
      const same = githubSteps(current).find(
        (each) => each.id === step.id && isDeepStrictEqual(subjectOf(current, each, factsIn(context)().git), subject),
      );
      return { writes: same ? concludeGithub(current, same, report, subject.commits[0]) : [] };
    });
    wrote = true;
  }
  return wrote;
}

/** What an agent step before the gate left uncommitted, and any later edit that a step after it would ship. */
function uncommittedWork(molecule: Molecule, step: Step, git: GitFacts): string[] {
  if (isIsolated(molecule)) return [];
  const turns = turnsBefore(molecule, step);
  const editsFrom = guardsShipping(molecule, step) ? needsMetAt(molecule, step) : Number.POSITIVE_INFINITY;
  const isWork = ({ path, isTracked, writtenAt }: UncommittedFile): boolean =>
    !isLog(path) &&
    ((isTracked && writtenAt > editsFrom) || turns.some(({ from, to }) => writtenAt >= from && writtenAt <= to));
  return git.uncommitted().flatMap((file) => (isWork(file) ? file.path : []));
}
