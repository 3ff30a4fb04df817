import { type Answer, answerFor } from "../core/answer.ts";
import { checkResult } from "../core/limits.ts";
import { requireStep } from "../core/molecule.ts";
import { readyWork } from "../core/standing.ts";
import { TOKEN_LENGTH } from "../core/step.ts";
import { claim as claimStep } from "../core/transitions/claim.ts";
import { type Finish, finish, type Offer } from "../core/transitions/finish.ts";
import { relayAnswer } from "../core/transitions/gates.ts";
import { requireLoopAllowed, requireNotWorker } from "../core/workers.ts";
import { randomId } from "../system/random.ts";
import type { Context } from "./context.ts";
import type { Target } from "./locate.ts";
import { look, type Sight } from "./look.ts";
import { type Transaction, transact } from "./transaction.ts";

export type StepTarget = Target & { step: string };

export function answer({ caller }: Context, { molecule, fallback }: Sight, claimedId?: string): Answer {
  const claimed = claimedId === undefined ? undefined : molecule.stepsById.get(claimedId);
  return { ...answerFor(molecule, caller, claimed), fallback: fallback || undefined };
}

export async function next(context: Context, request: { mol?: string; claim?: boolean }): Promise<Answer> {
  const target = { mol: request.mol };
  if (!request.claim) return answer(context, await look(context, target));
  requireLoopAllowed(context.caller);
  return transact(context, target, (transaction) => claimNext(context, transaction), "quick");
}

async function claimNext(context: Context, transaction: Transaction): Promise<Answer> {
  const token = randomId(TOKEN_LENGTH);
  const { id } = await transaction.apply((molecule) => {
    const [step] = readyWork(molecule);
    return { id: step?.id, writes: step ? claimStep(molecule, step, context.caller, token) : [] };
  });
  return answer(context, transaction, id);
}

export function claim(context: Context, target: StepTarget): Promise<Answer> {
  requireLoopAllowed(context.caller);
  const token = randomId(TOKEN_LENGTH);
  const take = async (transaction: Transaction): Promise<Answer> => {
    const { id } = await transaction.apply((molecule) => {
      const step = requireStep(molecule, target.step);
      return { id: step.id, writes: claimStep(molecule, step, context.caller, token) };
    });
    return answer(context, transaction, id);
  };
  return transact(context, target, take, "quick");
}

/** Every result, an agent's or a command's, is stored through here. */
export function done(context: Context, request: StepTarget & Offer & { claim?: boolean }): Promise<Answer> {
  const { caller } = context;
  requireLoopAllowed(caller);
  checkResult(request.result);
  const close = async (transaction: Transaction): Promise<Answer> => {
    const { refusal } = await transaction.apply((molecule): Finish => {
      const step = requireStep(molecule, request.step);
      if (step.kind !== "human") return finish(molecule, step, caller, request);
      requireNotWorker(caller, "answer a gate");
      return { writes: relayAnswer(molecule, step, caller, request) };
    });
    if (refusal) throw refusal;
    return request.claim ? claimNext(context, transaction) : answer(context, transaction);
  };
  return transact(context, request, close, "quick");
}
