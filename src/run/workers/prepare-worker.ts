import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { prepareProcess, type WorkerPlace, type WorkerProcess } from "../../agents/session/launch.ts";
import { Session } from "../../agents/session/session.ts";
import { sessionsFolder } from "../../agents/session/session-files.ts";
import type { Supervision } from "../../attempt/stages/attempt.ts";
import { commandLaunch, stepEnvironment } from "../../attempt/workspace/command.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { workerName } from "../../core/policy/supervision.ts";
import { COMMAND } from "../../core/policy/usage.ts";
import { worktreeName, worktreePlace, worktreesFolder } from "../../git/worktree-places.ts";
import { stateFolder } from "../../store/local/folders.ts";
import { commonGitFolder, linkedGitFolder, type Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";

/** Makes a worker's process, which waits to be started so that the claim can name it first. */
export async function prepareWorker(
  context: Context,
  supervision: Supervision,
  signal: AbortSignal,
): Promise<WorkerProcess | Session> {
  const { workspace, store } = context;
  const { task, options, speaker, folder, allowance } = supervision;
  const { molecule, step, assignment, settings, attempt } = task;
  const hasWorktrees = isIsolated(molecule);
  const actor = workerName(speaker.run, assignment?.agent.name ?? COMMAND);
  const place: WorkerPlace = {
    folder,
    cwd: step && hasWorktrees ? worktreePlace(workspace, context.env, worktreeName(step)).cwd : workspace.checkout,
    ticket: {
      role: step ? (assignment ? "step" : "command") : "molecule",
      ...{ workspace: workspace.root, mol: molecule.id, step: speaker.step, hasTracker: store.name === "beads" },
    },
    env: (scratch) => ({
      ...stepEnvironment({ env: assignment?.agent.env ?? context.env, workspace }, molecule, step, scratch),
      CONVOY_ROLE: "work",
      CONVOY_ATTEMPT: String(attempt),
      CONVOY_RUN: speaker.run,
      CONVOY_ACTOR: actor,
      // A worker's own comments and issues must not pass for a person's.
      ...(store.name === "beads" && { BEADS_ACTOR: actor, BD_ACTOR: actor }),
    }),
  };
  // A result that only awaits its checks needs a process too, for the claim to name.
  if (!assignment)
    return prepareProcess(place, (env) =>
      commandLaunch(step, task.result === undefined ? (settings.run ?? "") : "", env),
    );

  const worktrees = !step && hasWorktrees ? worktreesFolder(workspace, context.env) : undefined;
  if (worktrees) mkdirSync(worktrees, { recursive: true });
  const writable = [
    ...(assignment.access === "readonly"
      ? []
      : gitFolders(workspace, hasWorktrees && step ? worktreeName(step) : undefined)),
    ...(step ? [] : [stateFolder(workspace.root), store.location]),
  ];
  const terms = { assignment, settings, speaker, allowance, signal, env: context.env, mask: context.mask };
  const sessions = step && join(sessionsFolder(workspace, context.env), molecule.id);
  return Session.prepare(place, terms, {
    isolated: options.isolateConfig,
    worktrees,
    writable,
    sessions,
    resume: task.resume?.id,
  });
}

/** The git folders that a commit writes to. A linked worktree has a second one, named after the worktree. */
function gitFolders({ gitTop }: Workspace, worktree: string | undefined): string[] {
  if (!gitTop) return [];
  const own = linkedGitFolder(gitTop) ?? join(gitTop, ".git");
  const common = commonGitFolder(gitTop);
  return [...new Set([common, worktree ? join(common, "worktrees", worktree) : own])];
}
