import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { PermissionRequest } from "../../core/model/records.ts";
import type { Resolved } from "../../core/settings/settings.ts";
import { messageOf } from "../../core/text/errors.ts";
import { OUTPUT_KEPT } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import { hasReported, outboxIn } from "../../project/worker-files.ts";
import { inLines } from "../../system/lines.ts";
import type { Job } from "../../system/processes/job.ts";
import { stopReason, wasShutDown } from "../../system/processes/shell.ts";
import type { Mask } from "../../system/secrets.ts";
import type { AgentEvent, Launch, LaunchRequest } from "../port/adapter.ts";
import type { Conversation, Line, Permission, ToolRequest } from "../port/conversation.ts";
import { majorOf } from "../registry.ts";
import { messageIn, Transcript } from "../transcript.ts";
import type { Allowance } from "./budget.ts";
import { sessionUsage } from "./cost.ts";
import { Deadlines } from "./deadlines.ts";
import type { SessionEnd, Speaker, Stop } from "./ending.ts";
import type { Assignment } from "./enforcement.ts";
import { installBdGuard, prepareProcess, type WorkerPlace, type WorkerProcess } from "./launch.ts";
import type { OutputLog } from "./output-log.ts";
import { noteSession } from "./session-files.ts";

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

/** Who takes the requests that a worker's rules do not allow. */
export interface Desk {
  /** `doubt` says why only a person may allow it. */
  decide(request: PermissionRequest, doubt?: string): Promise<Permission>;
  noteDenied(request: PermissionRequest, rule: string): void;
  /** What deciding has cost so far. */
  readonly spentUsd: number;
}

interface Listeners {
  onActivity?(activity: Activity): void;
  desk?: Desk;
}

const DEADLINE_POLL_MS = 200;
const ORPHAN_GRACE_SECONDS = 3;

/** The process of an agent, as a worker, a reviewer or a planner, held to its deadlines and its allowance. */
export class Session implements WorkerProcess {
  readonly transcript: Transcript;
  readonly deadlines: Deadlines;
  readonly mask: Mask;
  /** Only the first reason to stop is kept. */
  #stoppedFor: Stop | undefined;
  hasExited = false;
  readonly #tails = { stdout: "", stderr: "" };
  #listeners: Listeners = {};
  #conversation: Conversation | undefined;
  #hasHungUp = false;

  static async prepare(
    place: WorkerPlace,
    terms: SessionTerms,
    request: Pick<LaunchRequest, "isolated" | "writable" | "worktrees" | "answerSchema" | "sessions" | "resume">,
  ): Promise<Session> {
    const { agent, model, effort, access, rules } = terms.assignment;
    const outbox = outboxIn(place.folder);
    mkdirSync(outbox, { recursive: true });
    const major = await majorOf(agent, place.ticket.workspace);
    let launch: Launch = { args: [] };
    const { job, scratch } = await prepareProcess(place, (env, scratch) => {
      installBdGuard(place.folder, env);
      launch = agent.adapter.launch({
        ...{ ...request, major, model, effort, access, rules, env, scratch },
        budgetUsd: terms.allowance?.usd,
        writable: [outbox, ...request.writable],
      });
      return {
        command: [...agent.command, ...launch.args, ...agent.args, ...(launch.lastArgs ?? [])],
        env: { ...env, ...launch.env },
        stopWith: agent.adapter.stopWith,
        orphanGraceSeconds: ORPHAN_GRACE_SECONDS,
      };
    });
    return new Session(job, scratch, place, { ...launch, session: launch.session ?? request.resume }, terms);
  }

  private constructor(
    readonly job: Job,
    readonly scratch: string,
    private readonly place: WorkerPlace,
    private readonly launch: Launch,
    private readonly terms: SessionTerms,
  ) {
    this.mask = (text) => terms.mask(job.mask(text));
    this.deadlines = new Deadlines(terms);
    this.transcript = new Transcript(terms.speaker.charged);
    this.#conversation = launch.converse?.(this.#line());
  }

  /** Whether a message can reach the agent within its turn. */
  get takesMessages(): boolean {
    return this.#conversation?.send !== undefined;
  }

  /** False if the agent cannot take it within this turn. */
  send(text: string, onRead: () => void): boolean {
    if (!this.takesMessages || this.#hasHungUp || this.hasExited || this.#stoppedFor) return false;
    this.#conversation?.send?.(this.mask(text), onRead);
    return true;
  }

  #line(): Line {
    const { job, transcript, place, terms } = this;
    const weighed = async (raw: ToolRequest) => (await import("./requests.ts")).weigh(raw, terms.assignment, place.cwd);
    const ask = async (raw: ToolRequest): Promise<Permission> => {
      const { request, ruling } = await weighed(raw);
      if (this.#stoppedFor) return new Promise(() => {});
      if (ruling.is === "allowed") return { isAllowed: true };
      const [{ desk }, text] = [this.#listeners, this.mask(request.text)];
      const shown = { ...request, text, masked: text !== request.text || undefined };
      if (ruling.is === "open" && desk) return this.deadlines.pausedFor(desk.decide(shown, ruling.doubt));
      const rule = ruling.is === "denied" ? ruling.rule : "ask";
      desk?.noteDenied(shown, rule);
      return { isAllowed: false, reason: `This is denied to you, by the rule "${rule}". Do not look for a way round.` };
    };
    const ranUnasked = async (raw: ToolRequest): Promise<void> => {
      const { access, agent } = terms.assignment;
      if (access !== "ask" || !agent.adapter.mayNotAsk || (await weighed(raw)).ruling.is === "allowed") return;
      this.#stop({ why: "unasked", text: `ran a command without asking: ${excerpt(this.mask(raw.text), 200)}` });
    };
    return {
      cwd: place.cwd,
      write: (message) => void (this.#hasHungUp || job.stdin.write(`${JSON.stringify(message)}\n`)),
      hangUp: () => {
        this.#hasHungUp = true;
        transcript.take({ is: "final" });
        job.stdin.end();
      },
      ask: (raw) =>
        ask(raw).catch((error: unknown) => ({
          isAllowed: false,
          reason: `It could not be put to anyone. ${messageOf(error)}`,
        })),
      ranUnasked: (raw) => void ranUnasked(raw).catch(() => {}),
      interrupt: () => this.#stop({ why: "stopped", text: "It goes on with the answer to its request." }),
      breakOff: (fault) => {
        if (this.#stoppedFor) return;
        transcript.take({ is: "fault", fault });
        this.#stop({ why: "fault", text: "failed" });
      },
    };
  }

  /** An agent that has already exited is not marked as stopped, so its own exit decides the outcome. */
  #stop(stop: Stop): void {
    if (this.hasExited || this.#stoppedFor) return;
    this.#stoppedFor = stop;
    this.job.stop();
  }

  async run(written: string, log: OutputLog, listeners: Listeners): Promise<SessionEnd> {
    this.#listeners = listeners;
    const { scratch, transcript } = this;
    const { assignment, signal, allowance } = this.terms;
    const { adapter, kind } = assignment.agent;
    const prompt = this.mask(written);
    writeFileSync(join(this.place.folder, "prompt.md"), prompt);
    this.#take([{ is: "session", id: this.launch.session ?? "" }]);
    if (adapter.promptInFile) writeFileSync(join(scratch, "prompt.md"), prompt);
    for (const name of ["stdout", "stderr"] as const) {
      const [take, flush] = inLines((all) => {
        const isStream = name === "stdout" && adapter.read;
        const lines = isStream
          ? all
              .split(/(?<=\n)/)
              .filter((line) => this.#read(line.trimEnd()))
              .join("")
          : all;
        log.add(lines);
        this.#tails[name] = (this.#tails[name] + lines.slice(-OUTPUT_KEPT)).slice(-OUTPUT_KEPT);
        if (!isStream) listeners.onActivity?.(lines);
      });
      this.job[name].setEncoding("utf8").on("data", take).once("close", flush);
    }

    this.deadlines.renew();
    const polling = setInterval(() => this.#checkDeadlines(), DEADLINE_POLL_MS);
    const stopped = (): Stop => ({ why: "stopped", text: stopReason(signal) });
    const abort = (): void => this.#stop(stopped());
    signal.addEventListener("abort", abort);
    const running = this.job.start(this.#conversation ? null : adapter.promptInFile ? "" : prompt, () => {
      this.hasExited = true;
      clearInterval(polling);
      signal.removeEventListener("abort", abort);
    });
    this.#conversation?.start(prompt);
    if (signal.aborted) abort();
    const exit = await running;
    const { stdout, stderr } = this.#tails;
    for (const event of adapter.ended?.({ exit, stderr, scratch }) ?? []) transcript.take(event);
    if (!this.#stoppedFor && (await wasShutDown(exit, signal))) this.#stoppedFor = stopped();
    const tail = this.mask(stderr.trim() || kind ? stderr : stdout);
    return { exit, stop: this.#stoppedFor, transcript, tail, hadShare: allowance?.isShare === true };
  }

  /** False if the line only repeats the past of a resumed session. */
  #read(line: string): boolean {
    const { assignment, allowance, speaker } = this.terms;
    const { transcript } = this;
    const { onActivity, desk } = this.#listeners;
    const message = messageIn(line);
    if (message === undefined) {
      if (line !== "") onActivity?.(`${line}\n`);
      return true;
    }
    this.deadlines.heard();
    if (this.#conversation?.hear(message) === false) return false;
    const events = assignment.agent.adapter.read?.(message) ?? [];
    onActivity?.(events);
    this.#take(events);
    // A conversation may go on after a turn.
    if (this.#conversation) transcript.isOver = this.#hasHungUp;
    if (transcript.fault?.hopeless) this.#stop({ why: "fault", text: "kept failing" });
    const spentUsd = (sessionUsage(speaker, transcript, 0).costUsd ?? 0) + (desk?.spentUsd ?? 0);
    if (allowance && !transcript.isOver && spentUsd >= allowance.usd)
      this.#stop({ why: "budget", text: "spent its budget" });
    return true;
  }

  #take(events: AgentEvent[]): void {
    const { transcript } = this;
    const known = transcript.session;
    for (const event of events) transcript.take(event);
    if (transcript.session !== known) noteSession(this.place.folder, transcript.session ?? null);
  }

  #checkDeadlines(): void {
    const stop = this.deadlines.passed(this.transcript, hasReported(this.place.folder));
    if (stop) this.#stop(stop);
  }
}
