import { setTimeout as sleep } from "node:timers/promises";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Write } from "../../core/model/write.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { ConvoyError, messageOf } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { type RunClaim, takeRoot } from "../../core/transitions/supervise.ts";
import { durationFrom } from "../../project/config/config.ts";
import type { Leases } from "../../store/port.ts";
import { processRef } from "../../system/processes/liveness.ts";
import { Stopwatch } from "../../system/stopwatch.ts";
import type { Context } from "../../transactions/context.ts";
import { Watchdog } from "./watchdog.ts";

const SHORTEST_MS = 10_000;
const RETRY_MS = 1000;
/** Fractions of the lease. The times to stop and to kill count from the start of the last successful renewal. */
const SHARE = { betweenRenewals: 1 / 6, oneRenewal: 1 / 3, untilStop: 3 / 4, untilKill: 7 / 8 };

export function leaseLengthIn(env: NodeJS.ProcessEnv): number {
  const ms = durationFrom(env, "CONVOY_LEASE", "2m");
  if (ms >= SHORTEST_MS) return ms;
  const message = `CONVOY_LEASE is ${formatDuration(ms)}, which leaves a run no time to renew it.`;
  throw new ConvoyError("bad_config", message, `Give ${formatDuration(SHORTEST_MS)} or more.`);
}

/** A run's hold on its convoys. On a store that other hosts share, it lasts only while the run renews it. */
export class RunLease {
  /** Undefined where the hold has no end. */
  #lengthMs: number | undefined;
  /** One stopwatch serves for all convoys, because one that is taken later gets a lease that ends later. */
  #sinceRenewal = new Stopwatch();
  #trouble = "";
  #renewing: Promise<void> | undefined;
  readonly #ended = new AbortController();

  constructor(
    private readonly context: Context,
    readonly run: string,
    private readonly options: RunOptions,
  ) {}

  /** Call before the run takes a convoy. */
  async begin(): Promise<void> {
    const leases = await this.context.store.leases();
    if (!leases) return;
    this.#lengthMs = leaseLengthIn(this.context.env);
    this.#sinceRenewal = new Stopwatch();
    this.#renewing = this.#keepRenewing(leases, this.#lengthMs);
  }

  take(molecule: Molecule): Write[] {
    const taker = {
      id: this.run,
      process: processRef(process.pid),
      ...runMarks(this.options),
      leaseMs: this.#lengthMs,
    };
    return takeRoot(molecule, taker);
  }

  /** Turns false some time before another host may take the convoys, so that the workers have time to end. */
  get isHeld(): boolean {
    return this.#lengthMs === undefined || this.#sinceRenewal.elapsedMs < this.#lengthMs * SHARE.untilStop;
  }

  requireHeld(): void {
    if (this.isHeld) return;
    const message = `${this.run} could not renew its lease, and starts no worker until it has. ${this.#trouble}`;
    throw new ConvoyError("store_unavailable", message.trim(), command("doctor"));
  }

  async end(): Promise<void> {
    this.#ended.abort();
    await this.#renewing;
  }

  async #keepRenewing(leases: Leases, lengthMs: number): Promise<void> {
    const { signal } = this.#ended;
    const watchdog = await Watchdog.start(this.context.workspace, this.run);
    for (let pauseMs = lengthMs * SHARE.betweenRenewals; ; ) {
      watchdog.allow(lengthMs * SHARE.untilKill - this.#sinceRenewal.elapsedMs);
      if (!(await sleep(pauseMs, true, { signal }).catch(() => false))) return watchdog.dismiss();
      const sinceAsking = new Stopwatch();
      try {
        await leases.renew(this.run, lengthMs, lengthMs * SHARE.oneRenewal);
        this.#sinceRenewal = sinceAsking;
        this.#trouble = "";
        pauseMs = lengthMs * SHARE.betweenRenewals;
      } catch (error) {
        this.#trouble = messageOf(error);
        pauseMs = RETRY_MS;
      }
    }
  }
}

function runMarks({
  open,
  budgetUsd,
  asks,
  settings: { agent, model, allow },
}: RunOptions): Pick<RunClaim, "open" | "hasFlags" | "asks"> {
  return { open, asks, hasFlags: asks || (agent ?? model ?? allow ?? budgetUsd) !== undefined };
}
