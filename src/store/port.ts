import type { Backlog } from "../core/backlog/picking.ts";
import type { Bead, Comment, Snapshot } from "../core/model/bead.ts";
import type { Write } from "../core/model/write.ts";
import type { RunMark } from "../core/policy/supervision.ts";

export type StoreName = "beads" | "local";

export interface Store {
  readonly name: StoreName;
  /** Where the store keeps its data, for messages. */
  readonly location: string;
  readonly lockFolder: string;
  /** False for a local store before its first pour. `writing` makes it. */
  exists(): boolean;
  /** Whether other hosts may be using the store too. */
  isShared(): boolean;
  /** Undefined where runs hold their convoys without a lease. */
  leases(): Promise<Leases | undefined>;
  reading<T>(use: (reader: StoreReader) => Promise<T>): Promise<T>;
  /** Holds convoy's lock throughout, so that what is read stays true for every convoy on this machine. */
  writing<T>(use: (writer: StoreWriter) => Promise<T>): Promise<T>;
  /** Differs after any write, by anyone. Undefined where the store gives no such sign. */
  fingerprint(): string | undefined;
  /** Folders in which a write causes an event. */
  watchedFolders(): string[];
}

/** The store's own clock decides when a lease is out. Neither call waits for the lock. */
export interface Leases {
  /** Marks every lease that has run out, after which its convoy reads as free. */
  expire(): Promise<void>;
  /** Extends a run's leases that are not yet marked as expired, and marks other runs' leases that have run out. */
  renew(run: string, ms: number, timeoutMs: number): Promise<void>;
}

/**
 * `poured` has the open molecules alone, `open` adopted work too, and `unfinished` also roots that are closed over an
 * open step. `unmerged` has the adopted work that is finished, and still open in bd.
 */
export type RootScope = "poured" | "open" | "unfinished" | "unmerged" | "all";

export interface RootEntry {
  id: string;
  createdAt: string;
  /** Absent while the root is open. */
  closedAt?: string;
  /** The run that holds the convoy, dead or alive, until its lease expires. Only the beads store sets this. */
  run?: RunMark;
}

/** A read is whole or it throws. Undefined always means that the store has no such issue. */
export interface StoreReader {
  /** Oldest first. */
  roots(scope: RootScope): Promise<RootEntry[]>;
  /** With `quick`, the store may save a call and mark the snapshot `partial`. */
  read(rootId: string, depth?: "quick" | "whole"): Promise<Snapshot | undefined>;
  /** The root above an issue. */
  rootOf(id: string): Promise<string | undefined>;
  comments(rootId: string, id: string): Promise<Comment[]>;
  /** Lets the store read for many convoys at once what it would read for each. */
  readAhead?(rootIds: string[]): Promise<void>;
  /** The user's open epics that are in no other, and not adopted. Only beads has these, or a backlog. */
  epics?(): Promise<Bead[]>;
  backlog?(): Promise<Backlog>;
}

export interface StoreWriter extends StoreReader {
  /** An id that no issue has. */
  newRootId(): Promise<string>;
  /** Stores a molecule, root first. Issues that are there already stay as they are, so it can be repeated. */
  create(beads: Bead[]): Promise<void>;
  /** Returns once the writes are durable. Throws StaleRead if a bead is no longer as `snapshot` has it. */
  commit(snapshot: Snapshot, writes: readonly Write[]): Promise<Snapshot>;
}

/** Someone who does not share our lock wrote first. Read again, and decide again. */
export class StaleRead extends Error {}

export interface Timeouts {
  /** For one call of bd. */
  bdMs: number;
  /** For one holder of the lock. */
  lockMs: number;
}

export const ROOT_HASH_LENGTH = 5;

export function oldestFirst(a: RootEntry, b: RootEntry): number {
  return Date.parse(a.createdAt) - Date.parse(b.createdAt) || (a.id < b.id ? -1 : 1);
}

/** The variable that marks convoy's own calls of bd. */
export const OWN_CALL = "CONVOY_OWN_CALL";
