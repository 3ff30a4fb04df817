import { ancestorsOf, isOneIssue, trackedBy } from "../../core/issues/issue.ts";
import {
  type Bead,
  childrenByParent,
  copyId,
  isFiled,
  PARENT_EDGE,
  parentOf,
  type Snapshot,
  targetsOf,
  toSnapshot,
} from "../../core/model/bead.ts";
import { reachable } from "../../core/model/graph.ts";
import { unlessEmpty } from "../../core/text/values.ts";

export interface Lookups {
  byId(ids: string[]): Promise<Bead[]>;
  /** Closed ones too. */
  children(id: string): Promise<Bead[]>;
  /** Every issue that is not closed, by its parent. */
  open(): Promise<Map<string, Bead[]>>;
  /** Whether `open` costs no call. */
  hasOpen: boolean;
}

/** Reads an issue or epic of the user's, with all that is inside it, its parents, and what any of them waits for. */
export async function readIssue(root: Bead, lookups: Lookups): Promise<Snapshot> {
  const beads = new Map([[root.id, root]]);
  const keep = (found: Bead[]): void => {
    for (const bead of found) if (!beads.has(bead.id)) beads.set(bead.id, bead);
  };
  const tracked = trackedBy(root);
  const members = await lookups.byId(tracked);
  const isInsideAnother = (bead: Bead): boolean => tracked.includes(parentOf(bead) ?? "");
  keep(members.map((bead) => (isInsideAnother(bead) ? bead : withParent(bead, root.id))));
  if (lookups.hasOpen && isOneIssue(root) && !root.marks.hasChildren) keep(await ownChildren(root, lookups));
  else keep(await lookups.children(root.id));

  const asked = new Set([root.id]);
  const isNew = (question: string): boolean => !asked.has(question) && asked.add(question).has(question);
  for (;;) {
    const snapshot = toSnapshot(root, [...beads.values()]);
    const size = beads.size;
    const filed = snapshot.steps.filter(isFiled);
    // No row says whether it has children, so the open issues are searched for them.
    const parents = filed.length > 0 ? await lookups.open() : new Map();
    const above = [root, ...ancestorsOf(root, beads)];
    const needs = [...targetsOf(snapshot), ...targetsOf({ ...snapshot, steps: above }), ...inlineNeeds(root)];
    const groups = [
      ...filed.filter((bead) => bead.type === "epic" || parents.has(bead.id)),
      ...awaitedGroups(needs, above, snapshot, beads),
    ];
    for (const { id } of groups) if (isNew(`in ${id}`)) keep(await lookups.children(id));
    const made = possibleSteps(snapshot).filter((id) => !root.tracking?.steps?.some((step) => step.id === id));
    const wanted = [...needs, ...made, ...above.flatMap((bead) => parentOf(bead) ?? [])];
    keep(await lookups.byId(wanted.filter((id) => !beads.has(id) && isNew(id))));
    if (beads.size === size) return { ...snapshot, unread: unlessEmpty(tracked.filter((id) => !beads.has(id))) };
  }
}

const withParent = (bead: Bead, to: string): Bead => ({
  ...bead,
  edges: [{ to, type: PARENT_EDGE }, ...bead.edges.filter(({ type }) => type !== PARENT_EDGE)],
});

/** The only closed children of such an issue are those that convoy made, and it has their ids. */
async function ownChildren({ id, marks, tracking }: Bead, lookups: Lookups): Promise<Bead[]> {
  const made = (marks.added ?? []).filter((step) => !tracking?.steps?.some((inline) => inline.id === step));
  return [...((await lookups.open()).get(id) ?? []), ...(await lookups.byId(made))];
}

/** The steps that convoy has made or may have, at any depth. Those of earlier lists count too. */
function possibleSteps({ root, steps }: Snapshot): string[] {
  const copies = steps.flatMap(({ id, marks: { grown } }) =>
    grown
      ? Array.from({ length: (grown.first - 1 + grown.count) * grown.size }, (_, serial) => copyId(id, serial))
      : [],
  );
  return [...(root.marks.added ?? []), ...copies];
}

function inlineNeeds({ tracking }: Bead): string[] {
  const steps = tracking?.steps ?? [];
  return steps.flatMap(({ edges }) => edges.map(({ to }) => to)).filter((to) => !steps.some(({ id }) => id === to));
}

/** The issues whose children decide whether a need is met: an open epic, and the target of a `waits-for` edge. */
function awaitedGroups(needs: string[], above: Bead[], { steps, outside }: Snapshot, beads: Map<string, Bead>): Bead[] {
  const spawners = [...above, ...steps].flatMap(({ edges }) =>
    edges.flatMap(({ to, type }) => (type === "waits-for" && beads.get(to)) || []),
  );
  const children = childrenByParent(outside);
  const openEpics = (found: Bead[]): Bead[] => found.filter(({ type, status }) => type === "epic" && status === "open");
  const epics = openEpics(needs.flatMap((id) => beads.get(id) ?? []));
  return [...spawners, ...reachable(epics, ({ id }) => openEpics(children.get(id) ?? []))];
}
