import { once } from "node:events";
import { execa } from "execa";
import { signalGroup } from "./liveness.ts";
import { LONGEST_TIMER_MS } from "./program.ts";

export interface ShellOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  signal: AbortSignal;
  /** How many characters of the end of the output to keep. */
  keep: number;
  onOutput(text: string): void;
}

export interface ShellResult {
  ending: { by: "exit"; code: number } | { by: "signal"; signal: string } | { by: "timeout" | "abort" };
  /** Both streams, as they were interleaved. */
  tail: string;
}

const GRACE_MS = 5000;
const DRAIN_MS = 1000;

// A watcher reads a pipe that only convoy holds. However convoy ends, even by kill -9, the pipe closes and the
// watcher ends the group, so a step that is offered again is not still running.
const WATCHED = `exec 3<&0 </dev/null 2>&1
(trap '' TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec /bin/sh -c "$1" sh 3<&-`;

/** Runs a user's command. Nothing that it leaves in its process group outlives it. */
export async function runShell(command: string, options: ShellOptions): Promise<ShellResult> {
  const child = execa("/bin/sh", ["-c", WATCHED, "sh", command], {
    cwd: options.cwd,
    env: options.env,
    extendEnv: false,
    detached: true,
    reject: false,
    buffer: false,
    stderr: "ignore",
  });
  const { pid } = child;
  if (pid === undefined) return { ending: { by: "exit", code: 126 }, tail: (await child).shortMessage ?? "" };

  let tail = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    tail = (tail + text).slice(-options.keep);
    options.onOutput(text);
  });

  const timers: NodeJS.Timeout[] = [];
  let stoppedBy: "timeout" | "abort" | undefined;
  const stop = (cause: "timeout" | "abort"): void => {
    stoppedBy ??= cause;
    signalGroup(pid, "SIGTERM");
    timers.push(setTimeout(() => signalGroup(pid, "SIGKILL"), GRACE_MS));
  };
  const abort = (): void => stop("abort");
  timers.push(setTimeout(() => stop("timeout"), Math.min(options.timeoutMs, LONGEST_TIMER_MS)));
  options.signal.addEventListener("abort", abort);
  if (options.signal.aborted) abort();

  await once(child, "exit");
  const cause = stoppedBy;
  signalGroup(pid, "SIGKILL");
  // A daemon that left the group may still hold the pipe.
  timers.push(setTimeout(() => child.stdout.destroy(), DRAIN_MS));
  await child;
  options.signal.removeEventListener("abort", abort);
  for (const timer of timers) clearTimeout(timer);

  if (cause) return { ending: { by: cause }, tail };
  const { exitCode, signalCode } = child;
  return {
    ending: exitCode === null ? { by: "signal", signal: String(signalCode) } : { by: "exit", code: exitCode },
    tail,
  };
}
