import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { type Mask, maskFor } from "../secrets.ts";
import { processRef, signalGroup, signalProcess } from "./liveness.ts";
import { forkCount } from "./process-table.ts";
import { markVariable, newMark, ProcessTree } from "./process-tree.ts";

export interface JobLaunch {
  command: string[];
  env: NodeJS.ProcessEnv;
  /** How the program is asked to stop. The default is SIGTERM to its process group. */
  stopWith?: { signal: NodeJS.Signals; group: boolean };
  /** Standard error goes to standard output, in the order written. */
  mergeOutput?: boolean;
  /** How long the program has to end by itself if convoy is killed. */
  orphanGraceSeconds?: number;
}

export type Exit = { code: number } | { signal: string };

const STOP_GRACE_MS = 5000;
const STRAY_GRACE_MS = 2000;
const DRAIN_MS = 1000;
const MEMBER_SCAN_MS = 2000;

// Descriptor 3 is a pipe that only convoy holds. Its first line is the cue to start, so that nothing runs before
// it is on record. However convoy ends, even by kill -9, the pipe then closes, and the watcher ends the group.
// A second line dismisses it. It is no child of the program, which might wait for all of those.
// The flag for the limit on file locks is -x in bash and -w in dash.
const WRAPPER = `read -r _ <&3 || exit 125
{ ulimit -S -x "$1" || ulimit -S -w "$1"; } 2>/dev/null
( (trap '' TERM; read -r _ <&3 && exit; kill -TERM 0; sleep "$2"; kill -KILL 0) </dev/null >/dev/null 2>&1 & )
[ "$3" = merge ] && exec 2>&1
cd -- "$4" || exit 126
shift 4
exec "$@" 3<&-`;

const live = new Set<Job>();

export function killAllJobs(): void {
  for (const job of live) job.processes.kill();
}
process.on("exit", killAllJobs);

/** A program and its descendants, which end with it. The process exists at once, but the program waits for `start`. */
export class Job {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Hides the secrets in the program's environment. */
  readonly mask: Mask;
  readonly #cue: Writable;
  readonly #exit: Promise<Exit>;
  readonly #closed: Promise<unknown>;
  readonly #timers: NodeJS.Timeout[] = [];
  #state: "running" | "stopping" | "exited" = "running";

  /** With `mark`, the job joins the process tree that has that mark. */
  static async prepare(options: JobLaunch, cwd: string, mark = newMark()): Promise<Job> {
    const settings = [mark, String(options.orphanGraceSeconds ?? 0), options.mergeOutput ? "merge" : "apart"];
    const forks = forkCount();
    const child = spawn("/bin/sh", ["-c", WRAPPER, "convoy", ...settings, cwd, ...options.command], {
      // The wrapper changes folder after the cue, because the job's folder may not exist until then.
      cwd: "/",
      env: { ...options.env, [markVariable(mark)]: "1" },
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    if (child.pid === undefined) throw (await once(child, "error"))[0];
    return new Job(child, child.pid, new ProcessTree({ leader: processRef(child.pid), mark }, forks), options);
  }

  private constructor(
    child: ChildProcess,
    readonly pid: number,
    readonly processes: ProcessTree,
    private readonly options: JobLaunch,
  ) {
    this.mask = maskFor(options.env);
    const pipes = child.stdio.slice(0, 4) as [Writable, Readable, Readable, Writable];
    [this.stdin, this.stdout, this.stderr, this.#cue] = pipes;
    // A program need not read what it is given.
    for (const pipe of pipes) pipe.on("error", () => {});
    this.#exit = new Promise((resolve) => {
      child.once("exit", (code, signal) => {
        this.#state = "exited";
        resolve(code === null ? { signal: String(signal) } : { code });
      });
    });
    const closing = (stream: Readable) => new Promise((resolve) => stream.once("close", resolve));
    this.#closed = Promise.all([closing(this.stdout), closing(this.stderr)]);
    live.add(this);
  }

  /**
   * Calls `onExit` when the program ends, and resolves once its descendants have too and the output is read.
   * With null for its input, `stdin` stays open.
   */
  async start(input: string | null = "", onExit?: () => void): Promise<Exit> {
    this.#cue.write("\n");
    if (input !== null) this.stdin.end(input);
    this.#timers.push(setInterval(() => this.processes.members(), MEMBER_SCAN_MS));
    this.stdout.resume();
    this.stderr.resume();
    const exit = await this.#exit;
    onExit?.();
    this.#cue.write("\n");
    signalGroup(this.pid, "SIGTERM");
    await this.processes.end(STRAY_GRACE_MS);
    // A process that escaped the tree may still hold the pipes open.
    this.#timers.push(setTimeout(() => this.#closePipes(), DRAIN_MS));
    await this.#closed;
    this.discard();
    return exit;
  }

  stop(): void {
    if (this.#state !== "running") return;
    this.#state = "stopping";
    // The descendants are recorded now, while they can still be found through their parents.
    this.processes.members();
    const { signal, group } = this.options.stopWith ?? { signal: "SIGTERM", group: true };
    (group ? signalGroup : signalProcess)(this.pid, signal);
    const kill = (): void => void (this.#state === "stopping" && signalGroup(this.pid, "SIGKILL"));
    this.#timers.push(setTimeout(kill, STOP_GRACE_MS));
  }

  /** Releases the job's pipes and timers. A job that was not started exits without running. */
  discard(): void {
    for (const timer of this.#timers) clearTimeout(timer);
    this.#closePipes();
    live.delete(this);
  }

  #closePipes(): void {
    for (const pipe of [this.stdin, this.stdout, this.stderr, this.#cue]) pipe.destroy();
  }
}
