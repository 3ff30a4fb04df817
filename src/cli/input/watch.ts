import type { Watch } from "../../attempt/workspace/command.ts";
import { once } from "../../core/text/values.ts";
import { isTerminal, showOutput } from "../../present/output.ts";
import { firstSignal } from "../../system/signals.ts";

/** For `setup` and checks. Only a terminal gets their output, since an agent finds what matters in the answer. */
export function watchedOnTerminal(): Watch {
  const watch = { onOutput: isTerminal("stderr") ? showOutput : undefined };
  // The signal is taken on first use, so that Ctrl+C exits at once until there is something to clean up.
  return Object.defineProperty(watch, "signal", { enumerable: true, get: once(firstSignal) });
}
