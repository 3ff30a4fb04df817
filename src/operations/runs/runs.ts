import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isWorkerOf, runOn } from "../../core/policy/supervision.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { someOf } from "../../core/text/wording.ts";
import { unclaim } from "../../core/transitions/claim.ts";
import { leaveRoot } from "../../core/transitions/supervise.ts";
import {
  allRuns,
  DRAIN,
  isRunId,
  loadRun,
  type RecordedResult,
  type RunRecord,
  type RunState,
  requireRun,
  stateOf,
  stopFolder,
} from "../../run/records/run-record.ts";
import { recoverByForce, recoverOrphans } from "../../run/workers/recovery.ts";
import { signalProcess } from "../../system/processes/liveness.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context, Surroundings } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import { change } from "../../transactions/transaction.ts";

export interface RunSummary extends Pick<RunRecord, "startedAt" | "endedAt" | "error" | "molecules"> {
  run: string;
  state: RunState;
  pid: number;
  host: string;
}

const PAST_RUNS_SHOWN = 20;
const STOP_EXPECTED_MS = 10_000;
const STOP_TIMEOUT_MS = 120_000;

function summaryOf(workspace: Workspace, record: RunRecord): RunSummary {
  const state = stateOf(workspace, record);
  const { id, process, startedAt, endedAt, error, molecules } =
    (state === "ended" && loadRun(workspace, record.id)) || record;
  return { run: id, state, pid: process.pid, host: process.host, startedAt, endedAt, error, molecules };
}

/** Lists runs, newest first. */
export function runs({ workspace }: Surroundings, all = false): { runs: RunSummary[] } {
  const summaries = allRuns(workspace)
    .reverse()
    .map((record) => summaryOf(workspace, record));
  return { runs: summaries.filter(({ state }, index) => all || state === "running" || index < PAST_RUNS_SHOWN) };
}

export interface Stopped {
  /** Absent if no run was at work. */
  run?: string;
  molecules: Pick<RecordedResult, "mol" | "verdict" | "detail" | "hint">[];
  /** How many workers of dead runs were cleared up after. */
  orphans: number;
  /** The run goes on until its workers have finished. */
  draining?: true;
}

/** Returns once the workers have ended and their steps are given back. */
export async function stop(
  context: Context,
  name: string | undefined,
  { force, drain }: { force?: boolean; drain?: boolean } = {},
): Promise<Stopped> {
  const { workspace, caller } = context;
  requireNotWorker(caller, "stop a run");
  if (force && drain) throw usageError("--force and --drain are both given.", "Give one.");
  const mol = name === undefined || isRunId(name) ? undefined : (await look(context, { mol: name })).molecule;
  const id = mol ? runOn(mol.root)?.id : (name ?? onlyLiveRun(workspace));
  const record = id === undefined ? undefined : mol ? loadRun(workspace, id) : requireRun(workspace, id);
  const state = record ? stateOf(workspace, record) : id && "unknown";

  if (id && state === "unknown") {
    const mols = mol ? [mol.id] : (record?.molecules.flatMap((each) => (each.verdict ? [] : each.mol)) ?? []);
    if (force) return { run: id, molecules: await takeByForce(context, id, mols), orphans: 0 };
    const host = record?.process.host ?? mol?.root.marks.run?.process.host;
    throw new ConvoyError(
      "held",
      `${id} was started on ${host}, and cannot be reached from here.`,
      advice`Stop it there. If it is gone for good: ${command("stop", name ?? id, "--force")}`,
    );
  }
  if (id && drain && state === "running") {
    writeFileSync(join(stopFolder(workspace, id), `${mol?.id ?? id}${DRAIN}`), "");
    return { run: id, molecules: [], orphans: 0, draining: true };
  }
  const molecules = record && state === "running" ? await askToStop(context, record, mol?.id) : [];
  return { run: state === "running" ? id : undefined, molecules, orphans: await recoverOrphans(context) };
}

function onlyLiveRun(workspace: Workspace): string | undefined {
  const live = allRuns(workspace)
    .filter((record) => stateOf(workspace, record) === "running")
    .map(({ id }) => id);
  if (live.length <= 1) return live[0];
  throw new ConvoyError(
    "ambiguous",
    `${live.length} runs are live: ${someOf(live, 10)}.`,
    advice`${command("runs")} shows them. Then: ${command("stop", "RUN")}`,
  );
}

async function askToStop(
  { workspace, warn }: Context,
  before: RunRecord,
  mol: string | undefined,
): Promise<Stopped["molecules"]> {
  const { id, process } = before;
  const isAsked = (each: RecordedResult): boolean =>
    mol ? each.mol === mol : !before.molecules.some((was) => was.mol === each.mol && was.verdict);
  writeFileSync(join(stopFolder(workspace, id), mol ?? id), "");
  // A run that is suspended could not see the request.
  signalProcess(process.pid, "SIGCONT");
  for (const deadline = performance.now() + STOP_TIMEOUT_MS; performance.now() < deadline; await sleep(50)) {
    const { state, molecules } = summaryOf(workspace, loadRun(workspace, id) ?? before);
    if (performance.now() > deadline - STOP_TIMEOUT_MS + STOP_EXPECTED_MS)
      warn(`Still waiting for ${id}, process ${process.pid}. Is its store slow?`);
    const asked = molecules.filter(isAsked);
    if (state !== "running" || (mol && asked[0]?.verdict)) return asked;
  }
  throw new ConvoyError(
    "held",
    `${id} has not stopped yet. It will when it next looks.`,
    advice`If it hangs: kill -9 ${process.pid}, then ${command("stop")}`,
  );
}

/** Takes convoys from an unreachable run. A live one notices at its next read, and late results go to the history. */
async function takeByForce(context: Context, run: string, mols: string[]): Promise<Stopped["molecules"]> {
  const results: Stopped["molecules"] = [];
  for (const mol of mols) {
    const judgement = {
      verdict: "stopped",
      detail: `It was taken from ${run} by ${context.caller.holder}.`,
      hint: command("run", mol),
    } as const;
    await recoverByForce(context, run, mol);
    await change(context, { mol }, (current) => ({
      writes: current.steps
        .filter(({ claim }) => claim && isWorkerOf(run, claim.holder))
        .flatMap((step) => unclaim(current, step, context.caller, { force: true })),
    }));
    await change(context, { mol }, (current) => ({ writes: leaveRoot(current, run, judgement) }));
    results.push({ mol, ...judgement, hint: String(judgement.hint) });
  }
  return results;
}
