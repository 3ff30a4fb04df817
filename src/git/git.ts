import { ConvoyError } from "../core/text/errors.ts";
import type { Lock } from "../system/lock/lock.ts";
import { findProgram, type ProgramResult, runProgram } from "../system/processes/program.ts";

const TIMEOUT_MS = 600_000;
/** Turns off hooks, signing prompts, daemons and housekeeping, which could stall a run or hold a lock. */
const UNATTENDED = [
  "--no-optional-locks",
  ...[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "commit.gpgSign=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
  ].flatMap((setting) => ["-c", setting]),
];
/** A caller inside a git hook has these variables set, and they would point every command at its index. */
const UNSET = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };

export interface GitOptions {
  env?: NodeJS.ProcessEnv;
  /** This lock stays taken until git has ended, even if convoy is killed. */
  lock?: Lock;
  timeoutMs?: number;
}

export class Git {
  constructor(
    readonly cwd: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  async attempt(args: string[], { env, lock, timeoutMs = TIMEOUT_MS }: GitOptions = {}): Promise<ProgramResult> {
    const path = findProgram("git", this.env);
    if (!path) return { code: 127, timedOut: false, stdout: "", stderr: "git is not on PATH" };
    const result = await runProgram(path, [...UNATTENDED, ...args], {
      cwd: this.cwd,
      env: { ...this.env, ...UNSET, GIT_TERMINAL_PROMPT: "0", GIT_LITERAL_PATHSPECS: "1", LC_ALL: "C", ...env },
      timeoutMs,
      outlives: true,
      onStart: (pid) => lock?.childStarted(pid, Date.now() + timeoutMs),
    });
    lock?.childEnded();
    return result;
  }

  /** Returns git's output without the last newline, and throws if git fails. */
  async run(args: string[], options?: GitOptions): Promise<string> {
    const { code, timedOut, stdout, stderr } = await this.attempt(args, options);
    if (code === 0) return stdout.replace(/\n$/, "");
    const said = timedOut ? "it did not answer" : stderr.replace(/\s+/g, " ").trim().slice(0, 600);
    throw new ConvoyError("git_failed", `git ${args[0]} failed in ${this.cwd}: ${said}`, "Mend what git names");
  }

  /** Like `run`, but returns undefined on any failure, including a missing git or repository. */
  async ask(args: string[]): Promise<string | undefined> {
    const { code, stdout } = await this.attempt(args);
    return code === 0 ? stdout.replace(/\n$/, "") : undefined;
  }

  /** The entries that a command prints with `-z`. */
  async list(args: string[]): Promise<string[]> {
    return (await this.run(args)).split("\0").filter(Boolean);
  }

  commitOf(name: string): Promise<string | undefined> {
    return this.ask(["rev-parse", "--quiet", "--verify", "--end-of-options", `${name}^{commit}`]);
  }

  async contains(commit: string, ancestor: string): Promise<boolean> {
    return (await this.ask(["merge-base", "--is-ancestor", ancestor, commit])) !== undefined;
  }
}

/** The files that differ from HEAD or are untracked, as paths from the top of the checkout. */
export async function uncommittedFiles(top: string, env: NodeJS.ProcessEnv): Promise<string[]> {
  const status = await new Git(top, env).ask(["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"]);
  return (status ?? "")
    .split("\0")
    .flatMap((entry) => entry.slice(3) || [])
    .filter((path) => !isStoreFile(path));
}

/** The stores' own files, which change as a side effect and are nobody's work. */
const isStoreFile = (path: string): boolean => /(?:^|\/)\.(?:beads\/(?!formulas\/)|convoy\/state\/)/.test(path);
