import { join } from "node:path";
import { ConvoyError } from "../core/text/errors.ts";
import { fileStamp } from "../system/files.ts";
import type { Lock } from "../system/lock/lock.ts";
import { findProgram, type ProgramResult, runProgram } from "../system/processes/program.ts";
import { filesInStatus, STATUS } from "./status.ts";
import { UNSET_GIT_VARIABLES } from "./variables.ts";

const TIMEOUT_MS = 600_000;
/** Turns off hooks, daemons and housekeeping, which could stall a run or hold a lock. */
const UNATTENDED = [
  "--no-optional-locks",
  ...[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "submodule.recurse=false",
    "log.showSignature=false",
  ].flatMap((setting) => ["-c", setting]),
];
const PLAIN = { GIT_TERMINAL_PROMPT: "0", GIT_LITERAL_PATHSPECS: "1", GIT_TRACE2_EVENT: undefined, LC_ALL: "C" };

export interface GitOptions {
  env?: NodeJS.ProcessEnv;
  /** This lock stays taken until git has ended, even if convoy is killed. */
  lock?: Lock;
  timeoutMs?: number;
  input?: string;
}

export class Git {
  constructor(
    readonly cwd: string,
    private readonly env: NodeJS.ProcessEnv,
    /** Variables of git's own, which unlike inherited ones are obeyed. */
    private readonly own: NodeJS.ProcessEnv = {},
  ) {}

  /** For another worktree of the same repository. */
  in(folder: string, more: NodeJS.ProcessEnv = {}): Git {
    return new Git(folder, this.env, { ...this.own, ...more });
  }

  async attempt(args: string[], { env, lock, input, timeoutMs = TIMEOUT_MS }: GitOptions = {}): Promise<ProgramResult> {
    const path = findProgram("git", this.env);
    if (!path) return { code: 127, timedOut: false, stdout: "", stderr: "git is not on PATH" };
    const result = await runProgram(path, [...UNATTENDED, ...args], {
      cwd: this.cwd,
      env: { ...this.env, ...UNSET_GIT_VARIABLES, ...PLAIN, ...this.own, ...env },
      input,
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
  async list(args: string[], options?: GitOptions): Promise<string[]> {
    return (await this.run(args, options)).split("\0").filter(Boolean);
  }

  /** None if git fails. */
  async lines(args: string[]): Promise<string[]> {
    return ((await this.ask(args)) ?? "").split("\n").filter(Boolean);
  }

  /** Where a ref has been, newest first, and what moved it there. */
  async reflog(ref: string): Promise<{ commit: string; message: string }[]> {
    return (await this.lines(["reflog", "show", "--format=%H %gs", ref, "--"])).map((line) => {
      const [commit = "", ...words] = line.split(" ");
      return { commit, message: words.join(" ") };
    });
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
  return filesInStatus(await new Git(top, env).ask(STATUS)).map(({ path }) => path);
}

/** Each uncommitted file, with a text that changes when it is written. */
export async function uncommittedStamps(top: string, env: NodeJS.ProcessEnv): Promise<[string, string][]> {
  return (await uncommittedFiles(top, env)).map((path) => [path, fileStamp(join(top, path))]);
}

export const nulSeparated = (paths: string[]): string => paths.map((path) => `${path}\0`).join("");
