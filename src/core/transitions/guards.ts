import { whyBlocked } from "../answers/conditions.ts";
import type { Caller } from "../model/caller.ts";
import { commandFor, keysOf, type Molecule, messagesFor, perGraph, stepsNamed } from "../model/molecule.ts";
import { hostOfClaim, isAside, isFinished, isHeldBy, isWork, nameOf, oustedFrom, type Step } from "../model/step.ts";
import type { Write } from "../model/write.ts";
import { isLeftToVerify } from "../policy/supervision.ts";
import { formatDuration } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command, type Hint } from "../text/hint.ts";
import { excerpt, someOf } from "../text/wording.ts";

// The checks that transitions share. Each `require` function throws a refusal if its check fails.

export function requireNotCancelled(molecule: Molecule): void {
  if (!molecule.root.marks.cancelled) return;
  throw new ConvoyError(
    "cancelled",
    `${molecule.id} was ${whyBlocked(molecule).detail.replace(/\.?$/, ".")}`,
    command("list"),
  );
}

export function requireOpen(molecule: Molecule, step: Step): void {
  requireNotCancelled(molecule);
  if (!isFinished(step)) return;
  if (isAside(step))
    throw new ConvoyError(
      "already_closed",
      `${nameOf(step)} has its answer: "${excerpt(step.bead.closeReason)}".`,
      command("gates", molecule.id),
    );
  throw new ConvoyError(
    "already_closed",
    `${nameOf(step)} is already ${step.state}, with the result "${excerpt(step.bead.closeReason)}".`,
    advice`${command("next", molecule.id)}, or to do it again: ${command("reopen", step.id, "--reason", "<why>")}`,
  );
}

export function requireWork(molecule: Molecule, step: Step): void {
  if (isWork(step)) return;
  const refuse = (what: string, hint: Hint) => new ConvoyError("wrong_kind", `${nameOf(step)} ${what}.`, hint);
  if (step.kind === "human") {
    throw refuse("is a gate, which only a person's answer moves", command("gates", molecule.id));
  }
  if (step.kind === "group") throw refuse("is a group, which closes with its steps", command("next", molecule.id));
  throw refuse(
    `waits for ${step.waitingFor ?? "something outside this convoy"}, and closes by itself`,
    advice`${command("wait", molecule.id)}, or to override it: ${command("skip", step.id, "--reason", "<why>")}`,
  );
}

export function requireUnblocked(molecule: Molecule, step: Step): void {
  if (step.blockers.length === 0) return;
  const blockers = someOf(keysOf(molecule, step.blockers).sort());
  throw new ConvoyError(
    "not_ready",
    `${nameOf(step)} is not ready: it waits for ${blockers}.`,
    command(stepsNamed(molecule, step.blockers).some(isAside) ? "gates" : "next", molecule.id),
  );
}

export function requireNoMissingSteps(molecule: Molecule): void {
  if (molecule.missing.length === 0) return;
  const { detail, hint } = whyBlocked(molecule);
  throw new ConvoyError("not_ready", `${molecule.id} cannot go on. Steps are ${detail}.`, hint);
}

export function requireReady(molecule: Molecule, step: Step): void {
  requireOpen(molecule, step);
  if (step.state === "ready") return;
  if (step.claim) throw heldError(molecule, step, "held");
  if (step.state === "failed") {
    const reason = excerpt(step.bead.marks.failure?.reason ?? "its status was set to blocked in bd");
    const what = step.kind === "human" ? "was rejected" : "has failed";
    throw new ConvoyError("not_ready", `${nameOf(step)} ${what}: ${reason}`, command("retry", step.id));
  }
  requireNoMissingSteps(molecule);
  requireUnblocked(molecule, step);
  throw new ConvoyError(
    "not_ready",
    `${nameOf(step)} is not ready: it waits for ${step.waitingFor}.`,
    command("wait", molecule.id),
  );
}

function heldError(molecule: Molecule, step: Step, code: "held" | "not_holder"): ConvoyError {
  const age = formatDuration(molecule.now - Date.parse(step.claim?.since ?? ""));
  const [pid] = step.claim?.record?.programs?.[0]?.split(":") ?? [];
  return new ConvoyError(
    code,
    `${nameOf(step)} has been held by ${step.claim?.holder}${pid ? `, from process ${pid},` : ""} for ${age}.`,
    advice`${command("next", molecule.id, "--claim")}, or if that holder is gone for good: ${command("unclaim", step.id, "--force")}`,
  );
}

export function isFromOtherHost({ bead }: Step, { host }: Caller): boolean {
  return host !== undefined && (hostOfClaim(bead) ?? host) !== host;
}

/** A step's record must stay small. */
export const MOST_OUSTED = 4;

/** The caller must hold the step, or nobody does and the caller was not put out of it. */
export function requireHolder(molecule: Molecule, step: Step, caller: Caller, token?: string): void {
  const { claim, bead } = step;
  const hasToken = token !== undefined && token === claim?.token && claim.holder === caller.holder;
  if (claim && !hasToken && !isHeldBy(step, caller) && !isLeftToVerify(molecule, step))
    throw heldError(molecule, step, "not_holder");
  const isSameNameElsewhere = token === undefined && isFromOtherHost(step, caller);
  const evicted = (!claim || isSameNameElsewhere) && oustedFrom(bead).includes(caller.holder);
  if (!claim && !evicted && (bead.marks.ousted?.length ?? 0) >= MOST_OUSTED) {
    const message = `So many holders were put out of ${nameOf(step)} that it takes a report only under a claim.`;
    throw new ConvoyError("not_holder", message, commandFor("claim", molecule, step));
  }
  if (!evicted && (token === undefined || token === claim?.token)) return;
  throw new ConvoyError(
    "not_holder",
    evicted
      ? `Your claim on ${nameOf(step)} has ended.`
      : `The token is not that of the present claim on ${nameOf(step)}.`,
    commandFor(claim ? "show" : "claim", molecule, step),
  );
}

/** `outdated` means that the step's inputs were reopened, and `blocked` that a new step was put before it. */
export type Hold = { is: "ours" } | { is: "outdated" } | { is: "blocked" | "lost"; error: ConvoyError };

/** Whether a step is still the caller's to end. A ready step that nobody holds is anybody's. */
export function holdOn(molecule: Molecule, step: Step, caller: Caller, token: string | undefined): Hold {
  let is: "blocked" | "lost" = "lost";
  try {
    requireOpen(molecule, step);
    requireWork(molecule, step);
    requireHolder(molecule, step, caller, token);
    if (!step.claim) requireReady(molecule, step);
    if (step.claim?.outdated) return { is: "outdated" };
    is = "blocked";
    requireUnblocked(molecule, step);
    return { is: "ours" };
  } catch (error) {
    if (error instanceof ConvoyError) return { is, error };
    throw error;
  }
}

/** Only `attach` sets this mark, so any other process learns of it by a fresh read. */
const attachedIds = perGraph(({ steps }) => steps.flatMap(({ id, bead }) => (bead.marks.attached ? id : [])));

/** The files of a finished step may hold a person's edits that no check has seen. */
export function requireNobodyAttached(molecule: Molecule): void {
  const step = stepsNamed(molecule, attachedIds(molecule)).find(({ bead }) => bead.marks.attached);
  if (!step) return;
  throw new ConvoyError(
    "not_ready",
    `${step.bead.marks.attached?.by} has the session of ${nameOf(step)} open, and its edits have yet to be checked.`,
    advice`Leave that program. If it is gone, take its edits in with ${command("attach", step.id)}, or go on without them: ${command("unclaim", step.id, "--force")}`,
  );
}

/** The messages that came after the step's holder was last given any. */
export const unheardBy = (molecule: Molecule, step: Step): Step[] =>
  messagesFor(molecule, step).slice(step.bead.marks.heard ?? 0);

/** A decision that is retried must not end a newer claim than the one it first saw, even under the same name. */
export function requireSameClaims(first: Molecule, now: Molecule, writes: Write[]): void {
  for (const write of writes) {
    if (write.op !== "update" || write.status === undefined) continue;
    const [before, step] = [first.index.get(write.id), now.index.get(write.id)];
    if (before?.claim && step?.claim && before.bead.assignee !== step.bead.assignee)
      throw heldError(now, step, "not_holder");
  }
}
