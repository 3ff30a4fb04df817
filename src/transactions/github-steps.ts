import { isDeepStrictEqual } from "node:util";
import type { Molecule } from "../core/model/molecule.ts";
import { githubSteps } from "../core/model/readiness.ts";
import { messageOf } from "../core/text/errors.ts";
import { concludeGithub, type GithubReport, subjectOf } from "../core/transitions/github.ts";
import type { Context } from "./context.ts";
import { factsIn } from "./context.ts";
import { askGithub, GithubUnavailable } from "./gh.ts";
import { change } from "./transaction.ts";

/** Asks gh about each unblocked GitHub step, and closes or fails it. True if anything was written. */
export async function checkGithubSteps(context: Context, molecule: Molecule): Promise<boolean> {
  let wrote = false;
  for (const step of githubSteps(molecule)) {
    const { git } = factsIn(context)();
    const subject = subjectOf(molecule, step, git);
    if (!subject) context.warn(`${step.key} is left to a host that has the work of ${molecule.id}.`);
    if (!step.bead.await || !subject) continue;
    const report = await askGithub(step.bead.await, subject, git, {
      cwd: context.workspace.checkout,
      env: context.env,
    }).catch((error: unknown): GithubReport => {
      if (!(error instanceof GithubUnavailable)) throw error;
      context.warn(
        `Cannot ask GitHub about ${step.key}: ${messageOf(error)}. It goes on waiting. To override it: convoy skip ${step.id} --reason "<why>"`,
      );
      return { state: "pending", text: `GitHub could not be asked: ${messageOf(error)}.` };
    });
    if (report.isAmiss) context.warn(`${step.key} goes on waiting. ${report.text}`);
    if (concludeGithub({ ...molecule, now: Date.now() }, step, report).length === 0) continue;

    // gh was asked outside the lock. A rework or a commit meanwhile would make its answer one about earlier work.
    await change(context, { mol: molecule.id }, (current) => {
      const same = githubSteps(current).find(
        (each) => each.id === step.id && isDeepStrictEqual(subjectOf(current, each, factsIn(context)().git), subject),
      );
      return { writes: same ? concludeGithub(current, same, report) : [] };
    });
    wrote = true;
  }
  return wrote;
}
