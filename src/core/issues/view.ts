import {
  type Bead,
  childrenByParent,
  type Edge,
  isAdopted,
  isClosed,
  isFiled,
  isOrdering,
  isUnmerged,
  newBead,
  PARENT_EDGE,
  pouredId,
  type Snapshot,
  workId,
} from "../model/bead.ts";
import { reachable } from "../model/graph.ts";
import { FORMAT, type Tracking } from "../model/records.ts";
import { claimOn, holderIn } from "../model/step.ts";
import { runOn } from "../policy/supervision.ts";
import { ancestorsOf, isBlockedByHand, isOfSession, isOneIssue, trackedBy } from "./issue.ts";

// The user's issues keep the status and assignee that are true of the project. How far convoy has come with each is in
// its `tracking`. This makes a convoy of them, and `storing.ts` is the way back.

export function viewOf(stored: Snapshot): Snapshot {
  const isTracked = ({ tracking }: Bead): boolean => tracking !== undefined;
  if (!isFiled(stored.root) && !stored.steps.some(isTracked) && !stored.outside.some(isTracked)) return stored;
  const own = isFiled(stored.root) ? withOwnRecords(stored.root) : stored.root;
  const round = own.tracking?.round ?? 0;
  const isOfEarlierRound = ({ id, frozen }: Bead): boolean =>
    isFiled(own) && frozen.order !== undefined && !own.marks.added?.includes(pouredId(id));
  const children = stored.steps.filter((bead) => !isOfEarlierRound(bead)).map((bead) => asStep(bead, own.id, round));
  const outside = stored.outside.map(asOutside);
  if (!isFiled(own)) return { ...stored, steps: children, outside, stored };

  const inline = own.tracking?.steps ?? (isLoose(own, children) ? [untouchedWork(own)] : []);
  const root = asRoot({ ...own, tracking: { ...trackingOf(own, own.id, round), steps: inline } }, outside);
  return { ...stored, root, steps: [...inline.map((step) => asInline(step, own, root)), ...children], outside, stored };
}

/** An issue's `tracking`. If convoy has not written to the issue, one is made from what bd shows. */
function trackingOf(bead: Bead, mol: string, round: number): Tracking {
  const { status, assignee, closeReason, closedAt, tracking } = bead;
  const owner = ownerOf(bead);
  const work = { status, assignee, closeReason, closedAt };
  return tracking ? { ...tracking, owner } : { v: FORMAT, mol, round, owner, wrote: { status, assignee }, work };
}

/** The assignee that an issue has apart from any claim of convoy's. */
export function ownerOf({ assignee, tracking, marks: { run } }: Bead): string {
  if (assignee === tracking?.wrote.assignee) return tracking.owner;
  if (assignee === run?.id) return run.was?.assignee ?? "";
  return holderIn(assignee) === assignee ? assignee : "";
}

const withoutRecords = (bead: Bead): Bead => ({
  ...bead,
  assignee: ownerOf(bead),
  frozen: {},
  marks: {},
  tracking: undefined,
});

/** An issue starts afresh once it is opened again after its close, or is run again after a cancel. */
function withOwnRecords(root: Bead): Bead {
  const { id, status, tracking, marks } = root;
  if (!tracking) return root;
  const isOver = (tracking.wrote.status === "closed" && !isClosed(root)) || (marks.cancelled && marks.restarted);
  if (tracking.mol === id ? !isOver : status !== "open") return root;
  const fresh = withoutRecords(root);
  return { ...fresh, tracking: trackingOf(fresh, id, tracking.round + 1) };
}

const isLoose = (root: Bead, children: Bead[]): boolean =>
  root.type !== "epic" &&
  trackedBy(root).length === 0 &&
  (isClosed(root)
    ? children.length === 0
    : children.every((child) => isClosed(child) && child.inBd?.status !== "in_progress"));

function untouchedWork({ id, status, assignee, closeReason, closedAt, createdAt, updatedAt }: Bead): InlineStep {
  return {
    ...{ id: workId(id), title: "", description: "", status, assignee, closeReason, closedAt, createdAt, updatedAt },
    edges: [{ to: id, type: PARENT_EDGE }],
    frozen: { v: FORMAT, key: id, order: 0 },
    marks: {},
  };
}

/**
 * Whether a person has changed the status. convoy's own close takes two calls, so a close of finished work that awaits
 * no merge does not count.
 */
function isChangedByHand(bead: Bead): boolean {
  const { status, tracking } = bead;
  if (!tracking || status === tracking.wrote.status) return false;
  return !(isClosed(bead) && tracking.work.status === "closed" && !isUnmerged(bead));
}

/** A person's status in place of convoy's. Opened again, a step has all its attempts, and its next commit is a new round. */
function asChanged(was: Pick<Bead, "status" | "closeReason" | "marks">, now: Bead): Partial<Bead> {
  const { status, assignee, closeReason, closedAt } = now;
  const undone = was.status === "closed" && !isClosed(now) ? { undone: was.marks.undone ?? [] } : {};
  const marks = { ...was.marks, ...undone, ...(was.status === "blocked" && { attempts: undefined }) };
  return { status, assignee, closeReason, closedAt, marks };
}

/** A deferral outlasts whatever convoy does to the issue, and holds back all that is not finished. */
function withWork(bead: Bead, work: Tracking["work"]): Bead {
  const status = bead.status === "deferred" && work.status !== "closed" ? bead.status : work.status;
  return { ...bead, ...work, status, closeReason: work.closeReason || bead.closeReason };
}

function asStep(bead: Bead, mol: string, round: number): Bead {
  const { tracking, status } = bead;
  const needs = bead.frozen.needs?.map((to) => ({ to, type: "blocks" }));
  if (!tracking) return needs ? { ...bead, edges: [...bead.edges, ...needs] } : bead;
  const inBd = { status, isByHand: isChangedByHand(bead) };
  if (tracking.mol !== mol || tracking.round !== round) {
    const isBegun = tracking.mol === bead.id ? !bead.marks.cancelled : status !== "open" && status !== "deferred";
    const held = !isClosed(bead) && isBegun && { status: "open", heldBack: `the convoy ${tracking.mol}, which has it` };
    return { ...withoutRecords(bead), ...held, inBd };
  }
  const { work, wrote } = tracking;
  if (inBd.isByHand && !(work.status === "closed" && status === "deferred"))
    return { ...bead, ...asChanged({ ...work, marks: bead.marks }, bead), inBd };
  const isReassigned = bead.assignee !== wrote.assignee && work.status !== "closed";
  const assignee = isReassigned || work.assignee === "" ? bead.assignee : work.assignee;
  return { ...withWork(bead, work), assignee, inBd };
}

/** A root also waits for what its parents wait for, and is deferred with them. */
function asRoot(bead: Bead & { tracking: Tracking }, outside: Bead[]): Bead {
  const { tracking, status } = bead;
  const isByHand = isChangedByHand(bead);
  const isReassigned = bead.assignee !== tracking.wrote.assignee && tracking.work.status !== "closed";
  const own = isByHand ? bead : { ...withWork(bead, tracking.work), ...(isReassigned && { assignee: bead.assignee }) };
  // The claim or failure of one issue is that of its step.
  const isOfStep = isOneIssue(bead) && !runOn(own) && !isClosed(own) && own.status !== "deferred";

  const beads = new Map(outside.map((each) => [each.id, each]));
  const above = ancestorsOf(bead, beads).filter((each) => !isClosed(each));
  const deferred = above.find((each) => each.status === "deferred" && !each.deferUntil);
  const times = [bead, ...above].flatMap(({ deferUntil }) => deferUntil ?? []);
  return {
    ...own,
    ...(isOfStep && { status: "open", assignee: "" }),
    edges: [...bead.edges.filter((edge) => !isOrdering(edge)), ...orderingOf(bead, beads, childrenByParent(outside))],
    deferUntil: times.sort((a, b) => Date.parse(a) - Date.parse(b)).at(-1),
    heldBack: deferred
      ? `the end of the deferral of ${deferred.id}`
      : isBlockedByHand(bead)
        ? 'a change of its status, "blocked"'
        : undefined,
    inBd: { status, isByHand },
  };
}

/** The edges that order an issue, with its parents'. An epic whose issues are all finished stands for those. */
export function orderingOf(bead: Bead, beads: ReadonlyMap<string, Bead>, children: Map<string, Bead[]>): Edge[] {
  const isOpenEpic = (each: Bead): boolean => each.type === "epic" && each.status === "open" && !isAdopted(each);
  const edges = [bead, ...ancestorsOf(bead, beads)].flatMap((each) => each.edges.filter(isOrdering));
  return edges.flatMap((edge) => {
    const target = beads.get(edge.to);
    if (!target || !isOpenEpic(target) || edge.type === "waits-for") return edge;
    const inside = [...reachable([target], (each) => (isOpenEpic(each) && children.get(each.id)) || [])];
    const issues = inside.filter((each) => !isOpenEpic(each) || !children.has(each.id));
    return issues.every(isClosed) && issues.some(isUnmerged) ? issues.map(({ id }) => ({ ...edge, to: id })) : edge;
  });
}

function asInline(step: InlineStep, stored: Bead, root: Bead): Bead {
  const bead = newBead(step.id, step.title, step.createdAt, { ...step, priority: root.priority });
  if (step.id !== workId(root.id)) return bead;
  const { title, description, notes, design, acceptance, labels, pinned, type, commentCount } = stored;
  const work = { ...bead, title, description, notes, design, acceptance, labels, pinned, commentCount };
  const asked = { type: type === "gate" ? type : work.type, await: stored.await, deferUntil: stored.deferUntil };
  const isReassigned = stored.assignee !== stored.tracking?.wrote.assignee && claimOn(work);
  // A close ends the whole convoy, unless it is the report of whoever holds the step. A deferral undoes nothing.
  const follows = isClosed(stored)
    ? claimOn(work) && isOfSession(work.assignee)
    : !isClosed(work) || stored.status === "open";
  const changed =
    root.inBd?.isByHand && follows ? asChanged(work, stored) : isReassigned && { assignee: stored.assignee };
  return { ...work, ...asked, ...changed };
}

/** To other convoys, an issue is closed once its work is finished. A person's close stands, whatever convoy had begun. */
export function asOutside(bead: Bead): Bead {
  const { tracking, marks } = bead;
  if (!tracking) return bead;
  const own = tracking.steps?.find(({ id }) => id === workId(bead.id));
  if (isClosed(bead)) {
    const step = own ?? { ...tracking.work, marks };
    const isReport = step.status === "in_progress" && isOfSession(step.assignee);
    const finished = marks.finished?.isMerged ? marks.finished : undefined;
    return { ...bead, marks: { finished, unproven: isReport && step.marks.unproven } };
  }
  if (!marks.finished || bead.status !== "in_progress") return { ...bead, marks: { ...marks, finished: undefined } };
  return { ...bead, status: "closed", closeReason: (own ?? tracking.work).closeReason };
}

export type InlineStep = NonNullable<Tracking["steps"]>[number];
