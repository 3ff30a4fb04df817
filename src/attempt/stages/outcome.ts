import { join } from "node:path";
import * as z from "zod/mini";
import { type Usage, usageSchema } from "../../core/model/records.ts";
import type { Ending } from "../../core/policy/attempts.ts";
import type { Verification } from "../../core/policy/checks.ts";
import { advice } from "../../core/text/hint.ts";
import { once } from "../../core/text/values.ts";
import { readJson, replaceFile } from "../../system/files.ts";
import { type Attempt, workerUsage } from "./attempt.ts";

export interface Outcome {
  ending: Ending;
  reviews?: Usage[];
  /** The verification is never saved, because it is repeated after a crash. */
  verification?: Verification;
}

export type RunOutcome = Outcome & { usage: Usage };

const outcomeSchema = once((): z.ZodMiniType<RunOutcome> => {
  const [reason, texts] = [z.string(), z.optional(z.array(z.string()))];
  return z.object({
    ending: z.discriminatedUnion("is", [
      z.object({ is: z.literal("done"), result: z.string(), open: texts, found: texts }),
      z.object({ is: z.literal("asked"), question: z.string() }),
      z.object({ is: z.enum(["failed", "stopped"]), reason, code: z.optional(z.int()) }),
      z.object({ is: z.literal("limited"), reason, until: z.number() }),
      z.object({
        is: z.literal("parked"),
        reason,
        cause: z.enum(["quota", "limit", "login", "budget", "merge", "setup"]),
        hint: z.optional(
          z.pipe(
            z.string(),
            z.transform((text) => advice`${text}`),
          ),
        ),
      }),
    ]),
    usage: usageSchema(),
    reviews: z.optional(z.array(usageSchema())),
  });
});

const outcomePath = (folder: string): string => join(folder, "outcome.json");

export const loadOutcome = (folder: string): RunOutcome | undefined => readJson(outcomePath(folder), outcomeSchema());

export function saveOutcome(folder: string, { ending, usage, reviews }: RunOutcome): void {
  replaceFile(outcomePath(folder), JSON.stringify({ ending, usage, reviews }), { sync: false });
}

/** Saves a run's finished work, so that it is not repeated if the run dies before the store has it. */
export function saveProgress({ supervision, doer, startedAt, reviews }: Attempt, ending: Ending): void {
  if (!supervision) return;
  const usage = workerUsage(supervision.speaker, doer.is === "agent" ? doer.session : undefined, startedAt, reviews);
  saveOutcome(supervision.folder, { ending, usage, reviews: reviews.length > 0 ? reviews : undefined });
}
