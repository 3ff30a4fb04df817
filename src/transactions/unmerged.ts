import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { isClosed, isUnmerged } from "../core/model/bead.ts";
import { type CurrentMolecule, isComplete, type Molecule } from "../core/model/molecule.ts";
import { update } from "../core/model/write.ts";
import { branchOf, isIsolated } from "../core/policy/checks.ts";
import { isOfOneConvoy } from "../core/text/errors.ts";
import { convoysOnBranches, mergedInto, type Unmerged, unmergedWork } from "../git/landing/unmerged.ts";
import { Repository } from "../git/repository.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { errnoOf, readJson, replaceFile } from "../system/files.ts";
import type { Workspace } from "../system/workspace.ts";
import type { Context, Surroundings } from "./context.ts";
import { look, lookAtAll } from "./look.ts";
import { change } from "./transaction.ts";

// Finished convoys are found by their branches, so that the cost does not grow with those that were merged long ago.

/** By convoy: its branch as it was found merged, and the commit of the ref that had it. This only saves reads. */
const knownSchema = z.record(z.string(), z.object({ seen: z.string(), ref: z.string(), at: z.string() }));
type Known = z.infer<typeof knownSchema>;

export interface UnmergedConvoy {
  molecule: CurrentMolecule;
  unmerged: Unmerged;
}

/** The finished convoys whose work has not reached its base, in the order of their ends. `skip` names those that are known to be open. */
export async function unmergedConvoys(context: Context, skip: string[] = []): Promise<UnmergedConvoy[]> {
  const { workspace, env, store } = context;
  if (!workspace.gitTop || !store.exists()) return [];
  const repository = new Repository(workspace, env);
  const path = join(stateFolder(workspace.root), "merged.json");
  const candidates = await convoysOnBranches(repository);
  // An issue is open in bd until a look finds it merged, and by then its branch may be gone.
  const issues = new Map((await lookAtAll(context, "unmerged")).molecules.map((molecule) => [molecule.id, molecule]));
  for (const mol of issues.keys()) if (!candidates.has(mol)) candidates.set(mol, "");
  const before = readJson(path, knownSchema) ?? {};
  const known = await stillTrue(repository, before, candidates);
  const found: UnmergedConvoy[] = [];
  for (const [mol, seen] of candidates) {
    const molecule =
      issues.get(mol) ?? (known[mol] || skip.includes(mol) ? undefined : await readIfThere(context, mol));
    if (!molecule) continue;
    const unmerged = await unmergedWork(repository, molecule);
    if (unmerged) found.push({ molecule, unmerged });
    else if (isUnmerged(molecule.root)) await closeIfMerged(context, repository, molecule);
    else if (isClosed(molecule.root)) Object.assign(known, await proofOf(repository, molecule, seen));
  }
  if (!context.isDryRun && !isDeepStrictEqual(before, known)) remember(workspace, path, known);
  const end = ({ molecule: { root } }: UnmergedConvoy): number => Date.parse(root.closedAt ?? root.updatedAt);
  return found.sort((a, b) => end(a) - end(b));
}

/** Only a trial merge shows a squash that was edited, or one onto a base that had changed the same files. */
async function closeIfMerged(context: Context, repository: Repository, molecule: Molecule): Promise<void> {
  const { finished } = molecule.root.marks;
  const tip = isComplete(molecule) && (await repository.tip(branchOf(molecule) ?? ""));
  if (!finished || !tip || context.isDryRun || !(await mergedInto(repository, molecule, tip))) return;
  await change(context, { mol: molecule.id }, ({ root }) => ({
    writes: isDeepStrictEqual(root.marks.finished, finished)
      ? [update(root, { marks: { finished: { ...finished, isMerged: true } } })]
      : [],
  }));
}

async function readIfThere(context: Context, mol: string): Promise<CurrentMolecule | undefined> {
  try {
    return (await look(context, { mol })).molecule;
  } catch (error) {
    if (!isOfOneConvoy(error)) throw error;
    if (error.code !== "not_found") context.warn(error.message);
    return undefined;
  }
}

async function proofOf(repository: Repository, molecule: Molecule, seen: string): Promise<Known> {
  const tip = await repository.tip(branchOf(molecule) ?? "");
  // A convoy that was cancelled, or merged on GitHub, stays so wherever its base moves.
  const isForGood =
    molecule.root.marks.cancelled ?? molecule.steps.find(({ bead }) => bead.marks.merged && bead.frozen.role);
  if (isForGood) return { [molecule.id]: { seen, ref: "", at: "" } };
  const ref = tip && (await mergedInto(repository, molecule, tip));
  const at = ref && (await repository.git.commitOf(ref));
  return ref && at ? { [molecule.id]: { seen, ref, at } } : {};
}

/** A merge can be undone by a reset, and a branch can get more commits. */
async function stillTrue({ git }: Repository, known: Known, candidates: Map<string, string>): Promise<Known> {
  const same = Object.entries(known).filter(([mol, { seen }]) => candidates.get(mol) === seen);
  const undone = new Set<string>();
  for (const ref of new Set(same.flatMap(([, each]) => each.ref || []))) {
    const commits = same.flatMap(([, each]) => (each.ref === ref ? each.at : []));
    const { code, stdout } = await git.attempt(["rev-list", "--stdin"], {
      input: `${[...commits, `^${ref}`].join("\n")}\n`,
    });
    for (const commit of code === 0 ? stdout.split("\n") : commits) undone.add(commit);
  }
  return Object.fromEntries(same.filter(([, { at }]) => at === "" || !undone.has(at)));
}

function remember({ root }: Workspace, path: string, known: Known): void {
  try {
    makeStateFolder(stateFolder(root));
    replaceFile(path, JSON.stringify(known), { sync: false });
  } catch (error) {
    // A reader that may not write still gets its answer.
    if (!errnoOf(error)) throw error;
  }
}

/** The unmerged work of one convoy that has already been read. */
export async function unmergedOf({ workspace, env }: Surroundings, molecule: Molecule): Promise<Unmerged | undefined> {
  return isIsolated(molecule) ? unmergedWork(new Repository(workspace, env), molecule) : undefined;
}
