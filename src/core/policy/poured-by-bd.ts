import { type Bead, isMoleculeRoot, isPouredByConvoy } from "../model/bead.ts";
import type { Molecule } from "../model/molecule.ts";
import { update, type Write } from "../model/write.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";

export const isPouredByBd = (root: Bead): boolean =>
  isMoleculeRoot(root) && /-(?:mol|wisp)-/.test(root.id) && !isPouredByConvoy(root);

/** What bd's pour may have lost that would hold a step back. Undefined if nothing, or once a person has accepted it. */
export function doubtAbout({ id, root, index }: Molecule): string | undefined {
  const { adopted } = root.marks;
  if (!isPouredByBd(root) || !index.hasUnfinished) return undefined;
  if (adopted)
    return (
      adopted.dropped &&
      `${id} was poured by bd, which dropped the ${adopted.dropped.join(", ")} of ${adopted.formula}. convoy pour keeps them.`
    );
  return `${id} was poured by bd, which forgets type = "human", and its formula was not found. Put that in .beads/formulas, or mark each step that is a person's: bd label add STEP human.`;
}

export function requireNoDoubt(molecule: Molecule): void {
  const doubt = doubtAbout(molecule);
  if (doubt)
    throw new ConvoyError(
      "not_trusted",
      doubt,
      advice`To go on with it as it then is, a person runs: ${command("trust", molecule.id)}`,
    );
}

export function acceptAsItIs(molecule: Molecule): Write[] {
  const { formula = "", keys = [] } = molecule.root.marks.adopted ?? {};
  return doubtAbout(molecule) ? [update(molecule.root, { marks: { adopted: { formula, keys } } })] : [];
}
