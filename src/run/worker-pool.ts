import type { Activity } from "../agents/session/session.ts";
import { promptFor } from "../attempt/prompt.ts";
import { readyWork } from "../core/answers/convoy-status.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { type HistoryEvent, historyOf } from "../core/model/history.ts";
import { isComplete, type Molecule, progressOf } from "../core/model/molecule.ts";
import { isFinished, type Step } from "../core/model/step.ts";
import type { Write } from "../core/model/write.ts";
import { gateToken } from "../core/policy/gate-token.ts";
import { runOn, workerName } from "../core/policy/supervision.ts";
import { isOfOneConvoy } from "../core/text/errors.ts";
import { claim, unclaim } from "../core/transitions/claim.ts";
import { markFailed, signature } from "../core/transitions/finish.ts";
import { leaveRoot } from "../core/transitions/supervise.ts";
import type { Context } from "../transactions/context.ts";
import { change } from "../transactions/transaction.ts";
import type { Admission, Outlook } from "./admission.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import type { RunLease } from "./lease.ts";
import { attemptFacts, storeOutcome } from "./outcome.ts";
import { saveActive } from "./records/active-attempts.ts";
import type { RunEvent } from "./records/ledger.ts";
import { isStillQueued } from "./shared-queue.ts";
import type { Worker } from "./worker.ts";

export interface PoolHooks {
  log(event: RunEvent): void;
  onActivity?(worker: Worker, activity: Activity): void;
  /** A convoy that stood in line is now held. */
  onTaken(convoy: ConvoyRun): void;
  /** A worker has its outcome, or has failed in a way that the run cannot go on from. */
  onEnd(error?: unknown): void;
}

/** Keeps a run's workers and the store in step: a claim before each starts, and its outcome after. */
export class WorkerPool {
  readonly #running = new Set<Promise<void>>();
  readonly #progress = new WeakMap<Worker, number>();

  constructor(
    private readonly context: Context,
    private readonly lease: RunLease,
    private readonly admission: Admission,
    private readonly hooks: PoolHooks,
  ) {}

  private get run(): string {
    return this.lease.run;
  }

  async start(convoy: ConvoyRun, { prepared, exhausted }: Outlook): Promise<void> {
    if (prepared.length + exhausted.length === 0) return;
    const waiting = new Set(prepared);
    try {
      const histories = new Map<Worker, HistoryEvent[]>();
      for (const worker of prepared) histories.set(worker, await this.#historyOf(worker));
      const { molecule } = await change(this.context, { mol: convoy.id }, (current) => ({
        writes: this.#mayStart(convoy, current)
          ? [
              ...(convoy.inLine ? this.lease.take(current) : []),
              ...prepared.flatMap((worker) => this.#claim(current, worker)),
              ...exhausted.flatMap((step) => this.#giveUp(current, step)),
            ]
          : [],
      }));
      convoy.molecule = molecule;
      if (convoy.inLine && runOn(molecule.root)?.id === this.run) this.hooks.onTaken(convoy);
      for (const worker of prepared) {
        const { step, token } = worker.record;
        const isOurs = step ? molecule.index.get(step.id)?.claim?.token === token : readyWork(molecule).length > 0;
        if (!isOurs || !this.#mayStart(convoy, molecule)) continue;
        waiting.delete(worker);
        this.#launch(worker, promptFor(worker.task, histories.get(worker) ?? []));
      }
    } finally {
      for (const worker of waiting) convoy.dismiss(worker);
      if (waiting.size > 0) this.hooks.onEnd();
    }
  }

  async storeOutcomes(convoy: ConvoyRun): Promise<void> {
    for (const worker of convoy.workers) {
      if (!worker.outcome) continue;
      const { molecule, ending } = await storeOutcome(
        this.context,
        worker.record,
        worker.outcome,
        worker.mask,
        this.hooks.log,
      );
      convoy.molecule = molecule;
      convoy.workers.delete(worker);
      convoy.usage.push(worker.outcome.usage, ...(worker.outcome.reviews ?? []));
      const stoppedAtGate =
        !worker.task.step && !isComplete(molecule) && !molecule.steps.some(({ state }) => state === "failed");
      if (ending.is === "failed" || (ending.is === "done" && !stoppedAtGate)) convoy.attempts++;
      this.admission.noteEnding(convoy, worker, ending);
    }
  }

  /** Tried again and again for a convoy that could not be read. Meanwhile its ended workers hold up no other run. */
  async letGo(convoy: ConvoyRun, judgement: Judgement): Promise<void> {
    try {
      await this.storeOutcomes(convoy);
      if (convoy.workers.size > 0) return;
      await change(this.context, { mol: convoy.id }, (current) => ({
        writes: leaveRoot(current, this.run, { ...judgement, verdict: "waiting" }),
      }));
      convoy.isLost = false;
    } catch (error) {
      if (!isOfOneConvoy(error)) throw error;
      for (const { outcome, record } of convoy.workers) {
        if (!outcome || !record.writesIn) continue;
        record.writesIn = undefined;
        saveActive(this.context.workspace, record);
      }
    }
  }

  /** Acts on what others have done to the convoy meanwhile. */
  async reconcile(convoy: ConvoyRun): Promise<void> {
    const { molecule, workers } = convoy;
    for (const worker of workers) {
      const { step, token } = worker.record;
      const now = step && molecule.index.get(step.id);
      if (molecule.root.marks.cancelled) worker.stop({ why: "stopped", text: "The convoy was cancelled." });
      else if (!step) this.#followProgress(worker, molecule);
      // It closed its step itself, with bd, and may finish what it was saying.
      else if (now && isFinished(now) && now.bead.assignee.endsWith(token)) worker.session.deadlines.isRedundant = true;
      else if (now?.claim?.token !== token || now.claim.outdated)
        worker.stop({ why: "stopped", text: "Its claim ended." });
    }

    // A claim can be stored though the write seemed to fail, or though the run was stopped in that moment.
    const tokens = new Set([...workers].map(({ record }) => record.token));
    const own = this.context.caller.process;
    const isStray = ({ claim: held }: Step): boolean =>
      held?.record?.process?.pid === own?.pid &&
      held?.record?.process?.start === own?.start &&
      held?.holder.endsWith(this.run) === true &&
      !tokens.has(held.token ?? "");
    if (!molecule.index.all("held").some(isStray)) return;
    const giveBack = (current: Molecule): Write[] =>
      current.steps
        .filter(isStray)
        .flatMap((step) => unclaim(current, step, { holder: step.claim?.holder ?? "", via: "run" }, {}));
    convoy.molecule = (
      await change(this.context, { mol: convoy.id }, (current) => ({ writes: giveBack(current) }))
    ).molecule;
  }

  /** Resolves when no process of any worker is left. */
  async idle(): Promise<void> {
    await Promise.all(this.#running);
  }

  #followProgress(worker: Worker, molecule: Molecule): void {
    const { done } = progressOf(molecule);
    if (this.#progress.get(worker) !== done) worker.session.deadlines.renew();
    this.#progress.set(worker, done);
    worker.session.deadlines.isRedundant =
      readyWork(molecule).length === 0 && !molecule.steps.some((step) => step.claim);
  }

  #mayStart(convoy: ConvoyRun, molecule: Molecule): boolean {
    if (convoy.stopping || !this.lease.isHeld) return false;
    return runOn(molecule.root)?.id === this.run || isStillQueued(convoy, molecule);
  }

  /** Nothing, unless the step is still as it was when its worker was prepared. */
  #claim(molecule: Molecule, { record, task }: Worker): Write[] {
    const step = molecule.index.get(record.step?.id ?? "");
    const stamp = (of: Molecule, { bead }: Step): string =>
      JSON.stringify([bead.frozen.settings, bead.marks.attempts, of.root.frozen.settings]);
    if (step?.state !== "ready" || !task.step || step.kind !== task.step.kind) return [];
    if (gateToken(molecule, step) !== record.briefed || stamp(molecule, step) !== stamp(task.molecule, task.step))
      return [];
    const caller = { ...this.context.caller, holder: workerName(this.run, record.agent) };
    return claim(molecule, step, caller, record.token, record.family.leader);
  }

  /** It has used more attempts than this run allows. */
  #giveUp(molecule: Molecule, { id }: Step): Write[] {
    const step = molecule.index.get(id);
    if (step?.state !== "ready" || !step.bead.marks.attempts) return [];
    return markFailed(
      step,
      step.bead.marks.failure?.reason ?? "It has used its attempts.",
      signature(molecule, this.context.caller),
    );
  }

  async #historyOf({ task: { molecule, step, assignment } }: Worker): Promise<HistoryEvent[]> {
    if (!step || !assignment || !(step.bead.marks.reopened ?? step.bead.marks.left ?? step.bead.marks.failure))
      return [];
    return historyOf(step.bead, await this.context.store.reading((reader) => reader.comments(molecule.id, step.id)));
  }

  #launch(worker: Worker, prompt: string): void {
    const { log, onActivity, onEnd } = this.hooks;
    log({ event: "attempt_started", ...attemptFacts(worker.record) });
    const running: Promise<void> = worker
      .start(prompt, onActivity && ((activity) => onActivity(worker, activity)))
      .then(() => onEnd(), onEnd)
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
  }
}
