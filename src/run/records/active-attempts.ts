import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { sessionIn } from "../../agents/session/session-files.ts";
import { FORMAT, processSchema, type SessionMark, type Spent, spendingSchema } from "../../core/model/records.ts";
import { addTokens } from "../../core/policy/usage.ts";
import { SETTINGS } from "../../core/settings/settings.ts";
import { namesIn, readJson, replaceFile } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import { type Life, lifeOf } from "../../system/processes/liveness.ts";
import { processTreeSchema } from "../../system/processes/process-tree.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { attemptFields } from "./ledger.ts";
import { runFolder, runsFolder } from "./run-record.ts";

// Each attempt of any run in the workspace has a file here, from before it starts until its outcome is stored. Runs
// share their limits through these files, and a later run uses them to clear up after a dead one.

const recordSchema = z.object({
  v: z.literal(FORMAT),
  run: z.string(),
  ...attemptFields,
  supervisor: processSchema(),
  family: processTreeSchema,
  startedAt: z.string(),
  scratch: z.string(),
  token: z.string(),
  briefed: z.string(),
  retryDelayMs: z.number(),
  price: z.optional(SETTINGS.prices().def.valueType),
  allowanceUsd: z.optional(z.number()),
  charged: z.optional(spendingSchema()),
  /** For a step's agent: how it was started, and whether a message can reach it within its turn. */
  session: z.optional(z.object({ isolated: z.boolean(), asks: z.boolean(), takesMessages: z.boolean() })),
  /** The agent was asked for its report as structured output. */
  structured: z.boolean(),
  /** The checkout that the attempt writes in, if its agent writes outside a worktree. */
  writesIn: z.optional(z.string()),
});
export const speakerSchema = z.pick(recordSchema, {
  run: true,
  agent: true,
  kind: true,
  model: true,
  price: true,
  allowanceUsd: true,
});
export type AttemptRecord = z.infer<typeof recordSchema>;

const activeFolder = (workspace: Workspace): string => join(runsFolder(workspace), "active");
const pathOf = (workspace: Workspace, { run, token }: AttemptRecord): string =>
  join(activeFolder(workspace), `${run}.${token}.json`);

export const attemptFolder = (workspace: Workspace, { run, folder }: Pick<AttemptRecord, "run" | "folder">): string =>
  join(runFolder(workspace, run), folder);

/** An attempt's session as its step is to remember it. Null if the one that it was to resume is gone. */
export function sessionOf(
  workspace: Workspace,
  record: AttemptRecord,
  ended: SessionMark["ended"],
  spent: Spent = {},
): SessionMark | null | undefined {
  const { agent, model, supervisor, session, charged = {} } = record;
  const id = sessionIn(attemptFolder(workspace, record));
  if (!session || !id) return id === null ? null : undefined;
  const { isolated, asks } = session;
  return { id, agent, model, host: supervisor.host, isolated, asks, ended, charged: addTokens(charged, spent) };
}

export const lifeOfRun = ({ supervisor, startedAt }: AttemptRecord): Life => lifeOf(supervisor, Date.parse(startedAt));

export function saveActive(workspace: Workspace, record: AttemptRecord): void {
  mkdirSync(activeFolder(workspace), { recursive: true });
  replaceFile(pathOf(workspace, record), JSON.stringify(record), {
    sync: record.kind !== undefined || record.writesIn !== undefined,
  });
}

export function removeActive(workspace: Workspace, record: AttemptRecord): void {
  rmSync(record.scratch, { recursive: true, force: true });
  rmSync(pathOf(workspace, record), { force: true });
}

/** The active attempts of every run except `run`. */
export function activeAttempts(workspace: Workspace, run: string): AttemptRecord[] {
  return namesIn(activeFolder(workspace))
    .filter((name) => name.endsWith(".json") && !name.startsWith(`${run}.`))
    .flatMap((name) => readJson(join(activeFolder(workspace), name), recordSchema) ?? []);
}

/** The store's lock may be taken inside this one, and never the other way round. */
export function withActiveAttempts<T>({ workspace, timeouts }: Context, use: () => Promise<T>): Promise<T> {
  return Lock.holding(join(runsFolder(workspace), "lock"), timeouts.lockMs, use);
}
