import { isClosed, isFiled } from "../model/bead.ts";
import type { GitFacts, WorkspaceFacts } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Checkout } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { isMergedIn } from "../policy/approvals.ts";
import { checkoutId, startingCheckout } from "../policy/checkout.ts";
import { isIsolated } from "../policy/checks.ts";

/** Keeps the root's record of its checkout: until the first step begins, and then as its own steps change branch, or it is merged. */
export function followCheckout(molecule: Molecule, { git, reporting }: WorkspaceFacts): Write[] {
  const { root, steps, index } = molecule;
  const known = root.marks.checkout;
  // With worktrees, the record is of the pour, and names the base.
  const here = isClosed(root) || root.marks.cancelled || (known && isIsolated(molecule)) ? undefined : git.checkout();
  // An issue's record of its checkout begins with its adoption.
  if (!here || (!known && isFiled(root))) return [];
  const hasBegun = steps.some(({ bead }) => bead.marks.claim ?? isClosed(bead));
  const checkout = hasBegun ? here : startingCheckout(molecule, git);
  const isSame = known?.host === here.host && known.path === here.path && known.branch === here.branch;
  if (isSame && (hasBegun || known.commit === checkout?.commit)) return [];
  const isOnMerge = (step: Step): boolean =>
    known?.host === here.host && step.bead.marks.shown?.base === here.branch && isMergedIn(step, "HEAD", git);
  if (known && hasBegun && !steps.some(isOnMerge)) {
    const isAtWork =
      reporting !== undefined || index.all("held").some(({ claim }) => claim?.record?.checkout === checkoutId(here));
    if (!isAtWork || !holdsWorkOf(known, here, git)) return [];
  }
  return [update(root, { marks: { checkout } })];
}

/** A step may move to a branch that has all of the old one, as a new branch does, or one that it was merged into. */
function holdsWorkOf(known: Checkout, here: Checkout, git: GitFacts): boolean {
  if (known.host !== here.host || known.branch === here.branch) return true;
  if (known.commit) return false;
  return known.branch === "HEAD" || git.contains("HEAD", `refs/heads/${known.branch}`) !== false;
}
