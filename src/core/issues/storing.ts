import {
  type Bead,
  type Comment,
  isAdopted,
  isClosed,
  isFiled,
  isUnmerged,
  type Snapshot,
  workId,
} from "../model/bead.ts";
import { FORMAT, type Tracking } from "../model/records.ts";
import { claimOn, endingOf } from "../model/step.ts";
import { applyWrites, EditedSnapshot, type Update, type Write } from "../model/write.ts";
import { runOn } from "../policy/supervision.ts";
import { inKeyOrder, unlessEmpty } from "../text/values.ts";
import { isBlockedByHand, isInline, isOneIssue, UNMERGED_LABEL } from "./issue.ts";
import { type InlineStep, ownerOf } from "./view.ts";

// Turns a write to a convoy into writes to the user's issues in bd. `view.ts` reads those issues back as a convoy.

/** `view` is the convoy before the write. */
export function storedWrites(view: Snapshot, write: Write, at: string): Write[] {
  const stored = view.stored ?? view;
  const { root } = view;
  if (write.op === "closeAll" || write.op === "label") return [write];
  const target = write.op === "create" ? write.bead : new EditedSnapshot(view).get(write.id);
  if (!target) return [write];
  const isOwnStep = isInline(root, target);
  if (write.op === "comment") {
    const comment = isOwnStep ? withStepNamed(write.comment, target.id) : write.comment;
    return [{ ...write, id: isOwnStep ? root.id : write.id, comment }];
  }

  if (write.op === "create" && !isOwnStep) {
    // `finishAdding` links the steps that have no bead.
    const isStored = (id: string): boolean => stored.steps.some((bead) => bead.id === id);
    const edges = write.bead.edges.filter(
      ({ to }) => !view.steps.some((bead) => bead.id === to && isInline(root, bead)),
    );
    const needs = write.bead.edges.flatMap(({ to }) => (edges.some((edge) => edge.to === to) ? [] : to));
    const frozen = { ...write.bead.frozen, needs: unlessEmpty(needs) };
    return [{ ...write, bead: { ...write.bead, edges, frozen }, blocks: write.blocks.filter(isStored) }];
  }
  const before = new EditedSnapshot(stored).get(isOwnStep ? root.id : target.id);
  if (!before || !(isOwnStep || (write.op === "update" && isKeptApart(root, before)))) return [write];
  const after = applyWrites(view, [write], at);
  const leaseMs = write.op === "update" ? write.leaseMs : undefined;
  return writesFor(before, new EditedSnapshot(after).get(before.id) ?? before, after, leaseMs);
}

/** In a molecule, only a step with an assignee to give back needs a record. */
const isKeptApart = (root: Bead, stored: Bead): boolean =>
  isFiled(stored) &&
  (isFiled(root) || stored.tracking !== undefined || (stored.status === "open" && ownerOf(stored) !== ""));

function writesFor(stored: Bead, bead: Bead, view: Snapshot, leaseMs: number | undefined): Write[] {
  const { root } = view;
  const owner = ownerOf(stored);
  const { status, assignee } = shownInBd(bead, view, owner, stored);
  // A formula's steps take the place of the issue's own.
  const isKept = (step: Bead): boolean => isInline(root, step) && !(root.frozen.formula && step.id === workId(root.id));
  const isClosing = status === "closed" && !isClosed(stored);
  const tracking: Tracking = {
    ...{ v: FORMAT, mol: root.id, round: root.tracking?.round ?? 0, owner, wrote: { status, assignee } },
    work: workOf(bead, isClosed(stored) && status === "closed"),
    steps: bead.id === root.id ? view.steps.filter(isKept).map(toInline) : undefined,
  };
  const frozen = bead.id === root.id ? ({ v: FORMAT, ...bead.frozen } as const) : bead.frozen;
  const changed = <T>(was: T, now: T): T | undefined =>
    JSON.stringify(was, inKeyOrder) === JSON.stringify(now, inKeyOrder) ? undefined : now;
  const changes = {
    status: changed(stored.status, status) as Update["status"],
    assignee: leaseMs === undefined ? changed(stored.assignee, assignee) : assignee,
    closeReason: isClosing ? bead.closeReason : undefined,
    marks: changed(stored.marks, bead.marks),
    frozen: changed(stored.frozen, frozen),
    // A close takes a call of its own, and a cut before it must not read as a person's reopening.
    tracking: changed(
      stored.tracking,
      isClosing ? { ...tracking, wrote: { status: stored.status, assignee } } : tracking,
    ),
    leaseMs,
  };
  const hasLabel = stored.labels.includes(UNMERGED_LABEL);
  const wantsLabel = isUnmerged(bead) && status !== "closed";
  const { id } = stored;
  const writes: (Write | false)[] = [
    Object.values(changes).some((value) => value !== undefined) && { op: "update", id, ...changes },
    isClosing && { op: "update", id, tracking: { ...tracking, work: workOf(bead, true) } },
    hasLabel !== wantsLabel && { op: "label", id, label: UNMERGED_LABEL, isRemoved: hasLabel },
  ];
  return writes.filter((write) => write !== false);
}

/** The state of an issue's work, for its `tracking`. The close reason is left out once bd has it, to save room. */
const workOf = ({ status, assignee, closeReason, closedAt }: Bead, isClosedInBd = false): Tracking["work"] => ({
  ...{ status, assignee, closedAt },
  closeReason: isClosedInBd ? "" : closeReason,
});

function toInline(bead: Bead): InlineStep {
  const { id, createdAt, updatedAt, frozen, marks } = bead;
  const { title = "", description = "", await: awaited } = id.endsWith(".work") ? {} : bead;
  const edges = bead.edges.map(({ to, type }) => ({ to, type }));
  return { id, title, description, ...workOf(bead), createdAt, updatedAt, edges, await: awaited, frozen, marks };
}

/** The status and assignee that bd should show. Finished work stays in progress there until it is merged. */
function shownInBd(bead: Bead, { root, steps }: Snapshot, owner: string, stored: Bead): Tracking["wrote"] {
  const as = (status: string): Tracking["wrote"] => ({ status, assignee: owner });
  const held = bead.id === root.id ? steps.find((step) => isInline(root, step) && claimOn(step)) : undefined;
  if (stored.status === "deferred" && !claimOn(held ?? bead)) return as(stored.status);
  if (bead.id === root.id && isBlockedByHand(stored) && isUnmerged(bead)) return as(stored.status);
  if (isClosed(bead)) {
    if (isClosed(stored)) return as(stored.status);
    const isDue = bead.marks.finished?.isMerged ?? endingOf(bead)?.how === "skipped";
    const isOnBranch = isAdopted(root) && root.frozen.settings?.isolation === "worktree" && !isDue;
    if (root.marks.cancelled && (isOnBranch || bead.id === root.id)) return as("open");
    return as(isOnBranch ? "in_progress" : "closed");
  }
  if (bead.id !== root.id)
    return claimOn(bead) ? statusAndAssignee(bead) : as(bead.heldBack ? stored.status : bead.status);
  if (runOn(root) || (claimOn(root) && !isOneIssue(root))) return statusAndAssignee(root);
  if (held) return statusAndAssignee(held);
  const unusual = [steps.find(({ id }) => id === workId(root.id)), root].find(
    (each) => each && !isClosed(each) && each.status !== "open",
  );
  const hasWork = steps.some(
    (step) => step.marks.landed ?? (isOneIssue(root) && step.frozen.order !== undefined && isClosed(step)),
  );
  return as(unusual?.status ?? (hasWork ? "in_progress" : "open"));
}

const statusAndAssignee = ({ status, assignee }: Bead): Tracking["wrote"] => ({ status, assignee });

/** Whether bd has yet to show what follows from an issue's state, after a cut write or a person's change. */
export function isBehind(view: Snapshot, bead: Bead, stored: Bead): boolean {
  if (
    !stored.tracking ||
    stored.tracking.mol !== view.root.id ||
    stored.tracking.round !== (view.root.tracking?.round ?? 0)
  )
    return false;
  const { status, assignee } = shownInBd(bead, view, ownerOf(stored), stored);
  return (
    (status === "closed" && stored.tracking.wrote.status !== "closed") ||
    (assignee !== stored.assignee && stored.assignee === stored.tracking.wrote.assignee) ||
    stored.labels.includes(UNMERGED_LABEL) !== (isUnmerged(bead) && status !== "closed")
  );
}

// A step with no bead keeps its history in its root's comments. Each names its step, unless that is the issue's own
// work.

const endingFor = (step: string): string => `,"step":${JSON.stringify(step)}}`;

const withStepNamed = (comment: Comment, step: string): Comment =>
  step.endsWith(".work") ? comment : { ...comment, text: comment.text.slice(0, -1) + endingFor(step) };

export function commentsOfInline(step: string, comments: Comment[]): Comment[] {
  return comments.filter(({ text }) =>
    step.endsWith(".work") ? !/^convoy: .*,"step":"[^"]+"\}$/.test(text) : text.endsWith(endingFor(step)),
  );
}
