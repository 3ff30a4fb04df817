import { commandFor } from "../answers/answer.ts";
import type { Bead } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { record } from "../model/history.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Marks } from "../model/records.ts";
import { holderIn, nameOf, oustedFrom, type Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { describeCheck, needsVerifying, type Verification } from "../policy/checks.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { checkReason, checkResult, LIMITS } from "../text/limits.ts";
import { requireHolder, requireOpen, requireReady, requireUnblocked, requireWhole, requireWork } from "./guards.ts";

type Ending = Omit<NonNullable<Marks["ended"]>, "opening">;

/** The one write that closes a step. Under a claim the assignee says who did it, and `ending` can be left out. */
export function close(bead: Bead, result: string, ending?: Ending, marks?: Marks): Write {
  const ended = ending && { ...ending, opening: [...result.slice(0, 128)].slice(0, 64).join("") };
  return update(bead, { status: "closed", closeReason: result, marks: { ended, ...marks } });
}

export function signature({ now }: Molecule, caller: Caller): { by: string; via: string; at: string } {
  return { by: caller.holder, via: caller.via, at: isoTime(now) };
}

export interface Offer {
  result: string;
  token?: string;
  /** The result is the output of the step's own command. */
  fromCommand?: boolean;
  /** Its checks have passed, and its work is on the branch. */
  proof?: Extract<Verification, { is: "passed" }>;
}

/** A result that cannot be taken is still kept, so a refusal may come with writes. */
export interface Finish {
  writes: Write[];
  refusal?: ConvoyError;
  /** Nothing stands in its way but the lack of a proof. */
  unproven?: boolean;
}

export function finish(molecule: Molecule, step: Step, caller: Caller, offer: Offer): Finish {
  const { result } = offer;
  const { bead, claim } = step;
  // A program may print anything, and its output was cut to size.
  if (!offer.fromCommand) checkResult(result);
  if (step.state === "done" && bead.closeReason === result) return { writes: [] };

  const signed = signature(molecule, caller);
  const keep = ({ code, message, hint }: ConvoyError, ...more: Write[]): Finish => ({
    writes: [record(step.id, { event: "refused", ...signed, result }), ...more],
    refusal: new ConvoyError(code, `${message} Your result is kept in its history.`, hint),
  });
  try {
    requireCanFinish(molecule, step, caller, offer);
  } catch (error) {
    const didTheWork =
      (step.state !== "done" && holderIn(bead.assignee) === caller.holder) ||
      [bead.marks.left?.holder, ...oustedFrom(bead)].includes(caller.holder);
    if (error instanceof ConvoyError && error.code !== "wrong_kind" && didTheWork) return keep(error);
    throw error;
  }
  if (!claim?.outdated) {
    const { proof } = offer;
    if (!proof && needsVerifying(molecule, step)) return { writes: [], unproven: true };
    const marks = { offer: undefined, conflicted: undefined, ...(proof && provenMarks(bead, proof)) };
    return {
      writes: [
        ...checkHistory(step, proof, signed),
        close(bead, result, claim ? undefined : { how: "done", ...signed }, marks),
      ],
    };
  }

  const message = `The work before ${nameOf(step)} was reopened after you claimed it, so it must be done again.`;
  const left = { holder: claim.holder, why: "outdated", at: signed.at } as const;
  return keep(
    new ConvoyError("outdated", message, `convoy next ${molecule.id} --claim`),
    update(bead, { status: "open", assignee: "", marks: { left, outdated: undefined } }),
  );
}

function provenMarks({ marks: { landed: earlier } }: Bead, { checks, landed }: NonNullable<Offer["proof"]>): Marks {
  const checked = checks.length > 0 ? checks : undefined;
  if (!landed || !earlier || earlier.commit === landed.commit) return { checked, landed: earlier ?? landed };
  // After a rework, a gate approves both rounds.
  const paths = [...new Set([...earlier.paths, ...landed.paths])];
  const again = earlier.paths.length + landed.paths.length - paths.length;
  const sum = (key: "files" | "insertions" | "deletions"): number => earlier[key] + landed[key];
  const total = { files: sum("files") - again, insertions: sum("insertions"), deletions: sum("deletions") };
  return { checked, landed: { commit: landed.commit, ...total, paths: paths.slice(0, LIMITS.pathsNamed) } };
}

export function checkHistory(
  step: Step,
  verification: Verification | undefined,
  signed: ReturnType<typeof signature>,
): Write[] {
  const lines = verification?.checks.map(describeCheck) ?? [];
  return lines.length > 0 ? [record(step.id, { event: "checked", ...signed, reason: lines.join("\n") })] : [];
}

function requireCanFinish(molecule: Molecule, step: Step, caller: Caller, { token, fromCommand }: Offer): void {
  requireOpen(molecule, step);
  requireWork(molecule, step);
  if (step.kind === "command" && !fromCommand) {
    throw new ConvoyError(
      "wrong_kind",
      `${nameOf(step)} is closed by its command.`,
      commandFor("exec", molecule, step),
    );
  }
  requireHolder(molecule, step, caller, token);
  if (!step.claim) requireReady(molecule, step);
  else if (!step.claim.outdated) requireUnblocked(molecule, step);
}

/** Failed is status `blocked`: in bd any close would release the dependents. */
export function markFailed(step: Step, reason: string, signed: { by: string; via: string; at: string }): Write[] {
  const failure = { reason, by: signed.by, at: signed.at };
  return [
    update(step.bead, { status: "blocked", assignee: "", marks: { failure, outdated: undefined } }),
    record(step.id, { event: step.kind === "human" ? "rejected" : "failed", ...signed, reason }),
  ];
}

export function fail(molecule: Molecule, step: Step, caller: Caller, reason: string, token?: string): Write[] {
  checkReason(reason);
  requireOpen(molecule, step);
  requireWork(molecule, step);
  if (step.state === "failed" && step.bead.marks.failure?.reason === reason) return [];
  requireHolder(molecule, step, caller, token);
  if (!step.claim) requireReady(molecule, step);
  return withMarks(markFailed(step, reason, signature(molecule, caller)), step.bead, { offer: undefined });
}

export function skip(molecule: Molecule, step: Step, caller: Caller, reason: string): Write[] {
  checkReason(reason);
  const result = `Skipped: ${reason}`;
  if (step.state === "skipped" && step.bead.closeReason === result) return [];
  requireOpen(molecule, step);
  if (step.kind !== "external") requireWork(molecule, step);
  if (step.claim) requireHolder(molecule, step, caller);
  requireWhole(molecule);
  // Closing a step early would release those after it past its needs, which may be gates.
  requireUnblocked(molecule, step);
  return [close(step.bead, result, { how: "skipped", ...signature(molecule, caller) })];
}

/** The failure stays on the step, as an input of the next attempt. */
export function retry(molecule: Molecule, step: Step, caller: Caller): Write[] {
  requireOpen(molecule, step);
  if (step.state !== "failed") {
    throw new ConvoyError("wrong_state", `${nameOf(step)} has not failed.`, `convoy status ${molecule.id}`);
  }
  return [
    update(step.bead, {
      status: "open",
      assignee: "",
      marks: { reworks: undefined, attempts: undefined, conflicted: undefined },
    }),
    record(step.id, { event: "retried", ...signature(molecule, caller) }),
  ];
}
