import type { Resolved } from "../../core/settings/settings.ts";
import { formatDuration, timeoutMsOf } from "../../core/text/duration.ts";
import { durationFrom } from "../../project/config/config.ts";
import { awakeMs } from "../../system/awake.ts";
import type { Transcript } from "../transcript.ts";
import type { Stop } from "./ending.ts";
import type { Assignment } from "./enforcement.ts";

/** How long an agent that has reported may take to exit after its final event. */
const AFTER_FINAL_MS = 5000;

export function timeoutsIn(
  env: NodeJS.ProcessEnv,
  hasStream: boolean,
): Record<"silenceMs" | "graceMs" | "askMs" | "judgeMs", number> {
  return {
    askMs: durationFrom(env, "CONVOY_ASK_TIMEOUT", "10m"),
    judgeMs: durationFrom(env, "CONVOY_JUDGE_TIMEOUT", "60s"),
    silenceMs: durationFrom(env, "CONVOY_SILENCE_TIMEOUT", "10m"),
    // A model writes a last message after its report, and its cost comes only with that.
    graceMs: durationFrom(env, "CONVOY_EXIT_GRACE", hasStream ? "30s" : "10s"),
  };
}

/** The timeouts after which an agent is stopped. */
export class Deadlines {
  readonly timeoutMs: number;
  readonly #silenceMs: number;
  readonly #graceMs: number;
  #isRedundant = false;
  #renewedAt = 0;
  #heardAt = 0;
  #overAt: number | undefined;
  #waits = 0;
  #waitingSince = 0;

  constructor({ settings, assignment, env }: { settings: Resolved; assignment: Assignment; env: NodeJS.ProcessEnv }) {
    const hasStream = assignment.agent.adapter.read !== undefined;
    const { silenceMs, graceMs } = timeoutsIn(env, hasStream);
    this.timeoutMs = timeoutMsOf(settings.timeout);
    this.#silenceMs = hasStream ? silenceMs : Number.POSITIVE_INFINITY;
    this.#graceMs = graceMs;
  }

  /** Restarts the timeout: at the start, and after each step for an agent with a whole convoy. */
  renew(): void {
    this.#renewedAt = awakeMs();
    this.heard();
  }

  /** A run sets this while the store shows nothing left for the agent to do. */
  setRedundant(isRedundant: boolean): void {
    this.#isRedundant = isRedundant;
  }

  heard(): void {
    this.#heardAt = awakeMs();
  }

  /** The clock stands still for as long as any request waits for its answer. */
  async pausedFor<T>(answer: Promise<T>): Promise<T> {
    if (this.#waits++ === 0) this.#waitingSince = awakeMs();
    try {
      return await answer;
    } finally {
      if (--this.#waits === 0) this.#renewedAt += awakeMs() - this.#waitingSince;
      this.heard();
    }
  }

  passed(transcript: Transcript, hasReported: boolean): Stop | undefined {
    const now = awakeMs();
    this.#overAt = hasReported || this.#isRedundant ? (this.#overAt ?? now) : undefined;
    const silentMs = now - this.#heardAt;
    if (
      now - (this.#overAt ?? now) >= this.#graceMs ||
      (transcript.isOver && silentMs >= (hasReported ? Math.min(AFTER_FINAL_MS, this.#graceMs) : this.#graceMs))
    ) {
      return { why: "over", text: "did not exit" };
    }
    if (this.#waits > 0) return undefined;
    if (now - this.#renewedAt >= this.timeoutMs)
      return { why: "timeout", text: `timed out after ${formatDuration(this.timeoutMs)}` };
    if (silentMs < this.#silenceMs || transcript.inTool) return undefined;
    return { why: "silence", text: `timed out after ${formatDuration(this.#silenceMs)} without an event` };
  }
}
