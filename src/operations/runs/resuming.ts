import { unpouredMolecule } from "../../core/answers/preview.ts";
import type { Bead } from "../../core/model/bead.ts";
import { buildMolecule } from "../../core/model/build.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Plan } from "../../core/model/plan.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { FINAL_KEY } from "../../core/policy/freezing.ts";
import { ConvoyError, isOfOneConvoy } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import type { StoreReader } from "../../store/port.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import type { PourRequest } from "../convoys/pour.ts";

/** The open convoy that running this formula again would resume. A difference from the plan is reported. */
export async function convoyToResume(
  context: Context,
  plan: Plan,
  { skip, human, isolation }: Omit<PourRequest, "formula">,
): Promise<Molecule | undefined> {
  const mol = await context.store.reading((reader) => openConvoyOf(reader, plan));
  if (!mol) return undefined;
  const { molecule } = await look(context, { mol });
  const fresh = unpouredMolecule(plan);
  if (workOf(molecule) === workOf(fresh)) return molecule;

  const isOtherShape = shapeOf(molecule) !== shapeOf(fresh);
  const what = isOtherShape ? "steps, gates or isolation" : "instructions or commands";
  const message = `${mol} is open, from the same formula and variables, but has other ${what} than this would pour.`;
  if (isOtherShape && (skip || human?.length || isolation))
    throw new ConvoyError("ambiguous", message, advice`${command("run", mol)}, or add --new`);
  context.warn(`${message} It is resumed as it was poured. --new pours another.`);
  return molecule;
}

/** Two formulas may share a name, so a matching convoy must also share a step with the plan. An exact match wins. */
export async function openConvoyOf(reader: StoreReader, plan: Plan): Promise<string | undefined> {
  const sorted = (vars: Record<string, string> = {}): string => JSON.stringify(Object.entries(vars).sort());
  const titles = new Map(plan.steps.flatMap(({ key, title }) => (key === FINAL_KEY ? [] : [[key, title]])));
  let related: string | undefined;
  for (const { id } of (await reader.roots("open")).reverse()) {
    const snapshot = await reader
      .read(id, "quick")
      .catch((error: unknown) => (isOfOneConvoy(error) ? undefined : Promise.reject(error)));
    if (!snapshot) continue;
    const { frozen, marks } = snapshot.root;
    if (frozen.formula !== plan.formula || sorted(frozen.vars) !== sorted(plan.vars) || marks.cancelled) continue;
    if (workOf(buildMolecule(snapshot, 0)) === workOf(unpouredMolecule(plan))) return id;
    if (snapshot.steps.some((bead) => titles.get(bead.frozen.key ?? "") === bead.title)) related ??= id;
  }
  return related;
}

const pouredBeads = ({ steps }: Molecule): Bead[] =>
  steps.map(({ bead }) => bead).filter(({ frozen }) => !frozen.added);

const shapeOf = (molecule: Molecule): string =>
  JSON.stringify([isIsolated(molecule), pouredBeads(molecule).map(({ frozen }) => [frozen.key, frozen.human])]);

const workOf = (molecule: Molecule): string =>
  JSON.stringify([
    shapeOf(molecule),
    pouredBeads(molecule).map(({ title, description, frozen }) => [
      title,
      description?.trim() ?? "",
      frozen.settings?.run,
    ]),
  ]);
