import type { Caller } from "../model/caller.ts";
import { commandFor, type Molecule } from "../model/molecule.ts";
import type { Marks } from "../model/records.ts";
import { hostOfClaim, nameOf, type Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { isIsolated, offerStamp, pendingOffer, type Verification } from "../policy/checks.ts";
import { withLastBlock } from "../policy/review.ts";
import { ConvoyError } from "../text/errors.ts";
import { claimFor, type Executor } from "./claim.ts";

// A result is kept on its step as an offer until it has passed, so that a crash costs only the verification.

function unjudgedOffer(molecule: Molecule, step: Step, result: string): NonNullable<Marks["offer"]> {
  return {
    result,
    stamp: offerStamp(molecule, step),
    host: hostOfClaim(step.bead),
    commit: pendingOffer(molecule, step)?.commit,
  };
}

/** The commit is stored before its push, so that a host that takes the step over can tell that the work landed. */
export function announcePush(molecule: Molecule, step: Step, result: string, commit: string): Write[] {
  return [update(step.bead, { marks: { offer: { ...unjudgedOffer(molecule, step, result), commit } } })];
}

/** Stores the result and the process that verifies it, under the caller's claim or a new one. */
export function offerResult(molecule: Molecule, step: Step, caller: Caller, result: string, by: Executor): Write[] {
  if (!step.claim && isIsolated(molecule)) {
    const message = `The work of ${nameOf(step)} is done in a worktree of its own, which its claim gives. Nothing else would be merged.`;
    throw new ConvoyError("not_holder", message, commandFor("claim", molecule, step));
  }
  const offer = { ...unjudgedOffer(molecule, step, result), host: by.process.host };
  return withMarks(claimFor(molecule, step, caller, by), step.bead, { offer, reported: undefined });
}

/** The marks that a result leaves on its step when it has not passed. */
export function unprovenMarks(molecule: Molecule, step: Step, result: string, verification?: Verification): Marks {
  const wasJudged = verification?.is === "conflict" || (verification?.is === "red" && !verification.hopeless);
  return {
    offer: wasJudged ? { result } : unjudgedOffer(molecule, step, result),
    // A review's block stays on record until another verdict takes its place.
    ...(verification?.checks.length && { checked: withLastBlock(step, verification.checks) }),
    ...(wasJudged && { alarm: verification.is === "red" ? verification.alarm : undefined }),
    ...(verification?.is === "conflict" && { conflicted: true }),
  };
}

/** The marks that a result leaves on its step when it has passed. */
export function provenMarks({ bead }: Step, { checks, landed }: Extract<Verification, { is: "passed" }>): Marks {
  return { checked: checks.length > 0 ? checks : undefined, landed: landed ?? bead.marks.landed };
}
