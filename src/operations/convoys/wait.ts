import { readyGates } from "../../core/answers/conditions.ts";
import { type ConvoyStatus, convoyStatus } from "../../core/answers/convoy-status.ts";
import { type GateView, gateView } from "../../core/answers/views.ts";
import { type CurrentMolecule, findStep, type Molecule, requireStep } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { rivalsIn } from "../../core/policy/checkout.ts";
import { briefingOf } from "../../core/policy/gate-token.ts";
import { runOn } from "../../core/policy/supervision.ts";
import { LONGEST_TIMER_MS } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import type { Unmerged } from "../../git/landing/unmerged.ts";
import { requireNoFailedStart } from "../../project/failed-start.ts";
import { awakeMs } from "../../system/awake.ts";
import type { Context } from "../../transactions/context.ts";
import { survey } from "../../transactions/look.ts";
import { occupantsElsewhere } from "../../transactions/under-way.ts";
import { unmergedOf } from "../../transactions/unmerged.ts";
import { Watcher } from "../../transactions/watcher.ts";

export interface WaitRequest {
  mols: string[];
  open?: boolean;
  any?: boolean;
  until: "settled" | "ready" | "complete";
  /** Gates, by id or key, that the caller already knows of. */
  seen: string[];
  everyMs?: number;
  timeoutMs?: number;
  /** How long ready steps may stay untouched before the convoy counts as stuck. 0 is no limit. */
  idleMs: number;
  /** Aborting ends the wait as a timeout would. */
  signal?: AbortSignal;
  /** Called once, if the first look leaves something to wait for. */
  onSleep?(molecules: WaitResult["molecules"]): void;
}

export interface WaitResult {
  verdict: "gated" | "stuck" | "ready" | "complete" | "timeout";
  molecules: (ConvoyStatus & { mol: string; gates: GateView[]; unmerged?: Unmerged })[];
  /** Nothing was named or open, so this is about the newest finished convoy. */
  fallback?: true;
}

export const DEFAULT_IDLE_MS = 15 * 60_000;
const WORST_FIRST = ["gated", "stuck", "ready", "complete"] as const;
/** How long a read that is under way at the timeout may still take. The first read has no such limit. */
const LAST_LOOK_MS = 2000;

export async function wait(context: Context, request: WaitRequest): Promise<WaitResult> {
  const deadline = performance.now() + (request.timeoutMs ?? Number.POSITIVE_INFINITY);
  const findIds = async () =>
    watcher.molecules.length > 0 ? watcher.molecules.map(({ id }) => id) : idsFor(context, request);
  const watcher: Watcher = new Watcher(context, findIds, request.everyMs);
  request.signal?.addEventListener("abort", () => watcher.nudge());
  const idleTimer = new IdleTimer(request.idleMs);
  let seen: IsSeen | undefined;
  let molecules: WaitResult["molecules"] = [];
  try {
    for (;;) {
      const isFirstLook = seen === undefined;
      if (await (isFirstLook ? watcher.refresh() : before(deadline + LAST_LOOK_MS, watcher.refresh()))) {
        if (watcher.fallback) requireNoFailedStart(context.workspace, watcher.fallback);
        const isSeen = seen ?? seenGates(request, watcher.molecules);
        seen = isSeen;
        if (
          watcher.molecules.some(
            (molecule) => convoyStatus(molecule, { idleForMs: idleTimer.of(molecule) }).reason === "unattended",
          ) &&
          (await isQueueBusy(context))
        )
          idleTimer.reset();
        molecules = [];
        for (const molecule of watcher.molecules) {
          const status = convoyStatus(molecule, {
            isSeen: (gate) => isSeen(molecule, gate),
            untilReady: request.until === "ready" ? await claimableIn(context, molecule) : undefined,
            idleForMs: idleTimer.of(molecule),
          });
          molecules.push({
            mol: molecule.id,
            ...status,
            gates: readyGates(molecule).map((gate) => gateView(molecule, gate)),
            unmerged: await unmergedOf(context, molecule),
          });
        }
        const verdict = verdictOn(molecules, request);
        if (verdict) return { verdict, molecules, fallback: watcher.fallback && true };
        if (isFirstLook && performance.now() < deadline) request.onSleep?.(molecules);
      }
      if (performance.now() >= deadline) break;
      await watcher.changed(watcher.trouble ? deadline : Math.min(deadline, idleTimer.nextDue()));
      if (request.signal?.aborted) break;
    }
  } finally {
    watcher.close();
  }
  if (molecules.length === 0 && watcher.trouble) throw watcher.trouble;
  return { verdict: "timeout", molecules };
}

async function claimableIn(context: Context, molecule: Molecule): Promise<(step: Step) => boolean> {
  const rivalOf = rivalsIn(molecule, context.caller, await occupantsElsewhere(context, molecule));
  return (step) => !rivalOf(step);
}

async function idsFor({ store }: Context, { mols, open }: WaitRequest): Promise<(string | undefined)[]> {
  const opened = open ? (await store.reading((reader) => reader.roots("unfinished"))).map(({ id }) => id) : [];
  const ids = [...new Set([...mols, ...opened])];
  return ids.length > 0 ? ids : [undefined];
}

/** On a shared store, a convoy that no run has taken may only be waiting for one to have room. */
async function isQueueBusy(context: Context): Promise<boolean> {
  if (!context.store.isShared()) return false;
  try {
    const { molecules } = await survey(context, "open");
    return molecules.some(({ root, index }) => runOn(root)?.open && (index.any("held") || index.any("work")));
  } catch (error) {
    // An unavailable store counts as busy, so that the wait goes on.
    if (error instanceof ConvoyError && error.code === "store_unavailable") return true;
    throw error;
  }
}

type IsSeen = (molecule: CurrentMolecule, gate: Step) => boolean;

/** A gate that is asked again after a rework is a new question, even if `--seen` names it. */
function seenGates({ until, seen }: WaitRequest, molecules: CurrentMolecule[]): IsSeen {
  const tokens = new Map<string, string | undefined>();
  for (const name of seen) {
    if (molecules[0] && !molecules.some((molecule) => findStep(molecule, name))) requireStep(molecules[0], name);
    for (const molecule of molecules) {
      const gate = findStep(molecule, name);
      if (gate?.state === "ready") tokens.set(gate.id, briefingOf(molecule, gate));
      // A gate that is named before it was ever asked counts as seen the first time that it is asked.
      else if (gate && !gate.bead.marks.reopened) tokens.set(gate.id, undefined);
    }
  }
  return (molecule, gate) => {
    if (until === "complete") return true;
    const token = tokens.get(gate.id);
    return token ? token === briefingOf(molecule, gate) : tokens.has(gate.id) && !gate.bead.marks.reopened;
  };
}

function verdictOn(molecules: ConvoyStatus[], { any }: WaitRequest): WaitResult["verdict"] | undefined {
  const verdicts = new Set(molecules.map(({ verdict }) => verdict));
  const isOver = any || verdicts.has("ready") || !verdicts.has("unsettled");
  return isOver ? WORST_FIRST.find((verdict) => verdicts.has(verdict)) : undefined;
}

/** Resolves with the work's result, or with false if it is still running at `time` on the monotonic clock. */
async function before(time: number, work: Promise<boolean>): Promise<boolean> {
  const ms = time - performance.now();
  if (ms > LONGEST_TIMER_MS) return work;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, Math.max(0, ms), false);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

/** How long this wait has seen each convoy stay as it is. */
class IdleTimer {
  readonly #last = new Map<string, { look: string; due: number; reached: boolean }>();

  constructor(private readonly limitMs: number) {}

  /** Returns the limit once the convoy has been unchanged for that long, and otherwise undefined. */
  of({ id, steps }: CurrentMolecule): number | undefined {
    if (this.limitMs === 0) return undefined;
    const look = steps
      .map(({ state, bead }) => `${state} ${bead.marks.claim?.token} ${bead.marks.reopened?.id}`)
      .join();
    const last = this.#last.get(id);
    const due = last?.look === look ? last.due : awakeMs() + this.limitMs;
    const reached = awakeMs() >= due;
    this.#last.set(id, { look, due, reached });
    return reached ? this.limitMs : undefined;
  }

  reset(): void {
    this.#last.clear();
  }

  nextDue(): number {
    const dues = [...this.#last.values()].filter(({ reached }) => !reached).map(({ due }) => due);
    return performance.now() + Math.min(...dues) - awakeMs();
  }
}
