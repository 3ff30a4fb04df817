import { issueOf } from "../issues/issue.ts";
import { isAdopted, isFiled } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import { isConvoysOwn, isFinished, nameOf, type Step } from "../model/step.ts";
import type { Write } from "../model/write.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { checkMessage, titleForBd } from "../text/limits.ts";
import { excerpt } from "../text/wording.ts";
import { add, keyFor } from "../transitions/add.ts";
import { requireNotCancelled, requireOpen } from "../transitions/guards.ts";

// A message is an issue of its own, closed from the start, since a step's record has no room for one.

/** The steps that would be given a message for this step, or with no step for the whole convoy. */
export function listenersOf(molecule: Molecule, step: Step | undefined): Step[] {
  requireNotCancelled(molecule);
  const status = command("status", molecule.id);
  if (!step) {
    const steps = molecule.steps.filter((each) => each.kind === "agent" && !isFinished(each) && !isConvoysOwn(each));
    const willGrow = molecule.steps.some((each) => each.bead.frozen.pattern && !isFinished(each));
    if (steps.length > 0 || willGrow) return steps;
    const last = molecule.steps.findLast((each) => each.kind === "agent" && !isConvoysOwn(each));
    const hint = last
      ? advice`To have its work done again: ${command("reopen", last.id, "--reason", "<why>")}`
      : status;
    throw new ConvoyError("wrong_state", `No agent has work left in ${molecule.id}, so nobody would read it.`, hint);
  }
  if (step.kind !== "agent") {
    const hint = step.kind === "human" ? command("gates", molecule.id) : status;
    throw new ConvoyError("wrong_kind", `${nameOf(step)} has no agent to tell.`, hint);
  }
  requireOpen(molecule, step);
  const { failure, conflicted } = step.bead.marks;
  if (isConvoysOwn(step) && !failure && !conflicted)
    throw new ConvoyError("wrong_kind", `${nameOf(step)} gets an agent only for a repair.`, status);
  return [step];
}

export function tell(molecule: Molecule, step: Step | undefined, caller: Caller, text: string, id: string): Write[] {
  checkMessage(text);
  // An issue that has not been started may yet be run by itself, and only a comment goes with it then.
  if (isFiled(molecule.root) && !isAdopted(molecule.root)) {
    const comment = { author: caller.holder, text, at: isoTime(molecule.now) };
    return listenersOf(molecule, step).map((each) => ({
      op: "comment",
      id: (issueOf(molecule, each) ?? each).id,
      comment,
    }));
  }
  const told = step?.id ?? molecule.id;
  const title = titleForBd(`To ${step?.key ?? "every agent"}: ${excerpt(text, 200)}`);
  const message = { key: keyFor(molecule, { title: "message" }), title, human: true, needs: [], blocks: [] };
  return add(molecule, message, caller, id).map((write) => {
    if (write.op !== "create") return write;
    const { frozen, createdAt: closedAt } = write.bead;
    const added = frozen.added && { ...frozen.added, told };
    return {
      ...write,
      bead: { ...write.bead, status: "closed", closeReason: text, closedAt, frozen: { ...frozen, added } },
    };
  });
}
