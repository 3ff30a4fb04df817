import type { Verification } from "../core/policy/checks.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import { explainFileError } from "../system/files.ts";
import { maskFor } from "../system/secrets.ts";
import { judged } from "./checks.ts";
import { Landing, type LandingRequest } from "./land.ts";
import type { StepWorkspace } from "./step-workspace.ts";

const EMPTY_REPOSITORY = /'(.+?)\/?' does not have a commit checked out/;

/** Checks a step's work and, with isolation, puts it on the branch. After a crash at any point it can be repeated. */
export async function verify(bench: StepWorkspace, request: LandingRequest): Promise<Verification> {
  const { worktree, branch, watch, where } = bench;
  let verification: Verification;
  try {
    verification =
      worktree && branch ? await new Landing(bench, worktree, branch, request).verify() : judged(await bench.check());
  } catch (thrown) {
    verification = watch.signal?.aborted ? { is: "interrupted", checks: [] } : fromError(thrown);
  }
  if (watch.signal?.aborted && !(verification.is === "passed" && verification.landed))
    return { is: "interrupted", checks: [] };
  if (!("reason" in verification)) return verification;
  return { ...verification, reason: headWithin(maskFor(where.env)(verification.reason), LIMITS.reasonBytes) };
}

/** Red where an agent can mend it, and otherwise held for a person. */
function fromError(thrown: unknown): Verification {
  const error = explainFileError(thrown);
  if (!(error instanceof ConvoyError)) throw error;
  const nested = EMPTY_REPOSITORY.exec(error.message)?.[1];
  if (nested)
    return {
      is: "red",
      checks: [],
      reason: `${nested} is a git repository of its own, so none of its files would be committed. Remove ${nested}/.git.`,
    };
  if (error.code === "command_failed") return { is: "red", checks: [], reason: error.message };
  return { is: "held", checks: [], reason: error.message, hint: error.hint.replace(/\.$/, "") };
}
