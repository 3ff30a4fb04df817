import { rmSync } from "node:fs";
import type { Allowance } from "../../agents/session/budget.ts";
import { reportedEnding, type Speaker, unreportedEnding } from "../../agents/session/ending.ts";
import type { WorkerProcess } from "../../agents/session/launch.ts";
import { OutputLog } from "../../agents/session/output-log.ts";
import { type Activity, Session } from "../../agents/session/session.ts";
import { noteSession } from "../../agents/session/session-files.ts";
import { carryOut, masked, workOf } from "../../attempt/pipeline.ts";
import { type Attempt, type Doer, newAttempt, type Supervision, workerUsage } from "../../attempt/stages/attempt.ts";
import { type RunOutcome, saveOutcome } from "../../attempt/stages/outcome.ts";
import { Inbox } from "../../attempt/talk/inbox.ts";
import { type RequestDecision, RequestDesk } from "../../attempt/talk/request-desk.ts";
import type { Task } from "../../attempt/worker/agent-selector.ts";
import { type Past, promptFor } from "../../attempt/worker/prompt.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { FORMAT, type Usage } from "../../core/model/records.ts";
import { TOKEN_LENGTH } from "../../core/model/step.ts";
import type { Ending } from "../../core/policy/attempts.ts";
import { useOf } from "../../core/policy/checkout.ts";
import { briefingOf } from "../../core/policy/gate-token.ts";
import { CHECKS, COMMAND } from "../../core/policy/usage.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { isoTime, parseDuration, timeoutMsOf } from "../../core/text/duration.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { expected } from "../../system/files.ts";
import { processRef } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import { type AttemptRecord, attemptFolder, removeActive, saveActive } from "../records/active-attempts.ts";
import { prepareWorker } from "./prepare-worker.ts";
import { holderOf, policyOf } from "./store-outcome.ts";

export interface WorkerHooks {
  onActivity?(activity: Activity): void;
  log(decision: RequestDecision): void;
  /** The worker has written to the store. */
  onWrite(): void;
}

/** One attempt of a run: a process, from before it may start until its outcome is known. */
export class Worker {
  #attempt: Attempt | undefined;
  #startedAt = performance.now();
  #desk: RequestDesk | undefined;
  #inbox: Inbox | undefined;

  static async prepare(
    context: Context,
    options: RunOptions,
    { run, number }: { run: string; number: number },
    task: Task,
    allowance?: Allowance,
  ): Promise<Worker> {
    const { workspace } = context;
    const { molecule, step, assignment, settings, attempt } = task;
    const name = `${number}-${(step?.key ?? molecule.id).replace(/[^\w.-]+/g, "_").slice(0, 60)}`;
    const speaker: Speaker = {
      run,
      step: step && { id: step.id, key: step.key, title: step.title },
      agent: assignment?.agent.name ?? (task.result === undefined ? COMMAND : CHECKS),
      kind: assignment?.agent.kind,
      model: assignment?.model,
      price: assignment?.price,
      allowanceUsd: allowance?.usd,
      charged: task.resume?.charged,
    };
    const supervision = { task, options, speaker, allowance, folder: attemptFolder(workspace, { run, folder: name }) };
    const stopper = new AbortController();
    const prepared = await prepareWorker(context, supervision, stopper.signal);
    const record: AttemptRecord = {
      ...{ v: FORMAT, ...speaker, folder: name, mol: molecule.id, attempt, scratch: prepared.scratch },
      mostAttempts: settings.attempts,
      supervisor: processRef(process.pid),
      family: prepared.job.processes.ref,
      startedAt: isoTime(Date.now()),
      token: randomId(TOKEN_LENGTH),
      briefed: step ? briefingOf(molecule, step) : "",
      retryDelayMs: parseDuration(settings.retry_delay) ?? 0,
      structured: assignment?.access === "readonly" || assignment?.rules.onlyTools !== undefined,
      session:
        step && prepared instanceof Session
          ? {
              isolated: options.isolateConfig,
              asks: assignment?.access === "ask",
              takesMessages: prepared.takesMessages,
            }
          : undefined,
      writesIn: writes(task) ? workspace.checkout : undefined,
    };
    saveActive(workspace, record);
    return new Worker(context, supervision, record, prepared, stopper);
  }

  private constructor(
    private readonly context: Context,
    readonly supervision: Supervision,
    readonly record: AttemptRecord,
    readonly process: WorkerProcess | Session,
    private readonly stopper: AbortController,
  ) {}

  get task(): Task {
    return this.supervision.task;
  }

  /** Absent if the worker is not an agent. */
  get session(): Session | undefined {
    return this.process instanceof Session ? this.process : undefined;
  }

  get activity(): Attempt["activity"] | "waits for a person" {
    return this.#desk?.isWaiting ? "waits for a person" : (this.#attempt?.activity ?? "work");
  }

  get usage(): Usage {
    return workerUsage(
      this.record,
      this.session,
      this.#startedAt + (this.#desk?.waitedMs ?? 0),
      this.#attempt?.reviews,
    );
  }

  /** Resolves once the worker and all that it started have ended. */
  async start(past: Past, hooks: WorkerHooks): Promise<RunOutcome> {
    const { supervision, record, session } = this;
    const { molecule, step, settings } = this.task;
    const context = { ...this.context, caller: holderOf(record) };
    const log = new OutputLog(supervision.folder, this.process.mask);
    const onOutput = (lines: string): void => {
      log.add(lines);
      hooks.onActivity?.(lines);
    };
    const watch = { signal: this.stopper.signal, mark: record.family.mark, onOutput };
    const doer: Doer = session
      ? { is: "agent", session, run: () => this.#runAgent(session, past, log, hooks) }
      : { is: "command", job: this.process.job, timeoutMs: timeoutMsOf(settings.timeout) };
    this.#startedAt = performance.now();
    try {
      if (!step) {
        const outcome = { ending: masked({ context, doer }, await workOf(doer, watch)), usage: this.usage };
        saveOutcome(supervision.folder, outcome);
        return outcome;
      }
      const claim = { token: record.token, policy: policyOf(record) };
      this.#attempt = newAttempt({ context, molecule, step, ...claim, doer, watch, supervision });
      if (session) {
        this.#desk = new RequestDesk(this.#attempt, supervision, session, {
          ...hooks,
          stop: (reason) => this.stop(reason),
        });
        this.#inbox = new Inbox(this.#attempt, session, supervision.folder);
      }
      return { ...(await carryOut(this.#attempt)), usage: this.usage };
    } finally {
      log.close();
    }
  }

  async #runAgent(agent: Session, past: Past, log: OutputLog, { onActivity }: WorkerHooks): Promise<Ending> {
    const {
      record,
      context,
      task,
      supervision: { folder },
    } = this;
    const base =
      this.#attempt?.place.worktree?.notes.base ?? gitFactsIn(context.workspace, context.env).commitOf("HEAD");
    const end = await agent.run(promptFor(task, past, base), log, { onActivity, desk: this.#desk });
    await Promise.all([this.#desk?.close(), this.#inbox?.close()]);
    const reported = reportedEnding(record, folder, agent.transcript, agent.mask);
    const ending = reported ?? (await this.#closeInBd()) ?? unreportedEnding(record, end);
    // Each CLI has its own words for a session that it cannot find, so any failure before the first move counts as one.
    if (!task.resume || reported || ending.is !== "failed" || agent.transcript.implied) return ending;
    noteSession(folder, null);
    return { is: "stopped", reason: "Its session could not be resumed, so it starts afresh." };
  }

  /** Brings the worker what people have said to it. A message comes first, since it may end the agent's turn. */
  follow(molecule: Molecule): void {
    if (this.#inbox?.deliver(molecule) === false) this.stop("A message has come for it.");
    if (!this.stopper.signal.aborted) this.#desk?.follow(molecule);
  }

  /** An agent that closed its step with bd has reported it done. */
  async #closeInBd(): Promise<Ending | undefined> {
    const { mol, step, token } = this.record;
    if (!step || this.context.store.name !== "beads") return undefined;
    // If the store does not answer, the report stays on the step, and the next attempt takes it up.
    const sight = await look(this.context, { mol }).catch((error: unknown) => void expected(error));
    const { claim, bead } = sight?.molecule.index.get(step.id) ?? {};
    const result = claim?.token === token ? bead?.marks.reported : undefined;
    return result === undefined ? undefined : { is: "done", result };
  }

  /** A process that has exited already is judged as it ended, but its checks and its review are stopped. */
  stop(reason: string): void {
    this.stopper.abort(reason);
  }

  /** For a worker that was prepared, and whose step could not be claimed. */
  discard(): void {
    this.process.job.discard();
    removeActive(this.context.workspace, this.record);
    rmSync(this.supervision.folder, { recursive: true, force: true });
  }
}

/** Whether a task needs a turn in the checkout. An agent with a whole convoy does, so those convoys go one by one. */
export function writes({ assignment, molecule, step }: Task): boolean {
  return step ? useOf(molecule, step, true) === "worker" : assignment?.access !== "readonly";
}
