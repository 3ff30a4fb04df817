import { rmSync } from "node:fs";
import type { Allowance } from "../agents/session/budget.ts";
import { reportedEnding, type Speaker, unreportedEnding } from "../agents/session/ending.ts";
import type { WorkerProcess } from "../agents/session/launch.ts";
import { OutputLog } from "../agents/session/output-log.ts";
import { type Activity, Session } from "../agents/session/session.ts";
import { type Attempt, type Doer, newAttempt, type Supervision, workerUsage } from "../attempt/attempt.ts";
import { type RunOutcome, saveOutcome } from "../attempt/outcome.ts";
import { carryOut, masked, workOf } from "../attempt/pipeline.ts";
import type { Task } from "../attempt/worker/agent-selector.ts";
import { FORMAT, type Usage } from "../core/model/records.ts";
import { TOKEN_LENGTH } from "../core/model/step.ts";
import type { Ending } from "../core/policy/attempts.ts";
import { isIsolated } from "../core/policy/checks.ts";
import { gateToken } from "../core/policy/gate-token.ts";
import { CHECKS, COMMAND } from "../core/policy/usage.ts";
import type { RunOptions } from "../core/settings/run-options.ts";
import { isoTime, parseDuration, timeoutMsOf } from "../core/text/duration.ts";
import { processRef } from "../system/processes/liveness.ts";
import { randomId } from "../system/random.ts";
import type { Context } from "../transactions/context.ts";
import { prepareWorker } from "./prepare-worker.ts";
import { type AttemptRecord, attemptFolder, removeActive, saveActive } from "./records/active-attempts.ts";
import { holderOf, policyOf } from "./store-outcome.ts";

/** One attempt of a run: a process, from before it may start until its outcome is known. */
export class Worker {
  #attempt: Attempt | undefined;
  #startedAt = performance.now();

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
      briefed: step ? gateToken(molecule, step) : "",
      retryDelayMs: parseDuration(settings.retry_delay) ?? 0,
      structured: assignment?.access === "readonly" || assignment?.rules.onlyTools !== undefined,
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

  get activity(): Attempt["activity"] {
    return this.#attempt?.activity ?? "work";
  }

  get usage(): Usage {
    return workerUsage(this.record, this.session, this.#startedAt, this.#attempt?.reviews);
  }

  /** Resolves once the worker and all that it started have ended. */
  async start(prompt: string, onActivity?: (activity: Activity) => void): Promise<RunOutcome> {
    const { supervision, record, session } = this;
    const { molecule, step, settings } = this.task;
    const context = { ...this.context, caller: holderOf(record) };
    const log = new OutputLog(supervision.folder, this.process.mask);
    const onOutput = (lines: string): void => {
      log.add(lines);
      onActivity?.(lines);
    };
    const watch = { signal: this.stopper.signal, mark: record.family.mark, onOutput };
    const runAgent = async (agent: Session): Promise<Ending> => {
      const end = await agent.run(prompt, log, onActivity);
      return reportedEnding(record, supervision.folder, agent.transcript) ?? unreportedEnding(record, end);
    };
    const doer: Doer = session
      ? { is: "agent", session, run: () => runAgent(session) }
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
      return { ...(await carryOut(this.#attempt)), usage: this.usage };
    } finally {
      log.close();
    }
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
  return assignment !== undefined && assignment.access !== "readonly" && !(step && isIsolated(molecule));
}
