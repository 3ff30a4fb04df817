import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import type { Task } from "../../attempt/agent-selector.ts";
import { stepEnvironment } from "../../attempt/command.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { workerName } from "../../core/policy/supervision.ts";
import { COMMAND } from "../../core/policy/usage.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { shellWord } from "../../core/text/wording.ts";
import { worktreePlace, worktreesFolder } from "../../git/worktree-places.ts";
import { outboxIn, WORKER_VARIABLE } from "../../project/worker-files.ts";
import { stateFolder } from "../../store/local/folders.ts";
import { readIfPresent, statIfPresent } from "../../system/files.ts";
import type { JobOptions } from "../../system/processes/job.ts";
import { shellCommand } from "../../system/processes/shell.ts";
import { packageFolder, type Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import type { Brief } from "../adapter.ts";
import type { Assignment } from "./enforcement.ts";

/** Set by an agent for its own tools. A worker is a session of its own, even if an agent started the run. */
const OUTER_SESSION = [
  "CLAUDECODE",
  "CLAUDE_CODE_SESSION_ID",
  "CLAUDE_CODE_ENTRYPOINT",
  "CODEX_THREAD_ID",
  "CODEX_SESSION_ID",
];
/** Nobody is there to type a password or close an editor. */
const UNATTENDED = { GIT_TERMINAL_PROMPT: "0", GIT_EDITOR: "true", GH_PROMPT_DISABLED: "1" };
const ORPHAN_GRACE_SECONDS = 3;

/** This very convoy, however it was installed. It knows whose it is even if an agent hides its variables from its tools. */
function installShim(folder: string): string {
  const command = [process.execPath, join(packageFolder(), "bin", "convoy.js")].map(shellWord).join(" ");
  const bin = join(folder, "bin");
  mkdirSync(bin);
  writeFileSync(join(bin, "convoy"), `#!/bin/sh\n${WORKER_VARIABLE}=${shellWord(folder)} exec ${command} "$@"\n`, {
    mode: 0o755,
  });
  return bin;
}

export interface Place {
  run: string;
  folder: string;
  scratch: string;
  budgetUsd?: number;
}

/** What a process needs to report, and to know that nobody is there. */
export function workerEnvironment(inherited: NodeJS.ProcessEnv, folder: string, cwd: string): NodeJS.ProcessEnv {
  return {
    ...inherited,
    ...Object.fromEntries(OUTER_SESSION.map((name) => [name, undefined])),
    ...UNATTENDED,
    PATH: [installShim(folder), inherited.PATH].filter(Boolean).join(delimiter),
    PWD: cwd,
    [WORKER_VARIABLE]: folder,
  };
}

export interface Launched {
  command: string[];
  job: JobOptions;
}

export function agentLaunch(
  { agent, model, effort, access, rules }: Assignment,
  cwd: string,
  brief: Omit<Brief, "model" | "effort" | "access" | "rules">,
): Launched {
  const launch = agent.adapter.launch({ ...brief, model, effort, access, rules });
  return {
    command: [...agent.command, ...launch.args, ...agent.args],
    job: {
      cwd,
      env: { ...brief.env, ...launch.env },
      stopWith: agent.adapter.stopWith,
      orphanGraceSeconds: ORPHAN_GRACE_SECONDS,
    },
  };
}

export function launchFor(context: Context, options: RunOptions, task: Task, place: Place): Launched {
  const { workspace, store } = context;
  const { molecule, step, assignment, settings, attempt } = task;
  const { run, folder, scratch, budgetUsd } = place;
  const cwd = step && isIsolated(molecule) ? worktreePlace(workspace, context.env, step.id).cwd : workspace.checkout;
  const inherited = assignment?.agent.env ?? context.env;
  const env = {
    ...workerEnvironment(stepEnvironment({ env: inherited, workspace }, molecule, step, scratch), folder, cwd),
    CONVOY_ROLE: "work",
    CONVOY_ATTEMPT: String(attempt),
    CONVOY_RUN: run,
    CONVOY_ACTOR: workerName(run, assignment?.agent.name ?? COMMAND),
  };
  if (!assignment)
    return {
      command: shellCommand(task.result === undefined ? (settings.run ?? "") : ""),
      job: { cwd, env, mergeOutput: true },
    };

  return agentLaunch(assignment, cwd, {
    ...{ budgetUsd, scratch, env },
    isolated: options.isolateConfig,
    worktrees: !step && isIsolated(molecule) ? worktreesIn(context) : undefined,
    writable: [
      outboxIn(folder),
      ...(assignment.access === "readonly" ? [] : gitFolders(workspace, isIsolated(molecule) ? step?.id : undefined)),
      ...(step ? [] : [stateFolder(workspace.root), store.location]),
    ],
  });
}

function worktreesIn({ workspace, env }: Context): string {
  const folder = worktreesFolder(workspace, env);
  mkdirSync(folder, { recursive: true });
  return folder;
}

/** What a commit writes to. A linked worktree has two such folders, and git names its own after it. */
function gitFolders({ gitTop }: Workspace, worktree: string | undefined): string[] {
  if (!gitTop) return [];
  const dotGit = join(gitTop, ".git");
  const link = statIfPresent(dotGit)?.isDirectory() ? ".git" : readFileSync(dotGit, "utf8").replace(/^gitdir:/, "");
  const own = resolve(gitTop, link.trim());
  const common = resolve(own, readIfPresent(join(own, "commondir"))?.trim() ?? ".");
  return [...new Set([common, worktree ? join(common, "worktrees", worktree) : own])];
}
