import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";
import { afterAwake } from "../awake.ts";
import { inLines } from "../lines.ts";
import { type Exit, Job, type JobLaunch } from "./job.ts";
import { inspectProcess } from "./process-table.ts";
import { findProgram } from "./program.ts";

export interface ShellOptions {
  timeoutMs: number;
  input?: string;
  signal?: AbortSignal;
  /** How many characters of the end of the output to keep. */
  keep: number;
  /** Take colours out of what is kept. */
  plain?: boolean;
  onOutput?(text: string): void;
}

export interface ShellResult {
  exit: Exit;
  stoppedBy?: "timeout" | "abort";
  /** Both streams, as they were interleaved, with secrets masked. */
  tail: string;
  /** Standard error, for a job that keeps it apart. `tail` then has none of it. */
  errors: string;
}

export type ShellPlace = { cwd: string; env: NodeJS.ProcessEnv; mark?: string };

const SHUTDOWN_LAG_MS = 500;

/** A script fails with any line of it, and with any stage of a pipe. */
export function shellLaunch(script: string, env: NodeJS.ProcessEnv): JobLaunch {
  // bash would take convoy's pipes for a remote login, and read the user's .bashrc.
  const bash = findProgram("bash", env) ?? findProgram("bash", { PATH: "/bin:/usr/bin" });
  const shell = bash ? [bash, "--noprofile", "--norc"] : ["/bin/sh"];
  return { command: [...shell, "-e", "-o", "pipefail", "-c", script, "sh"], env, mergeOutput: true };
}

/** Runs a user's command. Nothing that it starts outlives it. */
export async function runShell(script: string, options: ShellPlace & ShellOptions): Promise<ShellResult> {
  return runPrepared(await Job.prepare(shellLaunch(script, options.env), options.cwd, options.mark), options);
}

export async function runPrepared(job: Job, options: ShellOptions): Promise<ShellResult> {
  const { signal } = options;
  const kept = { stdout: "", stderr: "" };
  // Whole lines are masked before they are cut to size, so that no part of a secret is left over.
  const flushes = (["stdout", "stderr"] as const).map((stream) => {
    const [take, flush] = inLines((lines) => {
      const masked = job.mask(lines);
      kept[stream] = (kept[stream] + masked).slice(-options.keep);
      options.onOutput?.(masked);
    });
    job[stream].setEncoding("utf8").on("data", take);
    return flush;
  });
  let stoppedBy: ShellResult["stoppedBy"];
  let hadEnded = false;
  const stop = (cause: "timeout" | "abort"): void => {
    // After convoy was suspended, it hears of a deadline before it hears that the program has long since ended.
    if (!stoppedBy) hadEnded = inspectProcess(job.pid)?.isZombie === true;
    stoppedBy ??= cause;
    job.stop();
  };
  const abort = (): void => stop("abort");
  const cancelDeadline = afterAwake(options.timeoutMs, () => stop("timeout"));
  signal?.addEventListener("abort", abort);
  if (signal?.aborted) abort();

  const exit = await job.start(options.input, () => {
    cancelDeadline();
    signal?.removeEventListener("abort", abort);
  });
  for (const flush of flushes) flush();
  if (hadEnded && succeeded(exit)) stoppedBy = undefined;
  if (!stoppedBy && signal && (await wasShutDown(exit, signal))) stoppedBy = "abort";
  const cleaned = (text: string): string =>
    job.mask(options.plain ? stripVTControlCharacters(text) : text).toWellFormed();
  return { exit, stoppedBy, tail: cleaned(kept.stdout), errors: cleaned(kept.stderr) };
}

/** A service manager signals every process at once, and convoy may hear of it a moment after its child. */
export async function wasShutDown(exit: Exit, signal: AbortSignal): Promise<boolean> {
  const wasAsked =
    "code" in exit ? [129, 130, 143].includes(exit.code) : ["SIGHUP", "SIGINT", "SIGTERM"].includes(exit.signal);
  if (wasAsked && !signal.aborted) await sleep(SHUTDOWN_LAG_MS);
  return wasAsked && signal.aborted;
}

export const stopReason = (signal?: AbortSignal): string =>
  typeof signal?.reason === "string" ? signal.reason : "It was stopped.";

export function describeExit(exit: Exit): string {
  if ("code" in exit && exit.code === 141)
    return 'exited with 141: a pipe closed early, as by head, which "|| true" allows';
  return "code" in exit ? `exited with ${exit.code}` : `was ended by ${exit.signal}`;
}

export const succeeded = (exit: Exit): boolean => "code" in exit && exit.code === 0;
