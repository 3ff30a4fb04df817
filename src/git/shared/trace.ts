import { join } from "node:path";
import { readIfPresent } from "../../system/files.ts";
import { commonGitFolder } from "../../system/workspace.ts";

// The user may change their own config, stash and branches while a worker runs. So git logs each command of the
// worker's, and only what those account for is put back.

/** Holds a trace and a snapshot for each worktree in which something runs. A sandboxed worker can write here. */
export const watchFolder = (top: string): string => join(commonGitFolder(top), "convoy-watch");
export const tracePath = (top: string, worktree: string): string => join(watchFolder(top), `${worktree}.trace`);

export const traceVariables = (top: string, worktree: string): NodeJS.ProcessEnv => ({
  GIT_TRACE2: tracePath(top, worktree),
  GIT_TRACE2_BRIEF: "1",
});

export interface GitCommand {
  verb: string;
  args: string[];
}

export interface Trace {
  commands: GitCommand[];
  /** The checkouts in which they ran. */
  checkouts: string[];
}

export function readTrace(top: string, worktree: string): Trace {
  const text = readIfPresent(tracePath(top, worktree)) ?? "";
  const distinct = (pattern: RegExp): string[] => [
    ...new Set([...text.matchAll(pattern)].map(([, rest = ""]) => rest)),
  ];
  // An alias of a built-in command starts no process of its own.
  return {
    commands: distinct(/^(?:start \S+|alias \S+ ->) (.+)/gm).map(commandIn),
    checkouts: distinct(/^worktree (.+)/gm),
  };
}

function commandIn(line: string): GitCommand {
  const quoted = line.match(/(?:'[^']*'|\\.|[^\s'\\])+/g) ?? [];
  const words = quoted.map((word) => word.replace(/'([^']*)'|\\(.)/g, "$1$2"));
  const at = words.findIndex(
    (word, index) => !word.startsWith("-") && !/^(?:-[Cc]|--git-dir|--work-tree)$/.test(words[index - 1] ?? ""),
  );
  return { verb: words[at] ?? "", args: words.slice(at + 1) };
}
