import type { Caller } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Step } from "../model/step.ts";
import type { Write } from "../model/write.ts";
import { alarmQuestion } from "../policy/alarms.ts";
import { checkQuestion, titleForBd } from "../text/limits.ts";
import { excerpt } from "../text/wording.ts";
import { add, keyFor } from "./add.ts";
import { giveBack } from "./claim.ts";
import { requireHolder, requireOpen, requireReady, requireWork } from "./guards.ts";

/** Puts a gate before a step, and gives the step back, so that whoever takes it next has the answer as an input. */
export function ask(molecule: Molecule, step: Step, caller: Caller, question: string, gateId: string): Write[] {
  checkQuestion(question);
  requireOpen(molecule, step);
  requireWork(molecule, step);
  requireHolder(molecule, step, caller);
  if (!step.claim) requireReady(molecule, step);

  const title = titleForBd(excerpt(question, 400));
  const key = keyFor(molecule, { title: `ask ${step.key}` });
  const { alarm } = step.bead.marks;
  const description = [title !== question.trim() && question, alarm && alarmQuestion(alarm)]
    .filter(Boolean)
    .join("\n\n");
  const gate = { key, title, description, human: true, question: true, alarm: alarm?.id, needs: [], blocks: [step.id] };
  return [
    ...add(molecule, gate, caller, gateId),
    ...(step.claim ? [giveBack(molecule, step, { reported: undefined, alarm: undefined })] : []),
  ];
}
