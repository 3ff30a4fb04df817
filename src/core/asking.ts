import { inputsOf } from "./inputs.ts";
import type { Molecule } from "./molecule.ts";
import type { Step } from "./step.ts";

/**
 * Names what a gate asks about now. It changes when the work before the gate is done again, so an answer that
 * carries it cannot pass work that its giver never saw.
 */
export function gateToken(molecule: Molecule, gate: Step): string {
  const asked = JSON.stringify([gate.bead.marks.reopened?.id, gate.title, gate.description, inputsOf(molecule, gate)]);
  // FNV-1a. It tells two askings apart, and keeps no secret.
  let hash = 0x811c9dc5;
  for (let at = 0; at < asked.length; at++) hash = Math.imul(hash ^ asked.charCodeAt(at), 0x01000193);
  return (hash >>> 0).toString(36).padStart(7, "0");
}

export function gateCommands(molecule: Molecule, gate: Step): { approve: string; reject: string } {
  const target = `${gate.id} --token ${gateToken(molecule, gate)}`;
  return { approve: `convoy approve ${target}`, reject: `convoy reject ${target} --reason "<why>"` };
}
