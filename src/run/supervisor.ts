import { rmSync } from "node:fs";
import { join } from "node:path";
import { readyGates, readyWork } from "../core/answers/convoy-status.ts";
import { awaitsClockOrGithub, type Judgement, judge } from "../core/answers/verdict.ts";
import { settingsFor } from "../core/policy/schedule.ts";
import type { Lineup, RunOptions } from "../core/settings/run-options.ts";
import { ConvoyError, isOfOneConvoy, messageOf } from "../core/text/errors.ts";
import type { Settled } from "../core/transitions/pending-writes.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { explainFileError, namesIn } from "../system/files.ts";
import { processRef } from "../system/processes/liveness.ts";
import type { Context } from "../transactions/context.ts";
import { survey } from "../transactions/look.ts";
import { Watcher } from "../transactions/watcher.ts";
import { Admission, type Outlook } from "./admission.ts";
import type { Charge, ConvoyResult } from "./convoy-run.ts";
import { Custody } from "./convoy-runs.ts";
import { Journal } from "./journal.ts";
import { Lease } from "./lease.ts";
import { Notifier } from "./notify.ts";
import type { LedgerEntry } from "./records/ledger.ts";
import { stopFolder } from "./records/run-record.ts";
import { recoverOrphans } from "./recovery.ts";
import { Crew, type CrewHooks } from "./worker-pool.ts";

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
  readonly #lease: Lease;
  readonly #admission: Admission;
  readonly #custody: Custody;
  readonly #crew: Crew;
  readonly #notifier: Notifier;
  readonly #watcher: Watcher;
  /** Open convoys that are not this run's, for the rate limits that they know of. */
  #others: Settled[] = [];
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
    this.#lease = new Lease(this.#context, id, options.open);
    this.#admission = new Admission(this.#context, options, id, this.charges);
    this.#notifier = new Notifier(this.#context, id);
    this.#custody = new Custody(this.#context, this.#lease, options, this.charges, {
      journal: this.#journal,
      notifier: this.#notifier,
      nudge: () => this.#watcher.nudge(),
    });
    this.#watcher = new Watcher(
      this.#context,
      () => this.#custody.idsToRead(),
      options.everyMs,
      (mol, error) => this.#custody.lose(mol, error),
    );
    this.#crew = new Crew(this.#context, this.#lease, this.#admission, {
      log: (event) => this.#journal.log(event),
      onActivity: hooks.onActivity,
      onTaken: (charge) => this.#custody.hold(charge),
      onEnd: (error) => {
        this.#fatal ??= error;
        this.#watcher.nudge();
      },
    });
  }

  async run(lineup: Lineup, interrupted: AbortSignal): Promise<ConvoyResult[]> {
    this.#journal.open();
    const interrupt = (): void => this.#custody.stop("The run was interrupted.");
    interrupted.addEventListener("abort", interrupt);
    if (interrupted.aborted) interrupt();
    const glances = setInterval(() => this.#glance(), STOP_GLANCE_MS);
    try {
      await this.#lease.begin();
      await recoverOrphans(this.#context, this.id);
      await this.#custody.begin(lineup);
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
      this.#custody.stop("The run failed.");
      await this.#crew.idle();
      this.#journal.close(this.charges, messageOf(explainFileError(error)));
      throw error;
    } finally {
      clearInterval(glances);
      this.#watcher.close();
      await this.#lease.end();
    }
  }

  async #loop(): Promise<void> {
    let isStale = true;
    let failingSince: number | undefined;
    while (!this.#custody.isOver) {
      let wakeAt = Date.now() + RETRY_MS;
      try {
        if (isStale) await this.#refresh();
        isStale = false;
        wakeAt = await this.#round();
        failingSince = undefined;
      } catch (error) {
        failingSince ??= performance.now();
        const patience = STORE_PATIENCE_MS[this.#custody.stopping ? "stopping" : "running"];
        const mayPass = error instanceof ConvoyError && error.code === "store_unavailable";
        if (!mayPass || performance.now() - failingSince > patience) throw error;
        this.#context.warn(`${error.message} Trying again.`);
        isStale = true;
      }
      if (this.#fatal) throw this.#fatal;
      if (this.#custody.isOver) return;
      isStale =
        (await this.#watcher.changed(performance.now() + Math.min(wakeAt - Date.now(), LONGEST_SLEEP_MS))) || isStale;
    }
  }

  async #refresh(): Promise<void> {
    if (!(await this.#watcher.refresh())) throw this.#watcher.trouble;
    for (const molecule of this.#watcher.molecules)
      if (await this.#custody.meet(molecule)) this.#admission.forgetParking();
  }

  /** Returns when to look again if nothing happens. */
  async #round(): Promise<number> {
    if ((await recoverOrphans(this.#context, this.id)) > 0) await this.#refresh();
    for (const charge of this.charges.values())
      if (charge.isLost && charge.judgement) await this.#crew.letGo(charge, charge.judgement);
    await this.#forEachActive(async (charge) => {
      await this.#crew.storeOutcomes(charge);
      await this.#custody.keep(charge);
      await this.#crew.reconcile(charge);
    });

    this.#lease.requireHeld();
    this.#admission.noteLimits([...this.#others, ...[...this.charges.values()].map(({ molecule }) => molecule)]);
    const outlooks = new Map<Charge, Outlook>();
    let mayWrite = true;
    await this.#forEachActive(async (charge) => {
      const outlook = await this.#admission.admit(charge, mayWrite);
      await this.#crew.start(charge, outlook);
      outlooks.set(charge, outlook);
      if (charge.inLine) charge.inLine.waitsForRoom = outlook.queued;
      if ((charge.workers.size > 0 || outlook.queued) && this.#admission.hasWritersLeft(charge)) mayWrite = false;
      for (const { id, key, title } of this.#notifier.look(charge.molecule)) {
        this.#journal.log({ event: "gate_ready", mol: charge.id, id, key, title });
      }
    });

    const isBusy = (charge: Charge): boolean => {
      const { queued, wakeAt, prepared = [], exhausted = [] } = outlooks.get(charge) ?? {};
      if (charge.workers.size > 0 || prepared.length + exhausted.length > 0) return true;
      return !charge.stopping && (queued === true || wakeAt !== undefined || awaitsClockOrGithub(charge.molecule));
    };
    // What another convoy does may yet free one that waits, and a person may yet answer a gate.
    const mayYetMove = this.options.follow || this.#custody.active.some(isBusy);
    await this.#forEachActive(async (charge) => {
      if (isBusy(charge)) return;
      const judgement = this.#judge(charge, outlooks.get(charge)?.holdups ?? []);
      if (charge.inLine && this.options.follow) this.#custody.keepInLine(charge, judgement);
      else if (!mayYetMove || !this.#isWorthStaying(charge, judgement)) await this.#custody.leave(charge, judgement);
    });
    const hasGivenUp = [...outlooks.values()].some(({ exhausted }) => exhausted.length > 0);
    return hasGivenUp ? 0 : Math.min(...[...outlooks.values()].map(({ wakeAt }) => wakeAt ?? Number.POSITIVE_INFINITY));
  }

  async #forEachActive(act: (charge: Charge) => Promise<void>): Promise<void> {
    for (const charge of this.#custody.active) {
      await act(charge).catch((error: unknown) =>
        isOfOneConvoy(error) ? this.#custody.lose(charge.id, error) : Promise.reject(error),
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

  async #otherConvoys(): Promise<Settled[]> {
    const hasAgents = this.#custody.active.some(({ molecule }) => molecule.steps.some(({ kind }) => kind === "agent"));
    const quiet = { ...this.#context, warn: () => {} };
    return hasAgents ? (await survey(quiet, "open", (id) => !this.charges.has(id))).molecules : [];
  }

  #glance(): void {
    if (!this.#lease.isHeld) {
      for (const { workers } of this.charges.values())
        for (const worker of workers) worker.stop({ why: "stopped", text: "Its run could not renew its lease." });
    }
    const { workspace } = this.#context;
    const folder = stopFolder(workspace, this.id);
    try {
      for (const name of namesIn(folder)) {
        this.#custody.stop("It was stopped with convoy stop.", name === this.id ? undefined : name);
        rmSync(join(folder, name), { force: true });
      }
      // A worker's `git clean -x` takes the file that hides the state from git.
      makeStateFolder(stateFolder(workspace.root));
    } catch {
      // A disk that fails is met, and told of, by the next write that matters.
    }
  }
}
