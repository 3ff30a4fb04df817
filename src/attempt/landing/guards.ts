import type { Verification } from "../../core/policy/checks.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { someOf } from "../../core/text/wording.ts";
import { holdOn } from "../../core/transitions/guards.ts";
import type { Range } from "../../git/inspection/ranges.ts";
import { convoysUnder } from "../../git/landing/merged.ts";
import { type Transaction, transact } from "../../transactions/transaction.ts";
import type { Candidate } from "../stages/attempt.ts";

// What stops a landing, whether it merges here or opens a pull request.

/** A landing gives up after this many moves of its base or branch under it. */
export const MOST_MOVES = 10;

export const keptMoving = (name: string): Verification => ({
  is: "held",
  checks: [],
  reason: `${name} moved each time that the checks ran.`,
  hint: advice`Stop whatever commits there`,
});

/** Runs `use` under the store's lock, unless the step has been lost, blocked or sent back meanwhile. */
export function whileOurs<T>(
  { attempt: { context, molecule, step, token } }: Candidate,
  use: (transaction: Transaction) => Promise<T>,
): Promise<T | undefined> {
  return transact(context, { mol: molecule.id }, async (transaction) => {
    await transaction.catchUp();
    const now = transaction.molecule.index.get(step.id);
    return now && holdOn(transaction.molecule, now, context.caller, token).is === "ours" ? use(transaction) : undefined;
  });
}

/** Refuses a branch that holds another convoy's work, which would land without having passed its own gates. */
export async function requireOnlyOwnWork(
  { attempt: { place, molecule }, branch }: Candidate,
  range: Range,
  into: string,
): Promise<void> {
  const others = await convoysUnder(place.repository, molecule.id, range);
  if (others.length > 0)
    throw new ConvoyError(
      "wrong_state",
      `${branch} holds work of ${someOf(others)}, which is not on ${into}.`,
      command("land", ...others, molecule.id),
    );
}
