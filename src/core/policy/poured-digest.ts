import type { Molecule } from "../model/molecule.ts";
import { inKeyOrder } from "../settings/schemas.ts";
import { digest } from "../text/digest.ts";

/** A digest of all that a formula decides: each step's text, edges and settings, and the convoy's own settings. */
export function pouredDigest(molecule: Molecule): string {
  const poured = molecule.steps.filter(({ bead }) => bead.frozen.order !== undefined);
  const keys = new Map(poured.map(({ id, key }) => [id, key]));
  const steps = poured.map(({ key, bead: { title, description, notes, edges, frozen, await: awaited } }) => [
    [key, title, description.trim(), notes.trim(), frozen.human, awaited, frozen.settings],
    edges.flatMap(({ to, type }) => (keys.has(to) ? `${type} ${keys.get(to)}` : [])).sort(),
  ]);
  const { description, frozen } = molecule.root;
  return digest(JSON.stringify([description.trim(), frozen.settings, steps], inKeyOrder));
}
