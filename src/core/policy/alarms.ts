import { type Molecule, stepsNamed } from "../model/molecule.ts";
import type { Marks } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import { isPlainApproval } from "../text/plain-approval.ts";

// The secret scan can be wrong, and only a person can say so.

export type SecretAlarm = NonNullable<Marks["alarm"]>;

export const alarmReason = ({ where }: SecretAlarm): string =>
  `It would commit a secret: ${where}. Nothing was committed. Remove it, or keep its file out of git. If it is a false alarm, report the step again as it is: a gate then asks a person, whose yes lets it through.`;

export const alarmQuestion = ({ where }: SecretAlarm): string =>
  `The secret scan stopped this: ${where}. If that is a false alarm, answer "yes", and it is committed. Any other answer goes to the step's agent.`;

const isYes = (answer: string): boolean =>
  isPlainApproval(answer.replace(/\b(?:(?:it|that)(?:'s| is) )?(?:a )?false (?:alarm|positive)\b/i, "yes"));

/** The id of the alarm that a gate has let through. */
export function alarmClearedBy({ state, bead }: Step): string | undefined {
  return bead.frozen.added?.alarm && state === "done" && isYes(bead.closeReason) ? bead.frozen.added.alarm : undefined;
}

export const isCleared = (molecule: Molecule, step: Step, { id }: SecretAlarm): boolean =>
  stepsNamed(molecule, step.needs).some((gate) => alarmClearedBy(gate) === id);
