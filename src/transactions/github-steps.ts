import type { Molecule } from "../core/model/molecule.ts";
import { githubSteps } from "../core/model/readiness.ts";
import { messageOf } from "../core/text/errors.ts";
import { concludeGithub, type GithubReport, runsCountFrom } from "../core/transitions/github.ts";
import type { Context } from "./context.ts";
import { askGithub, GithubUnavailable } from "./gh.ts";
import { change } from "./transaction.ts";

/** Asks gh about each unblocked GitHub step, and closes or fails it. True if anything was written. */
export async function checkGithubSteps(context: Context, molecule: Molecule): Promise<boolean> {
  let wrote = false;
  for (const step of githubSteps(molecule)) {
    if (!step.bead.await) continue;
    const from = runsCountFrom(molecule, step);
    const report = await askGithub(step.bead.await, from, { cwd: context.workspace.checkout, env: context.env }).catch(
      (error: unknown): GithubReport => {
        if (!(error instanceof GithubUnavailable)) throw error;
        context.warn(
          `Cannot ask GitHub about ${step.key}: ${messageOf(error)}. It goes on waiting. To override it: convoy skip ${step.id} --reason "<why>"`,
        );
        return { state: "pending", text: `GitHub could not be asked: ${messageOf(error)}.` };
      },
    );
    if (concludeGithub({ ...molecule, now: Date.now() }, step, report).length === 0) continue;

    // gh was asked outside the lock. A rework meanwhile would make its answer one about earlier work.
    await change(context, { mol: molecule.id }, (current) => {
      const same = githubSteps(current).find((each) => each.id === step.id && runsCountFrom(current, each) === from);
      return { writes: same ? concludeGithub(current, same, report) : [] };
    });
    wrote = true;
  }
  return wrote;
}
