import type { Reviewers } from "../../attempt/review.ts";
import type { Watch } from "../../attempt/step-workspace.ts";
import { type Answer, answerFor } from "../../core/answers/answer.ts";
import { readyWork } from "../../core/answers/convoy-status.ts";
import { type Molecule, requireStep } from "../../core/model/molecule.ts";
import { nameOf, type Step, TOKEN_LENGTH } from "../../core/model/step.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { requireLoopAllowed, requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { checkResult } from "../../core/text/limits.ts";
import { claim as claimStep, requireNotRunning } from "../../core/transitions/claim.ts";
import { type Finish, finish, type Offer } from "../../core/transitions/finish.ts";
import { relayAnswer } from "../../core/transitions/gates.ts";
import { beginVerifying } from "../../core/transitions/offer.ts";
import { currentFacts, processRef } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { Target } from "../../transactions/locate.ts";
import { look, type Sight } from "../../transactions/look.ts";
import { type Transaction, transact } from "../../transactions/transaction.ts";

export type StepTarget = Target & { step: string };

export function answer({ caller }: Context, { molecule, fallback }: Sight, claimedId?: string): Answer {
  const claimed = claimedId === undefined ? undefined : molecule.index.get(claimedId);
  return { ...answerFor(molecule, caller, claimed), fallback: fallback || undefined };
}

/** Where the output of `setup` and of checks goes, and what stops them. */
type Watched = { watch?: Watch };

const finishing = () => import("../../attempt/pipeline.ts");

export async function next(context: Context, request: { mol?: string; claim?: boolean } & Watched): Promise<Answer> {
  const target = { mol: request.mol };
  if (!request.claim) return answer(context, await look(context, target));
  requireLoopAllowed(context.caller);
  return ready(
    context,
    await transact(context, target, (transaction) => claimNext(context, transaction), "quick"),
    request,
  );
}

interface Answered {
  molecule: Molecule;
  answer: Answer;
}

function outcomeOf(context: Context, transaction: Transaction, claimedId?: string): Answered {
  return { molecule: transaction.molecule, answer: answer(context, transaction, claimedId) };
}

/** A claim is answered only once there is a place to do the step in. */
async function ready(
  context: Context,
  { molecule, answer: given }: Answered,
  { watch = {} }: Watched,
): Promise<Answer> {
  return given.claimed && isIsolated(molecule)
    ? (await finishing()).withWorktree(context, molecule, given, watch)
    : given;
}

/** `setup` and checks are commands, which run only under a pin. */
export async function requireTrustedRoot({ workspace }: Context, { id, root }: Molecule): Promise<void> {
  const { setup, checks, remote } = root.frozen.settings ?? {};
  if (
    !(setup ?? checks ?? remote) ||
    (await import("../../project/trust.ts")).unpinned(workspace, root, [root]).length === 0
  )
    return;
  const message = `The checks, setup or remote of ${id} have not been trusted in this workspace as they now stand. Nothing was run.`;
  throw new ConvoyError("not_trusted", message, `A person should read them first: convoy trust ${id}`);
}

async function take(
  context: Context,
  transaction: Transaction,
  pick: (molecule: Molecule) => Step | undefined,
): Promise<Answered> {
  const token = randomId(TOKEN_LENGTH);
  if (isIsolated(transaction.molecule)) await requireTrustedRoot(context, transaction.molecule);
  const { id } = await transaction.apply((molecule) => {
    const step = pick(molecule);
    return { id: step?.id, writes: step ? claimStep(molecule, step, context.caller, token) : [] };
  });
  return outcomeOf(context, transaction, id);
}

const claimNext = (context: Context, transaction: Transaction): Promise<Answered> =>
  take(context, transaction, (molecule) => readyWork(molecule)[0]);

export async function claim(context: Context, request: StepTarget & Watched): Promise<Answer> {
  requireLoopAllowed(context.caller);
  const named = (molecule: Molecule): Step => requireStep(molecule, request.step);
  return ready(
    context,
    await transact(context, request, (transaction) => take(context, transaction, named), "quick"),
    request,
  );
}

/** With no result, it is the one that was offered before and has yet to pass. */
export type DoneRequest = StepTarget &
  Partial<Omit<Offer, "proof">> &
  Watched & {
    claim?: boolean;
    /** Where a gate has a way of its own to the user, this names it, and `done` passes on no answer. */
    gatesOnlyBy?: string;
    reviewers?: Reviewers;
  };

/** Every result of the loop, an agent's or a command's, is stored through here. */
export async function done(context: Context, request: DoneRequest): Promise<Answer> {
  requireLoopAllowed(context.caller);
  if (request.result !== undefined && !request.fromCommand) checkResult(request.result);
  const begin = async (transaction: Transaction): Promise<Answered | { molecule: Molecule; offer: Offer }> => {
    const { refusal, unproven, offer } = await transaction.apply((molecule) => decide(context, molecule, request));
    if (refusal) throw refusal;
    if (unproven) return { molecule: transaction.molecule, offer };
    return request.claim ? claimNext(context, transaction) : outcomeOf(context, transaction);
  };
  const begun = await transact(context, request, begin, "quick");
  if ("answer" in begun) return ready(context, begun, request);

  const { molecule, offer } = begun;
  await requireTrustedRoot(context, molecule);
  const step = requireStep(molecule, request.step);
  const { refusal, verification } = await (await finishing()).verifyAndClose(context, molecule, step, offer, request);
  if (refusal) throw Object.assign(refusal, { checks: verification.checks });
  const after = await next(context, { mol: molecule.id, claim: request.claim, watch: request.watch });
  return {
    ...after,
    checks: verification.checks,
    commit: verification.is === "passed" ? verification.landed?.commit : undefined,
  };
}

function decide({ caller }: Context, molecule: Molecule, request: DoneRequest): Finish & { offer: Offer } {
  const step = requireStep(molecule, request.step);
  const { token, fromCommand, result = step.bead.marks.offer?.result ?? "" } = request;
  const offer = { result, token, fromCommand };
  if (step.kind === "human") {
    requireNotWorker(caller, "answer a gate");
    if (request.gatesOnlyBy) throw new ConvoyError("wrong_kind", `${nameOf(step)} is a gate.`, request.gatesOnlyBy);
    return { offer, writes: relayAnswer(molecule, step, caller, offer) };
  }
  const finished = finish(molecule, step, caller, offer);
  if (!finished.unproven) return { offer, ...finished };
  if (!fromCommand) requireNotRunning(molecule, step, currentFacts(), true);
  const by = { process: processRef(process.pid), newToken: randomId(TOKEN_LENGTH) };
  return { offer, unproven: true, writes: beginVerifying(molecule, step, caller, result, by) };
}
