import { rmSync } from "node:fs";
import { join } from "node:path";
import { isClosed } from "../core/bead.ts";
import { ConvoyError, isOfOneConvoy, messageOf } from "../core/errors.ts";
import type { Molecule } from "../core/molecule.ts";
import { settingsFor } from "../core/schedule.ts";
import type { Settled } from "../core/settle.ts";
import { readyGates, readyWork } from "../core/standing.ts";
import { runOn } from "../core/supervision.ts";
import { leaveRoot, takeRoot } from "../core/transitions/supervise.ts";
import { awaitsClockOrGithub, type Judgement, judge, occupiedBy } from "../core/verdict.ts";
import type { Context } from "../operations/context.ts";
import { look, survey } from "../operations/look.ts";
import { change } from "../operations/transaction.ts";
import { Watcher } from "../operations/watcher.ts";
import { stateFolder } from "../store/local/shelves.ts";
import { explainFileError, makeIgnoredFolder, namesIn } from "../system/files.ts";
import { processRef } from "../system/liveness.ts";
import { Admission, type Outlook } from "./admission.ts";
import { Charge, type ConvoyResult } from "./charge.ts";
import { Crew, type CrewHooks } from "./crew.ts";
import { Journal } from "./journal.ts";
import type { LedgerEntry } from "./ledger.ts";
import { isWorthTaking, outOfReach, runElsewhere } from "./line.ts";
import { Notifier } from "./notify.ts";
import type { Lineup, RunOptions } from "./options.ts";
import { stopFolder } from "./records.ts";
import { recoverOrphans } from "./recovery.ts";

export interface RunHooks extends Pick<CrewHooks, "onActivity"> {
  onEntry?(entry: LedgerEntry): void;
  /** Called once, when the run holds its convoys. Those with a verdict already are not its own. */
  onHold?(charges: Charge[]): void;
}

const STOP_GLANCE_MS = 200;
const RETRY_MS = 1000;
/** The monotonic clock stands still while the machine sleeps, and some changes cause no event. */
const LONGEST_SLEEP_MS = 5000;
const STORE_PATIENCE_MS = { running: 600_000, stopping: 10_000 };

/** Works through convoys until nothing more can be done. All that it knows, a later run can read from the store. */
export class Supervisor {
  /** In the order given. */
  readonly charges = new Map<string, Charge>();
  readonly #context: Context;
  readonly #journal: Journal;
  readonly #admission: Admission;
  readonly #crew: Crew;
  readonly #notifier: Notifier;
  readonly #watcher: Watcher;
  /** Open convoys that are not this run's, for the rate limits that they know of. */
  #others: Settled[] = [];
  #stopping: string | undefined;
  #fatal: unknown;

  constructor(
    context: Context,
    readonly id: string,
    private readonly options: RunOptions,
    private readonly hooks: RunHooks,
  ) {
    this.#journal = new Journal(context, id, hooks.onEntry);
    const caller = { holder: id, via: "run", process: processRef(process.pid) };
    this.#context = { ...context, caller, warn: (message) => this.#journal.warn(message) };
    this.#admission = new Admission(this.#context, options, id, this.charges);
    this.#notifier = new Notifier(this.#context, id);
    this.#watcher = new Watcher(
      this.#context,
      () => this.#watchedIds(),
      options.everyMs,
      (mol, error) => this.#lose(mol, error),
    );
    this.#crew = new Crew(this.#context, id, this.#admission, {
      log: (event) => this.#journal.log(event),
      onActivity: hooks.onActivity,
      onTaken: (charge) => this.#hold(charge),
      onEnd: (error) => {
        this.#fatal ??= error;
        this.#watcher.nudge();
      },
    });
  }

  async run({ named, open }: Lineup, interrupted: AbortSignal): Promise<ConvoyResult[]> {
    this.#journal.open();
    const interrupt = (): void => this.stop("The run was interrupted.");
    interrupted.addEventListener("abort", interrupt);
    if (interrupted.aborted) interrupt();
    const glances = setInterval(() => this.#glance(), STOP_GLANCE_MS);
    try {
      await recoverOrphans(this.#context, this.id);
      for (const mol of named) await this.#take(mol);
      for (const mol of open) await this.#accept(mol);
      this.#others = await this.#otherConvoys();
      this.hooks.onHold?.([...this.charges.values()]);
      await this.#loop();
      await this.#crew.idle();
      await this.#notifier.finished();
      this.#journal.close(this.charges);
      return [...this.charges.values()].flatMap((charge) =>
        charge.judgement ? charge.resultAs(charge.judgement) : [],
      );
    } catch (error) {
      // Their outcomes stay on the roster, for the next run to store.
      this.stop("The run failed.");
      await this.#crew.idle();
      this.#journal.close(this.charges, messageOf(explainFileError(error)));
      throw error;
    } finally {
      clearInterval(glances);
      this.#watcher.close();
    }
  }

  /** Stops the workers of one convoy or of all. Their steps are given back at no cost. */
  stop(reason: string, mol?: string): void {
    if (mol === undefined) {
      this.#stopping ??= reason;
      this.#notifier.stop();
    }
    for (const charge of this.#held().filter(({ id }) => mol === undefined || id === mol)) {
      charge.stopping ??= reason;
      for (const worker of charge.workers) worker.stop({ why: "stopped", text: reason });
    }
    this.#watcher.nudge();
  }

  /** Those that it holds, and then those in line. */
  #held(): Charge[] {
    const charges = [...this.charges.values()].filter(({ judgement }) => !judgement);
    return charges.sort((a, b) => Number(Boolean(a.inLine)) - Number(Boolean(b.inLine)));
  }

  get #picksUp(): boolean {
    return this.options.open && this.options.follow && !this.#stopping;
  }

  async #loop(): Promise<void> {
    let isStale = true;
    let failingSince: number | undefined;
    while (this.#held().length > 0 || this.#picksUp) {
      let wakeAt = Date.now() + RETRY_MS;
      try {
        if (isStale) await this.#refresh();
        isStale = false;
        wakeAt = await this.#round();
        failingSince = undefined;
      } catch (error) {
        failingSince ??= performance.now();
        const patience = STORE_PATIENCE_MS[this.#stopping ? "stopping" : "running"];
        const mayPass = error instanceof ConvoyError && error.code === "store_unavailable";
        if (!mayPass || performance.now() - failingSince > patience) throw error;
        this.#context.warn(`${error.message} Trying again.`);
        isStale = true;
      }
      if (this.#fatal) throw this.#fatal;
      if (this.#held().length === 0 && !this.#picksUp) return;
      isStale =
        (await this.#watcher.changed(performance.now() + Math.min(wakeAt - Date.now(), LONGEST_SLEEP_MS))) || isStale;
    }
  }

  async #watchedIds(): Promise<string[]> {
    const isListed = this.#picksUp || this.#held().some(({ inLine }) => inLine);
    const roots = isListed ? await this.#context.store.reading((reader) => reader.roots("open")) : [];
    const unread = new Set<string>();
    for (const root of roots) {
      const charge = this.charges.get(root.id);
      const run = runElsewhere(root);
      if (run && charge?.inLine) this.#passOver(charge, occupiedBy(charge.molecule, run));
      // One that waits for room is read when it is taken.
      const isHeld = charge && !charge.judgement && !charge.inLine;
      if (!isHeld && (run || charge?.inLine?.waitsForRoom)) unread.add(root.id);
    }
    const ids = [...this.#held(), ...(this.#picksUp ? roots : [])].map(({ id }) => id);
    return [...new Set(ids)].filter((id) => !unread.has(id));
  }

  async #refresh(): Promise<void> {
    if (!(await this.#watcher.refresh())) throw this.#watcher.trouble;
    for (const molecule of this.#watcher.molecules) {
      const charge = this.charges.get(molecule.id);
      if (charge && !charge.judgement) charge.molecule = molecule;
      else if (this.#picksUp && isWorthTaking(molecule) && (await this.#accept(molecule.id, molecule))) {
        this.#admission.forgetParking();
      }
    }
  }

  /** Returns when to look again if nothing happens. */
  async #round(): Promise<number> {
    if ((await recoverOrphans(this.#context, this.id)) > 0) await this.#refresh();
    for (const charge of this.charges.values())
      if (charge.isLost && charge.judgement) await this.#crew.letGo(charge, charge.judgement);
    await this.#forEachHeld(async (charge) => {
      await this.#crew.storeOutcomes(charge);
      await this.#keepHold(charge);
      await this.#crew.reconcile(charge);
    });

    this.#admission.noteLimits([...this.#others, ...[...this.charges.values()].map(({ molecule }) => molecule)]);
    const outlooks = new Map<Charge, Outlook>();
    let mayWrite = true;
    await this.#forEachHeld(async (charge) => {
      const outlook = await this.#admission.admit(charge, mayWrite);
      await this.#crew.start(charge, outlook);
      outlooks.set(charge, outlook);
      if (charge.inLine) charge.inLine.waitsForRoom = outlook.queued;
      if ((charge.workers.size > 0 || outlook.queued) && this.#admission.hasWritersLeft(charge)) mayWrite = false;
      for (const { id, key, title } of this.#notifier.look(charge.molecule)) {
        this.#journal.log({ event: "gate_ready", mol: charge.id, id, key, title });
      }
    });

    const isActive = (charge: Charge): boolean => {
      const { queued, wakeAt, prepared = [], exhausted = [] } = outlooks.get(charge) ?? {};
      if (charge.workers.size > 0 || prepared.length + exhausted.length > 0) return true;
      return !charge.stopping && (queued === true || wakeAt !== undefined || awaitsClockOrGithub(charge.molecule));
    };
    // What another convoy does may yet free one that waits, and a person may yet answer a gate.
    const mayYetMove = this.options.follow || this.#held().some(isActive);
    await this.#forEachHeld(async (charge) => {
      if (isActive(charge)) return;
      const judgement = this.#judge(charge, outlooks.get(charge)?.holdups ?? []);
      if (charge.inLine && this.options.follow) this.#keepInLine(charge, judgement);
      else if (!mayYetMove || !this.#isWorthStaying(charge, judgement)) await this.#leave(charge, judgement);
    });
    const hasGivenUp = [...outlooks.values()].some(({ exhausted }) => exhausted.length > 0);
    return hasGivenUp ? 0 : Math.min(...[...outlooks.values()].map(({ wakeAt }) => wakeAt ?? Number.POSITIVE_INFINITY));
  }

  async #forEachHeld(act: (charge: Charge) => Promise<void>): Promise<void> {
    for (const charge of this.#held()) {
      await act(charge).catch((error: unknown) =>
        isOfOneConvoy(error) ? this.#lose(charge.id, error) : Promise.reject(error),
      );
    }
  }

  /** A failure holds only what comes after it, so the answer at a gate beside it may still free some work. */
  #isWorthStaying({ molecule, stopping }: Charge, { verdict }: Judgement): boolean {
    if (verdict !== "failed") return verdict === "gated" || verdict === "waiting";
    const { on_failure } = settingsFor(molecule, undefined, this.#context.config);
    return (
      this.options.follow &&
      !stopping &&
      on_failure !== "stop" &&
      readyGates(molecule).length > 0 &&
      readyWork(molecule).length === 0
    );
  }

  #judge({ id, molecule, stopping }: Charge, holdups: Judgement[]): Judgement {
    return judge(molecule, stopping ? [{ verdict: "stopped", detail: stopping, hint: `convoy run ${id}` }] : holdups);
  }

  /** For a convoy that `--open` found. False if it is another host's. */
  async #accept(mol: string, read?: Settled): Promise<boolean> {
    if (!this.#context.store.isShared()) {
      await this.#take(mol);
      return true;
    }
    const molecule = read ?? (await look(this.#context, { mol })).molecule;
    const charge = this.#chargeFor(molecule);
    charge.inLine = { after: molecule.root.marks.run?.id };
    await this.#keepHold(charge);
    return charge.inLine !== undefined;
  }

  #chargeFor(molecule: Settled): Charge {
    const charge = this.charges.get(molecule.id) ?? new Charge(molecule);
    Object.assign(charge, { molecule, judgement: undefined, stopping: this.#stopping });
    charge.parked.clear();
    this.charges.set(molecule.id, charge);
    return charge;
  }

  async #take(mol: string): Promise<void> {
    const { molecule } = await change(this.#context, { mol }, (current) => ({
      writes: takeRoot(current, this.id, processRef(process.pid), this.options.open),
    }));
    const charge = this.#chargeFor(molecule);
    const run = runOn(molecule.root);
    if (!run && molecule.root.marks.run) this.#notifier.left(molecule, judge(molecule, []));
    if (run?.id === this.id) this.#hold(charge);
    else this.#release(charge, run ? occupiedBy(molecule, run) : judge(molecule, []));
  }

  #hold(charge: Charge): void {
    charge.inLine = undefined;
    this.#journal.log({ event: "convoy_taken", mol: charge.id, title: charge.molecule.root.title });
    this.#journal.save(this.charges);
  }

  /** What keeps this host from a convoy may not keep another. */
  #keepInLine(charge: Charge, judgement: Judgement): void {
    const { verdict, detail, hint } = judgement;
    if (charge.stopping) this.#passOver(charge, judgement);
    else if (verdict === "parked")
      this.#context.warn(`${charge.id} is left to other hosts. ${detail} To take it here: ${hint}`);
  }

  /** A run that stays reports only on the convoys that it has worked on. */
  #passOver(charge: Charge, judgement: Judgement): void {
    charge.inLine = undefined;
    if (!this.options.follow) this.#release(charge, judgement);
    else if (charge.usage.length > 0) charge.judgement = judgement;
    else this.charges.delete(charge.id);
  }

  /** The root can be closed and opened again under a run, or be taken from it by force. */
  async #keepHold(charge: Charge): Promise<void> {
    const { root } = charge.molecule;
    if (charge.inLine) {
      // It is ours if the write that took it only seemed to fail.
      if (runOn(root)?.id === this.id) return this.#hold(charge);
      const judgement = outOfReach(this.#context.workspace, charge);
      if (judgement) this.#passOver(charge, judgement);
      else charge.inLine.after = root.marks.run?.id;
      return;
    }
    if (charge.stopping || isClosed(root) || runOn(root)?.id === this.id) return;
    if (root.marks.run?.id === this.id && !root.marks.run.ended) await this.#take(charge.id);
    else this.stop("It was taken from this run.", charge.id);
  }

  /** Unless it has changed since it was judged: an answer that comes just now must not be left lying. */
  async #leave(charge: Charge, judgement: Judgement): Promise<void> {
    const states = ({ steps }: Molecule): string => steps.map(({ state }) => state).join();
    const judged = states(charge.molecule);
    if (runOn(charge.molecule.root)?.id === this.id) {
      const { molecule } = await change(this.#context, { mol: charge.id }, (current) => ({
        writes: states(current) === judged ? leaveRoot(current, this.id, judgement) : [],
      }));
      charge.molecule = molecule;
      if (states(molecule) !== judged) return this.#watcher.nudge();
    }
    this.#notifier.left(charge.molecule, judgement);
    this.#release(charge, judgement);
  }

  #release(charge: Charge, judgement: Judgement): void {
    const { verdict, detail, hint } = judgement;
    Object.assign(charge, { judgement: { verdict, detail, hint }, inLine: undefined });
    this.#journal.log({ event: "convoy_left", mol: charge.id, verdict, detail });
    this.#journal.save(this.charges);
    this.#watcher.nudge();
  }

  #lose(mol: string, { message, hint }: ConvoyError): void {
    const charge = this.charges.get(mol);
    this.#context.warn(message);
    if (!charge || charge.judgement) return;
    this.stop(message, mol);
    charge.isLost = true;
    this.#release(charge, { verdict: "stuck", detail: message, hint });
  }

  async #otherConvoys(): Promise<Settled[]> {
    const hasAgents = this.#held().some(({ molecule }) => molecule.steps.some(({ kind }) => kind === "agent"));
    const quiet = { ...this.#context, warn: () => {} };
    return hasAgents ? (await survey(quiet, "open", (id) => !this.charges.has(id))).molecules : [];
  }

  #glance(): void {
    const { workspace } = this.#context;
    const folder = stopFolder(workspace, this.id);
    try {
      for (const name of namesIn(folder)) {
        this.stop("It was stopped with convoy stop.", name === this.id ? undefined : name);
        rmSync(join(folder, name), { force: true });
      }
      // A worker's `git clean -x` takes the file that hides the state from git.
      makeIgnoredFolder(stateFolder(workspace.root));
    } catch {
      // A disk that fails is met, and told of, by the next write that matters.
    }
  }
}
