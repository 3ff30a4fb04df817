import { appendFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { checkResultSchema, FORMAT, usageSchema, VERDICTS } from "../../core/model/records.ts";
import { ENTRY_KINDS } from "../../core/settings/settings.ts";
import { isoTime } from "../../core/text/duration.ts";
import { parseJson, readIfPresent } from "../../system/files.ts";
import type { Workspace } from "../../system/workspace.ts";
import { runFolder } from "./run-record.ts";

export const attemptFields = {
  /** The name of the attempt's folder inside the run's. */
  folder: z.string(),
  mol: z.string(),
  /** Absent where one agent has the whole convoy. */
  step: z.optional(z.object({ id: z.string(), key: z.string(), title: z.string() })),
  attempt: z.int(),
  mostAttempts: z.int(),
  agent: z.string(),
  kind: z.optional(z.enum(ENTRY_KINDS)),
  model: z.optional(z.string()),
};

const eventSchema = z.discriminatedUnion("event", [
  z.object({ event: z.literal("run_started"), pid: z.int() }),
  z.object({ event: z.literal("convoy_taken"), mol: z.string(), title: z.string() }),
  z.object({ event: z.literal("attempt_started"), ...attemptFields }),
  z.object({
    event: z.literal("attempt_ended"),
    ...attemptFields,
    outcome: z.enum(["done", "asked", "failed", "limited", "parked", "stopped"]),
    /** The start of the result, or the whole question or reason. */
    detail: z.string(),
    notBefore: z.optional(z.string()),
    usage: z.object(usageSchema().shape),
    reviews: z.optional(z.array(z.object(usageSchema().shape))),
    checks: z.optional(z.array(z.object(checkResultSchema().shape))),
    commit: z.optional(z.string()),
  }),
  z.object({
    event: z.literal("request"),
    ...attemptFields,
    tool: z.string(),
    /** The start of the command or input. */
    text: z.string(),
    verdict: z.enum(["allowed", "denied", "referred"]),
    why: z.string(),
  }),
  z.object({ event: z.literal("gate_ready"), mol: z.string(), id: z.string(), key: z.string(), title: z.string() }),
  z.object({ event: z.literal("convoy_left"), mol: z.string(), verdict: z.enum(VERDICTS), detail: z.string() }),
  z.object({ event: z.literal("warning"), message: z.string() }),
  z.object({ event: z.literal("run_ended"), error: z.optional(z.string()) }),
]);
const entrySchema = z.intersection(z.object({ v: z.literal(FORMAT), at: z.string(), run: z.string() }), eventSchema);

export type RunEvent = z.infer<typeof eventSchema>;
export type LedgerEntry = z.infer<typeof entrySchema>;
export type AttemptEntry<E = "attempt_started" | "attempt_ended"> = Extract<LedgerEntry, { event: E }>;

export const ledgerPath = (workspace: Workspace, run: string): string =>
  join(runFolder(workspace, run), "ledger.jsonl");

/** `afterCrash` starts a new line first, since the last may be torn. */
export function appendToLedger(workspace: Workspace, run: string, event: RunEvent, afterCrash = false): LedgerEntry {
  const entry = { v: FORMAT, at: isoTime(Date.now()), run, ...event } as const;
  const path = ledgerPath(workspace, run);
  const isTorn = afterCrash && /[^\n]$/.test(readIfPresent(path) ?? "");
  appendFileSync(path, `${isTorn ? "\n" : ""}${JSON.stringify(entry)}\n`);
  return entry;
}

/** A torn line, or an event of a later release, is passed over. */
export const entriesIn = (text: string): LedgerEntry[] =>
  text.split("\n").flatMap((line) => parseJson(line, entrySchema) ?? []);

const readLedger = (workspace: Workspace, run: string): LedgerEntry[] =>
  entriesIn(readIfPresent(ledgerPath(workspace, run)) ?? "");

/** Each attempt once, though it is recorded twice if its run died just after recording it. */
export function endedAttempts(workspace: Workspace, run: string): AttemptEntry<"attempt_ended">[] {
  const ended = readLedger(workspace, run).filter((entry) => entry.event === "attempt_ended");
  return [...new Map(ended.map((entry) => [entry.folder, entry])).values()];
}
