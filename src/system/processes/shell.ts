import { type Exit, Job } from "./job.ts";
import { LONGEST_TIMER_MS } from "./program.ts";

export interface ShellOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  input?: string;
  mark?: string;
  signal?: AbortSignal;
  /** How many characters of the end of the output to keep. */
  keep: number;
  onOutput?(text: string): void;
}

export interface ShellResult {
  exit: Exit;
  stoppedBy?: "timeout" | "abort";
  /** Both streams, as they were interleaved. */
  tail: string;
}

export const shellCommand = (command: string): string[] => ["/bin/sh", "-c", command, "sh"];

/** Runs a user's command. Nothing that it starts outlives it. */
export async function runShell(command: string, options: ShellOptions): Promise<ShellResult> {
  const job = await Job.prepare(shellCommand(command), {
    cwd: options.cwd,
    env: options.env,
    mark: options.mark,
    mergeOutput: true,
  });
  let tail = "";
  job.stdout.setEncoding("utf8").on("data", (text: string) => {
    tail = (tail + text).slice(-options.keep);
    options.onOutput?.(text);
  });

  let stoppedBy: ShellResult["stoppedBy"];
  const stop = (cause: "timeout" | "abort"): void => {
    stoppedBy ??= cause;
    job.stop();
  };
  const abort = (): void => stop("abort");
  const deadline = setTimeout(() => stop("timeout"), Math.min(options.timeoutMs, LONGEST_TIMER_MS));
  options.signal?.addEventListener("abort", abort);
  if (options.signal?.aborted) abort();

  const exit = await job.start(options.input, () => {
    clearTimeout(deadline);
    options.signal?.removeEventListener("abort", abort);
  });
  return { exit, stoppedBy, tail };
}

export function describeExit(exit: Exit): string {
  return "code" in exit ? `exited with ${exit.code}` : `was ended by ${exit.signal}`;
}

export const succeeded = (exit: Exit): boolean => "code" in exit && exit.code === 0;
