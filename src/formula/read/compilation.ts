import { ConvoyError } from "../../core/text/errors.ts";
import type { Budget } from "../syntax/budget.ts";
import type { Loader } from "../syntax/loader.ts";
import type { Place, ProblemReport } from "../syntax/problems.ts";

export interface Compilation {
  report: ProblemReport;
  budget: Budget;
  loader: Loader;
  /** The values passed with --var. */
  given: ReadonlyMap<string, string>;
  /** Another tool's limit that convoy cannot keep is dropped with a warning. */
  lossy?: boolean;
}

/** Runs `load`. If the loader refuses, it reports the cause and returns undefined. */
export function attemptLoad<T>({ report }: Compilation, place: Place, load: () => T): T | undefined {
  try {
    return load();
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    report.error(place, error.message, String(error.hint));
    return undefined;
  }
}
