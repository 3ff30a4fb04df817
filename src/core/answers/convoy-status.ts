import type { CurrentMolecule, Molecule } from "../model/molecule.ts";
import type { Claim, Step } from "../model/step.ts";
import { pauseEnd } from "../policy/attempts.ts";
import { commandToGoOn, isLeftToVerify, isWorkerOf, leftByRun, type RunEnding, runOn } from "../policy/supervision.ts";
import { formatDuration } from "../text/duration.ts";
import { advice, type Hint } from "../text/hint.ts";
import { someOf } from "../text/wording.ts";
import {
  type BlockedReason,
  listKeys,
  readyGates,
  readyWork,
  whenComplete,
  whenGated,
  whyBlocked,
} from "./conditions.ts";

export interface ConvoyStatus {
  verdict: "complete" | "gated" | "stuck" | "ready" | "unsettled";
  reason: BlockedReason | "complete" | "gate" | "ready" | "abandoned" | "unattended" | "parked" | "stopped";
  detail: string;
  hint: Hint;
}

export interface StatusOptions {
  /** Whether the watcher already knows of this gate. */
  isSeen?: (gate: Step) => boolean;
  /** Gives the verdict `ready` as soon as a ready step passes this test. */
  untilReady?: (step: Step) => boolean;
  /** Set once ready steps have been left alone for too long. */
  idleForMs?: number;
}

/** The status that `wait`, `list` and bare `convoy` share. The first condition that holds decides. */
export function convoyStatus(molecule: CurrentMolecule, options: StatusOptions = {}): ConvoyStatus {
  const { steps } = molecule;
  const complete = whenComplete(molecule);
  if (complete) return { verdict: "complete", ...complete };

  const gates = readyGates(molecule);
  const unseen = whenGated(
    molecule,
    gates.filter((gate) => !options.isSeen?.(gate)),
  );
  if (unseen) return { verdict: "gated", ...unseen };

  const work = readyWork(molecule);
  const offered = { reason: "ready", detail: `ready: ${listKeys(work)}`, hint: commandToGoOn(molecule) } as const;
  if (options.untilReady && work.some(options.untilReady)) return { verdict: "ready", ...offered };

  const run = runOn(molecule.root);
  // A worker that outlived its run reports to nobody, and a holder who closed a step in bd has moved on.
  const isLive = (step: Step): boolean =>
    step.claim !== undefined && !isOrphan(molecule, step.claim) && !isLeftToVerify(molecule, step);
  if (steps.some(isLive) && molecule.missing.length === 0) {
    const working = whyBlocked(molecule);
    const more = work.length > 0 && { detail: `${working.detail}; ${offered.detail}`, hint: offered.hint };
    return { verdict: "unsettled", ...working, ...more };
  }

  if (run && work.length > 0) {
    return {
      ...offered,
      verdict: "unsettled",
      reason: "working",
      detail: `${run.id} has it: ${queued(molecule, work)}`,
    };
  }

  const left = leftByRun(molecule);
  const canMove = work.length > 0 || steps.some((step) => step.claim) || whyBlocked(molecule).reason === "waiting";
  const reason = left && canMove ? LEFT_STUCK[left.verdict] : undefined;
  if (left && reason) return { verdict: "stuck", reason, detail: left.detail, hint: advice`${left.hint}` };

  const abandoned = work.filter((step) => molecule.abandoned.includes(step.id));
  if (abandoned.length > 0) {
    const left = abandoned.map(({ key, bead }) => `${key} (${bead.marks.left?.holder})`);
    return { ...offered, verdict: "stuck", reason: "abandoned", detail: `its holder died: ${someOf(left)}` };
  }

  if (work.length > 0) {
    const why = left?.verdict === "waiting" ? `. The last run left it waiting: ${left.detail}` : "";
    if (options.idleForMs === undefined) return { verdict: "unsettled", ...offered, detail: offered.detail + why };
    const detail = `unattended for ${formatDuration(options.idleForMs)}, with steps ready: ${listKeys(work)}${why}`;
    return { ...offered, verdict: "stuck", reason: "unattended", detail };
  }

  const blocked = whenGated(molecule, gates) ?? whyBlocked(molecule);
  return { verdict: blocked.reason === "gate" || blocked.reason === "waiting" ? "unsettled" : "stuck", ...blocked };
}

const LEFT_STUCK: Partial<Record<RunEnding["verdict"], ConvoyStatus["reason"]>> = {
  died: "abandoned",
  parked: "parked",
  stopped: "stopped",
  failed: "failed",
};

function isOrphan({ root }: Molecule, { holder }: Claim): boolean {
  const { run } = root.marks;
  return run?.ended?.verdict === "died" && isWorkerOf(run.id, holder);
}

function queued({ root, now }: Molecule, work: Step[]): string {
  const one = ({ key, bead }: Step): string => {
    const attempts = bead.marks.attempts ?? root.marks.attempts;
    const { limit } = attempts ?? {};
    const ms = pauseEnd(attempts, now) - now;
    if (!(ms > 0)) return `${key} is queued`;
    return `${key} is tried again in ${formatDuration(ms)}${limit ? `, when the limit of ${limit.agent} resets` : ""}`;
  };
  return someOf(work.map(one), 3);
}
