import { keptWaits } from "../answers/waits.ts";
import type { Bead } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { dependencyOrder, reachable } from "../model/graph.ts";
import { record } from "../model/history.ts";
import { type Molecule, prerequisites, withTheirQuestions } from "../model/molecule.ts";
import type { Marks } from "../model/records.ts";
import { isFinished, isLand, nameOf, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { needsVerifying } from "../policy/checks.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { checkReason } from "../text/limits.ts";
import { requireHolder, requireNoMissingSteps, requireOpen, requireUnblocked, requireWork } from "./guards.ts";

type Closing = Omit<NonNullable<Marks["ended"]>, "opening">;

/** The one write that closes a step. Under a claim the assignee says who did it, and `ending` can be left out. */
export function close(bead: Bead, result: string, ending?: Closing, marks?: Marks): Write {
  const ended = ending && { ...ending, opening: [...result.slice(0, 128)].slice(0, 64).join("") };
  return update(bead, {
    status: "closed",
    closeReason: result,
    marks: { ended, unproven: undefined, reported: undefined, ...marks },
  });
}

export function signature({ now }: Molecule, caller: Caller): { by: string; via: string; at: string } {
  return { by: caller.holder, via: caller.via, at: isoTime(now) };
}

/** Signs a change that convoy makes by itself. `via` is "gh" where the change follows from what GitHub says. */
export const ownSignature = (molecule: Molecule, via: "convoy" | "gh" = "convoy") =>
  signature(molecule, { holder: "convoy", via });

/** A claim's record stays for the history, less what would say that it still stands. */
export function endedClaim({ marks: { claim } }: Bead): Marks["claim"] {
  return claim?.by || claim?.exec ? { ...claim, by: undefined, exec: undefined } : claim;
}

/** The marks of a step whose claim convoy ends. Work that was begun must still be verified, whoever closes it. */
export function releasedMarks(molecule: Molecule, step: Step): Marks {
  const unproven = (step.bead.marks.unproven && needsVerifying(molecule, step)) || undefined;
  return { claim: endedClaim(step.bead), outdated: undefined, unproven };
}

/** Failed is status `blocked`: in bd any close would release the dependents. */
export function markFailed(
  molecule: Molecule,
  step: Step,
  reason: string,
  signed: { by: string; via: string; at: string },
): Write[] {
  const failure = { reason, by: signed.by, at: signed.at };
  const waits = keptWaits(molecule, step, signed.at, `rejected by ${signed.by}`);
  return [
    update(step.bead, {
      status: "blocked",
      assignee: "",
      marks: { ...releasedMarks(molecule, step), failure, reported: undefined, ...waits },
    }),
    record(step.id, { event: step.kind === "human" ? "rejected" : "failed", ...signed, reason }),
  ];
}

export function skip(molecule: Molecule, step: Step, caller: Caller, reason: string): Write[] {
  checkReason(reason);
  const result = `Skipped: ${reason}`;
  if (step.state === "skipped" && step.bead.closeReason === result) return [];
  requireOpen(molecule, step);
  if (step.kind === "group" && step.bead.frozen.copy?.item !== undefined)
    return skipCopy(molecule, step, caller, result);
  if (step.kind !== "external") requireWork(molecule, step);
  if (step.claim) requireHolder(molecule, step, caller);
  requireNoMissingSteps(molecule);
  // Closing a step early would release those after it past its needs, which may be gates.
  if (!isLand(step)) requireUnblocked(molecule, step);
  return [close(step.bead, result, { how: "skipped", ...signature(molecule, caller) })];
}

/** Drops one item. The last step closes first, so that a cut releases none from behind a gate. */
function skipCopy(molecule: Molecule, copy: Step, caller: Caller, result: string): Write[] {
  requireNoMissingSteps(molecule);
  requireUnblocked(molecule, copy);
  const inside = new Set(withTheirQuestions(molecule, [...reachable([copy], ({ children }) => children)]));
  for (const step of inside) if (step.claim) requireHolder(molecule, step, caller);
  const { order } = dependencyOrder(inside, (step) => prerequisites(molecule, step).filter((need) => inside.has(need)));
  return [...order.filter((step) => step !== copy).reverse(), copy]
    .filter((step) => !isFinished(step))
    .map(({ bead }) => close(bead, result, { how: "skipped", ...signature(molecule, caller) }));
}

/** The failure stays on the step, as an input of the next attempt. */
export function retry(molecule: Molecule, step: Step, caller: Caller): Write[] {
  requireOpen(molecule, step);
  if (step.state !== "failed") {
    throw new ConvoyError("wrong_state", `${nameOf(step)} has not failed.`, command("status", molecule.id));
  }
  const restarted = step.kind === "human" ? isoTime(molecule.now) : undefined;
  return [
    update(step.bead, {
      status: "open",
      assignee: "",
      marks: { reworks: undefined, attempts: undefined, conflicted: undefined, restarted },
    }),
    record(step.id, { event: "retried", ...signature(molecule, caller) }),
  ];
}
