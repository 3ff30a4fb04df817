import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Molecule } from "../core/model/molecule.ts";
import { githubSteps } from "../core/model/readiness.ts";
import type { Step } from "../core/model/step.ts";
import { someOf } from "../core/text/wording.ts";
import { concludeGithub, type GithubReport, subjectOf, turnsBefore } from "../core/transitions/github.ts";
import { askGithub } from "../forge/gates.ts";
import { GithubError } from "../forge/gh.ts";
import { uncommittedFiles } from "../git/git.ts";
import { changedAt } from "../system/files.ts";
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
    const left =
      answer.state === "passed" && subject.commits.length > 0 ? await uncommittedWork(context, molecule, step) : [];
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

async function uncommittedWork(
  { workspace: { gitTop }, env }: Context,
  molecule: Molecule,
  step: Step,
): Promise<string[]> {
  const turns = turnsBefore(molecule, step);
  if (!gitTop || turns.length === 0) return [];
  return (await uncommittedFiles(gitTop, env)).filter((path) => {
    const at = changedAt(join(gitTop, path));
    return turns.some(({ from, to }) => at >= from && at <= to);
  });
}
