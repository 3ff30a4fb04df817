import { ConvoyError } from "../../core/text/errors.ts";
import {
  checkFound,
  checkOpenPoints,
  checkQuestion,
  checkReason,
  checkResult,
  LIMITS,
} from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import { submitReport, type WorkerIdentity, type WorkerReport, workerIn } from "../../project/worker-files.ts";
import { stateFolder } from "../../store/local/folders.ts";
import { statIfPresent } from "../../system/files.ts";
import { type Mask, maskFor } from "../../system/secrets.ts";
import type { Surroundings } from "../../transactions/context.ts";

export type StepWorker = WorkerIdentity & Required<Pick<WorkerIdentity, "step">> & { mask: Mask };

export interface Submitted {
  mol: string;
  state: "submitted";
  step: StepWorker["step"];
  outcome: WorkerReport["outcome"];
  hint: string;
}

/** The calling worker, if the caller is a run's worker and `name` is its own step. */
export function reporterOf({ env, workspace }: Surroundings, name: string | undefined): StepWorker | undefined {
  const worker = workerIn(env);
  if (worker?.role !== "step" || !worker.step) return undefined;
  const { step } = worker;
  // A submodule or an outside folder counts as another workspace only if it has a store.
  const isAnother =
    workspace.root !== worker.workspace && (workspace.beadsFolder ?? statIfPresent(stateFolder(workspace.root)));
  const isOwn = name === step.id || ((name ?? step.key) === step.key && !isAnother);
  return isOwn ? { ...worker, step, mask: maskFor(env) } : undefined;
}

/** A worker's report never touches the store, so that it can be made from a sandbox. Its run finishes the step. */
export function submit(
  { folder, mol, step, mask, hasTracker }: StepWorker,
  { outcome, text, open, found }: WorkerReport,
): Submitted {
  const report = { outcome, text: mask(text), open: open?.map(mask), found: found?.map(mask) };
  checkOpenPoints(report.open);
  checkFound(report.found, hasTracker === true);
  ({ done: checkResult, fail: checkReason, ask: checkQuestion })[report.outcome](report.text, LIMITS.reportBytes);
  const first = submitReport(folder, report);
  const hint = "Your work on this step is over. End your turn now, and change nothing more.";
  if (first.outcome !== report.outcome || first.text !== report.text) {
    const message = `You have already reported on ${step.key}, with ${first.outcome} "${excerpt(first.text)}". That report stands.`;
    throw new ConvoyError("already_closed", message, hint);
  }
  return { mol, state: "submitted", step, outcome: report.outcome, hint };
}
