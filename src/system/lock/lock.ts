import { closeSync, existsSync, futimesSync, mkdirSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { awakeMs } from "../awake.ts";
import { ifPresent } from "../files.ts";
import { processRef } from "../processes/liveness.ts";
import { randomId } from "../random.ts";
import { clearIfAbandoned, type LockTicket, STALE_MS, type TicketRecord, ticketsIn } from "./lock-queue.ts";

const LIVENESS_CHECK_MS = 50;

/**
 * A first-come lock between processes, with one ticket file each. The first in the queue marks its ticket as holding
 * and then looks for another so marked. Of two that do this at once, at least one sees the other. A single lock file
 * that others remove when it looks stale could be taken from a paused owner, and by two processes at once.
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
      const now = awakeMs();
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

  /** Returns the tickets in the way, the holder's first. An empty list means that this process has the lock. */
  #tryToEnter(): LockTicket[] {
    // Our ticket is gone if it went stale while this process was paused.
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
    // The ticket is named `new` until it records its owner, so that nobody reads an empty one.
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

  /** Call before each write, because a paused owner that others cannot see may have lost the lock. */
  assertHeld(): void {
    if (existsSync(this.#path("hold"))) return;
    throw new ConvoyError(
      "store_unavailable",
      "The store's lock was lost while this process was paused.",
      "Repeat the command.",
    );
  }

  /** Records a child process, so that if this process dies the lock stays taken until the child has ended. */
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
      // If the ticket goes stale as a result, `assertHeld` reports it.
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
