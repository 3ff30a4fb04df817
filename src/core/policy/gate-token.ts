import { inputsOf } from "../model/inputs.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Marks } from "../model/records.ts";
import { isApproval, isQuestion, requestOn, type Step } from "../model/step.ts";
import { digest } from "../text/digest.ts";
import { command, type Hint } from "../text/hint.ts";
import { stepsShown } from "./approvals.ts";

/** A digest of a step's instructions and inputs. It changes when the work before the step is done again. */
export function briefingOf(molecule: Molecule, step: Step): string {
  // What is said to a worker reaches it while it works.
  const inputs = inputsOf(molecule, step).filter(({ source }) => source !== "request" && source !== "message");
  // The rework ids are included, because work that is done again may end with the same result text.
  const rounds = [step, ...inputs].map(({ id }) => molecule.index.get(id)?.bead.marks.reopened?.id);
  return digest([rounds, step.title, step.description, inputs, ...[requestOn(step) ?? []].flat()]);
}

/**
 * An answer that carries this token cannot approve work that the person never saw. The commit is a part of its own,
 * so that a token from a host that has the work can be used on one that does not.
 */
export function gateToken(molecule: Molecule, gate: Step): string {
  if (!isApproval(gate)) return briefingOf(molecule, gate);
  const stored = digest([briefingOf(molecule, gate), stepsShown(molecule, gate)]);
  return molecule.tip ? `${stored}-${molecule.tip.slice(0, 10)}` : stored;
}

const partsOf = (token = ""): (string | undefined)[] => /^(\w+)(?:-([0-9a-f]{10}))?$/.exec(token)?.slice(1) ?? [];

export function isCurrentToken(molecule: Molecule, gate: Step, token: string): boolean {
  const [[stored, commit], [given, shown]] = [partsOf(gateToken(molecule, gate)), partsOf(token)];
  return stored === given && (!commit || !shown || commit === shown);
}

/** What an approval is of. */
export function workShown(molecule: Molecule, gate: Step, token?: string): Marks["shown"] {
  return isApproval(gate)
    ? { steps: stepsShown(molecule, gate), commit: molecule.tip ?? partsOf(token)[1] }
    : undefined;
}

export function gateCommands(molecule: Molecule, gate: Step): { approve: Hint; always?: Hint; reject: Hint } {
  const target = [gate.id, "--token", gateToken(molecule, gate)];
  const note = isQuestion(gate) ? ["--note", "<answer>"] : [];
  return {
    approve: command("approve", ...target, ...note),
    always: requestOn(gate) && !requestOn(gate)?.masked ? command("approve", ...target, "--always") : undefined,
    reject: command("reject", ...target, "--reason", "<why>"),
  };
}
