import { rmSync } from "node:fs";
import { join } from "node:path";
import { readyGates, readyWork } from "../core/answers/conditions.ts";
import { awaitsClockOrGithub, type Judgement, judge } from "../core/answers/verdict.ts";
import { checksForAttached } from "../core/backlog/adopting.ts";
import type { CurrentMolecule } from "../core/model/molecule.ts";
import { settingsFor } from "../core/model/step-settings.ts";
import type { Lineup, RunOptions } from "../core/settings/run-options.ts";
import { resolveSettings } from "../core/settings/settings.ts";
import { ConvoyError, isOfOneConvoy, messageOf } from "../core/text/errors.ts";
import { command } from "../core/text/hint.ts";
import { unpinned } from "../project/trust.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { awakeMs } from "../system/awake.ts";
import { explainFileError, namesIn } from "../system/files.ts";
import { processRef } from "../system/processes/liveness.ts";
import { adoptIn } from "../transactions/adopt.ts";
import type { Context } from "../transactions/context.ts";
import { survey } from "../transactions/look.ts";
import { transact } from "../transactions/transaction.ts";
import { Watcher } from "../transactions/watcher.ts";
import { Admission, type Outlook } from "./admission.ts";
import { BacklogQueue } from "./backlog-queue.ts";
import type { ConvoyResult, ConvoyRun } from "./convoy-run.ts";
import { ConvoyRuns } from "./convoy-runs.ts";
import { Journal } from "./journal.ts";
import { RunLease } from "./lease/lease.ts";
import { Notifier } from "./notify.ts";
import type { LedgerEntry } from "./records/ledger.ts";
import { DRAIN, type RecordedResult, stopFolder } from "./records/run-record.ts";
import { type PoolHooks, WorkerPool } from "./worker-pool.ts";
import { recoverOrphans } from "./workers/recovery.ts";

export interface RunHooks extends Pick<PoolHooks, "onActivity"> {
  onEntry?(entry: LedgerEntry): void;
  /** Called once, when the run holds its convoys. A convoy that already has a verdict was not taken. */
  onHold?(convoys: Pick<RecordedResult, "mol" | "verdict" | "detail">[]): void;
}

const STOP_POLL_MS = 200;
const RETRY_MS = 1000;
/** The monotonic clock stands still while the machine sleeps, and some changes cause no event. */
const LONGEST_SLEEP_MS = 5000;
const STORE_PATIENCE_MS = { running: 600_000, stopping: 10_000 };

/** Works through convoys until nothing more can be done. A later run can resume from the store alone. */
export class Supervisor {
  /** The run's convoys, in the order given. */
  readonly convoys = new Map<string, ConvoyRun>();
  readonly #context: Context;
  readonly #journal: Journal;
  readonly #lease: RunLease;
  readonly #admission: Admission;
  readonly #runs: ConvoyRuns;
  readonly #pool: WorkerPool;
  readonly #notifier: Notifier;
  readonly #watcher: Watcher;
  readonly #backlog: BacklogQueue | undefined;
  /** Open convoys outside this run, which are read for the rate limits that they record. */
  #others: CurrentMolecule[] = [];
  #fatal: unknown;
  /** Whether an attempt has ended since all the convoys were last read. */
  #isBehind = false;
  /** Whether a worker has put a request since then. A store on a server gives no sign of that by itself. */
  #hasWritten = false;

  constructor(
    context: Context,
    readonly id: string,
    private readonly options: RunOptions,
    private readonly hooks: RunHooks,
  ) {
    this.#journal = new Journal(context, id, hooks.onEntry);
    const caller = { holder: id, via: "run", process: processRef(process.pid), checkout: context.caller.checkout };
    this.#context = { ...context, caller, warn: (message) => this.#journal.warn(message) };
    this.#lease = new RunLease(this.#context, id, options);
    this.#admission = new Admission(this.#context, options, id, this.convoys);
    this.#notifier = new Notifier(this.#context, id);
    this.#runs = new ConvoyRuns(this.#context, this.#lease, options, this.convoys, {
      journal: this.#journal,
      notifier: this.#notifier,
      nudge: () => this.#watcher.nudge(),
    });
    const { backlog } = options;
    this.#backlog =
      backlog &&
      new BacklogQueue(this.#context, { ...options, backlog }, this.convoys, this.#runs, this.#admission.parking);
    this.#watcher = new Watcher(
      this.#context,
      () => this.#runs.idsToRead(),
      options.everyMs,
      (mol, error) => this.#runs.markUnreadable(mol, error),
      options.follow,
      (mol) => this.convoys.get(mol)?.molecule,
    );
    this.#pool = new WorkerPool(this.#context, this.#lease, this.#admission, {
      log: (event) => {
        this.#isBehind ||= event.event === "attempt_ended";
        this.#journal.log(event);
      },
      onActivity: hooks.onActivity,
      onTaken: (convoy) => this.#runs.hold(convoy),
      onWrite: () => {
        this.#hasWritten = true;
        this.#watcher.nudge();
      },
      onEnd: (error) => {
        this.#fatal ??= error;
        this.#watcher.nudge();
      },
    });
  }

  async run(lineup: Lineup, interrupted: AbortSignal): Promise<ConvoyResult[]> {
    this.#journal.open(this.options, lineup);
    const interrupt = (): void => this.#runs.stop("The run was interrupted.");
    interrupted.addEventListener("abort", interrupt);
    if (interrupted.aborted) interrupt();
    this.#pollForStops();
    const glances = setInterval(() => this.#pollForStops(), STOP_POLL_MS);
    try {
      await this.#lease.begin();
      await recoverOrphans(this.#context, this.id);
      await this.#runs.begin(lineup);
      this.#others = await this.#otherConvoys();
      this.hooks.onHold?.([...[...this.convoys.values()].map(({ recorded }) => recorded), ...this.#neverRead()]);
      await this.#loop();
      await this.#pool.idle();
      await this.#notifier.finished();
      this.#journal.close(this.convoys);
      return [
        ...[...this.convoys.values()].flatMap((convoy) => (convoy.judgement ? convoy.resultAs(convoy.judgement) : [])),
        ...this.#neverRead(),
      ];
    } catch (error) {
      // The workers' outcomes stay on disk, for the next run to store.
      this.#runs.stop("The run failed.");
      await this.#pool.idle();
      this.#journal.close(this.convoys, messageOf(explainFileError(error)));
      throw error;
    } finally {
      clearInterval(glances);
      this.#watcher.close();
      await this.#lease.end();
    }
  }

  #neverRead(): ConvoyResult[] {
    const unknown = { title: "", attempts: 0, costUsd: 0, branch: null, undone: [] };
    return [...this.#runs.neverRead].map(([mol, judgement]) => ({ mol, ...unknown, ...judgement }));
  }

  get #isOver(): boolean {
    return this.#runs.isOver && this.#backlog?.isOver !== false;
  }

  async #loop(): Promise<void> {
    let isStale = true;
    let failingSince: number | undefined;
    while (!this.#isOver) {
      let wakeAt = Date.now() + RETRY_MS;
      try {
        if (isStale || this.#hasWritten) await this.#refresh();
        isStale = false;
        wakeAt = await this.#round();
        failingSince = undefined;
      } catch (error) {
        failingSince ??= awakeMs();
        const patience = STORE_PATIENCE_MS[this.#runs.stopping ? "stopping" : "running"];
        const mayPass = error instanceof ConvoyError && error.code === "store_unavailable";
        if (!mayPass || awakeMs() - failingSince > patience) throw error;
        this.#context.warn(`${error.message} Trying again.`);
        isStale = true;
      }
      if (this.#fatal) throw this.#fatal;
      if (this.#isOver) return;
      isStale =
        (await this.#watcher.changed(performance.now() + Math.min(wakeAt - Date.now(), LONGEST_SLEEP_MS))) || isStale;
    }
  }

  async #refresh(): Promise<void> {
    this.#isBehind = false;
    this.#hasWritten = false;
    if (!(await this.#watcher.refresh())) throw this.#watcher.trouble;
    for (const molecule of this.#watcher.molecules)
      if (await this.#runs.noteRead(molecule)) this.#admission.parking.forget();
  }

  /** Returns when to look again if nothing happens. */
  async #round(): Promise<number> {
    if ((await recoverOrphans(this.#context, this.id)) > 0) await this.#refresh();
    for (const convoy of this.convoys.values())
      if (convoy.state.is === "unreadable") await this.#retryUnreadable(convoy, convoy.state.judgement);
    await this.#forEachActive(async (convoy) => {
      await this.#pool.storeOutcomes(convoy);
      await this.#runs.checkHold(convoy);
      await this.#pool.reconcile(convoy);
      await this.#freezeForAttached(convoy);
    });

    this.#lease.requireHeld();
    this.#admission.parking.noteLimits([
      ...this.#others,
      ...[...this.convoys.values()].map(({ molecule }) => molecule),
    ]);
    const outlooks = new Map<ConvoyRun, Outlook>();
    const turn = this.#admission.newTurn();
    await this.#forEachActive(async (convoy) => {
      const outlook = await this.#admission.admit(convoy, turn);
      await this.#pool.start(convoy, outlook);
      outlooks.set(convoy, outlook);
      this.#runs.noteRoom(convoy, outlook.queued);
      if (convoy.workers.size > 0 || outlook.queued) this.#admission.keepTurn(convoy, turn);
      for (const { id, key, title } of this.#notifier.look(convoy.molecule)) {
        this.#journal.log({ event: "gate_ready", mol: convoy.id, id, key, title });
      }
    });

    const isBusy = (convoy: ConvoyRun): boolean => {
      const { queued, wakeAt, prepared = [], exhausted = [] } = outlooks.get(convoy) ?? {};
      if (convoy.workers.size > 0 || prepared.length + exhausted.length > 0) return true;
      return !convoy.stopReason && (queued === true || wakeAt !== undefined || awaitsClockOrGithub(convoy.molecule));
    };
    // What another convoy does may yet free one that waits, and a person may yet answer a gate.
    const mayYetMove = this.options.follow || this.#runs.active.some(isBusy);
    // The last attempt may have freed another convoy, for which yet others wait.
    const { active } = this.#runs;
    if (
      !mayYetMove &&
      this.#isBehind &&
      active.length > 1 &&
      active.some(({ molecule }) => molecule.outside.size > 0)
    ) {
      await this.#refresh();
      return 0;
    }
    await this.#forEachActive(async (convoy) => {
      if (isBusy(convoy)) return;
      const judgement = this.#judge(convoy, outlooks.get(convoy)?.holdups ?? []);
      if (convoy.state.is === "queued" && this.options.follow) this.#runs.keepQueued(convoy, judgement);
      else if (!mayYetMove || !this.#isWorthStaying(convoy, judgement)) await this.#runs.leave(convoy, judgement);
    });
    const { jobs } = resolveSettings(this.#context.config, this.options.settings);
    const room = jobs - this.#runs.active.filter(isBusy).length;
    const hasTaken = await this.#backlog?.fill(room);
    if (hasTaken || [...outlooks.values()].some(({ exhausted }) => exhausted.length > 0)) return 0;
    const times = [...outlooks.values(), ...(room > 0 && this.#backlog ? [this.#backlog] : [])];
    return Math.min(...times.map(({ wakeAt }) => wakeAt ?? Number.POSITIVE_INFINITY));
  }

  async #freezeForAttached(convoy: ConvoyRun): Promise<void> {
    const { molecule } = convoy;
    if (checksForAttached(molecule, this.#context.config).length === 0) return;
    if (unpinned(this.#context.workspace, molecule.root, [molecule.root]).length > 0) return;
    convoy.molecule = await transact(this.#context, { mol: convoy.id }, async (transaction) => {
      await adoptIn(this.#context, transaction, {});
      return transaction.molecule;
    });
  }

  async #retryUnreadable(convoy: ConvoyRun, judgement: Judgement): Promise<void> {
    try {
      await this.#pool.storeOutcomes(convoy);
      if (convoy.workers.size === 0) await this.#runs.giveBack(convoy, judgement);
    } catch (error) {
      if (!isOfOneConvoy(error)) throw error;
      this.#pool.freeCheckout(convoy);
    }
  }

  async #forEachActive(act: (convoy: ConvoyRun) => Promise<void>): Promise<void> {
    for (const convoy of this.#runs.active) {
      await act(convoy).catch((error: unknown) =>
        isOfOneConvoy(error) ? this.#runs.markUnreadable(convoy.id, error) : Promise.reject(error),
      );
    }
  }

  /** A failure blocks only the steps after it, so an answer at a parallel gate may still free some work. */
  #isWorthStaying({ molecule, stopReason }: ConvoyRun, { verdict }: Judgement): boolean {
    if (verdict !== "failed") return verdict === "gated" || verdict === "waiting";
    const { on_failure } = settingsFor(molecule, undefined, this.#context.config);
    return (
      this.options.follow &&
      !stopReason &&
      on_failure !== "stop" &&
      readyGates(molecule).length > 0 &&
      readyWork(molecule).length === 0
    );
  }

  #judge({ id, molecule, stopReason }: ConvoyRun, holdups: Judgement[]): Judgement {
    const hint = command("run", id, ...(molecule.root.marks.pullRequest && this.options.follow ? ["--follow"] : []));
    return judge(molecule, stopReason ? [{ verdict: "stopped", detail: stopReason, hint }] : holdups);
  }

  async #otherConvoys(): Promise<CurrentMolecule[]> {
    const hasAgents =
      this.#backlog ?? this.#runs.active.some(({ molecule }) => molecule.steps.some(({ kind }) => kind === "agent"));
    const quiet = { ...this.#context, warn: () => {} };
    return hasAgents ? (await survey(quiet, "open", (id) => !this.convoys.has(id))).molecules : [];
  }

  #pollForStops(): void {
    if (!this.#runs.stopping && Date.now() >= (this.options.untilMs ?? Number.POSITIVE_INFINITY))
      this.#runs.drain("The run's time is up.");
    if (!this.#lease.isHeld) {
      for (const { workers } of this.convoys.values())
        for (const worker of workers) worker.stop("Its run could not renew its lease.");
    }
    const { workspace } = this.#context;
    const folder = stopFolder(workspace, this.id);
    try {
      for (const name of namesIn(folder)) {
        const [target, how] = name.endsWith(DRAIN)
          ? ([name.slice(0, -DRAIN.length), "drain"] as const)
          : ([name, "stop"] as const);
        this.#runs[how](`It was asked to ${how}.`, target === this.id ? undefined : target);
        rmSync(join(folder, name), { force: true });
      }
      // A worker's `git clean -x` takes the file that hides the state from git.
      makeStateFolder(stateFolder(workspace.root));
    } catch {
      // The next write that matters will report a failing disk.
    }
  }
}
