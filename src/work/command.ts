import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { formatDuration } from "../core/duration.ts";
import { inputsOf } from "../core/inputs.ts";
import { LIMITS, storedBytes, tailWithin } from "../core/limits.ts";
import type { Molecule } from "../core/molecule.ts";
import { variableName } from "../core/settings.ts";
import type { Step } from "../core/step.ts";
import { runShell, type ShellOptions, type ShellResult } from "../system/shell.ts";

export type CommandOutcome = { is: "done"; result: string } | { is: "failed"; reason: string } | { is: "interrupted" };

/** Variables and inputs reach the command as data, never as part of its text. */
export async function runStepCommand(
  molecule: Molecule,
  step: Step,
  options: Omit<ShellOptions, "keep">,
): Promise<CommandOutcome> {
  const command = step.bead.frozen.settings?.run;
  if (command === undefined) throw new Error(`${step.id} has no command`);
  const scratch = mkdtempSync(join(tmpdir(), "convoy-"));
  try {
    const inputs = join(scratch, "inputs.json");
    writeFileSync(inputs, JSON.stringify(inputsOf(molecule, step)));
    const inherited = Object.entries(options.env).filter(([name]) => !name.startsWith("CONVOY_VAR_"));
    const vars = Object.entries(molecule.root.frozen.vars ?? {}).map(([name, value]) => [variableName(name), value]);
    const env = {
      ...Object.fromEntries([...inherited, ...vars]),
      CONVOY_MOL: molecule.id,
      CONVOY_STEP: step.id,
      CONVOY_STEP_KEY: step.key,
      CONVOY_INPUTS: inputs,
    };
    return outcomeOf(await runShell(command, { ...options, env, keep: LIMITS.resultBytes * 2 }), options.timeoutMs);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

function outcomeOf({ ending, tail }: ShellResult, timeoutMs: number): CommandOutcome {
  const output = tail.toWellFormed().trimEnd();
  const failed = (cause: string): CommandOutcome => {
    const room = LIMITS.reasonBytes - storedBytes(`${cause}\n`);
    return { is: "failed", reason: `${cause}\n${tailWithin(output, room)}`.trimEnd() };
  };
  switch (ending.by) {
    case "abort":
      return { is: "interrupted" };
    case "timeout":
      return failed(`The command was ended at its timeout of ${formatDuration(timeoutMs)}.`);
    case "signal":
      return failed(`The command was ended by ${ending.signal}.`);
    case "exit":
      if (ending.code !== 0) return failed(`The command exited with ${ending.code}.`);
      return { is: "done", result: tailWithin(output, LIMITS.resultBytes) || "The command succeeded, with no output." };
  }
}
