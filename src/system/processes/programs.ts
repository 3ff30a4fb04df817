import { basename } from "node:path";
import type { Programs } from "../../core/model/caller.ts";
import { once } from "../../core/text/values.ts";
import { ancestors, inspectProcess, type ProcessEntry } from "./process-table.ts";

// An agent that convoy does not know has no name of its own, and is told from another by the processes above it.

const SHELL = /^-?(?:sh|bash|dash|zsh|ksh|fish)$/;
/** These pass a command on, and are not who gave it. */
const WRAPPER = /^(?:sudo|doas|timeout|time|xargs|npx|npm(?: .*)?|convoy(?:\.js)?|mcp-call\.js)$/;
const MOST_PROGRAMS = 4;

const nameOf = ({ pid, start }: ProcessEntry): string => `${pid}:${start}`;

function isAlive(name: string): boolean {
  const entry = inspectProcess(Number.parseInt(name, 10));
  return entry !== undefined && !entry.isZombie && nameOf(entry) === name;
}

/** Empty for a person at a terminal, who is the same holder at any other. */
function programsAbove(): string[] {
  const programs: string[] = [];
  for (const entry of ancestors()) {
    const [program = "", ...rest] = entry.args();
    const isShell = SHELL.test(basename(program));
    const hasCode = isShell && rest.some((arg) => /^-[a-z]*c/.test(arg));
    const script = rest.find((arg) => !arg.startsWith("-"));
    if (isShell && !hasCode && !script && entry.leadsGroup && entry.hasTerminal) break;
    const isWrapper = [program, hasCode ? "" : (script ?? "")].some((word) => WRAPPER.test(basename(word)));
    if (!isWrapper && (!isShell || (script && !hasCode))) programs.push(nameOf(entry));
    // What lies above a job, such as cron or a terminal, outlives it and is shared with others.
    if ((programs.length > 0 && entry.leadsGroup) || programs.length === MOST_PROGRAMS) break;
  }
  return programs;
}

export function callersPrograms(): Programs {
  const above = once(() => new Set([inspectProcess(process.pid) ?? [], ...ancestors()].flat().map(nameOf)));
  return {
    own: once(programsAbove),
    isUnder(programs = []) {
      const living = programs.find(isAlive);
      return living === undefined ? undefined : above().has(living);
    },
  };
}
