import { byPeople, issueOf } from "../core/issues/issue.ts";
import type { Bead, Comment, Snapshot } from "../core/model/bead.ts";
import type { CurrentMolecule, Molecule } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import { withPendingWrites } from "../core/pending/pending-writes.ts";
import { runOn } from "../core/policy/supervision.ts";
import { ConvoyError, isOfOneConvoy } from "../core/text/errors.ts";
import type { RootScope, StoreReader } from "../store/port.ts";
import { explainFileError } from "../system/files.ts";
import { type Context, factsIn } from "./context.ts";
import { type Located, locate, type Target } from "./locate.ts";
import { recognitionFor, transact } from "./transaction.ts";
import { convoysUnderWay } from "./under-way.ts";

export interface Sight {
  molecule: CurrentMolecule;
  fallback: boolean;
}

/** Reads a convoy. A change that was cut short is finished on the way, where the store can be written. */
export async function look(context: Context, target: Target, known?: Located): Promise<Sight> {
  const read = (): Promise<Located> => context.store.reading((reader) => locate(context, reader, target));
  let located = known ?? (await read());
  if (await expireIfDue(context, [located.snapshot.root])) located = await read();
  const molecule = await withPending(context, located.snapshot);
  return { molecule: await storeOverdue(context, molecule), fallback: located.fallback };
}

/** Reads several convoys together, for `look`. One that cannot be read is left out, so that its own look says why. */
export function locateEach(context: Context, mols: string[]): Promise<Map<string, Located>> {
  return context.store.reading(async (reader) => {
    const found = new Map<string, Located>();
    await reader.readAhead?.(mols);
    for (const mol of mols) {
      const located = await locate(context, reader, { mol }).catch((error: unknown) =>
        isOfOneConvoy(error) ? undefined : Promise.reject(error),
      );
      if (located) found.set(mol, located);
    }
    return found;
  });
}

/** Asks the store to expire leases that look due here. The store's own clock decides. True if it was asked. */
async function expireIfDue({ store, caller, isDryRun }: Context, roots: Bead[]): Promise<boolean> {
  const now = Date.now();
  const isDue = (root: Bead): boolean => {
    const run = runOn(root);
    if (!run || root.lease?.run !== run.id || root.lease.expired || run.id === caller.holder) return false;
    return (root.lease.endsAt ?? now) < now;
  };
  if (isDryRun || !roots.some(isDue)) return false;
  try {
    await (await store.leases())?.expire();
    return true;
  } catch (error) {
    // A reader that may not write still gets an answer, in which the run holds its convoy.
    if (explainFileError(error) instanceof ConvoyError) return false;
    throw error;
  }
}

async function withPending(context: Context, snapshot: Snapshot): Promise<CurrentMolecule> {
  return withPendingWrites(snapshot, factsIn(context)(), await recognitionFor(context, snapshot));
}

async function storeOverdue(context: Context, molecule: CurrentMolecule): Promise<CurrentMolecule> {
  if (!molecule.overdue || context.isDryRun) return molecule;
  try {
    return await transact(context, { mol: molecule.id }, async (transaction) => {
      await transaction.catchUp();
      return transaction.molecule;
    });
  } catch (error) {
    // The answer is the same whether or not the pending writes could be stored.
    if (explainFileError(error) instanceof ConvoyError) return molecule;
    throw error;
  }
}

export interface Survey {
  molecules: CurrentMolecule[];
  /** Convoys that could not be read. One of them must not hide the others. */
  unreadable: { mol: string; error: ConvoyError }[];
  /** The user's open epics that no convoy has. */
  epics: Bead[];
}

/** Reads every convoy, oldest first, and writes nothing. */
export async function survey(context: Context, scope: RootScope, wanted = (_id: string) => true): Promise<Survey> {
  const result: Survey = { molecules: [], unreadable: [], epics: [] };
  const visit = async (reader: StoreReader, id: string): Promise<void> => {
    try {
      const snapshot = await reader.read(id);
      if (snapshot) result.molecules.push(await withPending(context, snapshot));
    } catch (error) {
      if (!(error instanceof ConvoyError) || (error.code !== "store_damaged" && error.code !== "newer_format")) {
        throw error;
      }
      result.unreadable.push({ mol: id, error });
    }
  };
  await context.store.reading(async (reader) => {
    const ids = (await reader.roots(scope)).map(({ id }) => id);
    if (scope === "unfinished") result.epics = (await reader.epics?.()) ?? [];
    // bd closes a root with its last step, even one that has yet to be verified.
    const underWay = scope === "unfinished" ? convoysUnderWay(context.store) : [];
    const chosen = [...new Set([...ids, ...underWay])].filter(wanted);
    await reader.readAhead?.(chosen);
    for (const id of chosen) await visit(reader, id);
  });
  return result;
}

/** Like `survey`, but also expires leases and finishes interrupted changes, as `look` does. */
export async function lookAtAll(context: Context, scope: RootScope): Promise<Survey> {
  const first = await survey(context, scope);
  const roots = first.molecules.map(({ root }) => root);
  const { molecules, unreadable } = (await expireIfDue(context, roots)) ? await survey(context, scope) : first;
  const current: CurrentMolecule[] = [];
  for (const molecule of molecules) current.push(await storeOverdue(context, molecule));
  return { molecules: current, unreadable, epics: first.epics };
}

/** What people have said on the issue that a step is about. */
export async function commentsOn({ store }: Context, molecule: Molecule, step: Step | undefined): Promise<Comment[]> {
  const issue = step && issueOf(molecule, step);
  return issue?.commentCount ? byPeople(await store.reading((reader) => reader.comments(molecule.id, issue.id))) : [];
}
