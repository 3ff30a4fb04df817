import { commandFor } from "../answers/answer.ts";
import type { Caller } from "../model/caller.ts";
import { record } from "../model/history.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Marks, ProcessRef } from "../model/records.ts";
import { actorFor, hostOfClaim, nameOf, type Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { isIsolated, offerStamp, pendingOffer, type Verification } from "../policy/checks.ts";
import { withLastBlock } from "../policy/review.ts";
import { ConvoyError } from "../text/errors.ts";
import { claim } from "./claim.ts";
import { checkHistory, type Finish, finish, markFailed, type Offer, signature } from "./finish.ts";

// The loop's way through a finish that has checks or a merge: keep the result, verify outside the lock, conclude.

function unjudgedOffer(molecule: Molecule, step: Step, result: string): NonNullable<Marks["offer"]> {
  return {
    result,
    stamp: offerStamp(molecule, step),
    host: hostOfClaim(step.bead),
    commit: pendingOffer(molecule, step)?.commit,
  };
}

/** Stored before a push, so that a host that takes the step over can tell that its work has landed. */
export function announcePush(molecule: Molecule, step: Step, result: string, commit: string): Write[] {
  return [update(step.bead, { marks: { offer: { ...unjudgedOffer(molecule, step, result), commit } } })];
}

/** Stores the result and who is verifying it, under the caller's claim or a new one. */
export function beginVerifying(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  result: string,
  by: { process: ProcessRef; newToken: string },
): Write[] {
  const offer = { ...unjudgedOffer(molecule, step, result), host: by.process.host };
  if (step.claim) {
    const { record: held, token = by.newToken, since } = step.claim;
    const marks = { offer, claim: { token, at: since, ...held, exec: by.process } };
    return [update(step.bead, { assignee: actorFor(caller.holder, token), marks })];
  }
  if (isIsolated(molecule)) {
    const message = `The work of ${nameOf(step)} is done in a worktree of its own, which its claim gives. Nothing else would be merged.`;
    throw new ConvoyError("not_holder", message, commandFor("claim", molecule, step));
  }
  return withMarks(claim(molecule, step, caller, by.newToken, by.process), step.bead, { offer });
}

/** What a verification that did not pass leaves on the step. */
export function unprovenMarks(molecule: Molecule, step: Step, result: string, verification?: Verification): Marks {
  const wasJudged = verification?.is === "conflict" || (verification?.is === "red" && !verification.hopeless);
  return {
    offer: wasJudged ? { result } : unjudgedOffer(molecule, step, result),
    // A block stays on record until another verdict takes its place.
    ...(verification?.checks.length && { checked: withLastBlock(step, verification.checks) }),
    ...(verification?.is === "conflict" && { conflicted: true }),
  };
}

export function endVerifying(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  offer: Offer,
  verification: Verification,
): Finish {
  const finished = finish(molecule, step, caller, {
    ...offer,
    proof: verification.is === "passed" ? verification : undefined,
  });
  if (!finished.unproven || verification.is === "passed") return finished;

  const signed = signature(molecule, caller);
  const { bead } = step;
  const marks = {
    ...unprovenMarks(molecule, step, offer.result, verification),
    claim: bead.marks.claim && { ...bead.marks.claim, exec: undefined },
  };
  const again = commandFor(step.kind === "command" ? "exec" : "done", molecule, step);
  if (verification.is === "unreviewed") {
    const message = `${nameOf(step)} is not done. ${verification.reason} Your result is kept.`;
    const hint = `${again} tries the review again. If it cannot be had here, tell the user.`;
    return { writes: [update(bead, { marks })], refusal: new ConvoyError("agent_unavailable", message, hint) };
  }
  if (verification.is === "held" || verification.is === "interrupted") {
    const [message, hint] =
      verification.is === "held"
        ? [verification.reason, `${verification.hint}, then: ${again}`]
        : ["The checks were stopped.", again];
    return {
      writes: [update(bead, { marks })],
      refusal: new ConvoyError(
        verification.is === "held" ? "git_failed" : "interrupted",
        `${message} Your result is kept.`,
        hint,
      ),
    };
  }

  const { reason } = verification;
  const code = verification.is === "red" ? "check_failed" : "merge_conflict";
  const history = checkHistory(step, verification, signed);
  if (step.kind === "command" || (verification.is === "conflict" && bead.marks.conflicted)) {
    const refusal = new ConvoyError(
      code,
      `${nameOf(step)} has failed. ${reason}`,
      `Mend the cause, then: convoy retry ${step.id}`,
    );
    return { writes: [...history, ...withMarks(markFailed(step, reason, signed), bead, marks)], refusal };
  }
  const failure = { reason, by: signed.by, at: signed.at };
  const told = history.length > 0 ? history : [record(step.id, { event: "refused", ...signed, reason })];
  return {
    writes: [...told, update(bead, { marks: { ...marks, failure } })],
    refusal: new ConvoyError(
      code,
      `${nameOf(step)} is not done, and is still yours. ${reason}`,
      `Mend that, then: ${again}`,
    ),
  };
}
