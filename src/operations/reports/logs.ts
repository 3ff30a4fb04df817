import { setTimeout as sleep } from "node:timers/promises";
import { logPath } from "../../agents/session/output-log.ts";
import { requireStep } from "../../core/model/molecule.ts";
import { nameOf } from "../../core/model/step.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { attemptFolder } from "../../run/records/active-attempts.ts";
import { type AttemptEntry, entriesIn, type LedgerEntry, ledgerPath } from "../../run/records/ledger.ts";
import { allRuns, isRunId, type RunRecord, requireRun, stateOf } from "../../run/records/run-record.ts";
import { Tail } from "../../system/tail.ts";
import type { Workspace } from "../../system/workspace.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";

export type LogItem = { entry: LedgerEntry } | { attempt: AttemptEntry; output: string };

interface Selection {
  runs: RunRecord[];
  mol?: string;
  step?: string;
}

const FOLLOW_MS = 100;

/** `name` is a step, a convoy or a run. With none, it is the newest run. */
export async function selectLogs(
  context: Context,
  name: string | undefined,
  mol: string | undefined,
): Promise<Selection> {
  const { workspace } = context;
  if (name !== undefined && isRunId(name)) return { runs: [requireRun(workspace, name)] };
  const all = allRuns(workspace);
  if (name === undefined && mol === undefined) {
    const newest = all.findLast((run) => stateOf(workspace, run) === "running") ?? all.at(-1);
    if (newest) return { runs: [newest] };
    throw new ConvoyError("not_found", "There has been no run in this workspace.", command("run", "--help"));
  }
  const { molecule } = await look(context, { mol, step: name });
  const step = name === undefined || name === molecule.id ? undefined : requireStep(molecule, name);
  const runs = all.filter(({ molecules }) => molecules.some((each) => each.mol === molecule.id));
  if (runs.length > 0) return { runs, mol: molecule.id, step: step?.id };
  throw new ConvoyError(
    "not_found",
    `No run on this machine has worked on ${step ? nameOf(step) : molecule.id}, so it has no log.`,
    command("show", step?.id ?? "STEP"),
  );
}

/** Ledger entries, each attempt's output after its start. With `follow`, it ends when the run or the step does. */
export async function* readLogs(workspace: Workspace, selection: Selection, follow: boolean): AsyncGenerator<LogItem> {
  for (const run of selection.runs) yield* readRun(workspace, run, selection, follow);
}

async function* readRun(
  workspace: Workspace,
  run: RunRecord,
  { mol, step }: Selection,
  follow: boolean,
): AsyncGenerator<LogItem> {
  const ledger = new Tail(ledgerPath(workspace, run.id));
  const open = new Map<string, { attempt: AttemptEntry; tail: Tail }>();
  function* drain(folder: string, toEnd: boolean): Generator<LogItem> {
    const { attempt, tail } = open.get(folder) ?? {};
    for (let output = tail?.read(toEnd); attempt && output; output = tail?.read(toEnd)) yield { attempt, output };
  }
  const isWanted = (entry: LedgerEntry): boolean => {
    if (mol === undefined) return true;
    if (!("mol" in entry) || entry.mol !== mol) return false;
    // An entry with no step is from an agent that had the whole convoy, so it covers this step too.
    return step === undefined || ("folder" in entry && (entry.step?.id ?? step) === step);
  };

  for (let isLive = true, isOver = false; isLive; isLive && (await sleep(FOLLOW_MS))) {
    isLive = follow && stateOf(workspace, run) === "running";
    for (let text = ledger.read(); text !== ""; text = ledger.read()) {
      for (const entry of entriesIn(text)) {
        if ("mol" in entry && entry.mol === mol && entry.event.startsWith("convoy_"))
          isOver = entry.event === "convoy_left";
        if (!isWanted(entry)) continue;
        if (entry.event === "attempt_ended") {
          yield* drain(entry.folder, true);
          open.delete(entry.folder);
          if (step) isOver = entry.outcome === "done" && entry.step !== undefined;
        }
        yield { entry };
        if (entry.event !== "attempt_started") continue;
        isOver = false;
        open.set(entry.folder, { attempt: entry, tail: new Tail(logPath(attemptFolder(workspace, entry))) });
      }
    }
    isLive &&= !isOver;
    for (const folder of open.keys()) yield* drain(folder, !isLive);
  }
}
