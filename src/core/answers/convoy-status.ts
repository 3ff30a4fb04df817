import { dependencyOrder } from "../model/graph.ts";
import { isComplete, type Molecule, prerequisites } from "../model/molecule.ts";
import type { Claim, Step } from "../model/step.ts";
import { commandToGoOn, isWorkerOf, leftByRun, type RunEnding, runOn } from "../policy/supervision.ts";
import { formatDuration } from "../text/duration.ts";
import { count, excerpt, someOf } from "../text/wording.ts";
import type { CurrentMolecule } from "../transitions/pending-writes.ts";

export type BlockedReason = "working" | "waiting" | "failed" | "cycle" | "cancelled" | "incomplete";

export interface ConvoyStatus {
  verdict: "complete" | "gated" | "stuck" | "ready" | "unsettled";
  reason: BlockedReason | "complete" | "gate" | "ready" | "abandoned" | "unattended" | "parked" | "stopped";
  detail: string;
  /** The command to type next. */
  hint: string;
}

export interface StatusOptions {
  /** Whether the watcher already knows of this gate. */
  isSeen?: (gate: Step) => boolean;
  /** A step that can be claimed settles it. */
  untilReady?: boolean;
  /** Set once ready steps have been left alone for too long. */
  idleForMs?: number;
}

/** By priority, then formula order. */
const inTurn = (steps: Step[]): Step[] => steps.sort((a, b) => a.bead.priority - b.bead.priority);

export const readyWork = ({ index }: Molecule): Step[] => inTurn(index.all("work"));
export const readyGates = ({ index }: Molecule): Step[] => inTurn(index.all("gate"));

const keys = (steps: Step[]): string => someOf(steps.map(({ key }) => key));

/** The one table behind `wait`, `list` and bare `convoy`. The first row that holds decides. */
export function convoyStatus(molecule: CurrentMolecule, options: StatusOptions = {}): ConvoyStatus {
  const { id, steps } = molecule;
  if (isComplete(molecule)) {
    return {
      verdict: "complete",
      reason: "complete",
      detail: `${count(steps.length, "step")} done`,
      hint: `convoy status ${id}`,
    };
  }

  const gates = readyGates(molecule);
  const unseen = gates.filter((gate) => !options.isSeen?.(gate));
  const gated = (waiting: Step[]) =>
    ({ reason: "gate", detail: `waiting for a person: ${keys(waiting)}`, hint: `convoy gates ${id}` }) as const;
  if (unseen.length > 0) return { verdict: "gated", ...gated(unseen) };

  const work = readyWork(molecule);
  const offered = { reason: "ready", detail: `ready: ${keys(work)}`, hint: commandToGoOn(molecule) } as const;
  if (options.untilReady && work.length > 0) return { verdict: "ready", ...offered };

  const run = runOn(molecule.root);
  // A worker that outlived its run reports to nobody.
  const isLive = ({ claim }: Step): boolean => claim !== undefined && !isOrphan(molecule, claim);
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
  if (left && reason) return { verdict: "stuck", reason, detail: left.detail, hint: left.hint };

  const abandoned = work.filter((step) => molecule.abandoned.includes(step.id));
  if (abandoned.length > 0) {
    const left = abandoned.map(({ key, bead }) => `${key} (${bead.marks.left?.holder})`);
    return { ...offered, verdict: "stuck", reason: "abandoned", detail: `its holder died: ${someOf(left)}` };
  }

  if (work.length > 0) {
    const why = left?.verdict === "waiting" ? `. The last run left it waiting: ${left.detail}` : "";
    if (options.idleForMs === undefined) return { verdict: "unsettled", ...offered, detail: offered.detail + why };
    const detail = `unattended for ${formatDuration(options.idleForMs)}, with steps ready: ${keys(work)}${why}`;
    return { ...offered, verdict: "stuck", reason: "unattended", detail };
  }

  if (gates.length > 0) return { verdict: "unsettled", ...gated(gates) };
  const blocked = whyBlocked(molecule);
  return { verdict: blocked.reason === "waiting" ? "unsettled" : "stuck", ...blocked };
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
    const { notBefore = "", limit } = bead.marks.attempts ?? root.marks.attempts ?? {};
    const ms = Date.parse(notBefore) - now;
    if (!(ms > 0)) return `${key} is queued`;
    return `${key} is tried again in ${formatDuration(ms)}${limit ? `, when the limit of ${limit.agent} resets` : ""}`;
  };
  return someOf(work.map(one), 3);
}

export interface Blockage {
  reason: BlockedReason;
  detail: string;
  hint: string;
}

/** Why an unfinished molecule offers nothing. */
export function whyBlocked(molecule: Molecule): Blockage {
  const { id, root, steps, missing, now } = molecule;
  const look = `convoy status ${id}`;
  const { cancelled } = root.marks;
  if (cancelled) {
    return { reason: "cancelled", detail: `cancelled by ${cancelled.by}: ${excerpt(cancelled.reason)}`, hint: look };
  }
  if (missing.length > 0 || steps.length === 0) {
    const detail = missing.length > 0 ? `missing from the store: ${someOf(missing)}` : "it has no steps";
    return { reason: "incomplete", detail, hint: `convoy cancel ${id} --reason "steps are missing"` };
  }

  const wait = `convoy wait ${id} --until ready`;
  const claims = steps.flatMap(({ key, claim }) =>
    claim ? `${key} (${claim.holder}, ${formatDuration(now - Date.parse(claim.since))})` : [],
  );
  if (claims.length > 0) return { reason: "working", detail: `in progress: ${someOf(claims)}`, hint: wait };

  const waits = steps.flatMap(({ key, waitingFor }) => (waitingFor ? `${key} waits for ${waitingFor}` : []));
  if (waits.length > 0) return { reason: "waiting", detail: someOf(waits, 3), hint: wait };

  const failed = failures(molecule);
  if (failed) return failed;

  const open = steps.filter((step) => step.state === "blocked");
  const [cycle = open] = dependencyOrder(open, (step) =>
    prerequisites(molecule, step).filter(({ state }) => state === "blocked"),
  ).cycles;
  return {
    reason: "cycle",
    detail: `these wait for each other: ${cycle
      .slice(0, 20)
      .map(({ key }) => key)
      .join(" → ")}`,
    hint: look,
  };
}

export function failures({ id, index }: Molecule): Blockage | undefined {
  const failed = index.all("failed");
  if (!failed[0]) return undefined;
  const reasons = failed.map(
    ({ key, bead }) => `${key} (${excerpt(bead.marks.failure?.reason ?? "set to blocked in bd", 60)})`,
  );
  const target = failed.every((step) => step.kind === "human") ? failed[0].id : id;
  return { reason: "failed", detail: `failed: ${someOf(reasons, 3)}`, hint: `convoy retry ${target}` };
}
