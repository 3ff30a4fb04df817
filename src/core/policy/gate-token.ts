import { inputsOf } from "../model/inputs.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Step } from "../model/step.ts";
import { digest } from "../text/digest.ts";
import { command, type Hint } from "../text/hint.ts";

/**
 * A digest of what a gate asks about. It changes when the work before the gate is done again, so an answer that carries
 * it cannot approve work that the person never saw.
 */
export function gateToken(molecule: Molecule, gate: Step): string {
  const inputs = inputsOf(molecule, gate);
  // The rework ids are included, because work that is done again may end with the same result text.
  const rounds = [gate, ...inputs].map(({ id }) => molecule.index.get(id)?.bead.marks.reopened?.id);
  return digest([rounds, gate.title, gate.description, inputs]);
}

export function gateCommands(molecule: Molecule, gate: Step): { approve: Hint; reject: Hint } {
  const target = [gate.id, "--token", gateToken(molecule, gate)];
  const note = gate.bead.frozen.added?.question ? ["--note", "<answer>"] : [];
  return { approve: command("approve", ...target, ...note), reject: command("reject", ...target, "--reason", "<why>") };
}
