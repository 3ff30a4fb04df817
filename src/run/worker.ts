import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Allowance } from "../agents/session/budget.ts";
import { reportedEnding, type Stop, sessionUsage, unreportedEnding } from "../agents/session/ending.ts";
import { launchFor } from "../agents/session/launch.ts";
import { inLines, OutputLog } from "../agents/session/output-log.ts";
import { type Activity, Session } from "../agents/session/session.ts";
import type { Task } from "../attempt/agent-selector.ts";
import { commandOutcome, makeScratch } from "../attempt/command.ts";
import { verifyHeld } from "../attempt/pipeline.ts";
import type { Reviewers } from "../attempt/review.ts";
import { reviewWith } from "../attempt/reviewer.ts";
import { StepWorkspace } from "../attempt/step-workspace.ts";
import { FORMAT, type Usage } from "../core/model/records.ts";
import { TOKEN_LENGTH } from "../core/model/step.ts";
import { isIsolated, needsVerifying } from "../core/policy/checks.ts";
import { gateToken } from "../core/policy/gate-token.ts";
import { CHECKS, COMMAND, totalOf } from "../core/policy/usage.ts";
import type { RunOptions } from "../core/settings/run-options.ts";
import { isoTime, parseDuration } from "../core/text/duration.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import type { Ending } from "../core/transitions/attempt.ts";
import { outboxIn, ticketPath, type WorkerTicket } from "../project/worker-files.ts";
import { explainFileError } from "../system/files.ts";
import { Job } from "../system/processes/job.ts";
import { processRef } from "../system/processes/liveness.ts";
import { randomId } from "../system/random.ts";
import { type Mask, maskFor } from "../system/secrets.ts";
import type { Context } from "../transactions/context.ts";
import { type Outcome, saveOutcome } from "./outcome.ts";
import { type AttemptRecord, attemptFolder, removeActive, saveActive } from "./records/active-attempts.ts";

/** One attempt: a process, from before it may start until its outcome is known. */
export class Worker {
  readonly mask: Mask;
  readonly session: Session;
  /** Set once it and all that it started have ended. */
  outcome: Outcome | undefined;
  phase: "setup" | "work" | "checks" | "review" = "setup";
  readonly #abort = new AbortController();
  readonly #folder: string;
  #startedAt = performance.now();

  /** Its process waits for `start`, so that the claim can name it before it does anything. */
  static async prepare(
    context: Context,
    options: RunOptions,
    at: { run: string; number: number },
    task: Task,
    allowance?: Allowance,
  ): Promise<Worker> {
    const { workspace } = context;
    const { molecule, step, assignment, settings, attempt } = task;
    const { run } = at;
    const name = `${at.number}-${(step?.key ?? molecule.id).replace(/[^\w.-]+/g, "_").slice(0, 60)}`;
    const folder = attemptFolder(workspace, { run, folder: name });
    mkdirSync(assignment ? outboxIn(folder) : folder, { recursive: true });
    const scratch = makeScratch();
    const launch = launchFor(context, options, task, { run, folder, scratch, budgetUsd: allowance?.usd });
    const job = await Job.prepare(launch.command, launch.job);

    const record: AttemptRecord = {
      ...{ v: FORMAT, run, folder: name, mol: molecule.id, attempt, scratch },
      step: step && { id: step.id, key: step.key, title: step.title },
      mostAttempts: settings.attempts,
      agent: assignment?.agent.name ?? (task.result === undefined ? COMMAND : CHECKS),
      kind: assignment?.agent.kind,
      model: assignment?.model,
      price: assignment?.price,
      supervisor: processRef(process.pid),
      family: job.family.ref,
      startedAt: isoTime(Date.now()),
      token: randomId(TOKEN_LENGTH),
      briefed: step ? gateToken(molecule, step) : "",
      retryDelayMs: parseDuration(settings.retry_delay) ?? 0,
      structured: assignment?.access === "readonly" || assignment?.rules.onlyTools !== undefined,
      writesIn: writes(task) ? workspace.checkout : undefined,
    };
    const role = step ? (assignment ? "step" : "command") : "molecule";
    const ticket: WorkerTicket = {
      role,
      workspace: workspace.root,
      mol: molecule.id,
      step: record.step,
      process: record.family.leader,
    };
    writeFileSync(ticketPath(folder), JSON.stringify(ticket));
    saveActive(workspace, record);
    return new Worker(context, options, task, record, job, launch.job.env, allowance);
  }

  private constructor(
    private readonly context: Context,
    private readonly options: RunOptions,
    readonly task: Task,
    readonly record: AttemptRecord,
    private readonly job: Job,
    env: NodeJS.ProcessEnv,
    readonly allowance: Allowance | undefined,
  ) {
    this.#folder = attemptFolder(context.workspace, record);
    this.mask = maskFor(env);
    this.session = new Session(job, {
      ...task,
      ...{ speaker: record, folder: this.#folder, scratch: record.scratch, allowance },
      env: context.env,
      signal: this.#abort.signal,
    });
  }

  get usage(): Usage {
    return (
      this.outcome?.usage ?? sessionUsage(this.record, this.session.transcript, performance.now() - this.#startedAt)
    );
  }

  async start(prompt: string, onActivity?: (activity: Activity) => void): Promise<void> {
    const { context, record } = this;
    const { molecule, step, assignment } = this.task;
    if (assignment) writeFileSync(join(this.#folder, "prompt.md"), this.mask(prompt));
    const log = new OutputLog(this.#folder, this.mask);
    const [take, flush] = inLines((lines) => {
      log.add(lines);
      onActivity?.(lines);
    });
    const place =
      step &&
      new StepWorkspace(context, molecule, step, {
        signal: this.#abort.signal,
        mark: record.family.mark,
        onOutput: take,
      });
    this.#startedAt = performance.now();
    try {
      const ending = (await this.#open(place)) ?? (await this.#work(prompt, log, onActivity));
      const outcome: Outcome = { ending: this.#masked(ending), usage: this.usage };
      saveOutcome(this.#folder, outcome);
      if (place && ending.is === "done" && needsVerifying(molecule, place.step)) {
        this.phase = "checks";
        const reviewers = this.#reviewers(outcome);
        const request = { result: ending.result, unattended: true, reviewers };
        outcome.verification = await verifyHeld(context, place, record.token, request);
        // The reviewers' time is entered as theirs.
        outcome.usage = { ...this.usage, ms: Math.max(0, this.usage.ms - totalOf(place.reviews).ms) };
      }
      this.outcome = outcome;
    } finally {
      flush();
      log.close();
    }
  }

  /** One that has exited already is judged as it ended, but its checks and its review are stopped. */
  stop(stop: Stop): void {
    if (stop.why === "stopped") this.#abort.abort();
    this.session.stop(stop);
  }

  /** An ending, if it cannot come to any work. */
  async #open(place: StepWorkspace | undefined): Promise<Ending | undefined> {
    let ending: Ending | undefined;
    let { result } = this.task;
    try {
      await place?.open(true);
      result ??= await place?.pushedResult();
    } catch (thrown) {
      const error = explainFileError(thrown);
      if (!(error instanceof ConvoyError)) throw error;
      const reason = headWithin(error.message, LIMITS.reasonBytes);
      ending =
        error.code === "command_failed"
          ? { is: "failed", reason }
          : { is: "parked", cause: "merge", reason, hint: error.hint };
    }
    const { stoppedFor } = this.session;
    if (stoppedFor) ending = { is: "stopped", reason: stoppedFor.text };
    if (!ending && result !== undefined) ending = { is: "done", result };
    if (ending) this.job.discard();
    return ending;
  }

  async #work(prompt: string, log: OutputLog, onActivity?: (activity: Activity) => void): Promise<Ending> {
    const { record, session } = this;
    this.phase = "work";
    const evidence = await session.run(prompt, log, onActivity);
    if (this.task.assignment)
      return reportedEnding(record, this.#folder, session.transcript) ?? unreportedEnding(record, evidence);
    const { exit, stop, tail } = evidence;
    const stoppedBy = stop && (stop.why === "timeout" ? "timeout" : "abort");
    const outcome = commandOutcome({ exit, stoppedBy, tail }, session.deadlines.timeoutMs);
    return outcome.is === "interrupted" ? { is: "stopped", reason: stop?.text ?? "" } : outcome;
  }

  #reviewers(outcome: Outcome): Reviewers | undefined {
    const { context, options, task, allowance, record } = this;
    if (!task.reviewers) return undefined;
    return async (request, seat) => {
      this.phase = "review";
      const left = allowance && {
        usd: allowance.usd - (outcome.usage.costUsd ?? 0),
        // If the work used some of it, the result is kept, and its review gets an allowance of its own.
        isShare: allowance.isShare || task.assignment !== undefined,
      };
      const onSpent = (): void => {
        outcome.reviews = request.place.reviews;
        saveOutcome(this.#folder, outcome);
      };
      const sitting = { task, options, run: record.run, folder: this.#folder, allowance: left, onSpent };
      return reviewWith(context, request, seat, sitting).finally(() => (this.phase = "checks"));
    };
  }

  /** For one that was prepared, and whose step could not be claimed. */
  discard(): void {
    this.job.discard();
    removeActive(this.context.workspace, this.record);
    rmSync(this.#folder, { recursive: true, force: true });
  }

  /** A result is handed on byte for byte. A reason quotes a log. */
  #masked(ending: Ending): Ending {
    return "reason" in ending ? { ...ending, reason: this.mask(ending.reason) } : ending;
  }
}

/** Whether it needs a turn in the user's checkout. One agent for a whole convoy always does, so that convoys go one by one. */
export function writes({ assignment, molecule, step }: Task): boolean {
  return assignment !== undefined && assignment.access !== "readonly" && !(step && isIsolated(molecule));
}
