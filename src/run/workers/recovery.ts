import { join } from "node:path";
import { speakerPath } from "../../agents/session/consult.ts";
import { finalUsage, transcriptIn } from "../../agents/session/cost.ts";
import { reportedEnding } from "../../agents/session/ending.ts";
import { logPath } from "../../agents/session/output-log.ts";
import { loadOutcome, type RunOutcome } from "../../attempt/stages/outcome.ts";
import type { Usage } from "../../core/model/records.ts";
import { expiredRun } from "../../core/policy/supervision.ts";
import { ConvoyError, type ErrorCode } from "../../core/text/errors.ts";
import { readJson, statIfPresent } from "../../system/files.ts";
import { ProcessTree } from "../../system/processes/process-tree.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { survey } from "../../transactions/look.ts";
import {
  type AttemptRecord,
  activeAttempts,
  attemptFolder,
  lifeOfRun,
  removeActive,
  speakerSchema,
  withActiveAttempts,
} from "../records/active-attempts.ts";
import { appendToLedger } from "../records/ledger.ts";
import { storeOutcome } from "./store-outcome.ts";

const ORPHAN_GRACE_MS = 2000;
const MAY_PASS: ErrorCode[] = ["store_unavailable", "store_unsafe", "bd_missing", "file_error", "bad_config"];

/** Ends the workers of dead runs, and stores what they had reported and spent. Returns how many there were. */
export async function recoverOrphans(context: Context, ownRun = ""): Promise<number> {
  const others = (): AttemptRecord[] => activeAttempts(context.workspace, ownRun);
  const expired = await expiredAmong(
    context,
    others().filter((record) => lifeOfRun(record) === "unknown"),
  );
  const orphans = (): AttemptRecord[] =>
    others().filter((record) => lifeOfRun(record) === "dead" || expired.includes(record.token));
  if (orphans().length === 0) return 0;
  return withActiveAttempts(context, async () => {
    const records = orphans();
    await Promise.all(records.map(({ family }) => new ProcessTree(family).end(ORPHAN_GRACE_MS)));
    for (const record of records) await recover(context, record);
    return records.length;
  });
}

/** The tokens of attempts whose lease expired. A restarted container has a new name, so no pid proves its death. */
async function expiredAmong(context: Context, records: AttemptRecord[]): Promise<string[]> {
  if (records.length === 0 || !context.store.isShared()) return [];
  const { molecules } = await survey(context, "open", (id) => records.some(({ mol }) => mol === id));
  const hasExpired = ({ mol, run }: AttemptRecord): boolean =>
    molecules.some(({ id, root }) => id === mol && expiredRun(root)?.id === run);
  return records.filter(hasExpired).map(({ token }) => token);
}

/** For a run that cannot be seen from here, and that the user says is gone. */
export async function recoverByForce(context: Context, run: string, mol: string): Promise<void> {
  const records = activeAttempts(context.workspace, "").filter((record) => record.run === run && record.mol === mol);
  for (const record of records) await recover(context, record);
}

async function recover(context: Context, record: AttemptRecord): Promise<void> {
  const { workspace } = context;
  const folder = attemptFolder(workspace, record);
  // An attempt with no log was never started.
  if (!statIfPresent(logPath(folder))) return removeActive(workspace, record);
  try {
    const saved = loadOutcome(folder) ?? outcomeFromFiles(context, record, folder);
    const outcome = { ...saved, reviews: withCutReview(folder, saved.reviews) };
    await storeOutcome(context, record, outcome, (event) => appendToLedger(workspace, record.run, event, true));
  } catch (error) {
    // An error that waiting would not mend must not block every later run.
    if (!(error instanceof ConvoyError) || MAY_PASS.includes(error.code)) throw error;
    context.warn(`What a worker of ${record.run} left in ${folder} cannot be stored. ${error.message}`);
    removeActive(workspace, record);
  }
}

function outcomeFromFiles({ mask }: Context, record: AttemptRecord, folder: string): RunOutcome {
  const transcript = transcriptIn(folder, record);
  return {
    ending: reportedEnding(record, folder, transcript, mask) ?? {
      is: "stopped",
      reason: `Its run, ${record.run}, died.`,
    },
    usage: finalUsage(record, transcript, timeAtWork(record, folder)),
  };
}

const timeAtWork = ({ startedAt }: AttemptRecord, folder: string): number =>
  Math.max(0, (statIfPresent(logPath(folder))?.mtimeMs ?? 0) - Date.parse(startedAt));

/** What an attempt of a dead run will be charged. This writes nothing. */
export function usageOfOrphan(workspace: Workspace, record: AttemptRecord): Usage[] {
  const folder = attemptFolder(workspace, record);
  if (!statIfPresent(logPath(folder))) return [];
  const saved = loadOutcome(folder);
  const own = saved?.usage ?? finalUsage(record, transcriptIn(folder, record), timeAtWork(record, folder));
  return [own, ...withCutReview(folder, saved?.reviews)];
}

/** Adds what the judges and a reviewer had spent when their run died. */
function withCutReview(attempt: string, reviews: Usage[] = []): Usage[] {
  const folder = join(attempt, `review-${reviews.length + 1}`);
  const speaker = readJson(speakerPath(folder), speakerSchema);
  if (!speaker) return reviews;
  return withCutReview(attempt, [
    ...reviews,
    { ...finalUsage(speaker, transcriptIn(folder, speaker), 0), attempts: 0 },
  ]);
}
