import { type Judgement, judge, occupiedBy } from "../core/answers/verdict.ts";
import { isClosed } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { expiredRun, runOn } from "../core/policy/supervision.ts";
import type { Lineup, RunOptions } from "../core/settings/run-options.ts";
import type { ConvoyError } from "../core/text/errors.ts";
import type { Settled } from "../core/transitions/pending-writes.ts";
import { leaveRoot } from "../core/transitions/supervise.ts";
import { oldestFirst } from "../store/port.ts";
import type { Context } from "../transactions/context.ts";
import { change } from "../transactions/transaction.ts";
import { Charge } from "./convoy-run.ts";
import type { Journal } from "./journal.ts";
import type { Lease } from "./lease.ts";
import type { Notifier } from "./notify.ts";
import { isWorthTaking, outOfReach, runElsewhere } from "./shared-queue.ts";

interface Observers {
  journal: Journal;
  notifier: Notifier;
  /** Something has changed that calls for another round. */
  nudge(): void;
}

/** Which convoys a run holds: it takes them, keeps them in line, and lets them go. */
export class Custody {
  /** Why the whole run is being stopped. */
  stopping: string | undefined;
  /** Those that `--open` found on a shared store, until they are first read. */
  #unread = new Set<string>();

  constructor(
    private readonly context: Context,
    private readonly lease: Lease,
    private readonly options: RunOptions,
    private readonly charges: Map<string, Charge>,
    private readonly observers: Observers,
  ) {}

  private get run(): string {
    return this.lease.run;
  }

  /** Those that it holds, and then those in line, oldest first. */
  get active(): Charge[] {
    const charges = [...this.charges.values()].filter(({ judgement }) => !judgement);
    const line = charges.filter(({ inLine }) => inLine).sort((a, b) => oldestFirst(a.molecule.root, b.molecule.root));
    return [...charges.filter(({ inLine }) => !inLine), ...line];
  }

  get picksUp(): boolean {
    return this.options.open && this.options.follow && !this.stopping;
  }

  get isOver(): boolean {
    return this.active.length + this.#unread.size === 0 && !this.picksUp;
  }

  async begin({ named, open }: Lineup): Promise<void> {
    const isShared = this.context.store.isShared();
    for (const mol of isShared ? named : [...named, ...open]) await this.#take(mol);
    this.#unread = new Set(isShared ? open : []);
  }

  /** Stops the workers of one convoy or of all. Their steps are given back at no cost. */
  stop(reason: string, mol?: string): void {
    if (mol === undefined) {
      this.stopping ??= reason;
      this.observers.notifier.stop();
    }
    for (const charge of this.active.filter(({ id }) => mol === undefined || id === mol)) {
      charge.stopping ??= reason;
      for (const worker of charge.workers) worker.stop({ why: "stopped", text: reason });
    }
    this.observers.nudge();
  }

  async idsToRead(): Promise<string[]> {
    const isListed = this.picksUp || this.active.some(({ inLine }) => inLine);
    const roots = isListed ? await this.context.store.reading((reader) => reader.roots("open")) : [];
    const ids = new Set([...this.#unread, ...[...this.active, ...(this.picksUp ? roots : [])].map(({ id }) => id)]);
    for (const root of roots) {
      const charge = this.charges.get(root.id);
      if (this.#unread.has(root.id) || (charge && !charge.judgement && !charge.inLine)) continue;
      const run = runElsewhere(root);
      // One that waits for room is read when it is taken.
      if (run || charge?.inLine?.waitsForRoom) ids.delete(root.id);
      if (run && charge?.inLine) this.#passOver(charge, occupiedBy(charge.molecule, run));
    }
    return [...ids];
  }

  /** For a convoy that has just been read. True if it is new work for this run. */
  async meet(molecule: Settled): Promise<boolean> {
    const known = this.charges.get(molecule.id);
    if (known && !known.judgement) {
      known.molecule = molecule;
      return false;
    }
    if (!this.#unread.delete(molecule.id) && !(this.picksUp && isWorthTaking(molecule))) return false;
    if (!this.context.store.isShared()) {
      await this.#take(molecule.id);
      return true;
    }
    const charge = this.#chargeFor(molecule);
    charge.inLine = { after: molecule.root.marks.run?.id };
    await this.keep(charge);
    return charge.inLine !== undefined;
  }

  /** The root can be closed and opened again under a run, outlive its lease, or be taken from it by force. */
  async keep(charge: Charge): Promise<void> {
    const { root } = charge.molecule;
    const isOurs = runOn(root)?.id === this.run;
    if (charge.inLine) {
      // The write that took it may only have seemed to fail.
      if (isOurs) return this.hold(charge);
      const judgement = outOfReach(this.context.workspace, charge);
      if (judgement) this.#passOver(charge, judgement);
      else charge.inLine.after = root.marks.run?.id;
      return;
    }
    if (charge.stopping || isClosed(root) || isOurs) return;
    const { run } = root.marks;
    const isUntaken = run?.id === this.run && (!run.ended || (expiredRun(root) && !run.ended.takenBy));
    if (isUntaken) await this.#take(charge.id);
    else this.stop("It was taken from this run.", charge.id);
  }

  hold(charge: Charge): void {
    const { journal } = this.observers;
    charge.inLine = undefined;
    journal.log({ event: "convoy_taken", mol: charge.id, title: charge.molecule.root.title });
    journal.save(this.charges);
  }

  /** What keeps this host from a convoy may not keep another. */
  keepInLine(charge: Charge, judgement: Judgement): void {
    const { verdict, detail, hint } = judgement;
    if (charge.stopping) this.#passOver(charge, judgement);
    else if (verdict === "parked")
      this.context.warn(`${charge.id} is left to other hosts. ${detail} To take it here: ${hint}`);
  }

  /** Unless it has changed since it was judged: an answer that comes just now must not be left lying. */
  async leave(charge: Charge, judgement: Judgement): Promise<void> {
    const states = ({ steps }: Molecule): string => steps.map(({ state }) => state).join();
    const judged = states(charge.molecule);
    if (runOn(charge.molecule.root)?.id === this.run) {
      const { molecule } = await change(this.context, { mol: charge.id }, (current) => ({
        writes: states(current) === judged ? leaveRoot(current, this.run, judgement) : [],
      }));
      charge.molecule = molecule;
      if (states(molecule) !== judged) return this.observers.nudge();
    }
    this.observers.notifier.left(charge.molecule, judgement);
    this.#release(charge, judgement);
  }

  lose(mol: string, { message, hint }: ConvoyError): void {
    const charge = this.charges.get(mol);
    this.context.warn(message);
    this.#unread.delete(mol);
    if (!charge || charge.judgement) return;
    this.stop(message, mol);
    charge.isLost = true;
    this.#release(charge, { verdict: "stuck", detail: message, hint });
  }

  async #take(mol: string): Promise<void> {
    const { molecule } = await change(this.context, { mol }, (current) => ({
      writes: this.lease.take(current),
    }));
    const charge = this.#chargeFor(molecule);
    const run = runOn(molecule.root);
    if (!run && molecule.root.marks.run) this.observers.notifier.left(molecule, judge(molecule, []));
    if (run?.id === this.run) this.hold(charge);
    else this.#release(charge, run ? occupiedBy(molecule, run) : judge(molecule, []));
  }

  #chargeFor(molecule: Settled): Charge {
    const charge = this.charges.get(molecule.id) ?? new Charge(molecule);
    Object.assign(charge, { molecule, judgement: undefined, stopping: this.stopping });
    charge.parked.clear();
    this.charges.set(molecule.id, charge);
    return charge;
  }

  /** A run that stays reports only on the convoys that it has worked on. */
  #passOver(charge: Charge, judgement: Judgement): void {
    charge.inLine = undefined;
    if (!this.options.follow) this.#release(charge, judgement);
    else if (charge.usage.length > 0) charge.judgement = judgement;
    else this.charges.delete(charge.id);
  }

  #release(charge: Charge, { verdict, detail, hint }: Judgement): void {
    const { journal, nudge } = this.observers;
    Object.assign(charge, { judgement: { verdict, detail, hint }, inLine: undefined });
    journal.log({ event: "convoy_left", mol: charge.id, verdict, detail });
    journal.save(this.charges);
    nudge();
  }
}
