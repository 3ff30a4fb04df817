import type { Bead } from "../model/bead.ts";
import type { Marks } from "../model/records.ts";
import { isoTime } from "../text/duration.ts";
import { headWithin, LIMITS } from "../text/limits.ts";
import type { Setback } from "./checks.ts";

/** How the work of an attempt ended. Only `failed` costs an attempt. */
export type Ending =
  | { is: "done"; result: string; open?: string[]; found?: string[] }
  | { is: "asked"; question: string }
  /** `code` is a command's exit code. */
  | { is: "failed"; reason: string; code?: number }
  | Setback;

export interface Retries {
  mostAttempts: number;
  retryDelayMs: number;
}

/** Who repairs work that did not pass. This is the only difference between `done`, `exec` and `run`. */
export type AttemptPolicy =
  /** For `done`. The holder keeps the step, and mends the work. */
  | { repair: "holder" }
  /** For `exec`. The step fails, since its command would do the same again. `wasHeld`: the caller had claimed it. */
  | { repair: "person"; wasHeld: boolean }
  /** The step is given back, and the run makes another attempt if one is left. */
  | ({ repair: "run" } & Retries);

export const BY_HOLDER: AttemptPolicy = { repair: "holder" };

/** Outside a run, someone waits for the answer, and may be editing the files meanwhile. */
export const isAttended = (policy: AttemptPolicy): boolean => policy.repair !== "run";

export interface Counted {
  /** A rate limit that cannot be waited out becomes a reason to park. */
  ending: Ending;
  attempts: Marks["attempts"];
  /** When the next attempt may start, if one is due. */
  notBefore?: number;
}

const MOST_LIMIT_WAITS = 10;
/** Long enough to wait out a weekly limit. */
const LONGEST_WAIT_MS = 8 * 86_400_000;
const LONGEST_BACKOFF_MS = 15 * 60_000;
/** Clocks differ, and a request in the very second of a reset is refused again. */
const RESET_MARGIN_MS = 500;

function backoff(firstMs: number, doublings: number): number {
  return Math.min(firstMs * 2 ** doublings, Math.max(firstMs, LONGEST_BACKOFF_MS));
}

const pause = (now: number, end: number) => ({ pausedAt: isoTime(now), notBefore: isoTime(end) });

/** When a pause ends, or 0. One that begins in the future is over, since the clock has been set back. */
export function pauseEnd(attempts: Marks["attempts"], now: number): number {
  const { notBefore = "", pausedAt = "" } = attempts ?? {};
  return Date.parse(pausedAt) > now + RESET_MARGIN_MS ? 0 : Date.parse(notBefore) || 0;
}

/** Updates a run's attempt count and next start time, for an ending that leaves the work undone. */
export function countAttempt(bead: Bead, ending: Ending, worker: string, retries: Retries, now: number): Counted {
  const { mostAttempts, retryDelayMs } = retries;
  const { used = 0, limit } = bead.marks.attempts ?? {};
  if (ending.is === "failed") {
    if (used + 1 >= mostAttempts) return { ending, attempts: { used: used + 1 } };
    const notBefore = now + backoff(retryDelayMs, used);
    return { ending, notBefore, attempts: { used: used + 1, ...pause(now, notBefore) } };
  }
  if (ending.is !== "limited") return { ending, attempts: used > 0 ? { used } : undefined };

  const { agent = worker, until } = ending;
  const waits = limit?.waits ?? 0;
  const parked = (why: string): Counted => ({
    ending: { is: "parked", cause: "limit", reason: headWithin(`${why} ${ending.reason}`, LIMITS.reasonBytes) },
    attempts: { used },
  });
  if (until - now > LONGEST_WAIT_MS)
    return parked(`${agent} is at a limit until ${isoTime(until)}, which is too long to wait.`);
  if (waits >= MOST_LIMIT_WAITS) return parked(`${agent} is still at its limit after ${waits} waits in a row.`);
  // A reset can come later than it was announced.
  const notBefore = until > now ? until + RESET_MARGIN_MS : now + backoff(retryDelayMs, waits);
  return { ending, notBefore, attempts: { used, ...pause(now, notBefore), limit: { agent, waits: waits + 1 } } };
}
