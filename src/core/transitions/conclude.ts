import { findingsOf } from "../growth/results.ts";
import { issueOf } from "../issues/issue.ts";
import type { Caller } from "../model/caller.ts";
import { record } from "../model/history.ts";
import { commandFor, findStep, type Molecule, messagesFor } from "../model/molecule.ts";
import type { Marks, SessionMark, Usage } from "../model/records.ts";
import { holderIn, isConvoysOwn, nameOf, oustedFrom, roundOfJudge, type Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { type AttemptPolicy, type Counted, countAttempt, type Ending, isAttended } from "../policy/attempts.ts";
import { describeCheck, needsVerifying, type Verification } from "../policy/checks.ts";
import { briefingOf } from "../policy/gate-token.ts";
import { endsWithReport, wasUndone, withOpenPoints } from "../policy/handoffs.ts";
import { runOn } from "../policy/supervision.ts";
import { withUsage } from "../policy/usage.ts";
import { digest } from "../text/digest.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { headWithin, LIMITS } from "../text/limits.ts";
import { fenced } from "../text/markdown.ts";
import { ask } from "./ask.ts";
import { giveBack } from "./claim.ts";
import { close, markFailed, signature } from "./finish.ts";
import { holdOn, unheardBy } from "./guards.ts";
import { provenMarks, unprovenMarks } from "./offer.ts";
import { startReopening } from "./rework.ts";

// The one rule for what the end of an attempt does to its step, under `done`, `fail`, `exec` and `run` alike.

export interface EndedAttempt {
  ending: Ending;
  /** The result's verification, if the step needs one and the attempt got that far. */
  verification?: Verification;
  /** The claim's token. A caller in the loop may leave it out, and is then matched by holder name. */
  token?: string;
  /** For a run's worker: the `briefingOf` digest of the instructions and inputs that it was given. */
  briefed?: string;
  /** The attempt's cost, with the worker's entry first. The receipt keeps it from being added twice. */
  spent?: { receipt: string; usage: Usage[] };
  /** The agent's session. Null if the one that it was to resume is gone. */
  session?: SessionMark | null;
}

export interface Conclusion {
  writes: Write[];
  /** What became of the step. `lost`: it was not the caller's, and is left as it was. `repeated`: it sent a round back. */
  fate: "closed" | "kept" | "released" | "failed" | "lost" | "repeated";
  /** The ending as it was stored, which may differ from what the worker reported. */
  ending: Ending;
  /** When the next attempt may start, if one is due. */
  notBefore?: number;
  /** Why the reported ending was refused. */
  refusal?: ConvoyError;
}

interface Case extends EndedAttempt {
  molecule: Molecule;
  step: Step;
  caller: Caller;
  policy: AttemptPolicy;
}

/** Concluding an attempt is safe to repeat, even from a later run. */
export function conclude(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  attempt: EndedAttempt,
  policy: AttemptPolicy,
): Conclusion {
  const conclusion = decide({ ...attempt, molecule, step, caller, policy });
  const { spent, session } = attempt;
  const isNew = step.bead.marks.spent?.last !== spent?.receipt;
  // A report made with bd has had its hearing once its holder's attempt ends in a report of any kind.
  const isHeard = conclusion.fate !== "lost" && ["done", "failed", "asked"].includes(attempt.ending.is);
  const marks = {
    ...(spent && { spent: withUsage(step.bead.marks.spent, spent.receipt, spent.usage) }),
    ...(isNew && session !== undefined && { session: session ?? undefined }),
    ...(isHeard && { reported: undefined }),
    ...(isHeard && attempt.ending.is === "done" && withOpenPoints(step.bead, attempt.ending.open)),
  };
  return { ...conclusion, writes: withMarks(conclusion.writes, step.bead, marks) };
}

function decide(given: Case): Conclusion {
  const { molecule, step, caller, ending, verification } = given;
  const { state, bead } = step;
  if (ending.is === "done" && state === "done" && endsWithReport(bead.closeReason, ending.result))
    return { writes: [], fate: "closed", ending };
  if (ending.is === "failed" && state === "failed" && bead.marks.failure?.reason === ending.reason)
    return { writes: [], fate: "failed", ending };

  const hold = holdOn(molecule, step, caller, outlivedItsRun(given) ? undefined : given.token);
  if (hold.is === "lost") return afterLostClaim(given, hold.error);
  if (!step.claim && !given.token && ending.is === "done" && wasUndone(step, ending.result))
    return { writes: [], fate: "lost", ending, refusal: repeatedError(molecule, step) };
  if (hold.is === "outdated") return afterReopenedInput(given);
  if (ending.is === "asked") return putQuestion(given, ending.question);
  if (ending.is === "done" && unheardBy(molecule, step).length > 0) return afterMessage(given, ending.result);
  const findings = hold.is === "blocked" ? undefined : findingsOf(step, ending, verification);
  if (findings !== undefined) return endRound(given, findings);
  if (ending.is === "failed") return failOrGiveBack(given, { ...ending, reason: withItsCause(step, ending.reason) });
  if (ending.is !== "done") return failOrGiveBack(given, ending);
  if (hold.is === "blocked") return afterNewBlocker(given, hold.error);
  if (verification?.is === "passed" || !needsVerifying(molecule, step)) return closeStep(given, ending.result);
  return sendBack(given, ending.result);
}

const THEN = "\n\nIts agent then failed: ";

/** The final checks and the landing get an agent for a cause, which that agent's own failure must not hide. */
function withItsCause(step: Step, reason: string): string {
  const [cause] = (isConvoysOwn(step) && step.bead.marks.failure?.reason.split(THEN)) || [];
  const half = LIMITS.reasonBytes / 2 - THEN.length;
  return cause ? headWithin(cause, half) + THEN + headWithin(reason, half) : reason;
}

function repeatedError(molecule: Molecule, step: Step): ConvoyError {
  const message = `${nameOf(step)} was reopened after that result, which is in its history. It must be done again.`;
  return new ConvoyError("outdated", message, commandFor("claim", molecule, step));
}

/** A claim that ended only because its run died still counts, unless the step or its convoy has changed since. */
function outlivedItsRun({ molecule, step, token, briefed }: Case): boolean {
  const { claim, left } = step.bead.marks;
  if (step.state !== "ready" || !claim || claim.token !== token || left?.why !== "died") return false;
  const host = runOn(molecule.root)?.process.host;
  return (host === undefined || host === claim.process?.host) && briefingOf(molecule, step) === briefed;
}

function closeStep(given: Case, result: string): Conclusion {
  const { molecule, step, caller, ending, verification } = given;
  const proof = verification?.is === "passed" ? provenMarks(step, verification) : {};
  const marks = { offer: undefined, conflicted: undefined, alarm: undefined, attempts: undefined, ...proof };
  const ended = step.claim ? undefined : ({ how: "done", ...signature(molecule, caller) } as const);
  return { writes: [...checksRecord(given), close(step.bead, result, ended, marks)], fate: "closed", ending };
}

/** Sends a round back by a rework, or fails its judge if that was the last. */
function endRound({ molecule, step, caller, verification }: Case, findings: string): Conclusion {
  const { round = 1, max = 1 } = roundOfJudge(step) ?? {};
  const from = findStep(molecule, step.bead.frozen.settings?.rework ?? "");
  const signed = signature(molecule, caller);
  const lead = `Round ${round} of ${max} did not pass`;
  const reason = headWithin(`${lead}. ${findings}`, LIMITS.reasonBytes);
  const marks = { offer: undefined, ...(verification?.is === "passed" && provenMarks(step, verification)) };
  if (!from || round >= max) {
    const writes = withMarks(markFailed(molecule, step, reason, signed), step.bead, marks);
    return { writes, fate: "failed", ending: { is: "failed", reason } };
  }
  const id = digest([step.id, step.claim?.token, signed.at]);
  return {
    // After a cut between these two, the round is only judged again.
    writes: [
      giveBack(molecule, step, marks),
      startReopening(molecule, { id, from: from.id, gate: step.id, reason, ...signed }),
    ],
    fate: "repeated",
    ending: { is: "stopped", reason: `${lead}, so ${from.key} is done again.` },
  };
}

/** Decides what follows a result that did not pass. The result stays on the step, so that it can be verified again. */
function sendBack(given: Case, result: string): Conclusion {
  const { molecule, step, caller, policy, verification } = given;
  const alarm = verification?.is === "red" ? verification.alarm : undefined;
  if (alarm && alarm.id === step.bead.marks.alarm?.id) return askAboutAlarm(given, result);
  // A command cannot resolve a conflict, and to repeat it would do its work twice.
  const isHopeless =
    (verification?.is === "red" && verification.hopeless) ||
    (verification?.is === "conflict" && (step.bead.marks.conflicted || step.kind === "command"));
  const isSentBack = verification?.is === "red" || verification?.is === "conflict";
  const marks = unprovenMarks(molecule, step, result, verification);
  const { by, at } = signature(molecule, caller);
  if (isSentBack) marks.failure = { reason: verification.reason, by, at };

  let conclusion: Conclusion;
  if (isSentBack && (isHopeless || policy.repair === "person")) {
    const withNoRetry = policy.repair === "run" ? { ...policy, mostAttempts: 0 } : policy;
    conclusion = failOrGiveBack({ ...given, policy: withNoRetry }, { is: "failed", reason: verification.reason });
  } else if (policy.repair === "run") {
    // The repair starts at once, since a pause would not mend the work.
    conclusion = failOrGiveBack({ ...given, policy: { ...policy, retryDelayMs: 0 } }, endingAfter(verification));
  } else conclusion = keepClaim(given, endingAfter(verification));

  const told = checksRecord(given);
  if (isSentBack && conclusion.fate === "kept" && told.length === 0)
    told.push(record(step.id, { event: "refused", ...signature(molecule, caller), reason: verification.reason }));
  return { ...conclusion, writes: [...told, ...withMarks(conclusion.writes, step.bead, marks)] };
}

/** The result waits at a gate, and after a yes it needs only to be verified. */
function askAboutAlarm(given: Case, result: string): Conclusion {
  const { molecule, step } = given;
  const question = `May ${step.key} commit what looks like a secret?`;
  const asked = putQuestion({ ...given, ending: { is: "asked", question } }, question);
  const message = `${nameOf(step)} is not done. A gate now asks a person about the secret scan's alarm.`;
  const refusal = new ConvoyError("check_failed", message, command("gates", molecule.id));
  return { ...asked, refusal, writes: withMarks(asked.writes, step.bead, unprovenMarks(molecule, step, result)) };
}

function endingAfter(verification: Verification | undefined): Ending {
  switch (verification?.is) {
    case "red":
      return { is: "failed", reason: verification.reason };
    // A first conflict is no fault of the work, so it costs no attempt.
    case "conflict":
      return { is: "stopped", reason: verification.reason };
    case "held":
      return {
        is: "parked",
        cause: verification.cause ?? "merge",
        reason: verification.reason,
        hint: verification.hint,
      };
    case "unreviewed":
      return verification.ending;
    default:
      return { is: "stopped", reason: "Its result is kept, and has yet to be checked." };
  }
}

/** Fails the step, or leaves it available for another attempt. */
function failOrGiveBack(given: Case, how: Ending): Conclusion {
  const { molecule, step, caller, policy, spent } = given;
  if (policy.repair === "person" && policy.wasHeld && how.is !== "failed") return keepClaim(given, how);
  const { ending, attempts, notBefore }: Counted =
    policy.repair === "run"
      ? countAttempt(step.bead, how, spent?.usage[0]?.agent ?? "", policy, molecule.now)
      : { ending: how, attempts: step.bead.marks.attempts };
  const signed = signature(molecule, caller);
  const reason = "reason" in ending ? ending.reason : "";
  if (ending.is === "failed" && notBefore === undefined) {
    // A holder who gives up withdraws any result that it offered before.
    const marks = { attempts, ...(isAttended(policy) && { offer: undefined }) };
    return { writes: withMarks(markFailed(molecule, step, reason, signed), step.bead, marks), fate: "failed", ending };
  }
  const why: Marks =
    ending.is === "failed"
      ? { failure: { reason, by: signed.by, at: signed.at }, left: undefined }
      : { left: { holder: signed.by, why: "stopped", at: signed.at } };
  const writes = [
    giveBack(molecule, step, { attempts, ...why }),
    record(step.id, { event: ending.is, ...signed, reason }),
  ];
  return { writes, fate: "released", ending, notBefore };
}

/** Keeps the claim, and removes from it the process that ran the attempt. */
function keepClaim({ step: { bead } }: Case, ending: Ending): Conclusion {
  const { claim } = bead.marks;
  const writes = claim?.exec ? [update(bead, { marks: { claim: { ...claim, exec: undefined } } })] : [];
  return { writes, fate: "kept", ending };
}

function putQuestion(given: Case, question: string): Conclusion {
  const { molecule, step, caller, ending, token = "" } = given;
  const gateId = `${molecule.id}.a${token.slice(0, 5)}`;
  if (molecule.index.has(gateId))
    return { ...failOrGiveBack(given, { is: "stopped", reason: "It asked a question." }), ending };
  try {
    return { writes: ask(molecule, step, caller, question, gateId), fate: "released", ending };
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    return failOrGiveBack(given, { is: "failed", reason: `Its question could not be put. ${error.message}` });
  }
}

/** A result from before a message closes nothing. It is kept, and the next report adds to it. */
function afterMessage(given: Case, result: string): Conclusion {
  const { molecule, step, policy } = given;
  const ending = { is: "stopped", reason: "A message came that it has yet to read." } as const;
  const marks = { offer: { result }, heard: messagesFor(molecule, step).length };
  const conclusion = isAttended(policy) ? keepClaim(given, ending) : failOrGiveBack(given, ending);
  const said = unheardBy(molecule, step).map(
    ({ bead }) => `${bead.frozen.added?.by} says:\n${fenced(bead.closeReason)}`,
  );
  const refusal = new ConvoyError(
    "outdated",
    [`${nameOf(step)} is not done, since you have yet to read this.`, ...said].join("\n"),
    advice`Act on it, and then: ${commandFor("done", molecule, step, "--result", "<handoff>")}`,
  );
  return { ...conclusion, refusal, writes: withMarks(conclusion.writes, step.bead, marks) };
}

/** A step was put before this one meanwhile, which is no fault of the work. */
function afterNewBlocker(given: Case, error: ConvoyError): Conclusion {
  const ending = { is: "stopped", reason: error.message } as const;
  return keepInHistory(
    given,
    isAttended(given.policy) ? keepClaim(given, ending) : failOrGiveBack(given, ending),
    error,
  );
}

/** The inputs were reopened, so neither a result nor a failure applies to the step any more. */
function afterReopenedInput(given: Case): Conclusion {
  const { molecule, step, caller, ending } = given;
  const signed = signature(molecule, caller);
  const { reopened } = step.bead.marks;
  const ofIssue = reopened?.by === "convoy" && issueOf(molecule, step) ? reopened.reason : undefined;
  const message =
    ofIssue ?? `The work before ${nameOf(step)} was reopened after you claimed it, so it must be done again.`;
  const reason = ofIssue ?? "The work before it was reopened, so it must be done again.";
  const writes = [giveBack(molecule, step, { left: { holder: caller.holder, why: "outdated", at: signed.at } })];
  if (ending.is !== "done") {
    const said = ending.is === "failed" ? `\nIt had failed: ${ending.reason}` : "";
    writes.push(record(step.id, { event: "stopped", ...signed, reason: reason + said }));
  }
  const error = new ConvoyError("outdated", message, command("next", molecule.id, "--claim"));
  return keepInHistory(given, { writes, fate: "released", ending: { is: "stopped", reason } }, error);
}

function afterLostClaim(given: Case, error: ConvoyError): Conclusion {
  const { step, caller, ending, policy, spent } = given;
  const { state, bead } = step;
  if (spent && bead.marks.spent?.last === spent.receipt) return { writes: [], fate: "lost", ending };
  const reason = `The step was no longer this worker's: it is ${state.replace("_", " ")}.`;
  const conclusion: Conclusion = { writes: [], fate: "lost", ending: { is: "stopped", reason }, refusal: error };
  const didTheWork =
    (state !== "done" && holderIn(bead.assignee) === caller.holder) ||
    [bead.marks.left?.holder, ...oustedFrom(bead)].includes(caller.holder);
  return !isAttended(policy) || (didTheWork && error.code !== "wrong_kind")
    ? keepInHistory(given, conclusion, error)
    : conclusion;
}

/** A result or question that cannot be taken is still kept, in the step's history. */
function keepInHistory(
  { molecule, step, caller, ending }: Case,
  conclusion: Conclusion,
  error: ConvoyError,
): Conclusion {
  const result = ending.is === "done" ? ending.result : ending.is === "asked" ? ending.question : undefined;
  if (result === undefined) return { ...conclusion, refusal: error };
  return {
    ...conclusion,
    writes: [record(step.id, { event: "refused", ...signature(molecule, caller), result }), ...conclusion.writes],
    refusal: new ConvoyError(error.code, `${error.message} Your result is kept in its history.`, error.hint),
  };
}

function checksRecord({ molecule, step, caller, verification }: Case): Write[] {
  const reason = verification?.checks.map(describeCheck).join("\n");
  return reason ? [record(step.id, { event: "checked", ...signature(molecule, caller), reason })] : [];
}
