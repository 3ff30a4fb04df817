import { isInline } from "../issues/issue.ts";
import { isClosed, isFiled, isUnmerged } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { dependencyOrder } from "../model/graph.ts";
import { isComplete, type Molecule, prerequisites } from "../model/molecule.ts";
import { cancelText, claimOn, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { checkReason } from "../text/limits.ts";
import { giveBack } from "./claim.ts";

/** What `bd close` writes on a root when it closes the last open step. */
const BD_AUTO_CLOSE_REASON = "all steps complete";

/** One mark on the root cancels the convoy. Closing its steps only tells bd's users. */
export function cancel(molecule: Molecule, caller: Caller, reason: string): Write[] {
  checkReason(reason);
  const { id, root, now } = molecule;
  if (root.marks.cancelled) return [];
  if (isComplete(molecule) && !isUnmerged(root)) {
    throw new ConvoyError("already_closed", `${id} is already complete.`, command("status", id));
  }
  return [update(root, { marks: { cancelled: { reason, by: caller.holder, at: isoTime(now) } } })];
}

export function finishCancelling(molecule: Molecule): Write[] {
  const { root, steps } = molecule;
  if (!root.marks.cancelled) return [];
  const reason = cancelText(root.marks.cancelled.reason);
  // The last step closes first, because bd takes any close as a success and would release the steps behind a gate.
  const open = dependencyOrder(steps, (step) => prerequisites(molecule, step)).order.filter(
    ({ bead }) => !isClosed(bead),
  );
  // The user's own issues are not done, so they go back to the backlog.
  const stays = ({ bead }: Step): boolean => isFiled(root) && (isFiled(bead) || isInline(root, bead));
  const isTaken = ({ bead }: Step): unknown =>
    claimOn(bead)?.token ?? (bead.status === "blocked" && bead.marks.failure);
  const ids = open.flatMap((step) => (stays(step) ? [] : step.id)).reverse();
  const writes: Write[] = open.filter((step) => stays(step) && isTaken(step)).map((step) => giveBack(molecule, step));
  if (ids.length > 0) writes.push({ op: "closeAll", ids, reason });
  // bd keeps the first close reason, so a root that bd closed as complete must be reopened to change it.
  const readsComplete = !isFiled(root) && isClosed(root) && root.closeReason === BD_AUTO_CLOSE_REASON;
  if (readsComplete) writes.push(update(root, { status: "open" }));
  if (readsComplete || !isClosed(root)) writes.push(update(root, { status: "closed", closeReason: reason }));
  return writes;
}
