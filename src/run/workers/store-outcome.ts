import { rmSync } from "node:fs";
import { concludeAttempt } from "../../attempt/pipeline.ts";
import { type RunOutcome, saveOutcome } from "../../attempt/stages/outcome.ts";
import type { Caller } from "../../core/model/caller.ts";
import type { CurrentMolecule } from "../../core/model/molecule.ts";
import type { AttemptPolicy, Ending } from "../../core/policy/attempts.ts";
import { workerName } from "../../core/policy/supervision.ts";
import { isoTime } from "../../core/text/duration.ts";
import { excerpt } from "../../core/text/wording.ts";
import { concludeWholeConvoy } from "../../core/transitions/supervise.ts";
import { outboxIn } from "../../project/worker-files.ts";
import type { Context } from "../../transactions/context.ts";
import { change } from "../../transactions/transaction.ts";
import { type AttemptRecord, attemptFolder, removeActive, sessionOf } from "../records/active-attempts.ts";
import { forgetStep, noteEdits } from "../records/checkout-turns.ts";
import type { AttemptEntry, RunEvent } from "../records/ledger.ts";

export const holderOf = ({ run, agent }: AttemptRecord): Caller => ({ holder: workerName(run, agent), via: "run" });

export const policyOf = ({ mostAttempts, retryDelayMs }: AttemptRecord): AttemptPolicy => ({
  repair: "run",
  mostAttempts,
  retryDelayMs,
});

export function attemptFacts(
  record: AttemptRecord,
): Omit<AttemptEntry<"attempt_started">, "v" | "at" | "run" | "event"> {
  const { folder, mol, step, attempt, mostAttempts, agent, kind, model } = record;
  return { folder, mol, step, attempt, mostAttempts, agent, kind, model };
}

/** Puts an attempt's outcome into the store and the ledger, and ends its active record. This is safe to repeat. */
export async function storeOutcome(
  context: Context,
  record: AttemptRecord,
  outcome: RunOutcome,
  log: (event: RunEvent) => void,
): Promise<{ molecule: CurrentMolecule; ending: Ending }> {
  const { workspace } = context;
  const { mol, step, token, briefed } = record;
  const { usage, verification } = outcome;
  const reviews = outcome.reviews?.length ? outcome.reviews : undefined;
  const caller = holderOf(record);
  if (record.writesIn) await noteEdits(context, record.writesIn, mol, step?.id);
  const { is } = outcome.ending;
  const session = sessionOf(workspace, record, is === "done" || is === "failed" ? is : "cut", usage);
  const ended = { ...outcome, token, briefed, session, spent: { receipt: token, usage: [usage, ...(reviews ?? [])] } };
  const { molecule, ending, notBefore } = await (step
    ? concludeAttempt({ ...context, caller }, { mol, step: step.id }, ended, policyOf(record))
    : change(context, { mol }, (current) => concludeWholeConvoy(current, caller, ended, record)));

  if (record.writesIn && step && ending.is === "done") forgetStep(context, record.writesIn, step.id);
  log({
    event: "attempt_ended",
    ...attemptFacts(record),
    outcome: ending.is,
    detail:
      ending.is === "done" ? excerpt(ending.result, 200) : ending.is === "asked" ? ending.question : ending.reason,
    notBefore: notBefore === undefined ? undefined : isoTime(notBefore),
    usage,
    reviews,
    checks: verification?.checks.length ? verification.checks : undefined,
    commit: verification?.is === "passed" ? verification.landed?.commit : undefined,
  });
  removeActive(workspace, record);

  const folder = attemptFolder(workspace, record);
  if (verification) saveOutcome(folder, { ending, usage, reviews });
  rmSync(outboxIn(folder), { recursive: true, force: true });
  return { molecule, ending };
}
