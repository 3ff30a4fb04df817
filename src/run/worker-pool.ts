import type { Activity } from "../agents/session/session.ts";
import type { Past } from "../attempt/worker/prompt.ts";
import { readyWork } from "../core/answers/conditions.ts";
import { issueOf, seenOf } from "../core/issues/issue.ts";
import { historyOf } from "../core/model/history.ts";
import { inputsOf } from "../core/model/inputs.ts";
import { isComplete, type Molecule, messagesFor, progressOf } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import type { Write } from "../core/model/write.ts";
import { rivalsIn } from "../core/policy/checkout.ts";
import { briefingOf } from "../core/policy/gate-token.ts";
import { runOn } from "../core/policy/supervision.ts";
import { isSameProcess } from "../core/policy/workers.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import { inKeyOrder } from "../core/text/values.ts";
import { claim, unclaim } from "../core/transitions/claim.ts";
import { markFailed, signature } from "../core/transitions/finish.ts";
import { holdOn } from "../core/transitions/guards.ts";
import { shownInputs } from "../project/input-files.ts";
import type { Context } from "../transactions/context.ts";
import { commentsOn } from "../transactions/look.ts";
import { change, transact } from "../transactions/transaction.ts";
import type { Admission, Outlook } from "./admission.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import type { RunLease } from "./lease/lease.ts";
import { saveActive } from "./records/active-attempts.ts";
import type { RunEvent } from "./records/ledger.ts";
import { isStillQueued } from "./shared-queue.ts";
import { attemptFacts, holderOf, storeOutcome } from "./workers/store-outcome.ts";
import type { Worker } from "./workers/worker.ts";

export interface PoolHooks {
  log(event: RunEvent): void;
  onActivity?(worker: Worker, activity: Activity): void;
  /** A convoy that was queued is now held. */
  onTaken(convoy: ConvoyRun): void;
  /** A worker has written to the store. */
  onWrite(): void;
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

  async start(convoy: ConvoyRun, { prepared, exhausted }: Outlook): Promise<void> {
    if (prepared.length + exhausted.length === 0) return;
    const waiting = new Set(prepared);
    try {
      const pasts = new Map<Worker, Past>();
      for (const worker of prepared) pasts.set(worker, await this.#pastOf(worker));
      const molecule = await transact(this.context, { mol: convoy.id }, async (transaction) => {
        // Someone may have claimed a step in this checkout since the workers were admitted.
        const elsewhere = await transaction.occupantsElsewhere(prepared.flatMap(({ task }) => task.step ?? []));
        await transaction.apply((current) => {
          const rivalOf = rivalsIn(current, this.context.caller, elsewhere);
          const free = prepared.filter(({ task }) => !task.step || !rivalOf(task.step));
          return { writes: this.#mayStart(convoy, current) ? this.#firstWrites(convoy, current, free, exhausted) : [] };
        });
        return transaction.molecule;
      });
      convoy.molecule = molecule;
      if (convoy.state.is === "queued" && runOn(molecule.root)?.id === this.lease.run) this.hooks.onTaken(convoy);
      for (const [worker, past] of pasts) {
        const { step, token } = worker.record;
        const isOurs = step ? molecule.index.get(step.id)?.claim?.token === token : readyWork(molecule).length > 0;
        if (!isOurs || !this.#mayStart(convoy, molecule)) continue;
        waiting.delete(worker);
        this.#launch(convoy, worker, past);
      }
    } finally {
      for (const worker of waiting) convoy.dismiss(worker);
      if (waiting.size > 0) this.hooks.onEnd();
    }
  }

  async storeOutcomes(convoy: ConvoyRun): Promise<void> {
    for (const [worker, outcome] of convoy.ended) {
      const { record } = worker;
      const { molecule, ending } = await storeOutcome(this.context, record, outcome, this.hooks.log);
      convoy.molecule = molecule;
      convoy.workers.delete(worker);
      convoy.ended.delete(worker);
      convoy.usage.push(outcome.usage, ...(outcome.reviews ?? []));
      const stoppedAtGate =
        !worker.task.step && !isComplete(molecule) && !molecule.steps.some(({ state }) => state === "failed");
      if (ending.is === "failed" || (ending.is === "done" && !stoppedAtGate)) convoy.attempts++;
      this.admission.parking.noteEnding(convoy, worker, outcome, ending);
    }
  }

  /** While a convoy cannot be read, its workers that have ended must not keep other runs out of the checkout. */
  freeCheckout({ ended }: ConvoyRun): void {
    for (const { record } of ended.keys()) {
      if (!record.writesIn) continue;
      record.writesIn = undefined;
      saveActive(this.context.workspace, record);
    }
  }

  /** Acts on what others have done to the convoy meanwhile. */
  async reconcile(convoy: ConvoyRun): Promise<void> {
    const { molecule, workers } = convoy;
    for (const worker of workers) {
      const { step, token } = worker.record;
      const now = step && molecule.index.get(step.id);
      if (molecule.root.marks.cancelled) worker.stop("The convoy was cancelled.");
      else if (!step) this.#followProgress(worker, molecule);
      // A worker that closed its step itself, with bd, may finish what it was saying.
      else if (now?.claim?.token === token && !now.claim.outdated && now.bead.marks.reported !== undefined)
        worker.session?.deadlines.setRedundant(true);
      else if (!now || ["lost", "outdated"].includes(holdOn(molecule, now, holderOf(worker.record), token).is))
        worker.stop("Its claim ended.");
      else worker.follow(molecule);
    }

    // A claim may have no worker, if its write only seemed to fail or the run was stopped at that moment.
    const tokens = new Set([...workers].map(({ record }) => record.token));
    const own = this.context.caller.process;
    const isStray = ({ claim: held }: Step): boolean =>
      isSameProcess(held?.record?.process, own) &&
      held?.holder.endsWith(this.lease.run) === true &&
      !tokens.has(held.token ?? "");
    if (!molecule.index.all("held").some(isStray)) return;
    const unclaimStrays = (current: Molecule): Write[] =>
      current.steps
        .filter(isStray)
        .flatMap((step) => unclaim(current, step, { holder: step.claim?.holder ?? "", via: "run" }, {}));
    convoy.molecule = (
      await change(this.context, { mol: convoy.id }, (current) => ({ writes: unclaimStrays(current) }))
    ).molecule;
  }

  /** Resolves when no process of any worker is left. */
  async idle(): Promise<void> {
    await Promise.all(this.#running);
  }

  #followProgress(worker: Worker, molecule: Molecule): void {
    const { done } = progressOf(molecule);
    if (this.#progress.get(worker) !== done) worker.session?.deadlines.renew();
    this.#progress.set(worker, done);
    worker.session?.deadlines.setRedundant(
      readyWork(molecule).length === 0 && !molecule.steps.some((step) => step.claim),
    );
  }

  #mayStart(convoy: ConvoyRun, molecule: Molecule): boolean {
    if (convoy.stopReason || !this.lease.isHeld) return false;
    return runOn(molecule.root)?.id === this.lease.run || isStillQueued(convoy, molecule);
  }

  /** A queued convoy is taken only together with a step, or a host could take more than it has room for. */
  #firstWrites({ state }: ConvoyRun, molecule: Molecule, prepared: Worker[], exhausted: Step[]): Write[] {
    const claims = prepared.flatMap((worker) => this.#claim(molecule, worker));
    const writes = [...claims, ...exhausted.flatMap((step) => this.#giveUp(molecule, step))];
    const hasWork = writes.length > 0 || prepared.some(({ task }) => !task.step);
    return state.is === "queued" && hasWork ? [...this.lease.take(molecule), ...writes] : writes;
  }

  /** Claims a worker's step only if the step is still as it was when the worker was prepared. */
  #claim(molecule: Molecule, { record, task }: Worker): Write[] {
    const step = molecule.index.get(record.step?.id ?? "");
    const stamp = (of: Molecule, each: Step): string => {
      const [{ frozen, marks }, issue] = [each.bead, issueOf(of, each)];
      return JSON.stringify(
        [
          frozen.settings,
          marks.attempts,
          of.root.frozen.settings,
          issue && seenOf(issue),
          messagesFor(of, each).length,
        ],
        inKeyOrder,
      );
    };
    if (step?.state !== "ready" || !task.step || step.kind !== task.step.kind) return [];
    if (briefingOf(molecule, step) !== record.briefed || stamp(molecule, step) !== stamp(task.molecule, task.step))
      return [];
    const caller = { ...this.context.caller, ...holderOf(record) };
    return claim(molecule, step, caller, record.token, record.family.leader);
  }

  /** Fails a step that has used all the attempts that this run allows. */
  #giveUp(molecule: Molecule, { id }: Step): Write[] {
    const step = molecule.index.get(id);
    if (step?.state !== "ready" || !step.bead.marks.attempts) return [];
    return markFailed(
      molecule,
      step,
      step.bead.marks.failure?.reason ?? "It has used its attempts.",
      signature(molecule, this.context.caller),
    );
  }

  async #pastOf({ task: { molecule, step, assignment } }: Worker): Promise<Past> {
    if (!step || !assignment) return { inputs: [], history: [], comments: [] };
    const { reopened, left, failure } = step.bead.marks;
    const stored =
      (reopened ?? left ?? failure) &&
      (await this.context.store.reading((reader) => reader.comments(molecule.id, step.id)));
    return {
      inputs: shownInputs(this.context.workspace, molecule.id, inputsOf(molecule, step)),
      history: stored ? historyOf(step.bead, stored) : [],
      comments: await commentsOn(this.context, molecule, step),
    };
  }

  #launch(convoy: ConvoyRun, worker: Worker, past: Past): void {
    const { log, onActivity, onEnd, onWrite } = this.hooks;
    log({ event: "attempt_started", ...attemptFacts(worker.record) });
    const running: Promise<void> = worker
      .start(past, {
        onActivity: onActivity && ((activity) => onActivity(worker, activity)),
        log: ({ request: { tool, text }, ...decision }) =>
          log({
            event: "request",
            ...attemptFacts(worker.record),
            tool,
            text: headWithin(text, LIMITS.reasonBytes),
            ...decision,
          }),
        onWrite,
      })
      .then((outcome) => void convoy.ended.set(worker, outcome))
      .then(() => onEnd(), onEnd)
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
  }
}
