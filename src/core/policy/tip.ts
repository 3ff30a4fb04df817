import type { GitFacts } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Step } from "../model/step.ts";
import { branchOf, isIsolated, remoteOf } from "./checks.ts";

/** Whether the convoy's branch may have moved on another host. */
export const mayLag = (molecule: Molecule, git: GitFacts): boolean =>
  isIsolated(molecule) &&
  (remoteOf(molecule) !== undefined ||
    (molecule.root.marks.run?.process ?? git.checkout())?.host !== git.checkout()?.host);

/** The newest commit of a convoy's work. Undefined where this repository does not have it. */
export function tipOf(molecule: Molecule, git: GitFacts): string | undefined {
  const { marks, frozen } = molecule.root;
  const [branch, here] = [branchOf(molecule), git.checkout()];
  if (!here) return undefined;
  const isHome = marks.checkout?.host === here.host;
  const inCheckout = (): string | undefined =>
    isHome && marks.checkout?.path === here.path ? git.commitOf("HEAD") : undefined;
  if (!branch) return (isHome && git.commitOf(`refs/heads/${marks.checkout?.branch}`)) || inCheckout();
  const tip = git.commitOf(`refs/heads/${branch}`);
  if (tip && !mayLag(molecule, git)) return tip;
  const newest = landedCommits(molecule).at(-1);
  if (newest) return tip && git.contains(tip, newest) ? tip : undefined;
  // The branch is made by the first step, from its base.
  return tip ?? (frozen.settings?.base && isHome ? git.commitOf(frozen.settings.base) : inCheckout());
}

/** Oldest first. */
export function landedCommits({ steps }: Molecule): string[] {
  const closedAt = ({ bead }: Step): number => Date.parse(bead.closedAt ?? bead.updatedAt);
  return steps.toSorted((a, b) => closedAt(a) - closedAt(b)).flatMap(({ bead }) => bead.marks.landed?.commit ?? []);
}
