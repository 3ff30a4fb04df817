import { type Judgement, judge, occupiedBy } from "../core/answers/verdict.ts";
import { isClosed } from "../core/model/bead.ts";
import type { CurrentMolecule, Molecule } from "../core/model/molecule.ts";
import { expiredRun, isSetAside, runOn } from "../core/policy/supervision.ts";
import type { Lineup, RunOptions } from "../core/settings/run-options.ts";
import { type ConvoyError, isOfOneConvoy } from "../core/text/errors.ts";
import { leaveRoot } from "../core/transitions/supervise.ts";
import { oldestFirst } from "../store/port.ts";
import type { Context } from "../transactions/context.ts";
import { change, type Transaction, transact } from "../transactions/transaction.ts";
import { ConvoyRun, type ConvoyRunState } from "./convoy-run.ts";
import type { Journal } from "./journal.ts";
import type { RunLease } from "./lease/lease.ts";
import type { Notifier } from "./notify.ts";
import { isWorthTaking, runElsewhere, whyNotTakeable } from "./shared-queue.ts";

interface Observers {
  journal: Journal;
  notifier: Notifier;
  /** Something has changed that calls for another round. */
  nudge(): void;
}

/** Which convoys a run holds: it takes them, queues them, and lets them go. */
export class ConvoyRuns {
  /** Why the whole run is being stopped. */
  stopping: string | undefined;
  /** The convoys that could not be read even once. They too keep the run from calling all complete. */
  readonly neverRead = new Map<string, Judgement>();
  /** The convoys that `--open` found on a shared store, until they are first read. */
  #unread = new Set<string>();

  constructor(
    private readonly context: Context,
    private readonly lease: RunLease,
    private readonly options: RunOptions,
    private readonly convoys: Map<string, ConvoyRun>,
    private readonly observers: Observers,
  ) {}

  private get run(): string {
    return this.lease.run;
  }

  /** The held convoys, and then the queued ones, oldest first. */
  get active(): ConvoyRun[] {
    const all = (is: ConvoyRunState["is"]): ConvoyRun[] =>
      [...this.convoys.values()].filter(({ state }) => state.is === is);
    return [...all("held"), ...all("queued").sort((a, b) => oldestFirst(a.molecule.root, b.molecule.root))];
  }

  get picksUp(): boolean {
    return this.options.open && this.options.follow && !this.stopping;
  }

  get isOver(): boolean {
    return this.active.length + this.#unread.size === 0 && !this.picksUp;
  }

  async begin({ named, open }: Lineup): Promise<void> {
    const isShared = this.context.store.isShared();
    for (const mol of isShared ? named : [...named, ...open]) {
      await this.#take(mol).catch((error: unknown) =>
        isOfOneConvoy(error) ? this.markUnreadable(mol, error) : Promise.reject(error),
      );
    }
    this.#unread = new Set(isShared ? open : []);
  }

  /** Stops the workers of one convoy or of all. Their steps are given back at no cost. */
  stop(reason: string, mol?: string): void {
    if (mol === undefined) this.observers.notifier.stop();
    for (const { workers } of this.drain(reason, mol)) for (const worker of workers) worker.stop(reason);
  }

  /** Starts nothing more in one convoy or in any. Returns those convoys. */
  drain(reason: string, mol?: string): ConvoyRun[] {
    if (mol === undefined) this.stopping ??= reason;
    const convoys = this.active.filter(({ id }) => mol === undefined || id === mol);
    for (const { state } of convoys) if (!("judgement" in state)) state.stopReason ??= reason;
    this.observers.nudge();
    return convoys;
  }

  async idsToRead(): Promise<string[]> {
    const isListed = this.picksUp || this.active.some(({ state }) => state.is === "queued");
    const roots = isListed ? await this.context.store.reading((reader) => reader.roots("open")) : [];
    const ids = new Set([...this.#unread, ...[...this.active, ...(this.picksUp ? roots : [])].map(({ id }) => id)]);
    for (const root of roots) {
      const convoy = this.convoys.get(root.id);
      if (this.#unread.has(root.id) || convoy?.state.is === "held") continue;
      const run = runElsewhere(root);
      const queued = convoy?.state.is === "queued" ? convoy.state : undefined;
      // A convoy that waits for room is read when it is taken.
      if (run || queued?.waitsForRoom) ids.delete(root.id);
      if (run && convoy && queued) this.#skip(convoy, occupiedBy(convoy.molecule, run));
    }
    return [...ids];
  }

  /** Updates, takes or queues a convoy that has just been read. True if it is new work for this run. */
  async noteRead(molecule: CurrentMolecule): Promise<boolean> {
    const known = this.convoys.get(molecule.id);
    this.neverRead.delete(molecule.id);
    if (known && !known.judgement) {
      known.molecule = molecule;
      return false;
    }
    if (!this.#unread.delete(molecule.id) && !(this.picksUp && isWorthTaking(molecule))) return false;
    if (!this.context.store.isShared()) {
      await this.#take(molecule.id);
      return true;
    }
    const convoy = this.#convoyFor(molecule, {
      is: "queued",
      after: molecule.root.marks.run?.id,
      stopReason: this.stopping,
    });
    await this.checkHold(convoy);
    return convoy.state.is === "queued";
  }

  /** Rechecks the run's hold: a root can be closed and reopened, outlive its lease, or be taken by force. */
  async checkHold(convoy: ConvoyRun): Promise<void> {
    const { root } = convoy.molecule;
    const isOurs = runOn(root)?.id === this.run;
    if (convoy.state.is === "queued") {
      // The write that took the convoy may have been stored although it seemed to fail.
      if (isOurs) return this.hold(convoy);
      const judgement = whyNotTakeable(this.context.workspace, convoy);
      if (judgement) this.#skip(convoy, judgement);
      else convoy.state.after = root.marks.run?.id;
      return;
    }
    if (convoy.stopReason || isClosed(root) || isOurs) return;
    if (isSetAside(root, Date.now())) return this.stop("It was deferred in bd.", convoy.id);
    const { run } = root.marks;
    const isUntaken = run?.id === this.run && (!run.ended || (expiredRun(root) && !run.ended.takenBy));
    if (isUntaken) await this.#take(convoy.id);
    else this.stop("It was taken from this run.", convoy.id);
  }

  hold(convoy: ConvoyRun): void {
    const { journal } = this.observers;
    convoy.state = { is: "held", stopReason: convoy.stopReason };
    journal.log({ event: "convoy_taken", mol: convoy.id, title: convoy.molecule.root.title });
    journal.save(this.convoys);
  }

  /** The convoy stays queued, because what stops this host from taking it may not stop another. */
  keepQueued(convoy: ConvoyRun, judgement: Judgement): void {
    const { verdict, detail, hint } = judgement;
    if (convoy.stopReason) this.#skip(convoy, judgement);
    else if (verdict === "parked")
      this.context.warn(`${convoy.id} is left to other hosts. ${detail} To take it here: ${hint}`);
  }

  /** Releases a convoy, unless a step has changed since the verdict, so that a gate answered just now is not missed. */
  async leave(convoy: ConvoyRun, judgement: Judgement): Promise<void> {
    const states = ({ steps }: Molecule): string => steps.map(({ state }) => state).join();
    const judged = states(convoy.molecule);
    if (runOn(convoy.molecule.root)?.id === this.run) {
      const { molecule } = await change(this.context, { mol: convoy.id }, (current) => ({
        writes: states(current) === judged ? leaveRoot(current, this.run, judgement) : [],
      }));
      convoy.molecule = molecule;
      if (states(molecule) !== judged) return this.observers.nudge();
    }
    this.observers.notifier.left(convoy.molecule, judgement);
    this.#release(convoy, judgement);
  }

  markUnreadable(mol: string, { message, hint }: ConvoyError): void {
    const convoy = this.convoys.get(mol);
    this.context.warn(message);
    this.#unread.delete(mol);
    if (!convoy) this.neverRead.set(mol, { verdict: "stuck", detail: message, hint });
    if (!convoy || convoy.judgement) return;
    this.stop(message, mol);
    this.#release(convoy, { verdict: "stuck", detail: message, hint }, "unreadable");
  }

  /** For an unreadable convoy whose workers' outcomes have been stored after all. */
  async giveBack(convoy: ConvoyRun, judgement: Judgement): Promise<void> {
    await change(this.context, { mol: convoy.id }, (current) => ({
      writes: leaveRoot(current, this.run, { ...judgement, verdict: "waiting" }),
    }));
    convoy.state = { is: "left", judgement };
  }

  noteRoom({ state }: ConvoyRun, isFull: boolean): void {
    if (state.is === "queued") state.waitsForRoom = isFull;
  }

  /** Takes a convoy if `prepare` agrees, and no other run is first. One that is not taken leaves no trace in this run. */
  async takeIf(mol: string, prepare: (transaction: Transaction) => Promise<boolean>): Promise<boolean> {
    const molecule = await transact(this.context, { mol }, async (transaction) => {
      if (await prepare(transaction)) await transaction.apply((current) => ({ writes: this.lease.take(current) }));
      return transaction.molecule;
    });
    if (runOn(molecule.root)?.id !== this.run) return false;
    this.hold(this.#convoyFor(molecule, { is: "held", stopReason: this.stopping }));
    return true;
  }

  async #take(mol: string): Promise<void> {
    const { molecule } = await change(this.context, { mol }, (current) => ({
      writes: this.lease.take(current),
    }));
    const convoy = this.#convoyFor(molecule, { is: "held", stopReason: this.stopping });
    const run = runOn(molecule.root);
    if (!run && molecule.root.marks.run) this.observers.notifier.left(molecule, judge(molecule, []));
    if (run?.id === this.run) this.hold(convoy);
    else this.#release(convoy, run ? occupiedBy(molecule, run) : judge(molecule, []));
  }

  #convoyFor(molecule: CurrentMolecule, state: ConvoyRunState): ConvoyRun {
    const convoy = this.convoys.get(molecule.id) ?? new ConvoyRun(molecule);
    Object.assign(convoy, { molecule, state });
    convoy.parked.clear();
    this.convoys.set(molecule.id, convoy);
    return convoy;
  }

  /** Skips a queued convoy. With `--follow`, a run reports only on the convoys that it has worked on. */
  #skip(convoy: ConvoyRun, judgement: Judgement): void {
    convoy.state = { is: "left", judgement };
    if (!this.options.follow) this.#release(convoy, judgement);
    else if (convoy.usage.length === 0) this.convoys.delete(convoy.id);
  }

  #release(convoy: ConvoyRun, { verdict, detail, hint }: Judgement, is: "left" | "unreadable" = "left"): void {
    const { journal, nudge } = this.observers;
    convoy.state = { is, judgement: { verdict, detail, hint } };
    if (verdict === "complete") convoy.forgetSteps({ verdict, detail, hint });
    journal.log({ event: "convoy_left", mol: convoy.id, verdict, detail });
    journal.save(this.convoys);
    nudge();
  }
}
