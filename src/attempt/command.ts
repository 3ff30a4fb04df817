import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inputsOf } from "../core/model/inputs.ts";
import type { Molecule } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import { branchOf, isIsolated } from "../core/policy/checks.ts";
import { variableName } from "../core/settings/settings.ts";
import { formatDuration } from "../core/text/duration.ts";
import { LIMITS, storedBytes, tailWithin } from "../core/text/limits.ts";
import { describeExit, runShell, type ShellOptions, type ShellResult, succeeded } from "../system/processes/shell.ts";
import type { Workspace } from "../system/workspace.ts";

export type CommandOutcome = { is: "done"; result: string } | { is: "failed"; reason: string } | { is: "interrupted" };

/** Enough characters of a command's output to fill a result. */
export const OUTPUT_KEPT = LIMITS.resultBytes * 2;

export const makeScratch = (): string => mkdtempSync(join(tmpdir(), "convoy-"));

/** Variables and inputs reach a program as data, never as part of its text. The inputs go to a file in `scratch`. */
export function stepEnvironment(
  { env: inherited, workspace }: { env: NodeJS.ProcessEnv; workspace: Workspace },
  molecule: Molecule,
  step: Step | undefined,
  scratch: string,
): NodeJS.ProcessEnv {
  const inputs = join(scratch, "inputs.json");
  writeFileSync(inputs, JSON.stringify(step ? inputsOf(molecule, step) : []));
  const kept = Object.entries(inherited).filter(([name]) => !name.startsWith("CONVOY_VAR_"));
  const vars = Object.entries(molecule.root.frozen.vars ?? {}).map(([name, value]) => [variableName(name), value]);
  return {
    ...Object.fromEntries([...kept, ...vars]),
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

export async function runStepCommand(
  molecule: Molecule,
  step: Step,
  options: Omit<ShellOptions, "keep"> & { workspace: Workspace },
): Promise<CommandOutcome> {
  const command = step.bead.frozen.settings?.run;
  if (command === undefined) throw new Error(`${step.id} has no command`);
  const scratch = makeScratch();
  try {
    const env = stepEnvironment(options, molecule, step, scratch);
    return commandOutcome(await runShell(command, { ...options, env, keep: OUTPUT_KEPT }), options.timeoutMs);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

export function commandOutcome({ exit, stoppedBy, tail }: ShellResult, timeoutMs: number): CommandOutcome {
  if (stoppedBy === "abort") return { is: "interrupted" };
  const output = tail.toWellFormed().trimEnd();
  if (!stoppedBy && succeeded(exit)) {
    return { is: "done", result: tailWithin(output, LIMITS.resultBytes) || "The command succeeded, with no output." };
  }
  const how = stoppedBy ? `was ended at its timeout of ${formatDuration(timeoutMs)}` : describeExit(exit);
  return { is: "failed", reason: withEvidence(`The command ${how}.`, output) };
}

/** A reason that leads with its cause, and has as much of the end of the output as can be stored. */
export function withEvidence(cause: string, output: string): string {
  const room = Math.max(100, LIMITS.reasonBytes - storedBytes(`${cause}\n`));
  return `${cause}\n${tailWithin(output.toWellFormed().trim(), room)}`.trimEnd();
}
