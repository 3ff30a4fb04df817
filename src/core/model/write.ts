import type { Bead, Comment, Edge, Snapshot } from "./bead.ts";
import { FORMAT, type Frozen, type Marks, type Tracking } from "./records.ts";

/** The unit of change. A store makes each one whole or not at all, in order, and may be cut between any two. */
export type Write =
  | Update
  /** Closes those of the issues that are still open, in order. */
  | { op: "closeAll"; ids: string[]; reason: string }
  | { op: "comment"; id: string; comment: Comment }
  | { op: "label"; id: string; label: string; isRemoved?: boolean }
  | { op: "link"; id: string; edge: Edge }
  /** A new step, with an edge to it from each issue in `blocks`. */
  | { op: "create"; bead: Bead; blocks: string[] };

export interface Update {
  op: "update";
  id: string;
  status?: "open" | "in_progress" | "blocked" | "closed";
  assignee?: string;
  closeReason?: string;
  /** `marks` and `frozen` each replace the whole stored record. */
  marks?: Marks;
  frozen?: Frozen;
  tracking?: Tracking;
  /** Gives the new assignee, a run, a lease of this length. */
  leaseMs?: number;
}

type Changes = Omit<Update, "op" | "id">;

/** `marks` and `frozen` are laid over what the bead has; a key set to undefined is removed. */
export function update(bead: Bead, { marks, frozen, ...fields }: Changes): Update {
  const write: Update = { op: "update", id: bead.id, ...fields };
  if (marks && differs(bead.marks, marks)) write.marks = overlay(bead.marks, marks);
  if (frozen && differs(bead.frozen, frozen)) write.frozen = overlay(bead.frozen, frozen);
  return write;
}

function differs<T extends object>(stored: T, changes: T): boolean {
  return Object.entries(changes).some(([key, value]) => stored[key as keyof T] !== value);
}

function overlay<T extends object>(stored: T, changes: T): T {
  const entries = Object.entries({ v: FORMAT, ...stored, ...changes });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as T;
}

/** The new versions of the beads that a write touches. */
export function effectOf(write: Write, beads: EditedSnapshot, at: string): Bead[] {
  const stored = (id: string): Bead => {
    const bead = beads.get(id);
    if (!bead) throw new Error(`a write names ${id}, which was not read`);
    return bead;
  };
  switch (write.op) {
    case "update":
      return [updated(stored(write.id), write, at)];
    case "closeAll":
      return write.ids.map((id) => updated(stored(id), { status: "closed", closeReason: write.reason }, at));
    case "comment":
      return [{ ...stored(write.id), comments: [...stored(write.id).comments, write.comment] }];
    case "label": {
      const others = stored(write.id).labels.filter((label) => label !== write.label);
      return [{ ...stored(write.id), labels: write.isRemoved ? others : [...others, write.label] }];
    }
    case "link":
      return [linked(stored(write.id), write.edge)];
    case "create":
      return [write.bead, ...write.blocks.map((id) => linked(stored(id), { to: write.bead.id, type: "blocks" }))];
  }
}

function linked(bead: Bead, edge: Edge): Bead {
  return { ...bead, edges: [...bead.edges, edge] };
}

function updated(bead: Bead, changes: Changes, at: string): Bead {
  const next: Bead = {
    ...bead,
    updatedAt: at,
    assignee: changes.assignee ?? bead.assignee,
    marks: changes.marks ?? bead.marks,
    frozen: changes.frozen ?? bead.frozen,
    tracking: changes.tracking ?? bead.tracking,
  };
  if (changes.leaseMs !== undefined) next.lease = { run: next.assignee, expired: false };
  if (changes.status === undefined) return next;
  const closedAt = changes.status === "closed" ? at : undefined;
  return { ...next, status: changes.status, closedAt, closeReason: changes.closeReason ?? "" };
}

/** Positions by id for each step list. A copy that only replaces steps shares the map of its source. */
const indexes = new WeakMap<Bead[], Map<string, number>>();

/** Where a step list differs from its source. The source's own `positions` stand for it, so that no list keeps another alive. */
const edits = new WeakMap<Bead[], { positions: number[]; source?: number[] }>();

/** The positions at which two step lists of one length may differ. */
export function editedPositions(before: Bead[], after: Bead[]): Iterable<number> {
  if (before === after) return [];
  const edit = edits.get(after);
  return edit?.source && edit.source === edits.get(before)?.positions ? edit.positions : after.keys();
}

/** A snapshot with some beads replaced or added. An edit costs the same however many steps there are. */
export class EditedSnapshot {
  readonly #changed = new Map<string, Bead>();
  readonly #index: Map<string, number>;

  constructor(private readonly base: Snapshot) {
    this.#index = indexes.get(base.steps) ?? new Map(base.steps.map(({ id }, position) => [id, position]));
    indexes.set(base.steps, this.#index);
  }

  /** The root or a step: all that a write may touch. */
  get(id: string): Bead | undefined {
    const { root, steps } = this.base;
    return this.#changed.get(id) ?? (id === root.id ? root : steps[this.#index.get(id) ?? -1]);
  }

  get root(): Bead {
    return this.#changed.get(this.base.root.id) ?? this.base.root;
  }

  put(beads: Bead[]): void {
    for (const bead of beads) this.#changed.set(bead.id, bead);
  }

  get snapshot(): Snapshot {
    const { base } = this;
    const steps = base.steps.slice();
    const positions: number[] = [];
    for (const [id, bead] of this.#changed) {
      if (id === base.root.id) continue;
      const position = this.#index.get(id) ?? steps.length;
      steps[position] = bead;
      positions.push(position);
    }
    edits.set(steps, { positions, source: edits.get(base.steps)?.positions });
    if (steps.length === base.steps.length) indexes.set(steps, this.#index);
    return { ...base, root: this.root, steps };
  }
}

export function applyWrites(snapshot: Snapshot, writes: readonly Write[], at: string): Snapshot {
  if (writes.length === 0) return snapshot;
  const draft = new EditedSnapshot(snapshot);
  for (const write of writes) draft.put(effectOf(write, draft, at));
  return draft.snapshot;
}

/** Folds marks into the write that changes the bead anyway, so that they are stored with it or not at all. */
export function withMarks(writes: Write[], bead: Bead, marks: Marks): Write[] {
  const at = writes.findLastIndex((write) => write.op === "update" && write.id === bead.id);
  const found = writes[at];
  const own = found?.op === "update" ? found : undefined;
  const added = update({ ...bead, marks: own?.marks ?? bead.marks }, { marks });
  if (!added.marks) return writes;
  return own ? writes.with(at, { ...own, marks: added.marks }) : [...writes, added];
}
