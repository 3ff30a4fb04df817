import { rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { removeMerged } from "../attempt/pipeline.ts";
import { requireStep } from "../core/model/molecule.ts";
import { type Usage, usageSchema } from "../core/model/records.ts";
import type { Verification } from "../core/policy/checks.ts";
import { workerName } from "../core/policy/supervision.ts";
import { isoTime } from "../core/text/duration.ts";
import { excerpt } from "../core/text/wording.ts";
import { concludeMolecule, concludeStep, type Ending } from "../core/transitions/attempt.ts";
import type { CurrentMolecule } from "../core/transitions/pending-writes.ts";
import { outboxIn } from "../project/worker-files.ts";
import { readJson, replaceFile } from "../system/files.ts";
import type { Mask } from "../system/secrets.ts";
import type { Context } from "../transactions/context.ts";
import { change } from "../transactions/transaction.ts";
import { noteEdits } from "./checkout-turns.ts";
import { type AttemptRecord, attemptFolder, removeActive } from "./records/active-attempts.ts";
import type { AttemptEntry, RunEvent } from "./records/ledger.ts";

export interface Outcome {
  ending: Ending;
  usage: Usage;
  reviews?: Usage[];
  /** Never saved: after a crash it is found anew. */
  verification?: Verification;
}

const reason = z.string();
const outcomeSchema: z.ZodMiniType<Outcome> = z.object({
  ending: z.discriminatedUnion("is", [
    z.object({ is: z.literal("done"), result: z.string() }),
    z.object({ is: z.literal("asked"), question: z.string() }),
    z.object({ is: z.enum(["failed", "stopped"]), reason }),
    z.object({ is: z.literal("limited"), reason, until: z.number() }),
    z.object({
      is: z.literal("parked"),
      reason,
      cause: z.enum(["quota", "limit", "login", "budget", "merge"]),
      hint: z.optional(z.string()),
    }),
  ]),
  usage: usageSchema(),
  reviews: z.optional(z.array(usageSchema())),
});

const outcomePath = (folder: string): string => join(folder, "outcome.json");

/** Before it goes to the store, so that work which has ended is not done again if the run dies between. */
export function saveOutcome(folder: string, outcome: Outcome): void {
  replaceFile(outcomePath(folder), JSON.stringify(outcome), { sync: false });
}

export const loadOutcome = (folder: string): Outcome | undefined => readJson(outcomePath(folder), outcomeSchema);

export function attemptFacts({
  folder,
  mol,
  step,
  attempt,
  mostAttempts,
  agent,
  kind,
  model,
}: AttemptRecord): Omit<AttemptEntry<"attempt_started">, "v" | "at" | "run" | "event"> {
  return { folder, mol, step, attempt, mostAttempts, agent, kind, model };
}

export interface Stored {
  molecule: CurrentMolecule;
  ending: Ending;
}

/** Puts an attempt's outcome into the store and the ledger, and takes it off the roster. It can be repeated. */
export async function storeOutcome(
  context: Context,
  record: AttemptRecord,
  outcome: Outcome,
  mask: Mask,
  log: (event: RunEvent) => void,
): Promise<Stored> {
  const { workspace } = context;
  const caller = { holder: workerName(record.run, record.agent), via: "run" };
  const attempt = { ...record, ...outcome };
  if (record.writesIn) await noteEdits(context, record.writesIn, record.mol);
  const { molecule, ending, notBefore } = await change(context, { mol: record.mol }, (current) =>
    record.step
      ? concludeStep(current, requireStep(current, record.step.id), caller, attempt)
      : concludeMolecule(current, caller, attempt),
  );

  const { usage, reviews, verification } = outcome;
  log({
    event: "attempt_ended",
    ...attemptFacts(record),
    outcome: ending.is,
    detail:
      ending.is === "done"
        ? excerpt(mask(ending.result), 200)
        : mask(ending.is === "asked" ? ending.question : ending.reason),
    notBefore: notBefore === undefined ? undefined : isoTime(notBefore),
    usage,
    reviews,
    checks: verification?.checks.length ? verification.checks : undefined,
    commit: verification?.is === "passed" ? verification.landed?.commit : undefined,
  });
  await removeMerged(context, molecule, [molecule.index.get(record.step?.id ?? "") ?? []].flat());
  removeActive(workspace, record);

  // The store has the words now. What stays here is a log, and is masked like one.
  const folder = attemptFolder(workspace, record);
  const kept = JSON.stringify({ ending, usage, reviews });
  if (mask(kept) !== JSON.stringify(outcome)) replaceFile(outcomePath(folder), mask(kept), { sync: false });
  rmSync(outboxIn(folder), { recursive: true, force: true });
  return { molecule, ending };
}
