import { digest } from "./digest.ts";
import { inputsOf } from "./inputs.ts";
import type { Molecule } from "./molecule.ts";
import type { Step } from "./step.ts";

/**
 * Names what a gate asks about now. It changes when the work before the gate is done again, so an answer that
 * carries it cannot pass work that its giver never saw.
 */
export function gateToken(molecule: Molecule, gate: Step): string {
  return digest([gate.bead.marks.reopened?.id, gate.title, gate.description, inputsOf(molecule, gate)]);
}

export function gateCommands(molecule: Molecule, gate: Step): { approve: string; reject: string } {
  const target = `${gate.id} --token ${gateToken(molecule, gate)}`;
  const note = gate.bead.frozen.added?.question ? ' --note "<answer>"' : "";
  return { approve: `convoy approve ${target}${note}`, reject: `convoy reject ${target} --reason "<why>"` };
}
