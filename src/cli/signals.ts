import { EXIT_CODES } from "../core/errors.ts";

let windDown: (() => void) | undefined;

/** Exiting is safe at any point: a bd that is writing finishes by itself, and the lock waits for it. */
export function exitOnSignals(): void {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => {
      const first = windDown;
      windDown = undefined;
      if (first) first();
      else process.exit(EXIT_CODES.interrupted);
    });
  }
}

/** For a verb with something to undo: the first signal aborts this, and only a second exits. */
export function firstSignal(): AbortSignal {
  const controller = new AbortController();
  windDown = () => controller.abort();
  return controller.signal;
}
