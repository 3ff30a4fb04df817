import { unpouredMolecule } from "../../core/answers/preview.ts";
import { buildMolecule } from "../../core/model/build.ts";
import type { GitFacts } from "../../core/model/caller.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Plan } from "../../core/model/plan.ts";
import { branchName, switchTo } from "../../core/policy/checkout.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { FINAL_KEY, pouredDigest } from "../../core/policy/freezing.ts";
import { ConvoyError, isOfOneConvoy } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { gitFactsIn } from "../../git/facts.ts";
import type { StoreReader } from "../../store/port.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";

/** The open convoy that running this formula again resumes. One that is no longer the same work stops the run. */
export async function convoyToResume(context: Context, plan: Plan): Promise<Molecule | undefined> {
  const mol = await context.store.reading((reader) => openConvoyOf(reader, plan));
  if (!mol) return undefined;
  const { molecule } = await look(context, { mol });
  const change = whatChanged(molecule, plan, gitFactsIn(context.workspace, context.env));
  if (!change) return molecule;
  throw new ConvoyError(
    "ambiguous",
    `${mol} is open, from the same formula and variables, but ${change.what}. Nothing was started.`,
    advice`To go on with it as it is: ${change.back ? `${change.back} && ` : ""}${command("run", mol)}. To start afresh, add --new.`,
  );
}

function whatChanged(molecule: Molecule, plan: Plan, git: GitFacts): { what: string; back?: string } | undefined {
  if (digestOf(molecule) !== pouredDigest(unpouredMolecule(plan)))
    return { what: "this would pour other steps, checks or settings" };
  const [begun, here] = [molecule.root.marks.checkout, git.checkout()];
  const hasOwnBase = isIsolated(molecule) && molecule.root.frozen.settings?.base !== undefined;
  if (!here || begun?.host !== here.host || hasOwnBase) return undefined;
  if (begun.branch !== here.branch) {
    const what = `it was begun on ${branchName(begun)}, and this checkout is on ${branchName(here)}`;
    return { what, back: isIsolated(molecule) ? undefined : switchTo(begun) };
  }
  const hasMoved = begun.commit !== undefined && begun.commit !== git.commitOf("HEAD");
  return hasMoved ? { what: `${branchName(here)} has other commits than those that it has read` } : undefined;
}

/** A convoy from a release that stored no digest is taken as it now stands. */
const digestOf = (molecule: Molecule): string => molecule.root.frozen.digest ?? pouredDigest(molecule);

/** Two formulas may share a name, so a matching convoy must also share a step with the plan. An exact match wins. */
export async function openConvoyOf(reader: StoreReader, plan: Plan): Promise<string | undefined> {
  const sorted = (vars: Record<string, string> = {}): string => JSON.stringify(Object.entries(vars).sort());
  const titles = new Map(plan.steps.flatMap(({ key, title }) => (key === FINAL_KEY ? [] : [[key, title]])));
  let related: string | undefined;
  for (const { id } of (await reader.roots("poured")).reverse()) {
    const snapshot = await reader
      .read(id, "quick")
      .catch((error: unknown) => (isOfOneConvoy(error) ? undefined : Promise.reject(error)));
    if (!snapshot) continue;
    const { frozen, marks } = snapshot.root;
    if (frozen.formula !== plan.formula || sorted(frozen.vars) !== sorted(plan.vars) || marks.cancelled) continue;
    if (digestOf(buildMolecule(snapshot, 0)) === pouredDigest(unpouredMolecule(plan))) return id;
    if (snapshot.steps.some((bead) => titles.get(bead.frozen.key ?? "") === bead.title)) related ??= id;
  }
  return related;
}
