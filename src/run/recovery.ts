import { ADAPTERS } from "../agents/registry.ts";
import { reportedEnding, usageOf } from "../agents/session/ending.ts";
import { logPath } from "../agents/session/output-log.ts";
import { eventsIn, Transcript } from "../agents/transcript.ts";
import { expiredRun } from "../core/policy/supervision.ts";
import { ConvoyError, type ErrorCode } from "../core/text/errors.ts";
import { readIfPresent, statIfPresent } from "../system/files.ts";
import { type Life, lifeOf } from "../system/processes/liveness.ts";
import { Family } from "../system/processes/process-tree.ts";
import { maskFor } from "../system/secrets.ts";
import type { Context } from "../transactions/context.ts";
import { survey } from "../transactions/look.ts";
import { loadOutcome, type Outcome, storeOutcome } from "./outcome.ts";
import { attemptFolder, discharge, othersOnRoster, type Posting, withRoster } from "./records/active-attempts.ts";
import { appendToLedger } from "./records/ledger.ts";

const ORPHAN_GRACE_MS = 2000;
const MAY_PASS: ErrorCode[] = ["store_unavailable", "store_unsafe", "bd_missing", "file_error", "bad_config"];

const lifeOfRun = ({ supervisor, startedAt }: Posting): Life => lifeOf(supervisor, Date.parse(startedAt));

/** Ends what dead runs left running, and stores what their workers had reported and spent. Returns how many there were. */
export async function recoverOrphans(context: Context, ownRun = ""): Promise<number> {
  const others = (): Posting[] => othersOnRoster(context.workspace, ownRun);
  const expired = await expiredAmong(
    context,
    others().filter((posting) => lifeOfRun(posting) === "unknown"),
  );
  const orphans = (): Posting[] =>
    others().filter((posting) => lifeOfRun(posting) === "dead" || expired.includes(posting.token));
  if (orphans().length === 0) return 0;
  return withRoster(context, async () => {
    const postings = orphans();
    await Promise.all(postings.map(({ family }) => new Family(family).end(ORPHAN_GRACE_MS)));
    for (const posting of postings) await recover(context, posting);
    return postings.length;
  });
}

/** A container comes back under a new name, with the attempts of a run that only its lease shows dead. Returns their tokens. */
async function expiredAmong(context: Context, postings: Posting[]): Promise<string[]> {
  if (postings.length === 0 || !context.store.isShared()) return [];
  const { molecules } = await survey(context, "open", (id) => postings.some(({ mol }) => mol === id));
  const hasExpired = ({ mol, run }: Posting): boolean =>
    molecules.some(({ id, root }) => id === mol && expiredRun(root)?.id === run);
  return postings.filter(hasExpired).map(({ token }) => token);
}

/** For a run that cannot be seen from here, and that the user says is gone. */
export async function recoverByForce(context: Context, run: string, mol: string): Promise<void> {
  const postings = othersOnRoster(context.workspace, "").filter(
    (posting) => posting.run === run && posting.mol === mol,
  );
  for (const posting of postings) await recover(context, posting);
}

async function recover(context: Context, posting: Posting): Promise<void> {
  const { workspace, env } = context;
  const folder = attemptFolder(workspace, posting);
  // With no log, it was never started.
  if (!statIfPresent(logPath(folder))) return discharge(workspace, posting);
  try {
    const outcome = loadOutcome(folder) ?? outcomeFromFiles(posting, folder);
    await storeOutcome(context, posting, outcome, maskFor(env), (event) =>
      appendToLedger(workspace, posting.run, event, true),
    );
  } catch (error) {
    // Anything that waiting would not mend must not stand in the way of every later run.
    if (!(error instanceof ConvoyError) || MAY_PASS.includes(error.code)) throw error;
    context.warn(`What a worker of ${posting.run} left in ${folder} cannot be stored. ${error.message}`);
    discharge(workspace, posting);
  }
}

function outcomeFromFiles(posting: Posting, folder: string): Outcome {
  const transcript = new Transcript();
  const adapter = posting.kind && ADAPTERS[posting.kind];
  for (const line of adapter ? (readIfPresent(logPath(folder)) ?? "").split("\n") : []) {
    for (const event of eventsIn(line, adapter ?? {}) ?? []) transcript.take(event);
  }
  const ms = Math.max(0, (statIfPresent(logPath(folder))?.mtimeMs ?? 0) - Date.parse(posting.startedAt));
  return {
    ending: reportedEnding(posting, folder, transcript) ?? { is: "stopped", reason: `Its run, ${posting.run}, died.` },
    usage: usageOf(posting, transcript, ms),
  };
}
