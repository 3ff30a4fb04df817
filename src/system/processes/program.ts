import { accessSync, constants } from "node:fs";
import { delimiter, resolve } from "node:path";
import { statIfPresent } from "../files.ts";
import { signalGroup } from "./liveness.ts";

export function findProgram(name: string, env: NodeJS.ProcessEnv): string | undefined {
  return (env.PATH ?? "")
    .split(delimiter)
    .filter(Boolean)
    .map((folder) => resolve(folder, name))
    .find(isExecutable);
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statIfPresent(path)?.isFile() === true;
  } catch {
    return false;
  }
}

export interface ProgramOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  /** Called before the program itself begins. If it throws, the program never does. */
  onStart?(pid: number): void;
  /** Let it finish even if convoy exits first, as a write should. */
  outlives?: boolean;
}

export interface ProgramResult {
  /** Undefined if a signal ended it. */
  code: number | undefined;
  timedOut: boolean;
  stdout: string;
  stderr: string;
}

// The shell waits for a line from convoy and then becomes the program. If convoy dies before it has recorded the
// pid, the shell reads the end of the pipe instead, so no program ever runs unrecorded.
const START_ON_CUE = 'read -r _ && exec "$@" </dev/null';
/** Longer delays overflow Node's timers, which then fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Runs a program in a process group of its own, so that the deadline ends a wrapper script's children too. */
export async function runProgram(path: string, args: string[], options: ProgramOptions): Promise<ProgramResult> {
  // Loaded here, so that a read that the cache answers does not pay for it.
  const { spawn } = await import("node:child_process");
  const child = spawn("/bin/sh", ["-c", START_ON_CUE, "sh", path, ...args], {
    cwd: options.cwd,
    env: options.env,
    detached: true,
  });
  const { pid } = child;
  if (pid === undefined) {
    const { message } = await new Promise<Error>((resolve) => child.once("error", resolve));
    return { code: undefined, timedOut: false, stdout: "", stderr: message };
  }
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text: string) => {
      output[name] += text;
    });
  }
  child.stdin.on("error", () => {});
  const closed = new Promise<number | null>((resolve) => child.once("close", resolve));

  let timedOut = false;
  const kill = (): void => signalGroup(pid, "SIGKILL");
  const deadline = setTimeout(
    () => {
      timedOut = true;
      kill();
      // A descendant that left the group could hold these open for ever.
      child.stdout.destroy();
      child.stderr.destroy();
    },
    Math.min(options.timeoutMs, LONGEST_TIMER_MS),
  );
  if (!options.outlives) process.on("exit", kill);
  try {
    options.onStart?.(pid);
    child.stdin.end("\n");
    const code = (await closed) ?? undefined;
    return { code, timedOut, ...output };
  } finally {
    child.stdin.destroy();
    clearTimeout(deadline);
    process.off("exit", kill);
  }
}
