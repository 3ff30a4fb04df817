import { isFiled } from "../../core/model/bead.ts";
import { type Molecule, requireStep, stepsNamed } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { commandToGoOn, isHeldByRun } from "../../core/policy/supervision.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { listenersOf, tell as storeMessage } from "../../core/talk/messages.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { checkMessage } from "../../core/text/limits.ts";
import { hasReported } from "../../project/worker-files.ts";
import { type AttemptRecord, activeAttempts, attemptFolder } from "../../run/records/active-attempts.ts";
import type { Context } from "../../transactions/context.ts";
import { change } from "../../transactions/transaction.ts";
import { newSuffix } from "./mend.ts";

/** When a step's agent will read a message. */
export type Reading = "in_turn" | "on_resume" | "on_restart" | "at_report" | "at_start";

export interface Told {
  mol: string;
  readers: { id: string; key: string; when: Reading }[];
  hint: Hint;
}

function readingOf({ workspace }: Context, molecule: Molecule, step: Step, attempts: AttemptRecord[]): Reading {
  if (!step.claim) return "at_start";
  if (!isHeldByRun(molecule, step)) return "at_report";
  const attempt = attempts.find(({ token }) => token === step.claim?.token);
  if (attempt?.session?.takesMessages && !hasReported(attemptFolder(workspace, attempt))) return "in_turn";
  return attempt && !attempt.kind ? "on_restart" : "on_resume";
}

/** `name` is a step, or a convoy for all its agents. The message is stored, and whoever runs the step passes it on. */
export async function tell(context: Context, request: { mol?: string; name: string; text: string }): Promise<Told> {
  const { caller, workspace } = context;
  requireNotWorker(caller, "speak for the user");
  const text = context.mask(request.text);
  checkMessage(text);
  const suffix = newSuffix();
  const { molecule, listeners } = await change(context, { mol: request.mol, step: request.name }, (current) => {
    const step = request.name === current.id ? undefined : requireStep(current, request.name);
    const listeners = listenersOf(current, step).map(({ id }) => id);
    return { listeners, writes: storeMessage(current, step, caller, text, `${current.id}.${suffix}`) };
  });
  const attempts = activeAttempts(workspace, "");
  const readers = stepsNamed(molecule, listeners).map((step) => ({
    id: step.id,
    key: step.key,
    when: readingOf(context, molecule, step, attempts),
  }));
  return {
    mol: molecule.id,
    readers,
    hint: isFiled(molecule.root) && !molecule.root.marks.run ? command("run", molecule.id) : commandToGoOn(molecule),
  };
}
