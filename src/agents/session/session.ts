import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Resolved } from "../../core/settings/settings.ts";
import { OUTPUT_KEPT } from "../../core/text/limits.ts";
import { hasReported, outboxIn } from "../../project/worker-files.ts";
import { inLines } from "../../system/lines.ts";
import type { Job } from "../../system/processes/job.ts";
import { stopReason, wasShutDown } from "../../system/processes/shell.ts";
import type { Mask } from "../../system/secrets.ts";
import type { AgentEvent, LaunchRequest } from "../adapter.ts";
import { eventsIn, Transcript } from "../transcript.ts";
import type { Allowance } from "./budget.ts";
import { sessionUsage } from "./cost.ts";
import { Deadlines } from "./deadlines.ts";
import type { SessionEnd, Speaker, Stop } from "./ending.ts";
import type { Assignment } from "./enforcement.ts";
import { installBdGuard, prepareProcess, type WorkerPlace, type WorkerProcess } from "./launch.ts";
import type { OutputLog } from "./output-log.ts";

/** An agent's parsed events, or output lines that are not events. Secrets are not masked yet. */
export type Activity = AgentEvent[] | string;

export interface SessionTerms {
  assignment: Assignment;
  settings: Resolved;
  speaker: Speaker;
  allowance?: Allowance;
  /** convoy's own variables, some of which set the deadlines. */
  env: NodeJS.ProcessEnv;
  /** Hides the secrets that convoy knows of, beyond those in the agent's own environment. */
  mask: Mask;
  /** Stops the agent. Its reason, if that is text, says why. */
  signal: AbortSignal;
}

const DEADLINE_POLL_MS = 200;
const ORPHAN_GRACE_SECONDS = 3;

/** The process of an agent, as a worker, a reviewer or a planner, held to its deadlines and its allowance. */
export class Session implements WorkerProcess {
  readonly transcript = new Transcript();
  readonly deadlines: Deadlines;
  readonly mask: Mask;
  /** Only the first reason to stop is kept. */
  #stoppedFor: Stop | undefined;
  hasExited = false;
  readonly #tails = { stdout: "", stderr: "" };

  static async prepare(
    place: WorkerPlace,
    terms: SessionTerms,
    request: Pick<LaunchRequest, "isolated" | "writable" | "worktrees" | "answerSchema">,
  ): Promise<Session> {
    const { agent, model, effort, access, rules } = terms.assignment;
    const outbox = outboxIn(place.folder);
    mkdirSync(outbox, { recursive: true });
    const { job, scratch } = await prepareProcess(place, (env, scratch) => {
      installBdGuard(place.folder, env);
      const launch = agent.adapter.launch({
        ...{ ...request, model, effort, access, rules, env, scratch },
        budgetUsd: terms.allowance?.usd,
        writable: [outbox, ...request.writable],
      });
      return {
        command: [...agent.command, ...launch.args, ...agent.args],
        env: { ...env, ...launch.env },
        stopWith: agent.adapter.stopWith,
        orphanGraceSeconds: ORPHAN_GRACE_SECONDS,
      };
    });
    return new Session(job, scratch, place.folder, terms);
  }

  private constructor(
    readonly job: Job,
    readonly scratch: string,
    private readonly folder: string,
    private readonly terms: SessionTerms,
  ) {
    this.mask = (text) => terms.mask(job.mask(text));
    this.deadlines = new Deadlines(terms);
  }

  /** An agent that has already exited is not marked as stopped, so its own exit decides the outcome. */
  #stop(stop: Stop): void {
    if (this.hasExited || this.#stoppedFor) return;
    this.#stoppedFor = stop;
    this.job.stop();
  }

  async run(written: string, log: OutputLog, onActivity?: (activity: Activity) => void): Promise<SessionEnd> {
    const { scratch, transcript } = this;
    const { assignment, signal, allowance } = this.terms;
    const { adapter, kind } = assignment.agent;
    const prompt = this.mask(written);
    writeFileSync(join(this.folder, "prompt.md"), prompt);
    if (adapter.promptInFile) writeFileSync(join(scratch, "prompt.md"), prompt);
    for (const name of ["stdout", "stderr"] as const) {
      const [take, flush] = inLines((lines) => {
        log.add(lines);
        this.#tails[name] = (this.#tails[name] + lines.slice(-OUTPUT_KEPT)).slice(-OUTPUT_KEPT);
        if (name === "stderr" || !adapter.read) onActivity?.(lines);
        else for (const line of lines.split("\n")) this.#read(line, onActivity);
      });
      this.job[name].setEncoding("utf8").on("data", take).once("close", flush);
    }

    this.deadlines.renew();
    const polling = setInterval(() => this.#checkDeadlines(), DEADLINE_POLL_MS);
    const stopped = (): Stop => ({ why: "stopped", text: stopReason(signal) });
    const abort = (): void => this.#stop(stopped());
    signal.addEventListener("abort", abort);
    const running = this.job.start(adapter.promptInFile ? "" : prompt, () => {
      this.hasExited = true;
      clearInterval(polling);
      signal.removeEventListener("abort", abort);
    });
    if (signal.aborted) abort();
    const exit = await running;
    const { stdout, stderr } = this.#tails;
    for (const event of adapter.ended?.({ exit, stderr, scratch }) ?? []) transcript.take(event);
    if (!this.#stoppedFor && (await wasShutDown(exit, signal))) this.#stoppedFor = stopped();
    const tail = this.mask(stderr.trim() || kind ? stderr : stdout);
    return { exit, stop: this.#stoppedFor, transcript, tail, hadShare: allowance?.isShare === true };
  }

  #read(line: string, onActivity?: (activity: Activity) => void): void {
    const { assignment, allowance, speaker } = this.terms;
    const { transcript } = this;
    const events = eventsIn(line, assignment.agent.adapter);
    if (line !== "") onActivity?.(events ?? `${line}\n`);
    if (!events) return;
    this.deadlines.heard();
    for (const event of events) transcript.take(event);
    if (transcript.fault?.hopeless) this.#stop({ why: "fault", text: "kept failing" });
    if (allowance && !transcript.isOver && (sessionUsage(speaker, transcript, 0).costUsd ?? 0) >= allowance.usd)
      this.#stop({ why: "budget", text: "spent its budget" });
  }

  #checkDeadlines(): void {
    const stop = this.deadlines.passed(this.transcript, hasReported(this.folder));
    if (stop) this.#stop(stop);
  }
}
