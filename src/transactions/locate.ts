import { type Bead, isWellFormedId, parentOf, rootInId, type Snapshot } from "../core/model/bead.ts";
import { claimOn, holderIn, isFulfilled, oustedFrom } from "../core/model/step.ts";
import { endsWithReport } from "../core/policy/handoffs.ts";
import { ConvoyError, isOfOneConvoy, usageError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { didYouMean, someOf } from "../core/text/wording.ts";
import type { RootEntry, StoreReader } from "../store/port.ts";
import { type Context, strandedNote } from "./context.ts";

/** The convoy and step that a command names. An empty target means the only open convoy. */
export interface Target {
  mol?: string;
  /** An id or a key. */
  step?: string;
  /** Set if the command reports on the step, with the result if it has one. */
  report?: { result?: string };
  /** Set if an answer about a finished convoy would hide an epic that is open. */
  mindsEpics?: boolean;
}

export type StepTarget = Target & { step: string };

export interface Located {
  snapshot: Snapshot;
  /** Nothing was named or open, so this is the newest finished convoy. */
  fallback: boolean;
}

export async function locate(context: Context, reader: StoreReader, target: Target, depth?: "quick"): Promise<Located> {
  const { mol, step } = target;
  if (mol?.trim() === "" || step?.trim() === "") {
    throw usageError("The id is empty. Is a shell variable unset?", command("list"));
  }
  const has = ({ root, steps }: Snapshot): boolean =>
    root.id === step || steps.some(({ id, frozen }) => id === step || frozen.key === step);
  const read = async (id: string): Promise<Snapshot | undefined> => {
    const snapshot = await reader.read(id, depth);
    return snapshot?.partial && step !== undefined && !has(snapshot) ? reader.read(id) : snapshot;
  };
  const found = async (id: string, fallback = false): Promise<Located> => {
    const snapshot = await read(id);
    if (!snapshot) throw await unknownConvoy(context, reader, id);
    requireConvoy(snapshot);
    return { snapshot, fallback };
  };

  if (mol !== undefined) return found(mol);
  const named = step === undefined ? undefined : rootInId(step);
  const guess = named === undefined ? undefined : await read(named);
  if (guess && has(guess)) return { snapshot: guess, fallback: false };

  let open = await reader.roots("poured");
  if (open.length === 0) open = await reader.roots("unfinished");
  const only = open.length === 1 && open[0] && named === undefined ? await found(open[0].id) : undefined;
  if (only && (step === undefined || has(only.snapshot))) {
    const claimed = await convoyOfClaim(context, reader, only.snapshot, target);
    return claimed ? { snapshot: claimed, fallback: false } : only;
  }

  const above = step !== undefined && isWellFormedId(step) ? await reader.rootOf(step) : undefined;
  if (above !== undefined) return found(above);
  // From here on the step is a key, or a mistake that the convoy's own steps can explain.
  if (named !== undefined) return found(named);
  if (only) return only;
  if (open.length > 1) throw ambiguous(open);
  const epics = (target.mindsEpics && (await reader.epics?.())) || [];
  if (epics[0]) {
    const message = `No convoy is under way, and ${epics.length === 1 ? "this epic is" : "these epics are"} open: ${someOf(epics.map(({ id }) => id))}.`;
    throw new ConvoyError(
      "ambiguous",
      message,
      advice`${command("next", epics[0].id)}, or for any ready issue: ${command("next", "--ready")}`,
    );
  }
  return found(await newestFinished(context, reader), true);
}

const MOST_FINISHED_READ = 5;
const closedAt = ({ closedAt, createdAt }: RootEntry): number => Date.parse(closedAt ?? createdAt);
const newestLast = (roots: RootEntry[]): RootEntry[] => roots.sort((a, b) => closedAt(a) - closedAt(b));

/** A key can outlive its convoy. A report by key goes to the finished convoy in which its sender had claimed that step. */
async function convoyOfClaim(
  { caller }: Context,
  reader: StoreReader,
  open: Snapshot,
  { step: key, report }: Target,
): Promise<Snapshot | undefined> {
  const keyed = ({ steps }: Snapshot): Bead | undefined => steps.find(({ frozen }) => frozen.key === key);
  const present = report && keyed(open);
  if (!present || claimOn(present) || present.await) return undefined;
  const finished = newestLast(await reader.roots("all")).filter(({ id }) => id !== open.root.id);
  for (const { id } of finished.slice(-MOST_FINISHED_READ).reverse()) {
    const snapshot = await reader
      .read(id, "quick")
      .catch((error: unknown) => (isOfOneConvoy(error) ? undefined : Promise.reject(error)));
    const bead = snapshot && keyed(snapshot);
    if (!bead) continue;
    const wasHolder = holderIn(bead.assignee) === caller.holder && bead.marks.claim !== undefined;
    const isRepeat = report.result !== undefined && endsWithReport(bead.closeReason, report.result);
    if (oustedFrom(bead).includes(caller.holder) || (wasHolder && (isRepeat || !isFulfilled(bead)))) return snapshot;
  }
  return undefined;
}

/** Any issue counts as a convoy, except one that is a step of another. */
function requireConvoy({ root }: Snapshot): void {
  const made = root.frozen.key === undefined ? undefined : (rootInId(root.id) ?? parentOf(root));
  const outer = made ?? (root.tracking?.mol === root.id ? undefined : root.tracking?.mol);
  if (outer) throw usageError(`${root.id} is a step of ${outer}, not a convoy.`, command("show", root.id));
}

function ambiguous(open: RootEntry[]): ConvoyError {
  const ids = open.map(({ id }) => id);
  return new ConvoyError(
    "ambiguous",
    `${ids.length} convoys are open: ${someOf(ids, 20)}.`,
    advice`${command("list")} shows each, with who holds what. Then name one with --mol ID.`,
  );
}

async function newestFinished(context: Context, reader: StoreReader): Promise<string> {
  const stranded = strandedNote(context);
  if (stranded) throw new ConvoyError("not_found", `No convoy is open here. ${stranded}`, command("migrate"));
  const newest = newestLast(await reader.roots("all")).at(-1);
  if (newest) return newest.id;
  throw new ConvoyError("not_found", `There is no convoy in ${context.workspace.root} yet.`, command("pour", "tour"));
}

async function unknownConvoy(context: Context, reader: StoreReader, id: string): Promise<ConvoyError> {
  if (context.stranded.includes(id)) {
    return new ConvoyError(
      "not_found",
      `${id} was poured into the local store, and is not in beads yet.`,
      command("migrate"),
    );
  }
  const ids = (await reader.roots("all")).map((root) => root.id);
  const whole = ids.filter((known) => known.includes(id));
  const advice = whole.length === 1 ? ` Did you mean "${whole[0]}"?` : didYouMean(id, ids.reverse());
  return new ConvoyError(
    "not_found",
    `There is no convoy "${id}" in the ${context.store.name} store.${advice}`,
    command("list", "--all"),
  );
}
