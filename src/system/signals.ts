import { EXIT_CODES } from "../core/text/errors.ts";

/** Time to give steps back, once every process is dead. */
const RELEASE_GRACE_MS = 1500;

const exit = (): never => process.exit(EXIT_CODES.interrupted);
const responses: (() => void)[] = [];

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
const respond = (): void => (responses.shift() ?? exit)();

/** Exiting is safe at any point: a bd that is writing finishes by itself, and the lock waits for it. */
export function exitOnSignals(): void {
  for (const signal of SIGNALS) process.on(signal, respond);
}

/** No handler runs while a call blocks, as on a pipe. So for that long, a signal ends the process by itself. */
export function whileBlocked<T>(call: () => T): T {
  const handled = SIGNALS.filter((signal) => process.listeners(signal).includes(respond));
  for (const signal of handled) process.off(signal, respond);
  try {
    return call();
  } finally {
    for (const signal of handled) process.on(signal, respond);
  }
}

/** For a program that has the terminal. It has its own meaning for Ctrl+C, and ends by itself if the terminal goes. */
export async function leavingInterruptsToChild<T>(run: () => Promise<T>): Promise<T> {
  const ignore = (): void => {};
  const signals = ["SIGINT", "SIGHUP"] as const;
  for (const signal of signals) process.on(signal, ignore).off(signal, respond);
  try {
    return await run();
  } finally {
    for (const signal of signals) process.on(signal, respond).off(signal, ignore);
  }
}

/** For a verb with something to undo. The first signal aborts the result, and a second calls `kill` and exits. */
export function firstSignal(kill?: () => void): AbortSignal {
  const controller = new AbortController();
  responses.push(() => controller.abort());
  if (kill) {
    responses.push(() => {
      kill();
      setTimeout(exit, RELEASE_GRACE_MS);
    });
  }
  return controller.signal;
}

/** Call this once nothing is left to undo. */
export function exitOnNextSignal(): void {
  responses.length = 0;
}
