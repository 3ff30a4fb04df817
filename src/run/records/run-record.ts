import { join } from "node:path";
import * as z from "zod/mini";
import { FORMAT, processSchema, VERDICTS } from "../../core/model/records.ts";
import { SETTINGS, settingsSchema } from "../../core/settings/settings.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { didYouMean } from "../../core/text/wording.ts";
import { makeStateFolder, stateFolder } from "../../store/local/folders.ts";
import { makeFolder, makeKeptFolder, namesIn, readJson, replaceFile } from "../../system/files.ts";
import { lifeOf } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Workspace } from "../../system/workspace.ts";

// What this machine keeps of its runs. Nothing here decides the state of a step: that is in the store.

const resultSchema = z.object({
  mol: z.string(),
  title: z.string(),
  /** Absent while the run holds the convoy. */
  verdict: z.optional(z.enum(VERDICTS)),
  detail: z.optional(z.string()),
  hint: z.optional(z.string()),
  attempts: z.int(),
  costUsd: z.nullable(z.number()),
  estimated: z.optional(z.boolean()),
});
export type RecordedResult = z.infer<typeof resultSchema>;

const texts = z.array(z.string());
const backlogSchema = z.partial(
  z.object({
    ...{ labels: texts, withoutLabels: texts, types: texts, skip: texts, human: texts },
    ...{ parent: z.string(), formula: z.string(), foundBefore: z.number(), limit: z.number() },
    priorities: z.array(z.number()),
    isolation: SETTINGS.isolation(),
    land: SETTINGS.land(),
    checkout: z.object({ host: z.string(), path: z.string(), branch: z.string(), base: z.optional(z.string()) }),
  }),
);

const optionsSchema = z.object({
  settings: settingsSchema(),
  agentPer: z.enum(["step", "molecule"]),
  budgetUsd: z.optional(z.number()),
  follow: z.boolean(),
  open: z.boolean(),
  everyMs: z.optional(z.number()),
  asks: z.optional(z.boolean()),
  smart: z.optional(z.object({ model: z.optional(z.string()) })),
  isolateConfig: z.boolean(),
  origin: z.optional(z.string()),
  untilMs: z.optional(z.number()),
  backlog: z.optional(backlogSchema),
});

const runSchema = z.object({
  v: z.literal(FORMAT),
  id: z.string(),
  process: processSchema(),
  startedAt: z.string(),
  endedAt: z.optional(z.string()),
  /** The error that ended the run, if any. */
  error: z.optional(z.string()),
  molecules: z.array(resultSchema),
  /** What `resume` needs: the run's flags, and the convoys that it was given by name. */
  options: z.optional(optionsSchema),
  named: z.optional(z.array(z.string())),
});
export type RunRecord = z.infer<typeof runSchema>;

/** `unknown` means that the run has not ended, and its process cannot be seen from here. */
export type RunState = "running" | "ended" | "died" | "unknown";

export const newRunId = (): string => `run-${randomId(6)}`;
export const isRunId = (name: string): boolean => /^run-[0-9a-z]{6}$/.test(name);

export const runsFolder = (workspace: Workspace): string => join(stateFolder(workspace.root), "runs");
export const runFolder = (workspace: Workspace, id: string): string => join(runsFolder(workspace), id);
/** A file in this folder asks the run to stop the convoy that it names, or all of them if it names the run. */
export const stopFolder = (workspace: Workspace, id: string): string => join(runFolder(workspace, id), "stop");

/** The ending of a request that lets the workers finish. */
export const DRAIN = " drain";

export function makeRunFolder(workspace: Workspace, id: string): void {
  makeStateFolder(stateFolder(workspace.root));
  makeKeptFolder(runsFolder(workspace));
  makeFolder(stopFolder(workspace, id));
}

export function saveRun(workspace: Workspace, record: RunRecord): void {
  replaceFile(join(runFolder(workspace, record.id), "run.json"), JSON.stringify(record), { sync: false });
}

export function loadRun(workspace: Workspace, id: string): RunRecord | undefined {
  return isRunId(id) ? readJson(join(runFolder(workspace, id), "run.json"), runSchema) : undefined;
}

export function requireRun(workspace: Workspace, id: string): RunRecord {
  const record = loadRun(workspace, id);
  if (record) return record;
  const advice = didYouMean(id, namesIn(runsFolder(workspace)).filter(isRunId));
  throw new ConvoyError("not_found", `There is no run ${id} in this workspace.${advice}`, command("runs"));
}

/** Oldest first. */
export function allRuns(workspace: Workspace): RunRecord[] {
  return namesIn(runsFolder(workspace))
    .flatMap((id) => loadRun(workspace, id) ?? [])
    .sort((a, b) => Date.parse(a.startedAt) - Date.parse(b.startedAt));
}

export function stateOf(workspace: Workspace, { id, endedAt, process, startedAt }: RunRecord): RunState {
  if (endedAt) return "ended";
  const life = lifeOf(process, Date.parse(startedAt));
  if (life !== "dead") return life === "alive" ? "running" : "unknown";
  // The run may have ended normally since the record was read.
  return loadRun(workspace, id)?.endedAt ? "ended" : "died";
}
