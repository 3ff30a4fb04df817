import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { withItem } from "../../core/growth/placeholders.ts";
import { inputsOf } from "../../core/model/inputs.ts";
import { findStep, type Molecule } from "../../core/model/molecule.ts";
import { roundOfJudge, type Step } from "../../core/model/step.ts";
import { lineageOf } from "../../core/model/step-settings.ts";
import type { Ending } from "../../core/policy/attempts.ts";
import { branchOf, isIsolated } from "../../core/policy/checks.ts";
import { variableName } from "../../core/settings/settings.ts";
import { formatDuration } from "../../core/text/duration.ts";
import { LIMITS, NO_OUTPUT, OUTPUT_KEPT, tailWithin, withEvidence } from "../../core/text/limits.ts";
import { portOf } from "../../git/ports.ts";
import { traceVariables } from "../../git/shared/trace.ts";
import { worktreeName, worktreePlace } from "../../git/worktree-places.ts";
import { variablesOf } from "../../project/secret-variables.ts";
import { parseJson } from "../../system/files.ts";
import type { Job, JobLaunch } from "../../system/processes/job.ts";
import {
  describeExit,
  runPrepared,
  type ShellOptions,
  shellLaunch,
  stopReason,
  succeeded,
} from "../../system/processes/shell.ts";
import { mainTopOf, type Workspace } from "../../system/workspace.ts";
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
    ...growthVariables(molecule, step),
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

/** A copy's item, and a judge's round. Those of a convoy that started this one are unset. */
function growthVariables(molecule: Molecule, step: Step | undefined): NodeJS.ProcessEnv {
  const judged = step?.bead.frozen.judge && step.bead.frozen.settings?.rework;
  const env: NodeJS.ProcessEnv = {
    ...{ CONVOY_ITEM: undefined, CONVOY_INDEX: undefined },
    CONVOY_ROUND: step && roundOfJudge(step)?.round.toString(),
    CONVOY_JUDGED: judged && findStep(molecule, judged)?.id,
  };
  for (const { bead, parent } of step ? lineageOf(step) : []) {
    const { item, place = 0 } = bead.frozen.copy ?? {};
    if (item === undefined) continue;
    Object.assign(env, { CONVOY_ITEM: item, CONVOY_INDEX: String(place + 1) });
    const value = parseJson(item, z.record(z.string(), z.unknown())) ?? item;
    for (const [name, text] of Object.entries(parent?.bead.frozen.pattern?.vars ?? {}))
      env[variableName(name)] = withItem(text, value, place);
  }
  return env;
}

/** The result of a step that convoy reads is its standard output alone. */
export const commandLaunch = (step: Step | undefined, script: string, env: NodeJS.ProcessEnv): JobLaunch => ({
  ...shellLaunch(script, env),
  mergeOutput: !(step?.bead.frozen.lists || step?.bead.frozen.judge?.by === "output"),
});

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
  const { exit, stoppedBy, tail, errors } = await runPrepared(job, { ...watch, timeoutMs, keep: OUTPUT_KEPT });
  if (stoppedBy === "abort") return { is: "stopped", reason: stopReason(watch.signal) };
  const output = tail.trimEnd();
  if (!stoppedBy && succeeded(exit)) return { is: "done", result: tailWithin(output, LIMITS.resultBytes) || NO_OUTPUT };
  const how = stoppedBy ? `was ended at its timeout of ${formatDuration(timeoutMs)}` : describeExit(exit);
  const code = !stoppedBy && "code" in exit ? exit.code : undefined;
  return { is: "failed", reason: withEvidence(`${name} ${how}.`, tail + errors), code };
}
