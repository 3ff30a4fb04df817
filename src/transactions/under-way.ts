import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Molecule } from "../core/model/molecule.ts";
import type { Marks } from "../core/model/records.ts";
import type { Step } from "../core/model/step.ts";
import type { Write } from "../core/model/write.ts";
import { withPendingWrites } from "../core/pending/pending-writes.ts";
import { isOfRun, type Occupant, occupantsOf, USES, useOf } from "../core/policy/checkout.ts";
import { isIsolated } from "../core/policy/checks.ts";
import { isHeldByRun } from "../core/policy/supervision.ts";
import { isOfOneConvoy } from "../core/text/errors.ts";
import type { Store, StoreReader } from "../store/port.ts";
import { errnoOf, namesIn, readIfPresent } from "../system/files.ts";
import { type Context, factsIn } from "./context.ts";

// A file for each convoy that has a step under way here, so that a claim need not read every other convoy to learn
// who uses its checkout. It is only an index: the convoys that it names are read, and the store decides.

const folderOf = (store: Store): string => join(dirname(store.lockFolder), "under-way");
const UNPROVEN = "unproven";

export const convoysUnderWay = (store: Store): string[] => namesIn(folderOf(store));

/** Call this under the store's lock, once `molecule` is known to be what the store holds. */
export function noteUnderWay(store: Store, molecule: Molecule): void {
  try {
    note(store, molecule, []);
  } catch (error) {
    // The change itself is stored, and a note that says too much costs only a read.
    if (!errnoOf(error)) throw error;
  }
}

/** A claim is noted before it is stored, so that no crash or full disk hides it from other convoys. */
export function noteClaims({ store, caller }: Context, molecule: Molecule, writes: Write[]): void {
  const words = writes.flatMap((write) => {
    if (write.op !== "update" || write.status !== "in_progress") return [];
    const step = molecule.index.get(write.id);
    const isUnproven = mayCloseInBd(store, write.marks, isOfRun(caller));
    return (step && useOf(molecule, step, isOfRun(caller))) ?? (isUnproven ? UNPROVEN : []);
  });
  if (words.length > 0) note(store, molecule, words);
}

/** bd closes a root with its last step, so only the note leads to a step that has yet to be verified. */
const mayCloseInBd = (store: Store, marks: Marks | undefined, isByRun: boolean): boolean =>
  store.name === "beads" && marks?.unproven === true && !isByRun;

function note(store: Store, molecule: Molecule, more: string[]): void {
  const path = join(folderOf(store), molecule.id);
  const isUnproven = [...molecule.index.all("held"), ...molecule.index.all("failed")].some((step) =>
    mayCloseInBd(store, step.bead.marks, isHeldByRun(molecule, step)),
  );
  const found = new Set([...occupantsOf(molecule).map(({ use }) => use), ...(isUnproven ? [UNPROVEN] : []), ...more]);
  const words = [...found].sort().join(" ");
  if (words === "") rmSync(path, { force: true });
  else if (words !== readIfPresent(path)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, words);
  }
}

/** The steps of other convoys that would keep one of these steps out of the caller's checkout. */
export async function occupantsElsewhere(
  context: Context,
  molecule: Molecule,
  reader?: StoreReader,
  steps?: Step[],
): Promise<Occupant[]> {
  const { store, caller } = context;
  const others = isIsolated(molecule) ? [] : convoysUnderWay(store).filter((id) => id !== molecule.id);
  if (others.length === 0) return [];
  const wanted = new Set((steps ?? molecule.index.all("work")).map((step) => useOf(molecule, step, isOfRun(caller))));
  const mayClash = (id: string): boolean => {
    const words = readIfPresent(join(folderOf(store), id));
    // An empty note was cut short, and may stand for any use.
    const uses = USES.filter((use) => words === "" || words?.includes(use));
    return uses.some((use) => [...wanted].some((own) => own && own !== use));
  };
  return occupantsIn(context, others.filter(mayClash), caller.checkout, reader);
}

export async function occupantsIn(
  context: Context,
  mols: string[],
  checkout: string | undefined,
  reader?: StoreReader,
): Promise<Occupant[]> {
  const read = async (from: StoreReader): Promise<Occupant[]> => {
    const found: Occupant[] = [];
    for (const id of mols) {
      const snapshot = await from
        .read(id, "quick")
        .catch((error: unknown) => (isOfOneConvoy(error) ? undefined : Promise.reject(error)));
      if (snapshot) found.push(...occupantsOf(withPendingWrites(snapshot, factsIn(context)()), checkout));
    }
    return found;
  };
  return mols.length === 0 ? [] : reader ? read(reader) : context.store.reading(read);
}
