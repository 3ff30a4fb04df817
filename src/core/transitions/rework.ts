import { keptWaits } from "../answers/waits.ts";
import { isClosed } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { dependencyOrder, inverted, reachable } from "../model/graph.ts";
import { record } from "../model/history.ts";
import { type Molecule, perGraph, prerequisites, stepsInRole, stepsNamed } from "../model/molecule.ts";
import type { Reopening } from "../model/records.ts";
import {
  endingOf,
  holderIn,
  isAside,
  isConvoysOwn,
  isFinished,
  isLand,
  isOfLanding,
  isReplaced,
  nameOf,
  oustedFrom,
  type Step,
} from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { undoneWith } from "../policy/handoffs.ts";
import { ConvoyError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { checkReason } from "../text/limits.ts";
import { endedClaim, ownSignature, signature } from "./finish.ts";
import { requireNotCancelled } from "./guards.ts";

export function reopen(molecule: Molecule, step: Step, caller: Caller, reason: string, id: string): Write[] {
  checkReason(reason);
  requireNotCancelled(molecule);
  if (isAside(step))
    throw new ConvoyError(
      "wrong_kind",
      `${nameOf(step)} is a request or a message, and no work to do again.`,
      command("status", molecule.id),
    );
  if (isReplaced(step))
    throw new ConvoyError(
      "wrong_state",
      `${nameOf(step)} is for an item of an earlier list.`,
      command("status", molecule.id),
    );
  if (!isFinished(step) && step.state !== "failed") {
    throw new ConvoyError(
      "wrong_state",
      `${nameOf(step)} is not closed, so there is nothing to reopen.`,
      command("show", step.id),
    );
  }
  return [startReopening(molecule, { id, from: step.id, reason, ...signature(molecule, caller) })];
}

/** The write that decides a rework. All the others follow from it. */
export function startReopening({ root }: Molecule, reopening: Reopening): Write {
  return update(root, { status: isClosed(root) ? "open" : undefined, marks: { reopening, attempts: undefined } });
}

/** A step, what it contains and all that comes after, earliest first. */
export function stepsFrom(molecule: Molecule, from: Step): Step[] {
  const before = (step: Step): Step[] => prerequisites(molecule, step);
  const contained = reachable([from], (step) => (step.kind === "group" ? step.children : []));
  const affected = reachable(contained, inverted(molecule.steps, before));
  const inOrder = molecule.steps.filter((step) => affected.has(step));
  return dependencyOrder(inOrder, (step) => before(step).filter((need) => affected.has(need))).order;
}

export function finishReopening(molecule: Molecule): Write[] {
  const { reopening } = molecule.root.marks;
  if (!reopening) return [];
  const from = molecule.index.get(reopening.from);
  const affected = from ? stepsFrom(molecule, from) : [];
  // A landing that was called off stays so, unless it is itself the one to do again.
  const isCalledOff = (step: Step): boolean => isLand(step) && step.state === "skipped" && step !== from;
  const left = affected.filter(
    (step) => step.bead.marks.reopened?.id !== reopening.id && !isCalledOff(step) && !isReplaced(step),
  );
  return [
    ...left.flatMap((step) => reopenStep(molecule, step, reopening)),
    update(molecule.root, { marks: { reopening: undefined } }),
  ];
}

const lastStepsOf = perGraph(({ steps }) => steps.filter(isConvoysOwn).map(({ id }) => id));

/** Reopens the final checks or the landing if a step opens after they have begun, since they did not cover its work. */
export function reopenLastSteps(molecule: Molecule): Write[] {
  const { root, steps } = molecule;
  return stepsNamed(molecule, lastStepsOf(molecule)).flatMap((last) => {
    const isCalledOff = isLand(last) && last.state === "skipped";
    const hasBegun = !isCalledOff && (isClosed(last.bead) || last.claim?.outdated === false);
    const isOpen = (step: Step): boolean => step !== last && !isOfLanding(step) && !isClosed(step.bead);
    const open = hasBegun && !root.marks.cancelled && steps.find(isOpen);
    if (!open) return [];
    const signed = ownSignature(molecule);
    const reopening = { id: open.id, from: open.id, reason: `${open.key} came after it had begun.`, ...signed };
    // The steps after it come first, so that a cut in between leaves the rule to finish.
    const after = isLand(last) ? stepsInRole(molecule, "pull-request") : [];
    return [...after, last].flatMap((step) => reopenStep(molecule, step, reopening));
  });
}

export function reopenStep(molecule: Molecule, step: Step, reopened: Reopening): Write[] {
  const { id, bead, claim, state } = step;
  // Someone still holds the step, so offering it again now would give it to two agents.
  if (claim)
    return [update(bead, { marks: { reopened, outdated: bead.assignee, offer: undefined, reported: undefined } })];
  const isGate = id === reopened.gate;
  const waits = keptWaits(molecule, step, reopened.at, `${isGate ? "rejected" : "sent back"} by ${reopened.by}`);
  // A step that was begun may still get a result on the old inputs, and the mark tells that from a new one.
  const wasBegun = waits ?? bead.marks.offer ?? bead.marks.left ?? bead.marks.restarted;
  if (!isClosed(bead) && state !== "failed" && !isGate)
    return wasBegun
      ? [update(bead, { marks: { reopened, offer: undefined, reported: undefined, restarted: undefined, ...waits } })]
      : [];

  const { by, via, at, reason } = reopened;
  const result = bead.closeReason || undefined;
  const holder = result && (endingOf(bead)?.by ?? (holderIn(bead.assignee) || undefined));
  const ousted = oustedFrom(bead);
  // Work that is done again for another reason has all its rounds.
  const reworks = isGate ? (bead.marks.reworks ?? 0) + 1 : bead.frozen.judge ? undefined : bead.marks.reworks;
  return [
    // The history is written first, because reopening erases the result.
    record(id, { event: isGate ? "rejected" : "reopened", by, via, at, reason, result, holder }),
    update(bead, {
      status: "open",
      assignee: "",
      marks: {
        reopened,
        reworks,
        ...waits,
        ended: undefined,
        failure: undefined,
        left: undefined,
        ousted: ousted.length > 0 ? ousted : undefined,
        attempts: undefined,
        offer: undefined,
        checked: undefined,
        conflicted: undefined,
        claim: endedClaim(bead),
        undone: isClosed(bead) ? undoneWith(bead) : bead.marks.undone,
        ...{ reported: undefined, restarted: undefined, merged: undefined, shown: undefined },
      },
    }),
  ];
}
