import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { AgentEvent } from "../agents/adapter.ts";
import { eventsIn, Transcript } from "../agents/transcript.ts";
import { gateToken } from "../core/asking.ts";
import { isIsolated, needsVerifying } from "../core/checks.ts";
import { isoTime, parseDuration } from "../core/duration.ts";
import { ConvoyError } from "../core/errors.ts";
import { headWithin, LIMITS } from "../core/limits.ts";
import { FORMAT, type Usage } from "../core/records.ts";
import { TOKEN_LENGTH } from "../core/step.ts";
import type { Ending } from "../core/transitions/attempt.ts";
import { CHECKS, COMMAND } from "../core/usage.ts";
import type { Context } from "../operations/context.ts";
import { verifyHeld } from "../operations/finishing.ts";
import { explainFileError } from "../system/files.ts";
import { type Exit, Job } from "../system/job.ts";
import { processRef } from "../system/liveness.ts";
import { sleep } from "../system/lock.ts";
import { randomId } from "../system/random.ts";
import { type Mask, maskFor } from "../system/secrets.ts";
import { commandOutcome, makeScratch, OUTPUT_KEPT } from "../work/command.ts";
import { Workbench } from "../work/workbench.ts";
import { hasReported, outboxIn, type Ticket, ticketPath } from "../work/worker.ts";
import type { Allowance } from "./budget.ts";
import { Deadlines } from "./deadlines.ts";
import { reportedEnding, type Stop, unreportedEnding, usageOf } from "./ending.ts";
import { launchFor } from "./launch.ts";
import type { RunOptions } from "./options.ts";
import { type Outcome, saveOutcome } from "./outcome.ts";
import { inLines, OutputLog } from "./output-log.ts";
import { attemptFolder, discharge, enlist, type Posting } from "./roster.ts";
import type { Task } from "./staff.ts";

/** An agent's events, or lines that are none. Secrets are not masked yet. */
export type Activity = AgentEvent[] | string;

const GLANCE_MS = 200;
const SHUTDOWN_LAG_MS = 500;

const wasAskedToEnd = (exit: Exit): boolean =>
  "code" in exit ? [129, 130, 143].includes(exit.code) : ["SIGHUP", "SIGINT", "SIGTERM"].includes(exit.signal);

/** One attempt: a process, from before it may start until its outcome is known. */
export class Worker {
  readonly transcript = new Transcript();
  readonly mask: Mask;
  readonly deadlines: Deadlines;
  /** Set once it and all that it started have ended. */
  outcome: Outcome | undefined;
  phase: "setup" | "work" | "checks" = "setup";
  readonly #abort = new AbortController();
  readonly #folder: string;
  #startedAt = performance.now();
  #stop: Stop | undefined;
  #hasExited = false;
  #tails = { stdout: "", stderr: "" };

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

    const posting: Posting = {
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
      structured: assignment?.access === "readonly",
      writesIn: writes(task) ? workspace.checkout : undefined,
    };
    const role = step ? (assignment ? "step" : "command") : "molecule";
    const ticket: Ticket = {
      role,
      workspace: workspace.root,
      mol: molecule.id,
      step: posting.step,
      process: posting.family.leader,
    };
    writeFileSync(ticketPath(folder), JSON.stringify(ticket));
    enlist(workspace, posting);
    return new Worker(context, task, posting, job, launch.job.env, allowance);
  }

  private constructor(
    private readonly context: Context,
    readonly task: Task,
    readonly posting: Posting,
    private readonly job: Job,
    env: NodeJS.ProcessEnv,
    readonly allowance: Allowance | undefined,
  ) {
    this.#folder = attemptFolder(context.workspace, posting);
    this.mask = maskFor(env);
    this.deadlines = new Deadlines(task, context.env);
  }

  get usage(): Usage {
    return this.outcome?.usage ?? usageOf(this.posting, this.transcript, performance.now() - this.#startedAt);
  }

  async start(prompt: string, onActivity?: (activity: Activity) => void): Promise<void> {
    const { context, posting } = this;
    const { molecule, step, assignment } = this.task;
    if (assignment) writeFileSync(join(this.#folder, "prompt.md"), this.mask(prompt));
    const log = new OutputLog(this.#folder, this.mask);
    const [take, flush] = inLines((lines) => {
      log.add(lines);
      onActivity?.(lines);
    });
    const bench =
      step &&
      new Workbench(context, molecule, step, { signal: this.#abort.signal, mark: posting.family.mark, onOutput: take });
    this.#startedAt = performance.now();
    try {
      const ending = (await this.#open(bench)) ?? (await this.#work(prompt, log, onActivity));
      const outcome: Outcome = { ending: this.#masked(ending), usage: this.usage };
      saveOutcome(this.#folder, outcome);
      if (bench && ending.is === "done" && needsVerifying(molecule, bench.step)) {
        this.phase = "checks";
        outcome.verification = await verifyHeld(context, bench, posting.token, ending.result, true);
        outcome.usage = this.usage;
      }
      this.outcome = outcome;
    } finally {
      flush();
      log.close();
    }
  }

  /** The first cause stands. One that has exited already is judged as it ended, but its checks are stopped. */
  stop(stop: Stop): void {
    if (stop.why === "stopped") this.#abort.abort();
    if (this.#hasExited || this.#stop) return;
    this.#stop = stop;
    if (this.phase === "work") this.job.stop();
  }

  /** An ending, if it cannot come to any work. */
  async #open(bench: Workbench | undefined): Promise<Ending | undefined> {
    let ending: Ending | undefined;
    let { result } = this.task;
    try {
      await bench?.open(true);
      result ??= await bench?.pushedResult();
    } catch (thrown) {
      const error = explainFileError(thrown);
      if (!(error instanceof ConvoyError)) throw error;
      const reason = headWithin(error.message, LIMITS.reasonBytes);
      ending =
        error.code === "command_failed"
          ? { is: "failed", reason }
          : { is: "parked", cause: "merge", reason, hint: error.hint };
    }
    if (this.#stop) ending = { is: "stopped", reason: this.#stop.text };
    if (!ending && result !== undefined) ending = { is: "done", result };
    if (ending) this.job.discard();
    return ending;
  }

  async #work(prompt: string, log: OutputLog, onActivity?: (activity: Activity) => void): Promise<Ending> {
    const adapter = this.task.assignment?.agent.adapter;
    if (adapter?.promptInFile) writeFileSync(join(this.posting.scratch, "prompt.md"), prompt);
    for (const name of ["stdout", "stderr"] as const) {
      const [take, flush] = inLines((lines) => {
        log.add(lines);
        this.#tails[name] = (this.#tails[name] + lines.slice(-OUTPUT_KEPT)).slice(-OUTPUT_KEPT);
        if (name === "stderr" || !adapter?.read) onActivity?.(lines);
        else for (const line of lines.split("\n")) this.#read(line, onActivity);
      });
      this.job[name].setEncoding("utf8").on("data", take).once("close", flush);
    }

    this.phase = "work";
    this.deadlines.renew();
    const glances = setInterval(() => this.#glance(), GLANCE_MS);
    const exit = await this.job.start(adapter?.promptInFile ? "" : prompt, () => {
      this.#hasExited = true;
      clearInterval(glances);
    });
    for (const event of adapter?.ended?.({ exit, stderr: this.#tails.stderr, scratch: this.posting.scratch }) ?? []) {
      this.transcript.take(event);
    }
    // A service manager signals every process at once, and the run may hear of it a moment after its worker.
    if (!this.#stop && wasAskedToEnd(exit)) await sleep(SHUTDOWN_LAG_MS);
    if (!this.#stop && wasAskedToEnd(exit) && this.#abort.signal.aborted)
      this.#stop = { why: "stopped", text: "The run was interrupted." };
    return this.#ending(exit);
  }

  /** For one that was prepared, and whose step could not be claimed. */
  discard(): void {
    this.job.discard();
    discharge(this.context.workspace, this.posting);
    rmSync(this.#folder, { recursive: true, force: true });
  }

  #read(line: string, onActivity?: (activity: Activity) => void): void {
    const events = eventsIn(line, this.task.assignment?.agent.adapter ?? {});
    if (line !== "") onActivity?.(events ?? `${line}\n`);
    if (!events) return;
    this.deadlines.heard();
    for (const event of events) this.transcript.take(event);
    if (this.transcript.fault?.hopeless) this.stop({ why: "fault", text: "kept failing" });
    const isOverBudget = this.allowance && !this.transcript.isOver && (this.usage.costUsd ?? 0) >= this.allowance.usd;
    if (isOverBudget) this.stop({ why: "budget", text: "spent its budget" });
  }

  #glance(): void {
    const stop = this.deadlines.passed(this.transcript, Boolean(this.task.assignment) && hasReported(this.#folder));
    if (stop) this.stop(stop);
  }

  #ending(exit: Exit): Ending {
    const { posting, transcript } = this;
    const stop = this.#stop;
    const { stdout, stderr } = this.#tails;
    if (this.task.assignment) {
      const tail = stderr.trim() || posting.kind ? stderr : stdout;
      const evidence = { exit, stop, transcript, tail, hadShare: this.allowance?.isShare === true };
      return reportedEnding(posting, this.#folder, transcript) ?? unreportedEnding(posting, evidence);
    }
    const stoppedBy = stop && (stop.why === "timeout" ? "timeout" : "abort");
    const outcome = commandOutcome({ exit, stoppedBy, tail: stdout }, this.deadlines.timeoutMs);
    return outcome.is === "interrupted" ? { is: "stopped", reason: stop?.text ?? "" } : outcome;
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
