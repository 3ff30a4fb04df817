import { faultOfForm } from "../core/growth/results.ts";
import { type CurrentMolecule, requireStep } from "../core/model/molecule.ts";
import { holderIn, isAddedJudge, isLand, TOKEN_LENGTH } from "../core/model/step.ts";
import { type AttemptPolicy, type Ending, isAttended } from "../core/policy/attempts.ts";
import { needsVerifying, red, type Verification } from "../core/policy/checks.ts";
import { ownReport, withEarlierHandoff, withRepair } from "../core/policy/handoffs.ts";
import { digest } from "../core/text/digest.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import { type Conclusion, conclude, type EndedAttempt } from "../core/transitions/conclude.ts";
import { holdOn } from "../core/transitions/guards.ts";
import { offerResult } from "../core/transitions/offer.ts";
import { nestedRepository } from "../git/inspection/inspection.ts";
import { gatherLeftovers } from "../git/shared/leftovers.ts";
import { noteMessages } from "../git/worktree/messages.ts";
import { expected } from "../system/files.ts";
import { processRef } from "../system/processes/liveness.ts";
import { stopReason } from "../system/processes/shell.ts";
import { randomId } from "../system/random.ts";
import type { Context } from "../transactions/context.ts";
import { change } from "../transactions/transaction.ts";
import { refusalOf } from "./refusal.ts";
import type { Attempt, Doer } from "./stages/attempt.ts";
import { check, checkInCheckout, withLockFiles } from "./stages/check.ts";
import { inIgnoredPaths, noteCheckout } from "./stages/elsewhere.ts";
import { land, noteMergedIn } from "./stages/land.ts";
import { objectionTo } from "./stages/objections.ts";
import { type Outcome, saveProgress } from "./stages/outcome.ts";
import { review } from "./stages/review.ts";
import { runCommand, type Watch } from "./workspace/command.ts";
import { pendingResult, phaseOf } from "./workspace/phase.ts";
import { BrokenManifest } from "./workspace/preparation.ts";
import { removeLanded } from "./workspace/removal.ts";

// How a step ends, under `done`, `exec` and `run` alike: open, work, check, review, land, conclude.
// Only conclude holds the store's lock for more than a moment. After a crash at any point, all of it can be repeated.

/** Runs every stage but the conclusion, which a run does in its own loop, where it can wait for the store. */
export async function carryOut(attempt: Attempt): Promise<Outcome> {
  const { molecule, step, reviews } = attempt;
  const ending = withHandoff(attempt, masked(attempt, (await open(attempt)) ?? (await work(attempt))));
  saveProgress(attempt, ending);
  if (ending.is !== "done" || !needsVerifying(molecule, step) || !(await offer(attempt, ending.result)))
    return { ending, reviews };

  attempt.activity = "checks";
  const verification = await verify(attempt, ending.result).catch((error: unknown) => fromError(attempt, error));
  const { landed, summary } = verification.is === "passed" ? verification : {};
  if (isStopped(attempt) && !landed && !summary) return { ending, reviews, verification: INTERRUPTED };
  const result = !summary
    ? ending.result
    : ending.result === ownReport(step)
      ? summary
      : withRepair(summary, ending.result);
  return { ending: { ...ending, result }, reviews, verification: masked(attempt, verification) };
}

function withHandoff({ step }: Attempt, ending: Ending): Ending {
  return ending.is === "done" ? { ...ending, result: withEarlierHandoff(step, ending.result) } : ending;
}

/** Makes the step's worktree ready. Returns an ending if there is no work to do, or nowhere to do it. */
async function open(attempt: Attempt): Promise<Ending | undefined> {
  const { place, doer, policy, supervision, watch } = attempt;
  if (doer.is === "holder") return undefined;
  // An earlier attempt may have been cut short after its work.
  const earlier = supervision
    ? supervision.task.result
    : pendingResult(attempt.context, attempt.molecule, attempt.step);
  let ending: Ending | undefined;
  try {
    await place.open(isAttended(policy));
    if (doer.is === "agent") await noteCheckout(place);
    const result = earlier ?? (await place.pushedResult());
    if (result !== undefined) ending = { is: "done", result };
  } catch (thrown) {
    const { code, message: reason, hint } = expected(thrown);
    const cause = code === "command_failed" ? "setup" : "merge";
    ending = code === "outdated" ? { is: "stopped", reason } : { is: "parked", cause, reason, hint };
  }
  if (watch.signal?.aborted) ending = { is: "stopped", reason: stopReason(watch.signal) };
  if (ending) (doer.is === "agent" ? doer.session.job : doer.job).discard();
  return ending;
}

async function work(attempt: Attempt): Promise<Ending> {
  const { doer, watch, place } = attempt;
  attempt.activity = "work";
  if (doer.is === "holder") return workOf(doer, watch);
  return place.watching(async () => {
    const ending = await workOf(doer, watch);
    saveProgress(attempt, withHandoff(attempt, masked(attempt, ending)));
    return ending;
  });
}

export async function workOf(doer: Doer, watch: Watch): Promise<Ending> {
  switch (doer.is) {
    case "holder":
      return { is: "done", result: doer.result };
    case "command":
      return runCommand(doer.job, doer.timeoutMs, watch);
    case "agent":
      return doer.run();
  }
}

/** Stores a command's result before its checks, under `exec`. False if the claim has been lost meanwhile. */
async function offer({ context, molecule, step, token, policy }: Attempt, result: string): Promise<boolean> {
  // `done` has stored its result already, and a run has saved its own in the attempt's folder.
  if (policy.repair !== "person") return true;
  const by = { process: processRef(process.pid), newToken: "" };
  const { isOurs } = await change(context, { mol: molecule.id }, (current) => {
    const now = requireStep(current, step.id);
    const isOurs = holdOn(current, now, context.caller, token).is === "ours";
    return { isOurs, writes: isOurs ? offerResult(current, now, context.caller, result, by) : [] };
  });
  return isOurs;
}

/** Check, review, land. Each stage lets the work through, or gives the verification that ends the attempt. */
async function verify(attempt: Attempt, result: string): Promise<Verification> {
  const { place } = attempt;
  const { worktree, branch } = place;
  const fault = faultOfForm(attempt.molecule, attempt.step, result);
  if (fault) return red(fault);
  if (!worktree || !branch) return checkInCheckout(attempt);
  const candidate = { attempt, worktree, branch, result };

  if (isLand(attempt.step)) return (await import("./landing/verify.ts")).verifyLanding(candidate);
  // What a judge's command leaves behind is no work, as with a check.
  if (isAddedJudge(attempt.step) && attempt.step.kind === "command" && worktree.exists)
    await worktree.moveTo((await worktree.work(branch)).base);
  const phase = await phaseOf(place, worktree, branch);
  if (phase.is === "unchecked") phase.work = await withLockFiles(candidate, phase.work);
  if (phase.is === "landed") return { is: "passed", checks: phase.checks, landed: phase.landed };
  if (phase.is === "missing") {
    await place.open(isAttended(attempt.policy));
    worktree.note({ lostResult: digest(result) });
    return red(`Its worktree was missing, so no work of it was found. Do the step in ${worktree.place.cwd}.`);
  }
  if (attempt.doer.is === "holder") await gatherLeftovers(worktree);
  const objection = await objectionTo(candidate, phase);
  if (objection) return objection;

  const { work } = phase;
  await noteMergedIn(candidate, work);
  await noteMessages(worktree);
  const checked = await check(candidate, work);
  if (checked.is !== "passed" || isStopped(attempt)) return checked;
  const ignored = await inIgnoredPaths(candidate, work);
  if (ignored) return red(ignored);

  const reviewed = await review(candidate, work);
  const checks = [...checked.checks, ...reviewed.checks];
  // The final checks vouch for the branch's tip, so they take the turn to merge even with nothing to land.
  const isOver = work.changes.length === 0 && !attempt.step.bead.frozen.final;
  if (reviewed.is !== "passed" || isOver || isStopped(attempt)) return { ...reviewed, checks };

  return land(candidate, work, { checked: checked.checks, reviewed: reviewed.checks });
}

/** Stores the outcome by the rule in `core/transitions/conclude.ts`, and removes worktrees that have landed. */
export async function concludeAttempt(
  context: Context,
  { mol, step }: { mol: string; step: string },
  ended: EndedAttempt,
  policy: AttemptPolicy,
): Promise<Conclusion & { molecule: CurrentMolecule }> {
  const { caller } = context;
  const concluded = await change(context, { mol }, (current) =>
    conclude(current, requireStep(current, step), caller, ended, policy),
  );
  const { molecule } = concluded;
  const found = ended.ending.is === "done" && context.store.name === "beads" ? ended.ending.found : undefined;
  if (found?.length)
    await (await import("../transactions/backlog.ts")).fileFound(context, molecule, requireStep(molecule, step), found);
  // In the loop, a holder's earlier worktrees are tried too, since one is kept while their shell is inside it.
  const own = isAttended(policy)
    ? molecule.steps.filter(({ bead }) => holderIn(bead.assignee) === caller.holder)
    : [requireStep(molecule, step)];
  await removeLanded(context, molecule, own);
  return concluded;
}

/** The whole pipeline, for `done` and `exec`. `refusal` says why the step is not closed. */
export async function attemptInLoop(
  attempt: Attempt,
): Promise<{ molecule: CurrentMolecule; verification?: Verification; refusal?: ConvoyError }> {
  const { context, molecule, step, token, policy } = attempt;
  const { ending, verification, reviews = [] } = await carryOut(attempt);
  const spent = reviews.length > 0 ? { receipt: randomId(TOKEN_LENGTH), usage: reviews } : undefined;
  const ended = { ending, verification, token, spent };
  const concluded = await concludeAttempt(context, { mol: molecule.id, step: step.id }, ended, policy);
  if (concluded.fate === "repeated" && "reason" in concluded.ending) context.warn(concluded.ending.reason);
  return { molecule: concluded.molecule, verification, refusal: refusalOf(attempt, concluded, verification) };
}

const INTERRUPTED: Verification = { is: "interrupted", checks: [] };

const isStopped = ({ watch }: Attempt): boolean => watch.signal?.aborted === true;

/** Takes the secrets out of what an attempt says. A reason quotes logs, so it is also cut to size. */
export function masked<T extends Ending | Verification>(
  { context, doer }: Pick<Attempt, "context" | "doer">,
  said: T,
): T {
  const mask = (text: string): string => context.mask(doer.is === "agent" ? doer.session.mask(text) : text);
  if ("result" in said)
    return { ...said, result: mask(said.result), open: said.open?.map(mask), found: said.found?.map(mask) };
  if ("question" in said) return { ...said, question: mask(said.question) };
  return "reason" in said ? { ...said, reason: headWithin(mask(said.reason), LIMITS.reasonBytes) } : said;
}

/** An error gives `red` if an agent can mend it, and otherwise `held`, which waits for a person. */
function fromError(attempt: Attempt, thrown: unknown): Verification {
  if (isStopped(attempt)) return INTERRUPTED;
  const { code, message, hint } = expected(thrown);
  if (code === "store_unavailable") {
    // The result is saved. A run waits for the store, and then verifies it again.
    if (!isAttended(attempt.policy)) return INTERRUPTED;
    throw new ConvoyError(code, `${message} Your result is kept.`, hint);
  }
  const nested = /'(.+?)\/?' does not have a commit checked out/.exec(message)?.[1];
  if (nested) return red(nestedRepository(nested));
  if (thrown instanceof BrokenManifest) return red(message);
  return { is: "held", checks: [], reason: message, hint, cause: code === "command_failed" ? "setup" : undefined };
}
