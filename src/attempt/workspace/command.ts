import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { inputsOf } from "../../core/model/inputs.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import type { Ending } from "../../core/policy/attempts.ts";
import { branchOf, isIsolated } from "../../core/policy/checks.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { LIMITS, OUTPUT_KEPT, tailWithin, withEvidence } from "../../core/text/limits.ts";
import { portOf } from "../../git/ports.ts";
import { traceVariables } from "../../git/shared/trace.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { variablesOf } from "../../project/secret-variables.ts";
import type { Job } from "../../system/processes/job.ts";
import { describeExit, runPrepared, type ShellOptions, stopReason, succeeded } from "../../system/processes/shell.ts";
import type { Workspace } from "../../system/workspace.ts";
import { mainTopOf } from "../../system/workspace.ts";
import { withOwnPaths } from "./own-paths.ts";

/** Variables and inputs reach a program as data, never as part of its text. The inputs go to a file in `scratch`. */
export function stepEnvironment(
  { env: inherited, workspace }: { env: NodeJS.ProcessEnv; workspace: Workspace },
  molecule: Molecule,
  step: Step | undefined,
  scratch: string,
  worktree = step && isIsolated(molecule) ? worktreeName(step) : undefined,
): NodeJS.ProcessEnv {
  const inputs = join(scratch, "inputs.json");
  writeFileSync(inputs, JSON.stringify(step ? inputsOf(molecule, step) : []));
  const kept = Object.entries(inherited).filter(([name]) => !name.startsWith("CONVOY_VAR_"));
  return {
    ...(worktree ? inWorktree(Object.fromEntries(kept), workspace, worktree) : Object.fromEntries(kept)),
    ...variablesOf({ workspace, env: inherited }, molecule),
    CONVOY_MOL: molecule.id,
    CONVOY_STEP: step?.id,
    CONVOY_STEP_KEY: step?.key,
    CONVOY_INPUTS: inputs,
    CONVOY_WORKSPACE: workspace.root,
    CONVOY_BRANCH: branchOf(molecule) ?? undefined,
    // A tracked .beads in a worktree would lead bd to an empty database.
    ...(isIsolated(molecule) && workspace.beadsFolder && { BEADS_DIR: workspace.beadsFolder }),
  };
}

function inWorktree(env: NodeJS.ProcessEnv, workspace: Workspace, name: string): NodeJS.ProcessEnv {
  const [top, place] = [workspace.gitTop ?? workspace.checkout, worktreePlace(workspace, env, name)];
  // The caller may itself be in a step's worktree, and have paths of the main checkout.
  const own = [...new Set([top, mainTopOf(workspace)])]
    .filter((each) => each !== place.path)
    .reduce((rest, each) => withOwnPaths(rest, each, place), env);
  return { ...own, ...traceVariables(top, name), PWD: place.cwd, CONVOY_PORT: String(portOf(env, place.path)) };
}

/** Where a command's output goes, what stops it, and the mark of the process tree that it joins. */
export type Watch = Pick<ShellOptions, "signal" | "onOutput"> & { mark?: string };

/** Runs a command step's command, or `setup`. The end of its output is its result, or the reason that it failed. */
export async function runCommand(job: Job, timeoutMs: number, watch: Watch, name = "The command"): Promise<Ending> {
  const { exit, stoppedBy, tail } = await runPrepared(job, { ...watch, timeoutMs, keep: OUTPUT_KEPT });
  if (stoppedBy === "abort") return { is: "stopped", reason: stopReason(watch.signal) };
  const output = tail.trimEnd();
  if (!stoppedBy && succeeded(exit))
    return { is: "done", result: tailWithin(output, LIMITS.resultBytes) || "The command succeeded, with no output." };
  const how = stoppedBy ? `was ended at its timeout of ${formatDuration(timeoutMs)}` : describeExit(exit);
  return { is: "failed", reason: withEvidence(`${name} ${how}.`, output) };
}
