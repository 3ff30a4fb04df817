import { closeSync, existsSync, futimesSync, mkdirSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { ifPresent } from "../files.ts";
import { processRef } from "../processes/liveness.ts";
import { randomId } from "../random.ts";
import { clearIfAbandoned, type LockTicket, STALE_MS, type TicketRecord, ticketsIn } from "./lock-queue.ts";

const LIVENESS_CHECK_MS = 50;

/**
 * A first-come lock between processes, made of one ticket file each. To enter, the first in line marks its ticket
 * as holding and then looks for another so marked. Of two who do that at once, at least one sees the other.
 * A lock file that others remove when it looks stale would be taken from a paused owner, and by two at a time.
 */
export class Lock {
  readonly #folder: string;
  readonly #name = `${String(Date.now()).padStart(15, "0")}-${process.pid}-${randomId(8)}`;
  readonly #owner = processRef(process.pid);
  readonly #heartbeat: NodeJS.Timeout;
  #descriptor: number | undefined;
  #hasChild = false;

  /** Gives up once the same process has been in the way for `patienceMs`. */
  static async acquire(folder: string, patienceMs: number, signal?: AbortSignal): Promise<Lock> {
    mkdirSync(folder, { recursive: true });
    const lock = new Lock(folder);
    try {
      await lock.#waitForTurn(patienceMs, signal);
      return lock;
    } catch (error) {
      lock.release();
      throw error;
    }
  }

  static async holding<T>(
    folder: string,
    patienceMs: number,
    use: (lock: Lock) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const lock = await Lock.acquire(folder, patienceMs, signal);
    try {
      return await use(lock);
    } finally {
      lock.release();
    }
  }

  private constructor(folder: string) {
    this.#folder = folder;
    this.#heartbeat = setInterval(() => this.#touch(), STALE_MS / 10).unref();
    process.setMaxListeners(0).on("exit", this.#onExit);
  }

  async #waitForTurn(patienceMs: number, signal?: AbortSignal): Promise<void> {
    let watched = { name: "", since: 0, checked: 0 };
    for (;;) {
      signal?.throwIfAborted();
      const ahead = this.#tryToEnter();
      const [first] = ahead;
      if (!first) return;
      const now = performance.now();
      if (first.name !== watched.name) watched = { name: first.name, since: now, checked: -Infinity };
      if (now - watched.checked >= LIVENESS_CHECK_MS) {
        watched.checked = now;
        const status = clearIfAbandoned(first);
        if (!status) watched.checked = -Infinity;
        else if (now - watched.since > patienceMs) throw lockedOut(status.record, patienceMs);
      }
      await sleep(Math.min(40, ahead.length * (1 + (now - watched.since) / 50)));
    }
  }

  /** The tickets in the way, a holder's first. None means that the lock is ours. */
  #tryToEnter(): LockTicket[] {
    // Ours is gone if it went stale while this process was paused.
    if (!existsSync(this.#path("wait"))) this.#enqueue();
    const others = (): LockTicket[] => ticketsIn(this.#folder).filter(({ name }) => name !== this.#name);
    const ahead = others().filter(({ name, holding }) => holding || name < this.#name);
    if (ahead.length > 0) return ahead.sort((a, b) => Number(b.holding) - Number(a.holding));

    if (!this.#move("wait", "hold")) return this.#tryToEnter();
    const rivals = others().filter(({ holding }) => holding);
    if (rivals.length > 0) this.#move("hold", "wait");
    return rivals;
  }

  #enqueue(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
    // Under another name until it says whose it is.
    this.#descriptor = openSync(this.#path("new"), "a");
    this.#append({ owner: this.#owner });
    this.#move("new", "wait");
  }

  get ticket(): string {
    return this.#name;
  }

  /** The tickets of those who wait behind this one. */
  queued(): string[] {
    return ticketsIn(this.#folder).flatMap(({ name }) => (name === this.#name ? [] : name));
  }

  /** Call before each write: a lock whose owner could not be seen, and was silent, may have been passed on. */
  assertHeld(): void {
    if (existsSync(this.#path("hold"))) return;
    throw new ConvoyError(
      "store_unavailable",
      "The store's lock was lost while this process was paused.",
      "Repeat the command.",
    );
  }

  /** Should this process die, the lock stays taken until that child has ended too. */
  childStarted(pid: number, deadline: number): void {
    this.#append({ owner: this.#owner, child: { process: processRef(pid), deadline } });
    this.#hasChild = true;
    this.assertHeld();
  }

  childEnded(): void {
    this.#hasChild = false;
    this.#append({ owner: this.#owner });
  }

  release(): void {
    clearInterval(this.#heartbeat);
    process.off("exit", this.#onExit);
    if (this.#descriptor === undefined) return;
    closeSync(this.#descriptor);
    this.#descriptor = undefined;
    for (const state of ["hold", "wait", "new"]) rmSync(this.#path(state), { force: true });
  }

  readonly #onExit = (): void => {
    if (!this.#hasChild) this.release();
  };

  #touch(): void {
    try {
      if (this.#descriptor !== undefined) futimesSync(this.#descriptor, new Date(), new Date());
    } catch {
      // If the ticket goes stale for it, assertHeld finds out.
    }
  }

  #append(record: TicketRecord): void {
    if (this.#descriptor !== undefined) writeSync(this.#descriptor, `${JSON.stringify(record)}\n`);
  }

  #move(from: string, to: string): boolean {
    return ifPresent(() => renameSync(this.#path(from), this.#path(to)) ?? true) ?? false;
  }

  #path(state: string): string {
    return join(this.#folder, `${this.#name}.${state}`);
  }
}

function lockedOut(record: TicketRecord | undefined, patienceMs: number): ConvoyError {
  const who = record ? `process ${record.owner.pid} on ${record.owner.host}` : "another process";
  return new ConvoyError(
    "store_unavailable",
    `The store has been locked by ${who} for over ${formatDuration(patienceMs)}. Nothing was written.`,
    advice`Let that process go on, or end it, then repeat the command. ${command("doctor")} shows the lock.`,
  );
}
