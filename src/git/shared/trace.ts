import { join } from "node:path";
import * as z from "zod/mini";
import { parseJson, readIfPresent } from "../../system/files.ts";
import { commonGitFolder } from "../../system/workspace.ts";

// The user may change their own config, stash and branches while a worker runs. So git logs each command of the
// worker's, and only what those account for is put back.

/** Holds a trace and a snapshot for each worktree in which something runs. A sandboxed worker can write here. */
export const watchFolder = (top: string): string => join(commonGitFolder(top), "convoy-watch");
export const tracePath = (top: string, worktree: string): string => join(watchFolder(top), `${worktree}.trace`);

export const traceVariables = (top: string, worktree: string): NodeJS.ProcessEnv => ({
  GIT_TRACE2_EVENT: tracePath(top, worktree),
  GIT_TRACE2_EVENT_NESTING: "1",
});

export interface GitCommand {
  verb: string;
  args: string[];
}

export interface Trace {
  commands: (GitCommand & { from: number; to: number })[];
  /** The checkouts in which they ran. */
  checkouts: string[];
}

/** `sid` names one process of git. An alias of a built-in command starts none, and has an event of its own. */
const eventSchema = z.object({
  event: z.enum(["start", "alias", "def_repo", "atexit"]),
  sid: z.string(),
  time: z.optional(z.string()),
  argv: z.optional(z.array(z.string())),
  worktree: z.optional(z.string()),
});

export function readTrace(top: string, worktree: string): Trace {
  const lines = readIfPresent(tracePath(top, worktree))?.match(/^{"event":"(?:start|alias|def_repo|atexit)".+/gm) ?? [];
  const commands = new Map<string, Trace["commands"][number]>();
  const checkouts = new Set<string>();
  for (const { event, sid, time = "", argv = [], worktree: checkout } of lines.flatMap(
    (line) => parseJson(line, eventSchema) ?? [],
  )) {
    const known = commands.get(sid);
    if (event === "start")
      commands.set(sid, { ...commandIn(argv.slice(1)), from: Date.parse(time), to: Number.POSITIVE_INFINITY });
    else if (known && event === "alias") Object.assign(known, commandIn([...argv, ...known.args]));
    else if (known && event === "atexit") known.to = Date.parse(time) + 1;
    else if (checkout) checkouts.add(checkout);
  }
  return { commands: [...commands.values()], checkouts: [...checkouts] };
}

function commandIn(words: string[]): GitCommand {
  const isValue = (index: number): boolean => /^(?:-[Cc]|--git-dir|--work-tree)$/.test(words[index - 1] ?? "");
  const at = words.findIndex((word, index) => !word.startsWith("-") && !isValue(index));
  return { verb: words[at] ?? "", args: words.slice(at + 1) };
}
