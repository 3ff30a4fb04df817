import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Task } from "../../attempt/agent-selector.ts";
import { OUTPUT_KEPT } from "../../attempt/command.ts";
import { hasReported } from "../../project/worker-files.ts";
import { sleep } from "../../system/lock/lock.ts";
import type { Exit, Job } from "../../system/processes/job.ts";
import type { AgentEvent } from "../adapter.ts";
import { eventsIn, Transcript } from "../transcript.ts";
import type { Allowance } from "./budget.ts";
import { Deadlines } from "./deadlines.ts";
import { type SessionEnd, type Speaker, type Stop, sessionUsage } from "./ending.ts";
import { inLines, type OutputLog } from "./output-log.ts";

/** An agent's events, or lines that are none. Secrets are not masked yet. */
export type Activity = AgentEvent[] | string;

export interface Terms extends Pick<Task, "settings" | "assignment"> {
  speaker: Speaker;
  /** Where its report arrives. */
  folder: string;
  scratch: string;
  allowance?: Allowance;
  env: NodeJS.ProcessEnv;
  /** Aborted when whoever started it is being stopped. */
  signal: AbortSignal;
}

const GLANCE_MS = 200;
const SHUTDOWN_LAG_MS = 500;

const wasAskedToEnd = (exit: Exit): boolean =>
  "code" in exit ? [129, 130, 143].includes(exit.code) : ["SIGHUP", "SIGINT", "SIGTERM"].includes(exit.signal);

/** The process of an agent or a command, held to its deadlines and its allowance. */
export class Session {
  readonly transcript = new Transcript();
  readonly deadlines: Deadlines;
  /** The first cause stands. */
  stoppedFor: Stop | undefined;
  #state: "prepared" | "running" | "exited" = "prepared";
  readonly #tails = { stdout: "", stderr: "" };

  constructor(
    private readonly job: Job,
    private readonly terms: Terms,
  ) {
    this.deadlines = new Deadlines(terms, terms.env);
  }

  /** One that has exited already is judged as it ended. */
  stop(stop: Stop): void {
    if (this.#state === "exited" || this.stoppedFor) return;
    this.stoppedFor = stop;
    if (this.#state === "running") this.job.stop();
  }

  async run(prompt: string, log: OutputLog, onActivity?: (activity: Activity) => void): Promise<SessionEnd> {
    const { assignment, scratch, signal, allowance } = this.terms;
    const adapter = assignment?.agent.adapter;
    if (adapter?.promptInFile) writeFileSync(join(scratch, "prompt.md"), prompt);
    for (const name of ["stdout", "stderr"] as const) {
      const [take, flush] = inLines((lines) => {
        log.add(lines);
        this.#tails[name] = (this.#tails[name] + lines.slice(-OUTPUT_KEPT)).slice(-OUTPUT_KEPT);
        if (name === "stderr" || !adapter?.read) onActivity?.(lines);
        else for (const line of lines.split("\n")) this.#read(line, onActivity);
      });
      this.job[name].setEncoding("utf8").on("data", take).once("close", flush);
    }

    this.#state = "running";
    this.deadlines.renew();
    const glances = setInterval(() => this.#glance(), GLANCE_MS);
    const exit = await this.job.start(adapter?.promptInFile ? "" : prompt, () => {
      this.#state = "exited";
      clearInterval(glances);
    });
    const { transcript } = this;
    const { stdout, stderr } = this.#tails;
    for (const event of adapter?.ended?.({ exit, stderr, scratch }) ?? []) transcript.take(event);
    // A service manager signals every process at once, and the run may hear of it a moment after its worker.
    if (!this.stoppedFor && wasAskedToEnd(exit)) await sleep(SHUTDOWN_LAG_MS);
    if (wasAskedToEnd(exit) && signal.aborted) this.stoppedFor ??= { why: "stopped", text: "The run was interrupted." };
    const tail = stderr.trim() || assignment?.agent.kind ? stderr : stdout;
    return { exit, stop: this.stoppedFor, transcript, tail, hadShare: allowance?.isShare === true };
  }

  #read(line: string, onActivity?: (activity: Activity) => void): void {
    const { assignment, allowance, speaker } = this.terms;
    const { transcript } = this;
    const events = eventsIn(line, assignment?.agent.adapter ?? {});
    if (line !== "") onActivity?.(events ?? `${line}\n`);
    if (!events) return;
    this.deadlines.heard();
    for (const event of events) transcript.take(event);
    if (transcript.fault?.hopeless) this.stop({ why: "fault", text: "kept failing" });
    if (allowance && !transcript.isOver && (sessionUsage(speaker, transcript, 0).costUsd ?? 0) >= allowance.usd)
      this.stop({ why: "budget", text: "spent its budget" });
  }

  #glance(): void {
    const { assignment, folder } = this.terms;
    const stop = this.deadlines.passed(this.transcript, Boolean(assignment) && hasReported(folder));
    if (stop) this.stop(stop);
  }
}
