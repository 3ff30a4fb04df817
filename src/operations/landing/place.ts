import { isLanding } from "../../core/landing/request.ts";
import { rootInId } from "../../core/model/bead.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { outsideNeeds } from "../../core/model/readiness.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { baseOf, landingBranch } from "../../core/policy/tip.ts";
import { isOfOneConvoy } from "../../core/text/errors.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { convoysUnder, stepCommits } from "../../git/landing/merged.ts";
import { headRef, Repository } from "../../git/repository.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import { unmergedOf } from "../../transactions/unmerged.ts";

/** The branch to land on, and the unmerged convoys that this one was built on or waited for. `under` has any other with commits on its branch. */
export async function placeOf(
  context: Context,
  molecule: Molecule,
  asked?: string,
): Promise<{ into: string; after: Molecule[]; under: Molecule[] }> {
  const repository = new Repository(context.workspace, context.env);
  const git = gitFactsIn(context.workspace, context.env);
  const read = async (mol: string): Promise<Molecule[]> =>
    mol === molecule.id
      ? []
      : look(context, { mol }).then(
          (sight) => [sight.molecule],
          (error: unknown) => (isOfOneConvoy(error) ? [] : Promise.reject(error)),
        );

  // A convoy that was poured on another's branch lands where that one does.
  const [start] = molecule.root.frozen.landing?.into
    ? []
    : await stepCommits(repository.git, ["--max-count=20", molecule.root.marks.checkout?.base ?? "HEAD"]);
  const stackedOn = [
    ...(await read(pouredRootOf(baseOf(molecule).replace(/^convoy\//, "")) ?? molecule.id)),
    ...(await read(start?.mol ?? molecule.id)),
  ].find((other) => branchOf(other) === baseOf(molecule));
  const into =
    asked ??
    (stackedOn ? (await placeOf(context, stackedOn)).into : (landingBranch(molecule, git) ?? baseOf(molecule)));

  const range = { from: headRef(into), to: headRef(branchOf(molecule) ?? "") };
  const awaited = outsideNeeds(molecule).flatMap(({ id, tracking }) => tracking?.mol ?? pouredRootOf(id) ?? []);
  const after: Molecule[] = [];
  const [onBranch, under] = [await convoysUnder(repository, molecule.id, range), [] as Molecule[]];
  for (const mol of new Set([...onBranch, ...awaited])) {
    for (const other of await read(mol)) {
      if (isLanding(other) || (await unmergedOf(context, other))) after.push(other);
      else if (onBranch.includes(mol)) under.push(other);
    }
  }
  return { into, after, under };
}

/** The root of the poured convoy that an id names, whether that is the id of a step or of the root itself. */
const pouredRootOf = (id: string): string | undefined => rootInId(`${id}.1`);
