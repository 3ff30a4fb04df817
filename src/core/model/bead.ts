import type { Frozen, Marks, Tracking } from "./records.ts";

/** One issue as either store holds it. An absent text is "". Times are ISO 8601. */
export interface Bead {
  id: string;
  title: string;
  description: string;
  notes: string;
  design?: string;
  acceptance?: string;
  status: string;
  priority: number;
  type: string;
  assignee: string;
  labels: string[];
  edges: Edge[];
  createdAt: string;
  createdBy?: string;
  updatedAt: string;
  closedAt?: string;
  closeReason: string;
  deferUntil?: string;
  pinned?: boolean;
  /** bd keeps a wisp in separate tables, without history. */
  wisp?: boolean;
  await?: Await;
  frozen: Frozen;
  marks: Marks;
  /** Metadata that is not convoy's. */
  metadata: Record<string, unknown>;
  /** Changes with each guarded write on a server. */
  revision?: string;
  /** On a root in a shared store: the lease of the run that last took it. */
  lease?: Lease;
  /** bd's listings leave comments out, so ask the store for an issue's history. */
  comments: Comment[];
  commentCount?: number;
  /** On an issue of the user's that convoy has written to. */
  tracking?: Tracking;
  /** Set where `status` is convoy's own: the one that bd shows, and whether a person has put it there. */
  inBd?: { status: string; isByHand: boolean };
  /** What keeps it from being started here, that its own fields do not show. */
  heldBack?: string;
}

export interface Lease {
  run: string;
  /** Set once the server has found the lease expired. An expired lease cannot be renewed. */
  expired: boolean;
  /** A time on the server's clock, so another host can use it only as a hint of when to ask. */
  endsAt?: number;
}

export interface Edge {
  to: string;
  type: string;
  /** `any` and `alsoBlocks` apply only to a `waits-for` edge. */
  any?: boolean;
  alsoBlocks?: boolean;
}

export interface Await {
  type: string;
  id: string;
  timeoutMs: number;
}

export interface Comment {
  author: string;
  text: string;
  at: string;
}

/** One molecule as it was read. */
export interface Snapshot {
  root: Bead;
  /** Every descendant of the root. */
  steps: Bead[];
  /** Issues elsewhere that the root or a step waits for. */
  outside: Bead[];
  /** Set if a child that lacks the molecule's label, and that no step needs, may have been missed. */
  partial?: boolean;
  /** Issues that the root tracks, and that could not be read. */
  unread?: string[];
  /** The issues as bd has them, where that differs from the convoy that they make. */
  stored?: Snapshot;
}

export const HUMAN_LABEL = "human";
export const PARENT_EDGE = "parent-child";

/** Shared by a root and its steps, and inherited by children that bd makes, so that one listing finds them all. */
export function moleculeLabel(rootId: string): string {
  return `convoy:${rootId}`;
}

export function newBead(id: string, title: string, at: string, fields: Partial<Bead> = {}): Bead {
  return {
    id,
    title,
    description: "",
    notes: "",
    status: "open",
    priority: 2,
    type: "task",
    assignee: "",
    labels: [],
    edges: [],
    createdAt: at,
    updatedAt: at,
    closeReason: "",
    frozen: {},
    marks: {},
    metadata: {},
    comments: [],
    ...fields,
  };
}

export function parentOf(bead: Bead): string | undefined {
  return bead.edges.find((edge) => edge.type === PARENT_EDGE)?.to;
}

/** bd's rule: a pinned issue blocks nothing either. */
export function isClosed(bead: Bead): boolean {
  return bead.status === "closed" || bead.status === "pinned";
}

export function isOrdering(edge: Edge): boolean {
  const orders = edge.type === "blocks" || edge.type === "conditional-blocks" || edge.type === "waits-for";
  return orders && !edge.to.startsWith("external:");
}

/** Before 1.0.1, bd typed the root of a pour `epic`, and only its id tells it from any other. */
export function isMoleculeRoot(bead: Bead): boolean {
  return bead.type === "molecule" || (bead.type === "epic" && /-(?:mol|wisp)-[^.]+$/.test(bead.id) && !parentOf(bead));
}

export function isPouredByConvoy(root: Bead): boolean {
  return root.frozen.steps !== undefined;
}

/** An issue or epic that the user filed, as against a molecule or a step that convoy made. */
export const isFiled = (bead: Bead): boolean => bead.frozen.key === undefined && !isMoleculeRoot(bead);

export const isAdopted = (root: Bead): boolean => root.frozen.adoptedAt !== undefined;

/** Whether an issue's work is finished, and only on a branch. */
export const isUnmerged = ({ marks: { finished } }: Bead): boolean => finished !== undefined && !finished.isMerged;

/** The id of the step that is an issue's own work. No bead has it. */
export const workId = (issue: string): string => `${issue}.work`;

/** The id of a step of a copy. `serial` counts them all, from 0. */
export const copyId = (group: string, serial: number): string => `${group}.c${serial + 1}`;

/** The id of the poured step that has grown into this one, or else its own. */
export const pouredId = (id: string): string => id.replace(/(?:\.c\d+)+$/, "");

/** The steps that a convoy is on record as having. */
export function recordedSteps({ root, steps }: Snapshot): string[] {
  const poured = Array.from({ length: root.frozen.steps ?? 0 }, (_, index) => `${root.id}.${index + 1}`);
  const copies = steps.flatMap(({ id, marks: { grown } }) =>
    grown && !grown.making
      ? Array.from({ length: grown.count * grown.size }, (_, index) =>
          copyId(id, (grown.first - 1) * grown.size + index),
        )
      : [],
  );
  return poured.concat(root.marks.added ?? [], copies);
}

/** The root id inside a step id that convoy made. */
export function rootInId(stepId: string): string | undefined {
  return /^(.+-mol-[0-9a-z]+)\../.exec(stepId)?.[1];
}

const ANY_WORD = "^[\\p{L}\\p{N}_][\\p{L}\\p{N}_.+-]*$";

/** Whether a text can be an id at all. Only such texts reach a path or bd's command line. */
export function isWellFormedId(id: string): boolean {
  // A pattern for the letters of every script takes a millisecond to compile.
  const isWord = /^\w[\w.+-]*$/.test(id) || new RegExp(ANY_WORD, "u").test(id);
  return isWord && id.length <= 255 && id.includes("-");
}

export function childrenByParent(beads: Iterable<Bead>): Map<string, Bead[]> {
  const children = new Map<string, Bead[]>();
  for (const bead of beads) {
    const parent = parentOf(bead);
    if (parent === undefined) continue;
    const siblings = children.get(parent);
    if (siblings) siblings.push(bead);
    else children.set(parent, [bead]);
  }
  return children;
}

/** Sorts what was read into the root's descendants and the rest. Only parent edges make a step. */
export function toSnapshot(root: Bead, beads: readonly Bead[]): Snapshot {
  const children = childrenByParent(beads);
  const inside = new Map([[root.id, root]]);
  for (const id of inside.keys()) {
    for (const child of children.get(id) ?? []) if (!inside.has(child.id)) inside.set(child.id, child);
  }
  return { root, steps: [...inside.values()].slice(1), outside: beads.filter((bead) => !inside.has(bead.id)) };
}

/** Every issue that a convoy waits for. */
export function targetsOf({ root, steps }: Snapshot): string[] {
  return [root, ...steps].flatMap((bead) => [
    ...bead.edges.filter(isOrdering).map(({ to }) => to),
    ...(bead.await?.type === "bead" ? [bead.await.id] : []),
  ]);
}
