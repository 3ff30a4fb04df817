import { accessSync, constants } from "node:fs";
import { delimiter, resolve } from "node:path";
import { afterAwake } from "../awake.ts";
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
  input?: string;
  /** Called before the program itself begins. If it throws, the program never does. */
  onStart?(pid: number): void;
  /** Lets the program finish even if convoy exits first, as a write should. */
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
const START_ON_CUE = 'read -r _ && exec "$@"';
/** Runs a program in a process group of its own, so that the deadline ends a wrapper script's children too. */
export async function runProgram(path: string, args: string[], options: ProgramOptions): Promise<ProgramResult> {
  // execa is loaded here, so that a command that starts no program does not pay for it.
  const { execa } = await import("execa");
  const { cwd, env, timeoutMs } = options;
  const child = execa(
    "/bin/sh",
    ["-c", options.input === undefined ? `${START_ON_CUE} </dev/null` : START_ON_CUE, "sh", path, ...args],
    {
      ...{ cwd, env, extendEnv: false, detached: true, reject: false },
      ...{ stripFinalNewline: false, maxBuffer: Number.POSITIVE_INFINITY },
    },
  );
  const { pid } = child;
  if (pid === undefined)
    return { code: undefined, timedOut: false, stdout: "", stderr: (await child).shortMessage ?? "" };

  // execa's own timeout would end only the shell, and not its group.
  let timedOut = false;
  const kill = (): void => signalGroup(pid, "SIGKILL");
  const expire = (): void => {
    timedOut = true;
    kill();
    // A descendant that left the group could hold these open for ever.
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const cancelDeadline = afterAwake(timeoutMs, expire);
  if (!options.outlives) process.on("exit", kill);
  try {
    options.onStart?.(pid);
    child.stdin.end(`\n${options.input ?? ""}`);
    const { exitCode: code, stdout, stderr } = await child;
    return { code, timedOut, stdout, stderr };
  } finally {
    child.stdin.destroy();
    cancelDeadline();
    process.off("exit", kill);
  }
}
