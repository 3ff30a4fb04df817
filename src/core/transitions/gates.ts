import type { Caller } from "../model/caller.ts";
import { reachable } from "../model/graph.ts";
import { type Molecule, prerequisites, requireStep } from "../model/molecule.ts";
import { isAllowed, isApproval, isQuestion, nameOf, requestOn, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { gateCommands, gateToken, isCurrentToken, workShown } from "../policy/gate-token.ts";
import { wasUndone } from "../policy/handoffs.ts";
import { ConvoyError, usageError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { checkReason, checkResult } from "../text/limits.ts";
import { isPlainApproval } from "../text/plain-approval.ts";
import { excerpt } from "../text/wording.ts";
import { close, markFailed, signature } from "./finish.ts";
import { requireNobodyAttached, requireOpen, requireReady } from "./guards.ts";
import { startReopening } from "./rework.ts";

function requireGateToken(molecule: Molecule, gate: Step, token: string | undefined): void {
  if (token === undefined || isCurrentToken(molecule, gate, token)) return;
  throw new ConvoyError(
    "outdated",
    `The work behind ${nameOf(gate)} has changed since it was shown with that token, or that token is not its own. It was not answered.`,
    command("gates", molecule.id),
  );
}

export function requireGate(molecule: Molecule, step: Step): void {
  if (step.kind === "human") return;
  throw new ConvoyError("wrong_kind", `${nameOf(step)} is not a gate for a person.`, command("gates", molecule.id));
}

export function approve(
  molecule: Molecule,
  gate: Step,
  caller: Caller,
  { note, token, always }: { note?: string; token?: string; always?: boolean },
): Write[] {
  const answer = note?.trim() ? note : "approved";
  checkResult(answer);
  requireGate(molecule, gate);
  if (always && !requestOn(gate))
    throw usageError(
      `${nameOf(gate)} is no request of a worker, so it takes no --always.`,
      gateCommands(molecule, gate).approve,
    );
  if (always && requestOn(gate)?.masked)
    throw usageError(
      `${nameOf(gate)} holds a secret, which no rule can store, so it can be allowed only once.`,
      gateCommands(molecule, gate).approve,
    );
  const marks = always ? ({ allowed: "always" } as const) : {};
  if (gate.state === "done" && gate.bead.closeReason === answer && (!requestOn(gate) || isAllowed(gate)))
    return always ? [update(gate.bead, { marks })] : [];
  requireReady(molecule, gate);
  requireGateToken(molecule, gate, token);
  if (isApproval(gate)) requireNobodyAttached(molecule);
  if (isQuestion(gate) && !note?.trim()) {
    const message = `${nameOf(gate)} is a question, and needs an answer: ${excerpt(gate.title, 200)}`;
    throw new ConvoyError("not_an_approval", message, gateCommands(molecule, gate).approve);
  }
  const shown = workShown(molecule, gate, token);
  return [close(gate.bead, answer, { how: "approved", ...signature(molecule, caller) }, { shown, ...marks })];
}

/** `done` on a gate: an agent passes on its user's words, which may be a no. */
export function relayAnswer(molecule: Molecule, gate: Step, caller: Caller, answer: string, token?: string): Write[] {
  checkResult(answer);
  const writes = approve(molecule, gate, { ...caller, via: `${caller.via}:done` }, { note: answer, token });
  if (writes.length === 0) return writes;
  if (token === undefined && wasUndone(gate, answer)) {
    const message = `${nameOf(gate)} has been asked again since that answer, so the user must see it again.`;
    throw new ConvoyError("outdated", message, command("gates", molecule.id));
  }
  if (!isQuestion(gate)) requirePlainApproval(molecule, gate, answer);
  return writes;
}

export function requirePlainApproval(molecule: Molecule, gate: Step, answer: string): void {
  if (isPlainApproval(answer)) return;
  const target = [gate.id, "--token", gateToken(molecule, gate)];
  throw new ConvoyError(
    "not_an_approval",
    `"${excerpt(answer)}" is not a plain yes, so ${nameOf(gate)} still waits.`,
    advice`If the user means yes: ${command("approve", ...target, "--note", "<answer>")}. If no: ${command("reject", ...target, "--reason", "<why>")}. If in doubt, ask them.`,
  );
}

export interface RejectRequest {
  reason: string;
  /** A step's name, or false to override the gate's own. */
  rework?: string | false;
  maxRework: number;
  token?: string;
  /** The id under which this rework is stored. */
  id: string;
}

export interface Rejected {
  writes: Write[];
  /** Where the work went back to. */
  rework?: Step;
  /** A rework was asked for, but the gate has reached `max_rework`. */
  exhausted: boolean;
}

export function reject(molecule: Molecule, gate: Step, caller: Caller, rejection: RejectRequest): Rejected {
  const { reason, id } = rejection;
  checkReason(reason);
  requireGate(molecule, gate);
  requireOpen(molecule, gate);
  if (requestOn(gate) && rejection.rework)
    throw usageError(
      `${nameOf(gate)} is a worker's request, which sends no work back.`,
      gateCommands(molecule, gate).reject,
    );
  // A remark that is not admitted is no fault of the work, and nor is a request that is not allowed.
  if (gate.bead.frozen.remark || requestOn(gate)) {
    requireGateToken(molecule, gate, rejection.token);
    const ending = { how: "skipped", ...signature(molecule, caller) } as const;
    const result = `${requestOn(gate) ? "Rejected" : "Not admitted"}: ${reason}`;
    return { writes: [close(gate.bead, result, ending)], exhausted: false };
  }
  const name = rejection.rework ?? gate.bead.frozen.settings?.rework ?? false;
  const target = name === false ? undefined : reworkTarget(molecule, gate, name);
  const exhausted = target !== undefined && (gate.bead.marks.reworks ?? 0) >= rejection.maxRework;
  const rework = exhausted ? undefined : target;

  // A rejected gate can still be sent back for rework.
  if (gate.state !== "failed") requireReady(molecule, gate);
  else if (!rework && gate.bead.marks.failure?.reason === reason) return { writes: [], exhausted };
  requireGateToken(molecule, gate, rejection.token);
  const signed = signature(molecule, caller);
  const writes = rework
    ? [startReopening(molecule, { id, from: rework.id, gate: gate.id, reason, ...signed })]
    : markFailed(molecule, gate, reason, signed);
  return { writes, rework, exhausted };
}

export function reworkTarget(molecule: Molecule, gate: Step, name: string): Step {
  const target = requireStep(molecule, name);
  const before = reachable(prerequisites(molecule, gate), (step) => prerequisites(molecule, step));
  if (before.has(target)) return target;
  throw usageError(
    `${nameOf(target)} does not come before ${nameOf(gate)}, so doing it again would not lead back there.`,
    command("status", molecule.id),
  );
}
