import { findProgram, runProgram } from "./program.ts";

const TIMEOUT_MS = 120_000;

/** What git printed, or undefined where there is no git, no repository or no answer. */
export async function askGit(args: string[], cwd: string, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const path = findProgram("git", env);
  if (!path) return undefined;
  // A look must take no lock that a worker's git could trip on, and start no daemon.
  const quiet = ["--no-optional-locks", "-c", "core.fsmonitor=false"];
  const { code, stdout } = await runProgram(path, [...quiet, ...args], { cwd, env, timeoutMs: TIMEOUT_MS });
  return code === 0 ? stdout : undefined;
}

/** The files that differ from HEAD or are untracked, as paths from the top of the checkout. */
export async function uncommittedFiles(top: string, env: NodeJS.ProcessEnv): Promise<string[]> {
  const status = await askGit(["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"], top, env);
  return (status ?? "").split("\0").flatMap((entry) => entry.slice(3) || []);
}
