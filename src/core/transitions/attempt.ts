import { readyWork } from "../answers/convoy-status.ts";
import type { Bead } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { record } from "../model/history.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Marks, Usage } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import type { Setback, Verification } from "../policy/checks.ts";
import { gateToken } from "../policy/gate-token.ts";
import { runOn } from "../policy/supervision.ts";
import { withUsage } from "../policy/usage.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { headWithin, LIMITS } from "../text/limits.ts";
import { ask } from "./ask.ts";
import { checkHistory, finish, markFailed, signature } from "./finish.ts";
import { unprovenMarks } from "./offer.ts";

/** How a worker ended. Only `failed` costs an attempt. */
export type Ending =
  { is: "done"; result: string } | { is: "asked"; question: string } | { is: "failed"; reason: string } | Setback;

export interface EndedAttempt {
  token: string;
  /** The step's instructions and inputs as the worker was given them, as `gateToken` names them. */
  briefed: string;
  ending: Ending;
  /** Of a result, if the step needs one and it was reached. */
  verification?: Verification;
  usage: Usage;
  reviews?: Usage[];
  mostAttempts: number;
  retryDelayMs: number;
}

export interface Conclusion {
  writes: Write[];
  /** As it was stored, which is not always as the worker saw it. */
  ending: Ending;
  /** When the next attempt may start, if one is due. */
  notBefore?: number;
}

const MOST_LIMIT_WAITS = 10;
/** A weekly limit is still waited out. */
const LONGEST_WAIT_MS = 8 * 86_400_000;
const LONGEST_BACKOFF_MS = 15 * 60_000;
/** Clocks differ, and a request in the very second of a reset is refused again. */
const RESET_MARGIN_MS = 500;

function backoff(firstMs: number, doublings: number): number {
  return Math.min(firstMs * 2 ** doublings, Math.max(firstMs, LONGEST_BACKOFF_MS));
}

/** What an ending that leaves the work undone does to the count of attempts. */
function count(bead: Bead, attempt: EndedAttempt, now: number): Omit<Conclusion, "writes"> & Pick<Marks, "attempts"> {
  const { ending, usage, mostAttempts, retryDelayMs } = attempt;
  const { used = 0, limit } = bead.marks.attempts ?? {};
  if (ending.is === "failed") {
    const notBefore = used + 1 < mostAttempts ? now + backoff(retryDelayMs, used) : undefined;
    return {
      ending,
      notBefore,
      attempts: { used: used + 1, notBefore: notBefore === undefined ? undefined : isoTime(notBefore) },
    };
  }
  const waits = limit?.waits ?? 0;
  if (ending.is !== "limited") return { ending, attempts: used > 0 ? { used } : undefined };
  const { agent = usage.agent } = ending;
  if (ending.until - now > LONGEST_WAIT_MS) {
    const reason = `${agent} is at a limit until ${isoTime(ending.until)}, which is too long to wait. ${ending.reason}`;
    return {
      ending: { is: "parked", cause: "limit", reason: headWithin(reason, LIMITS.reasonBytes) },
      attempts: { used },
    };
  }
  if (waits >= MOST_LIMIT_WAITS) {
    const reason = `${agent} is still at its limit after ${waits} waits in a row. ${ending.reason}`;
    return { ending: { is: "parked", cause: "limit", reason }, attempts: { used } };
  }
  // A reset can come later than it was announced.
  const notBefore = ending.until > now ? ending.until + RESET_MARGIN_MS : now + backoff(retryDelayMs, waits);
  const attempts = { used, notBefore: isoTime(notBefore), limit: { agent, waits: waits + 1 } };
  return { ending, notBefore, attempts };
}

/** Stores how a worker's attempt at a step ended. It can be repeated, also by a later run. */
export function concludeStep(molecule: Molecule, step: Step, caller: Caller, attempt: EndedAttempt): Conclusion {
  const conclusion = isStillOurs(molecule, step, attempt)
    ? concludeHeld(molecule, step, caller, attempt)
    : concludeLost(molecule, step, caller, attempt);
  const spent = withUsage(step.bead.marks.spent, attempt.token, [attempt.usage, ...(attempt.reviews ?? [])]);
  return { ...conclusion, writes: withMarks(conclusion.writes, step.bead, { spent }) };
}

/** A claim that ended only because its run died is as good as held, unless the step or its convoy has moved on. */
function isStillOurs(molecule: Molecule, step: Step, { token, briefed }: EndedAttempt): boolean {
  if (step.claim) return step.claim.token === token;
  const { claim, left } = step.bead.marks;
  if (step.state !== "ready" || claim?.token !== token || left?.why !== "died") return false;
  const host = runOn(molecule.root)?.process.host;
  return (host === undefined || host === claim.process?.host) && gateToken(molecule, step) === briefed;
}

function concludeLost(molecule: Molecule, step: Step, caller: Caller, { ending, token }: EndedAttempt): Conclusion {
  const stored = step.bead.marks.spent?.last === token;
  if (ending.is === "done" && step.state === "done" && step.bead.closeReason === ending.result)
    return { writes: [], ending };
  const reason = `The step was no longer this worker's: it is ${step.state.replace("_", " ")}.`;
  const result = ending.is === "done" ? ending.result : ending.is === "asked" ? ending.question : undefined;
  const writes =
    result && !stored ? [record(step.id, { event: "refused", ...signature(molecule, caller), result })] : [];
  return { writes, ending: stored ? ending : { is: "stopped", reason } };
}

function concludeHeld(molecule: Molecule, step: Step, caller: Caller, attempt: EndedAttempt): Conclusion {
  const { ending, token, verification } = attempt;
  const outdated = { is: "stopped", reason: "The work before it was reopened, so it must be done again." } as const;
  const giveBack = (instead: Ending): Conclusion => release(molecule, step, caller, { ...attempt, ending: instead });
  if (ending.is === "done") {
    const proof = verification?.is === "passed" ? verification : undefined;
    const { writes, refusal, unproven } = finish(molecule, step, caller, {
      result: ending.result,
      fromCommand: true,
      proof,
    });
    if (unproven) return concludeUnproven(molecule, step, caller, attempt, ending.result);
    if (!refusal) return { writes: withMarks(writes, step.bead, { attempts: undefined }), ending };
    if (refusal.code === "outdated") return { writes, ending: outdated };
    // A step was put before it meanwhile, which is no fault of the work.
    const stopped = giveBack({ is: "stopped", reason: refusal.message });
    return { ...stopped, writes: [...writes, ...stopped.writes] };
  }
  if (step.claim?.outdated) return giveBack(outdated);
  if (ending.is !== "asked") return giveBack(ending);

  const gateId = `${molecule.id}.a${token.slice(0, 5)}`;
  if (molecule.index.has(gateId)) return { ...giveBack({ is: "stopped", reason: "It asked a question." }), ending };
  try {
    return { writes: ask(molecule, step, caller, ending.question, gateId), ending };
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    return giveBack({ is: "failed", reason: `Its question could not be put. ${error.message}` });
  }
}

/** The result stays on the step. One that was not judged needs no worker again, only its finish. */
function concludeUnproven(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  attempt: EndedAttempt,
  result: string,
): Conclusion {
  const { verification } = attempt;
  const released = release(molecule, step, caller, {
    ...attempt,
    ...insteadOfDone(step, verification),
    retryDelayMs: 0,
  });
  const marks = unprovenMarks(molecule, step, result, verification);
  // The next worker is told of a first conflict as of a failure, though it costs no attempt.
  if (verification?.is === "conflict")
    marks.failure = { reason: verification.reason, by: caller.holder, at: isoTime(molecule.now) };
  const history = checkHistory(step, verification, signature(molecule, caller));
  return { ...released, writes: [...withMarks(released.writes, step.bead, marks), ...history] };
}

function insteadOfDone(
  { bead }: Step,
  verification: Verification | undefined,
): Pick<EndedAttempt, "ending"> & Partial<EndedAttempt> {
  switch (verification?.is) {
    case "red":
      return {
        ending: { is: "failed", reason: verification.reason },
        ...(verification.hopeless && { mostAttempts: 0 }),
      };
    case "conflict":
      return bead.marks.conflicted
        ? { ending: { is: "failed", reason: verification.reason }, mostAttempts: 0 }
        : { ending: { is: "stopped", reason: verification.reason } };
    case "held":
      return { ending: { is: "parked", cause: "merge", reason: verification.reason, hint: verification.hint } };
    case "unreviewed":
      return { ending: verification.ending };
    default:
      return { ending: { is: "stopped", reason: "Its result is kept, and has yet to be checked." } };
  }
}

function release(molecule: Molecule, step: Step, caller: Caller, attempt: EndedAttempt): Conclusion {
  const { attempts, ending, notBefore } = count(step.bead, attempt, molecule.now);
  const signed = signature(molecule, caller);
  const { by, at } = signed;
  const reason = "reason" in ending ? ending.reason : "";
  if (ending.is === "failed" && notBefore === undefined) {
    return { ending, writes: withMarks(markFailed(step, reason, signed), step.bead, { attempts }) };
  }
  const why: Marks =
    ending.is === "failed"
      ? { failure: { reason, by, at }, left: undefined }
      : { left: { holder: by, why: "stopped", at } };
  const writes = [
    update(step.bead, { status: "open", assignee: "", marks: { attempts, outdated: undefined, ...why } }),
    record(step.id, { event: ending.is, ...signed, reason }),
  ];
  return { writes, ending, notBefore };
}

/** The same for an agent that had the whole convoy. What it achieved is read from the steps. */
export function concludeMolecule(molecule: Molecule, caller: Caller, attempt: EndedAttempt): Conclusion {
  const { root, now } = molecule;
  if (root.marks.spent?.last === attempt.token) return { writes: [], ending: attempt.ending };
  const spent = withUsage(root.marks.spent, attempt.token, [attempt.usage]);
  if (readyWork(molecule).length === 0) {
    const ending: Ending = { is: "done", result: "Nothing is left that an agent can do." };
    return { writes: [update(root, { marks: { spent } })], ending };
  }
  const { attempts, ...conclusion } = count(root, attempt, now);
  const { ending } = conclusion;
  const signed = signature(molecule, caller);
  const reason = "reason" in ending ? ending.reason : "";
  const failure = ending.is === "failed" ? { reason, by: signed.by, at: signed.at } : root.marks.failure;
  return {
    ...conclusion,
    writes: [
      update(root, { marks: { spent, attempts, failure } }),
      record(root.id, { event: ending.is, ...signed, reason }),
    ],
  };
}
