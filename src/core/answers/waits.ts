import { type Molecule, prerequisites } from "../model/molecule.ts";
import { readySince } from "../model/readiness.ts";
import type { Marks } from "../model/records.ts";
import { endingOf, isFinished, type Step } from "../model/step.ts";
import { isoTime, latestMeaning } from "../text/duration.ts";

export type Wait = NonNullable<Marks["waits"]>[number];

const MOST_WAITS = 20;

/** The wait of a gate that is ready or closed, taking it to end at `now` if it is ready. */
function latestWait(molecule: Molecule, gate: Step, now: string, how: string): Wait | undefined {
  const ended = endingOf(gate.bead);
  const to = isFinished(gate) ? (ended?.at ?? gate.bead.closedAt) : gate.state === "ready" ? now : undefined;
  if (gate.kind !== "human" || !to) return undefined;
  const from = isoTime(Math.min(readySince(molecule, gate), latestMeaning(to)));
  return { from, to, how: isFinished(gate) ? `${ended?.how ?? "approved"} by ${ended?.by ?? "bd"}` : how };
}

/** The mark that keeps a gate's present wait, which a rejection or a rework is about to erase. */
export function keptWaits(molecule: Molecule, gate: Step, now: string, how: string): Pick<Marks, "waits"> | undefined {
  const wait = latestWait(molecule, gate, now, how);
  return wait && { waits: [...(gate.bead.marks.waits ?? []), wait].slice(-MOST_WAITS) };
}

/** Every wait of a gate. `to` is absent from one that lasts. */
export function waitsOf(molecule: Molecule, gate: Step): (Omit<Wait, "to"> & { to?: string })[] {
  const { cancelled } = molecule.root.marks;
  const earlier = gate.bead.marks.waits ?? [];
  const wasWaiting = cancelled && gate.state === "cancelled" && prerequisites(molecule, gate).every(isFinished);
  const latest = wasWaiting
    ? latestWait(molecule, { ...gate, state: "ready" }, cancelled.at, `cancelled by ${cancelled.by}`)
    : latestWait(molecule, gate, isoTime(molecule.now), "waiting");
  if (!latest || (wasWaiting && gate.bead.marks.failure && !gate.bead.marks.restarted)) return earlier;
  return [...earlier, gate.state === "ready" ? { ...latest, to: undefined } : latest];
}
