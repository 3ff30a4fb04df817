import type { Caller } from "../model/caller.ts";
import { asidesOf, type Molecule, requestsOf } from "../model/molecule.ts";
import type { PermissionRequest } from "../model/records.ts";
import { isAllowed, isFinished, requestOn, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { titleForBd } from "../text/limits.ts";
import { excerpt } from "../text/wording.ts";
import { add, keyFor } from "../transitions/add.ts";
import { close, signature } from "../transitions/finish.ts";
import { requireHolder, requireOpen } from "../transitions/guards.ts";

// A worker's request is a gate before its step. The worker keeps its claim while it waits.

export const SHELL = "shell";

const isSameRequest = (a: PermissionRequest | undefined, b: PermissionRequest): boolean =>
  a?.tool === b.tool && a.text === b.text && !a.masked && !b.masked;

/** The narrowest rule that covers a request: that very command or input, and no other. */
export const ruleFor = ({ tool, text }: PermissionRequest): string => `${tool}(${text})`;

/** A request on one line. */
export const gistOfRequest = ({ tool, text }: PermissionRequest, most: number): string =>
  excerpt(tool === SHELL ? text.trim().replace(/\s*\n\s*/g, " ⏎ ") : text.replace(/\s+/g, " "), most);

/**
 * Puts a request to a person, unless it has been put already. `gate` is the one to wait for, and is absent if a yes
 * that was given earlier allows it.
 */
export function putRequest(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  {
    request,
    why,
    token,
    id,
    waitedAt,
  }: { request: PermissionRequest; why?: string; token: string; id: string; waitedAt?: string },
): { writes: Write[]; gate?: string } {
  requireOpen(molecule, step);
  requireHolder(molecule, step, caller, token);
  const writes = useApproval(molecule, step, request, waitedAt);
  if (writes) return { writes };
  const open = requestsOf(molecule, step).find((gate) => !isFinished(gate) && isSameRequest(requestOn(gate), request));
  if (open) return { writes: [], gate: open.id };
  const verb = request.tool === SHELL ? "run" : `use ${excerpt(request.tool, 60)}`;
  const gate = {
    key: keyFor(molecule, { title: `allow ${step.key}` }),
    title: titleForBd(`May ${step.key} ${verb}: ${gistOfRequest(request, 200)}`),
    description: [
      `The agent of ${step.key} asks to ${verb}${request.tool === SHELL ? " this" : ", with this input"}.`,
      why,
    ]
      .filter(Boolean)
      .join(" "),
    ...{ human: true, request, needs: [], blocks: [step.id] },
  };
  return { writes: add(molecule, gate, caller, id), gate: id };
}

/** The writes that use up a yes to this request. Undefined if there is none. `waitedAt` is the gate that was made for it. */
export function useApproval(
  molecule: Molecule,
  step: Step,
  request: PermissionRequest,
  waitedAt?: string,
): Write[] | undefined {
  const isYes = (gate: Step): boolean =>
    isAllowed(gate) && (gate.id === waitedAt || isSameRequest(requestOn(gate), request));
  if (asidesOf(molecule).some((gate) => isYes(gate) && gate.bead.marks.allowed === "always")) return [];
  const unused = requestsOf(molecule, step).find((gate) => isYes(gate) && !gate.bead.marks.allowed);
  return unused && [update(unused.bead, { marks: { allowed: "used" } })];
}

/** Closes the requests of a step whose work has been finished without them. */
export function dropRequests(molecule: Molecule, step: Step, caller: Caller): Write[] {
  const ending = { how: "skipped", ...signature(molecule, caller) } as const;
  return requestsOf(molecule, step).flatMap((gate) =>
    isFinished(gate) ? [] : close(gate.bead, "The step was finished without it.", ending),
  );
}
