import { mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { shellWord } from "../../core/text/wording.ts";
import { ticketPath, WORKER_VARIABLE, type WorkerTicket } from "../../project/worker-files.ts";
import { OWN_CALL } from "../../store/port.ts";
import { makeScratch } from "../../system/files.ts";
import { Job, type JobLaunch } from "../../system/processes/job.ts";
import { findProgram } from "../../system/processes/program.ts";
import type { Mask } from "../../system/secrets.ts";
import { packageFolder } from "../../system/workspace.ts";

/** Variables that an agent sets for its tools. A worker is a new session, even if an agent started the run. */
const OUTER_SESSION = [
  "CLAUDECODE",
  "CLAUDE_CODE_SESSION_ID",
  "CLAUDE_CODE_ENTRYPOINT",
  "CODEX_THREAD_ID",
  "CODEX_SESSION_ID",
];
/** Nobody is there to type a password or close an editor. */
const UNATTENDED = { GIT_TERMINAL_PROMPT: "0", GIT_EDITOR: "true", GH_PROMPT_DISABLED: "1" };

export interface WorkerPlace {
  /** The folder for the worker's ticket, prompt, log and report. */
  folder: string;
  cwd: string;
  ticket: Omit<WorkerTicket, "process">;
  /** The worker joins the process tree that has this mark. */
  mark?: string;
  /** The worker's environment, given its scratch folder. */
  env(scratch: string): NodeJS.ProcessEnv;
}

export interface WorkerProcess {
  job: Job;
  scratch: string;
  mask: Mask;
}

/** Prepares a worker's process, an agent or a command, with the ticket and `convoy` shim that it reports through. */
export async function prepareProcess(
  place: WorkerPlace,
  launchWith: (env: NodeJS.ProcessEnv, scratch: string) => JobLaunch,
): Promise<WorkerProcess> {
  const { folder, cwd, ticket, mark } = place;
  const scratch = makeScratch();
  const env = { ...workerEnvironment(folder, cwd, place.env(scratch)), ...UNATTENDED };
  const job = await Job.prepare(launchWith(env, scratch), cwd, mark);
  writeFileSync(ticketPath(folder), JSON.stringify({ ...ticket, process: job.processes.ref.leader }));
  return { job, scratch, mask: job.mask };
}

export function workerEnvironment(folder: string, cwd: string, inherited: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    ...inherited,
    ...Object.fromEntries(OUTER_SESSION.map((name) => [name, undefined])),
    PATH: [installShim(folder), inherited.PATH].filter(Boolean).join(delimiter),
    PWD: cwd,
    [WORKER_VARIABLE]: folder,
  };
}

/** A `convoy` on the worker's PATH, which names the worker even if an agent hides its variables from its tools. */
function installShim(folder: string): string {
  const convoy = [process.execPath, join(packageFolder(), "bin", "convoy.js")].map(shellWord).join(" ");
  const bin = join(folder, "bin");
  mkdirSync(bin, { recursive: true });
  const script = `#!/bin/sh\n${WORKER_VARIABLE}=${shellWord(folder)} exec ${convoy} "$@"\n`;
  writeFileSync(join(bin, "convoy"), script, { mode: 0o755 });
  return bin;
}

/** The exit code of a guard that has done what the call was for. */
export const ANSWERED = 3;

/** A `bd` beside that `convoy`, which asks `hooks/bd-guard.ts` before it lets the real one run. */
export function installBdGuard(folder: string, env: NodeJS.ProcessEnv): void {
  const bd = findProgram("bd", env);
  if (!bd) return;
  const guard = [process.execPath, join(packageFolder(), "bin", "bd-guard.js")].map(shellWord).join(" ");
  // The guard and convoy itself run bd too, and are let through.
  const script = `#!/bin/sh\n[ -n "$${OWN_CALL}" ] || ${WORKER_VARIABLE}=${shellWord(folder)} ${guard} "$@" </dev/null || exit $(($? != ${ANSWERED}))\nexec ${shellWord(bd)} "$@"\n`;
  writeFileSync(join(folder, "bin", "bd"), script, { mode: 0o755 });
}
