import type { StepSummary } from "../../core/answers/views.ts";
import { command } from "../../core/text/hint.ts";
import { count, someOf } from "../../core/text/wording.ts";
import type { Cancelled, Retried, SettingsChange } from "../../operations/convoys/mend.ts";
import type { Attached } from "../../operations/steps/attach.ts";
import type { Approval, Rejection } from "../../operations/steps/gates.ts";
import type { Reopened, StepChange } from "../../operations/steps/mend.ts";
import type { Submitted } from "../../operations/steps/submit.ts";
import type { Told } from "../../operations/steps/tell.ts";
import { whenRead } from "../../present/board/readings.ts";
import { indent, lines, nextLine, oneLine } from "../../present/style.ts";

const named = ({ key, id }: StepSummary): string => oneLine(key === id ? id : `${key} (${id})`);
const whatNext = ({ state, mol, hint }: StepChange): string =>
  state === "complete" ? `${mol} is complete.` : nextLine(hint);

export function renderStepChange(verb: string): (change: StepChange) => string {
  return (change) => lines(`${verb} ${named(change.step)}.`, whatNext(change));
}

export function renderApproval(change: Approval): string {
  const { step, rule, file } = change;
  return lines(
    `Approved ${named(step)}.`,
    rule &&
      `From now on this project's workers may do exactly this unasked:\n${indent(rule)}\nTo take that back, delete its line in ${file}`,
    whatNext(change),
  );
}

export const renderTold = ({ readers, hint }: Told): string =>
  lines("The message is stored.", ...whenRead(readers), nextLine(hint));

export function renderAttached(change: Attached): string {
  const step = named(change.step);
  const said = {
    unchanged: `No file was changed, so ${step} stays as it was.`,
    returned: `No report was made, so ${step} is on offer again. Its files are kept, and a run goes on with that session.`,
    done: `The work has passed, and ${step} is done. What comes after it, gates too, now follows from the new work.`,
  };
  return lines(
    said[change.outcome],
    whatNext(change),
    change.state === "complete" && nextLine(command("status", change.mol)),
  );
}

export function renderSubmitted({ step, hint }: Submitted): string {
  return `Your report on ${oneLine(step.key)} is submitted. ${hint}`;
}

export function renderAsked({ step, hint }: StepChange): string {
  return lines(
    `Asked, as ${named(step)}. The step is offered again once there is an answer, with that as an input.`,
    nextLine(hint),
  );
}

function reopenedLines({ reopened, outdated }: Reopened): string[] {
  return [
    `To be done again: ${oneLine(someOf(reopened, 10))}. Earlier results stay in the history.`,
    ...outdated.map(
      (step) =>
        `${step.holder} is working on ${named(step)} with the old inputs. That result will be refused, and the step offered again.`,
    ),
  ];
}

export function renderReopened(change: StepChange & Reopened): string {
  return lines(`Reopened ${named(change.step)}.`, ...reopenedLines(change), whatNext(change));
}

export function renderRejection(change: Rejection): string {
  const { step, rework, exhausted } = change;
  if (change.request)
    return lines(`Rejected ${named(step)}. Its agent is told why, and goes on without.`, whatNext(change));
  if (step.state === "skipped") return lines(`Set ${named(step)} aside. No agent will see it.`, whatNext(change));
  if (rework) {
    return lines(
      `Rejected ${named(step)}, and sent the work back to ${oneLine(rework)}.`,
      ...reopenedLines(change),
      whatNext(change),
    );
  }
  return lines(
    `Rejected ${named(step)}. Nothing after it will start.`,
    exhausted && "It has sent the work back as often as max_rework allows.",
    `To be asked again: convoy retry ${step.id}`,
    `To end the convoy: convoy cancel ${change.mol} --reason "<why>"`,
  );
}

export function renderRetried({ retried, rejected, hint }: Retried): string {
  return lines(
    retried.length > 0 ? `To be tried again: ${someOf(retried.map(named), 10)}.` : "No step has failed.",
    ...rejected.map((gate) => `${named(gate)} was rejected, and is asked again only by name: convoy retry ${gate.id}`),
    retried.length > 0 && nextLine(hint),
  );
}

export function renderCancelled({ mol, cancelled, interrupted }: Cancelled): string {
  return lines(
    `Cancelled ${mol}, with ${count(cancelled, "step")} not done.`,
    ...interrupted.map((step) => `${step.holder} was working on ${named(step)}, and is told at their next command.`),
  );
}

export function renderSettings({ id, settings }: SettingsChange): string {
  const now = Object.entries(settings).map(([key, value]) => `  ${key} = ${JSON.stringify(value)}`);
  return now.length > 0 ? lines(`${id} now has:`, ...now) : `${id} is changed, and has no settings of its own.`;
}
