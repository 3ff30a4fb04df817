import {
  ancestorsOf,
  DISCOVERED_EDGE,
  isByWorker,
  isOneIssue,
  seenOf,
  sizeProblem,
  trackedBy,
} from "../issues/issue.ts";
import { asOutside, orderingOf, ownerOf } from "../issues/view.ts";
import {
  type Bead,
  childrenByParent,
  HUMAN_LABEL,
  isAdopted,
  isClosed,
  isFiled,
  isUnmerged,
  parentOf,
} from "../model/bead.ts";
import { whenHeldBack } from "../model/readiness.ts";
import type { BacklogFilter } from "../settings/run-options.ts";
import { latestMeaning } from "../text/duration.ts";
import { command } from "../text/hint.ts";
import { holdsItsChildren } from "./adopting.ts";

// Which issues of a backlog are started, in what order, and why the others are left alone.

/** What the store has that is not closed, and which of that `bd ready` offers. */
export interface Backlog {
  open: Bead[];
  offered: Pick<Bead, "id" | "title">[];
}

export interface Picker extends BacklogFilter {
  now: number;
  /** The names by which the user may be an assignee in bd, in lower case. */
  names: string[];
  /** Whether work can start from this commit of a blocker's. Absent without worktrees, where none can. */
  canStartFrom?: (commit: string | undefined) => boolean;
}

export interface Picked {
  bead: Bead;
  /** convoy has begun it, so only a read of its steps tells whether there is anything to do. */
  isBegun: boolean;
  /** The finished issues whose branches it starts from. */
  after: string[];
}

export interface LeftAlone {
  id: string;
  title: string;
  reason: string;
}

export interface Picks {
  picks: Picked[];
  leftAlone: LeftAlone[];
  /** When a deferral ends. */
  wakesAt?: number;
}

const WORK_TYPES = ["task", "bug", "feature", "chore", "story", "spike"];

export function pick({ open, offered }: Backlog, picker: Picker): Picks {
  const beads = new Map(open.map((bead) => [bead.id, asOutside(bead)]));
  const children = childrenByParent(beads.values());
  const trackers = new Map(open.filter(holdsItsChildren).flatMap((bead) => trackedBy(bead).map((id) => [id, bead.id])));
  const ready = new Set(offered.map(({ id }) => id));
  const result: Picks = { picks: [], leftAlone: [] };

  for (const bead of open.toSorted(inTurn)) {
    const needs = orderingOf(bead, beads, children).flatMap(({ to, type }) => {
      const need = beads.get(to);
      return need && !(isClosed(need) && !isUnmerged(need)) ? { need, type } : [];
    });
    const isFreed = needs.length > 0 && needs.every(({ need, type }) => isUnmerged(need) && type !== "waits-for");
    const isBegun = wasBegun(bead);
    const isStacked = isFreed && picker.canStartFrom && bead.status === "open" && !bead.pinned && !bead.wisp;
    if (!(ready.has(bead.id) || isStacked || (isBegun && !isAtRest(bead)))) continue;

    const above = ancestorsOf(bead, beads);
    const after = isFreed ? needs.map(({ need }) => need) : [];
    const far = after.find(({ marks }) => !picker.canStartFrom?.(marks.finished?.commit));
    const reason =
      whyNotWork(bead, above, { picker, trackers, hasChildren: !isBegun && children.has(bead.id) }) ??
      whyNotOurs(bead, above, picker, isBegun) ??
      whyFiltered(bead, above, picker) ??
      (far && `the work of ${far.id}, which it needs, is not in this repository`);
    if (reason) result.leftAlone.push({ id: bead.id, title: bead.title, reason });
    else result.picks.push({ bead, isBegun, after: after.map(({ id }) => id) });
  }
  for (const { id, title } of offered)
    if (!beads.has(id)) result.leftAlone.push({ id, title, reason: "it is a template" });
  const ends = open.map(({ deferUntil = "" }) => Date.parse(deferUntil)).filter((time) => time > picker.now);
  return { ...result, wakesAt: ends.length > 0 ? ends.reduce((a, b) => Math.min(a, b)) : undefined };
}

const inTurn = (a: Bead, b: Bead): number =>
  a.priority - b.priority ||
  Date.parse(a.createdAt) - Date.parse(b.createdAt) ||
  a.id.localeCompare(b.id, "en", { numeric: true });

const wasBegun = (bead: Bead): boolean => isAdopted(bead) && bead.tracking?.wrote.status !== "closed";

/** Finished work waits for `land`, unless a person has since changed the issue. */
function isAtRest(bead: Bead): boolean {
  const { work, wrote, steps = [] } = bead.tracking ?? {};
  const isSame = [bead, ...steps].every(({ marks: { seen } }) => !seen || seen.text === seenOf(bead).text);
  return work?.status === "closed" && bead.status === wrote?.status && isUnmerged(bead) && isSame;
}

function whyNotWork(
  bead: Bead,
  above: Bead[],
  { picker, trackers, hasChildren }: { picker: Picker; trackers: Map<string, string>; hasChildren: boolean },
): string | undefined {
  const holder =
    above.findLast(holdsItsChildren)?.id ?? [bead, ...above].flatMap(({ id }) => trackers.get(id) ?? [])[0];
  if (holder || !isFiled(bead)) return `it is a step of ${holder ?? parentOf(bead) ?? "a convoy"}`;
  if (bead.marks.cancelled && wasBegun(bead)) return `it was cancelled. ${command("run", bead.id)} starts it afresh`;
  if (wasBegun(bead) && !isOneIssue(bead)) return `it is a convoy of its own: ${command("run", bead.id)}`;
  if (hasChildren) return "its work is that of the issues inside it";
  const isWork = bead.type !== "epic" && !bead.await && [...WORK_TYPES, ...(picker.types ?? [])].includes(bead.type);
  return isWork ? sizeProblem(bead) : `it is of type ${bead.await ? "gate" : bead.type}, which is not work`;
}

function whyNotOurs(bead: Bead, above: Bead[], picker: Picker, isBegun: boolean): string | undefined {
  const deferred = [bead, ...above].find((each) => whenHeldBack([each], picker.now));
  if (deferred) return deferred === bead ? "it is deferred" : `it is deferred with ${deferred.id}`;
  if (bead.labels.includes(HUMAN_LABEL)) return `it is labelled ${HUMAN_LABEL}`;
  const owner = ownerOf(bead);
  if (owner !== "" && !picker.names.includes(owner.toLowerCase())) return `it is assigned to ${owner}`;
  if (isBegun && picker.canStartFrom && bead.frozen.settings?.isolation !== "worktree")
    return `it was begun in the checkout. ${command("run", bead.id)} goes on there`;
  const isFound = isByWorker(bead.createdBy) || bead.edges.some(({ type }) => type === DISCOVERED_EDGE);
  const isNew = picker.foundBefore !== undefined && latestMeaning(bead.createdAt) >= picker.foundBefore;
  return isFound && isNew && !isBegun ? "it was discovered during this run" : undefined;
}

function whyFiltered({ labels, type, priority }: Bead, above: Bead[], filter: BacklogFilter): string | undefined {
  const misses = {
    "--label": filter.labels?.some((label) => !labels.includes(label)),
    "--exclude-label": filter.withoutLabels?.some((label) => labels.includes(label)),
    "--parent": filter.parent !== undefined && !above.some(({ id }) => id === filter.parent),
    "--type": filter.types?.includes(type) === false,
    "--priority": filter.priorities?.includes(priority) === false,
  };
  const [flag] = Object.entries(misses).find(([, isMissed]) => isMissed) ?? [];
  return flag && `${flag} leaves it out`;
}
