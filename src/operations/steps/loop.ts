import type { Watch } from "../../attempt/workspace/command.ts";
import { type Answer, answerFor } from "../../core/answers/answer.ts";
import { readyWork } from "../../core/answers/conditions.ts";
import { awaitsAdoption, checksForAttached } from "../../core/backlog/adopting.ts";
import { type CurrentMolecule, commandFor, type Molecule, requireStep } from "../../core/model/molecule.ts";
import { hasForm, isConvoysOwn, isFinished, nameOf, type Step, TOKEN_LENGTH } from "../../core/model/step.ts";
import { isReadonly } from "../../core/model/step-settings.ts";
import { type Write, withMarks } from "../../core/model/write.ts";
import { BY_HOLDER } from "../../core/policy/attempts.ts";
import { type Occupant, rivalsIn } from "../../core/policy/checkout.ts";
import { isIsolated, needsVerifying, type Verification } from "../../core/policy/checks.ts";
import { wasUndone, withEarlierHandoff, withOpenPoints } from "../../core/policy/handoffs.ts";
import { doubtAbout, requireNoDoubt } from "../../core/policy/poured-by-bd.ts";
import { requireLoopAllowed, requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { checkFound, checkOpenPoints, checkResult } from "../../core/text/limits.ts";
import { claim as claimStep, requireNotRunning } from "../../core/transitions/claim.ts";
import { conclude } from "../../core/transitions/conclude.ts";
import { relayAnswer } from "../../core/transitions/gates.ts";
import { holdOn, unheardBy } from "../../core/transitions/guards.ts";
import { offerResult } from "../../core/transitions/offer.ts";
import { shownInputs } from "../../project/input-files.ts";
import { currentFacts, processRef } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { commentsOn, look, type Sight } from "../../transactions/look.ts";
import { type Transaction, transact } from "../../transactions/transaction.ts";
import { occupantsElsewhere } from "../../transactions/under-way.ts";
import { oustedAtWork, requireApprovedBranch, requireItsTurn } from "./turns.ts";

export function answer(
  { caller, workspace }: Context,
  { molecule, fallback }: Sight,
  claimedId?: string,
  elsewhere?: Occupant[],
): Answer {
  const claimed = claimedId === undefined ? undefined : molecule.index.get(claimedId);
  const given = answerFor(molecule, caller, claimed, elsewhere);
  return { ...given, inputs: shownInputs(workspace, molecule.id, given.inputs), fallback: fallback || undefined };
}

async function unclaimedAnswer(context: Context, sight: Sight): Promise<Answer> {
  const doubt = doubtAbout(sight.molecule);
  if (doubt) context.warn(`${doubt} No step can be claimed until then, or until convoy trust.`);
  return withComments(
    context,
    sight.molecule,
    answer(context, sight, undefined, await occupantsElsewhere(context, sight.molecule)),
  );
}

async function withComments(context: Context, molecule: Molecule, given: Answer): Promise<Answer> {
  const comments = await commentsOn(context, molecule, molecule.index.get(given.step?.id ?? ""));
  return given.step && comments.length > 0 ? { ...given, step: { ...given.step, comments } } : given;
}

/** Where the output of `setup` and of checks goes, and what stops them. */
export type Watched = { watch?: Watch };

export async function next(context: Context, request: { mol?: string; claim?: boolean } & Watched): Promise<Answer> {
  const target = { mol: request.mol, mindsEpics: true };
  if (!request.claim) return unclaimedAnswer(context, await look(context, target));
  requireLoopAllowed(context.caller);
  const claimed = await transact(context, target, (transaction) => take(context, transaction), "quick");
  return ready(context, claimed, request);
}

interface Answered {
  molecule: Molecule;
  answer: Answer;
}

async function outcomeOf(context: Context, transaction: Transaction, claimedId?: string): Promise<Answered> {
  const elsewhere = claimedId ? undefined : await transaction.occupantsElsewhere();
  return { molecule: transaction.molecule, answer: answer(context, transaction, claimedId, elsewhere) };
}

/** In an isolated convoy, a claim is answered only after its worktree has been made. */
export async function ready(context: Context, answered: Answered, { watch = {} }: Watched): Promise<Answer> {
  const { molecule } = answered;
  const given = await withComments(context, molecule, answered.answer);
  return given.claimed && isIsolated(molecule)
    ? (await import("./claim-worktree.ts")).withWorktree(context, molecule, given, watch)
    : given;
}

/** Work that the user filed takes the project's rules at its first claim. */
async function adoptIfDue(context: Context, transaction: Transaction): Promise<void> {
  const { molecule } = transaction;
  if (!awaitsAdoption(molecule) && checksForAttached(molecule, context.config).length === 0) return;
  await (await import("../../transactions/adopt.ts")).adoptIn(context, transaction, {});
}

/** `setup`, `teardown`, checks, `remote` and `land` need trust. Most convoys have none, so the hashing code is loaded only when needed. */
export async function requireTrustedRoot({ workspace }: Context, molecule: Molecule): Promise<void> {
  const { setup, teardown, checks, remote, land } = molecule.root.frozen.settings ?? {};
  if (setup ?? teardown ?? checks ?? remote ?? land)
    (await import("../../project/trust.ts")).requireTrusted(workspace, molecule, []);
}

/** Claims the named step, or else the first that can be started. */
export async function take(context: Context, transaction: Transaction, name?: string): Promise<Answered> {
  const { caller } = context;
  const token = randomId(TOKEN_LENGTH);
  requireNoDoubt(transaction.molecule);
  await adoptIfDue(context, transaction);
  if (isIsolated(transaction.molecule)) await requireTrustedRoot(context, transaction.molecule);
  const elsewhere = await transaction.occupantsElsewhere();
  const isStillWorkedOn = await oustedAtWork(context, transaction.molecule);
  const pick = (molecule: Molecule): Step | undefined => {
    const rivalOf = rivalsIn(molecule, caller, elsewhere);
    if (name === undefined) return readyWork(molecule).find((step) => !rivalOf(step) && !isStillWorkedOn(step));
    const step = requireStep(molecule, name);
    requireItsTurn(molecule, step, caller, elsewhere, isStillWorkedOn);
    return step;
  };
  const { id } = await transaction.apply((molecule) => {
    const step = pick(molecule);
    if (step) requireApprovedBranch(context, molecule, step);
    return { id: step?.id, writes: step ? claimStep(molecule, step, caller, token) : [] };
  });
  return outcomeOf(context, transaction, id);
}

export async function claim(context: Context, request: StepTarget & Watched): Promise<Answer> {
  requireLoopAllowed(context.caller);
  const claimed = await transact(context, request, (transaction) => take(context, transaction, request.step), "quick");
  return ready(context, claimed, request);
}

export interface DoneRequest extends StepTarget, Watched {
  /** If absent, the result that was offered earlier and has not passed yet is used. */
  result?: string;
  /** What is left for a person to look at. */
  open?: string[];
  /** Other work, to be filed as new issues. */
  found?: string[];
  token?: string;
  claim?: boolean;
  /** If set, `done` refuses to answer a gate, with this text as the hint. */
  gatesOnlyBy?: string;
}

/** A step with no checks and no worktree is concluded in one transaction. Any other goes through the pipeline. */
export async function done(context: Context, given: DoneRequest): Promise<Answer> {
  requireLoopAllowed(context.caller);
  const request = { ...given, result: given.result && context.mask(given.result), open: given.open?.map(context.mask) };
  checkOpenPoints(request.open);
  checkFound(request.found, context.store.name === "beads");
  if (request.result !== undefined) checkResult(request.result);
  const begin = async (transaction: Transaction): Promise<Answered | { molecule: Molecule; offered: string }> => {
    await adoptIfDue(context, transaction);
    const { refusal, offered } = await transaction.apply((molecule) => takeResult(context, molecule, request));
    if (refusal) throw refusal;
    if (offered !== undefined) return { molecule: transaction.molecule, offered };
    return request.claim && !doubtAbout(transaction.molecule)
      ? take(context, transaction)
      : outcomeOf(context, transaction);
  };
  const begun = await transact(context, { ...request, report: request }, begin, "quick");
  const { molecule } = begun;
  const step = requireStep(molecule, request.step);
  if (request.found?.length)
    await (await import("../../transactions/backlog.ts")).fileFound(context, molecule, step, request.found);
  if ("answer" in begun) return ready(context, begun, request);

  const { offered: result } = begun;
  await requireTrustedRoot(context, molecule);
  const { newAttempt } = await import("../../attempt/stages/attempt.ts");
  const { attemptInLoop } = await import("../../attempt/pipeline.ts");
  const terms = { context, molecule, step, token: step.claim?.token, watch: request.watch ?? {} };
  const attempted = await attemptInLoop(newAttempt({ ...terms, policy: BY_HOLDER, doer: { is: "holder", result } }));
  const { refusal, verification } = attempted;
  const isEmpty = !refusal && verification?.is === "passed" && !verification.landed && isIsolated(molecule);
  if (isEmpty && !isReadonly(step) && !isConvoysOwn(step) && !hasForm(step))
    context.warn(`Nothing in the worktree of ${step.key} had changed, so nothing was committed.`);
  return answerAfter(context, attempted, request);
}

/** What `done` and `exec` answer once their attempt is concluded. */
export async function answerAfter(
  context: Context,
  attempted: { molecule: CurrentMolecule; refusal?: ConvoyError; verification?: Verification },
  { claim, watch }: { claim?: boolean } & Watched,
): Promise<Answer> {
  const { molecule, refusal, verification } = attempted;
  if (refusal) throw verification ? Object.assign(refusal, { checks: verification.checks }) : refusal;
  const after = claim
    ? await next(context, { mol: molecule.id, claim, watch })
    : await unclaimedAnswer(context, { molecule, fallback: false });
  const commit = verification?.is === "passed" ? verification.landed?.commit : undefined;
  return { ...after, checks: verification?.checks, commit };
}

/** `offered`: the result is stored, and has yet to be verified. */
function takeResult(
  { caller, mask }: Context,
  molecule: Molecule,
  request: DoneRequest,
): { writes: Write[]; refusal?: ConvoyError; offered?: string } {
  const step = requireStep(molecule, request.step);
  const { offer, reported } = step.bead.marks;
  const { token, result: report = mask(reported ?? offer?.result ?? "") } = request;
  if (step.kind === "human") {
    requireNotWorker(caller, "answer a gate");
    if (request.gatesOnlyBy) throw new ConvoyError("wrong_kind", `${nameOf(step)} is a gate.`, request.gatesOnlyBy);
    return { writes: relayAnswer(molecule, step, caller, report, token) };
  }
  checkResult(report);
  if (!step.claim) requireNoDoubt(molecule);
  const result = withEarlierHandoff(step, report);
  if (step.kind === "command" && !isFinished(step) && step.state !== "cancelled")
    throw new ConvoyError(
      "wrong_kind",
      `${nameOf(step)} is closed by its command.`,
      commandFor("exec", molecule, step),
    );
  const isRepeated = !step.claim && wasUndone(step, report);
  const isEarly = unheardBy(molecule, step).length > 0;
  if (!needsVerifying(molecule, step) || isRepeated || isEarly || holdOn(molecule, step, caller, token).is !== "ours")
    return conclude(molecule, step, caller, { ending: { is: "done", result, open: request.open }, token }, BY_HOLDER);
  requireNotRunning(molecule, step, currentFacts(), true);
  const by = { process: processRef(process.pid), newToken: randomId(TOKEN_LENGTH) };
  const writes = offerResult(molecule, step, caller, result, by);
  return { offered: result, writes: withMarks(writes, step.bead, withOpenPoints(step.bead, request.open)) };
}
