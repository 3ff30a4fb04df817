import type { Caller, Facts } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import type { ProcessRef } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";

// What a process that a run started may not do. This guards against mistakes, not against a hostile process.

const HINTS = {
  step: advice`If you need a person: ${command("ask", "<question>")}. Otherwise do your step, and report it with ${command("done")} or ${command("fail")}.`,
  molecule: advice`If you need a person: ${command("ask", "<question>")}. At a gate, end your turn: the run tells the user.`,
  command: "Leave that to a person. A command step reports by its exit code.",
};

/** Guards the decisions that only a person may make. */
export function requireNotWorker({ worker }: Pick<Caller, "worker">, action: string): void {
  if (worker) throw new ConvoyError("not_allowed", `A worker that convoy run started cannot ${action}.`, HINTS[worker]);
}

/** Guards the verbs of the loop, which only a worker with a whole convoy needs. */
export function requireLoopAllowed(caller: Caller): void {
  if (caller.worker !== "molecule") requireNotWorker(caller, "take, close or give back steps: the run does that");
}

export const isSameProcess = (a: ProcessRef | undefined, b: ProcessRef | undefined): boolean =>
  a !== undefined && a.pid === b?.pid && a.start === b.start;

export const stepOfWorker = ({ index }: Molecule, { process }: Caller): Step | undefined =>
  index.all("held").find(({ claim }) => isSameProcess(claim?.record?.exec, process));

/** Whether the process of a claim that bd has ended still runs. */
export function isRunningUnclaimed({ claim, bead: { marks } }: Step, facts: Facts): boolean {
  return (
    !claim &&
    marks.left?.why === "forced" &&
    marks.claim?.exec !== undefined &&
    facts.isAlive(marks.claim.exec, marks.claim.at)
  );
}
