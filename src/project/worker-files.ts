import { existsSync, linkSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { processSchema } from "../core/model/records.ts";
import { once } from "../core/text/values.ts";
import { errnoOf, readJson, syncPath } from "../system/files.ts";
import { randomId } from "../system/random.ts";

// What passes between a run and a worker: a ticket that tells the worker's `convoy` who it is, and a report back.

export const WORKER_VARIABLE = "CONVOY_WORKER";

const ticketSchema = once(() =>
  z.object({
    role: z.enum(["step", "molecule", "command"]),
    /** The root of the workspace whose run this is. */
    workspace: z.string(),
    mol: z.string(),
    /** The run's store is beads. */
    hasTracker: z.optional(z.boolean()),
    step: z.optional(z.object({ id: z.string(), key: z.string() })),
    process: processSchema(),
  }),
);
export type WorkerTicket = z.infer<ReturnType<typeof ticketSchema>>;

export const reportSchema = once(() => z.object({ outcome: z.enum(["done", "fail", "ask"]), text: z.string() }));
const submittedSchema = once(() =>
  z.extend(reportSchema(), { open: z.optional(z.array(z.string())), found: z.optional(z.array(z.string())) }),
);
export type WorkerReport = z.infer<ReturnType<typeof submittedSchema>>;

export interface WorkerIdentity extends WorkerTicket {
  /** The folder of the worker's attempt. */
  folder: string;
}

export const ticketPath = (folder: string): string => join(folder, "worker.json");
/** The one place that a read-only worker may write to. */
export const outboxIn = (folder: string): string => join(folder, "outbox");
const reportPath = (folder: string): string => join(outboxIn(folder), "report.json");

export function workerIn(env: NodeJS.ProcessEnv): WorkerIdentity | undefined {
  const folder = env[WORKER_VARIABLE];
  const ticket = folder ? readJson(ticketPath(folder), ticketSchema()) : undefined;
  return folder && ticket ? { ...ticket, folder } : undefined;
}

export const hasReported = (folder: string): boolean => existsSync(reportPath(folder));
export const reportIn = (folder: string): WorkerReport | undefined => readJson(reportPath(folder), submittedSchema());

/** Only a worker's first report counts, and that one is returned. It is on disk before this returns. */
export function submitReport(folder: string, report: WorkerReport): WorkerReport {
  const path = reportPath(folder);
  const draft = `${path}.${randomId(8)}`;
  try {
    writeFileSync(draft, JSON.stringify(report));
    syncPath(draft);
    linkSync(draft, path);
    syncPath(dirname(path));
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
  } finally {
    rmSync(draft, { force: true });
  }
  return reportIn(folder) ?? report;
}
