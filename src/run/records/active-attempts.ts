import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { FORMAT, processSchema } from "../../core/model/records.ts";
import { SETTINGS } from "../../core/settings/settings.ts";
import { namesIn, readJson, replaceFile } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import { familySchema } from "../../system/processes/process-tree.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { attemptFields } from "./ledger.ts";
import { runFolder, runsFolder } from "./run-record.ts";

// A file for each attempt, of any run of the workspace, from before it starts until its outcome is in the store.
// It is what limits runs together, and all that a later run needs to clear up after a dead one.

const postingSchema = z.object({
  v: z.literal(FORMAT),
  run: z.string(),
  ...attemptFields,
  supervisor: processSchema(),
  family: familySchema,
  startedAt: z.string(),
  scratch: z.string(),
  token: z.string(),
  briefed: z.string(),
  retryDelayMs: z.number(),
  price: z.optional(SETTINGS.prices().def.valueType),
  /** It was asked for its report as structured output. */
  structured: z.boolean(),
  /** The checkout whose turn it has, if it is an agent that writes. */
  writesIn: z.optional(z.string()),
});
export type Posting = z.infer<typeof postingSchema>;

const rosterFolder = (workspace: Workspace): string => join(runsFolder(workspace), "active");
const pathOf = (workspace: Workspace, { run, token }: Posting): string =>
  join(rosterFolder(workspace), `${run}.${token}.json`);

export const attemptFolder = (workspace: Workspace, { run, folder }: Pick<Posting, "run" | "folder">): string =>
  join(runFolder(workspace, run), folder);

export function enlist(workspace: Workspace, posting: Posting): void {
  mkdirSync(rosterFolder(workspace), { recursive: true });
  replaceFile(pathOf(workspace, posting), JSON.stringify(posting), {
    sync: posting.kind !== undefined || posting.writesIn !== undefined,
  });
}

export function discharge(workspace: Workspace, posting: Posting): void {
  rmSync(posting.scratch, { recursive: true, force: true });
  rmSync(pathOf(workspace, posting), { force: true });
}

/** Those of other runs than `run`. */
export function othersOnRoster(workspace: Workspace, run: string): Posting[] {
  return namesIn(rosterFolder(workspace))
    .filter((name) => name.endsWith(".json") && !name.startsWith(`${run}.`))
    .flatMap((name) => readJson(join(rosterFolder(workspace), name), postingSchema) ?? []);
}

/** The store's lock may be taken inside this one, and never the other way round. */
export function withRoster<T>({ workspace, timeouts }: Context, use: () => Promise<T>): Promise<T> {
  return Lock.holding(join(runsFolder(workspace), "lock"), timeouts.lockMs, use);
}
