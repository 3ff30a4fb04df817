import { join } from "node:path";
import { type Bead, isClosed } from "../../core/model/bead.ts";
import type { Lock } from "../../system/lock/lock.ts";
import { type RawRow, withWork } from "../row.ts";
import type { Bd } from "./program/bd.ts";
import { StampedCache } from "./program/cache.ts";
import { fingerprintOf, layoutOf } from "./program/layout.ts";

interface Listing {
  /** Every row has passed the schemas. */
  rows: RawRow[];
  /** The tickets that were in the lock's queue when bd was asked. */
  queued: string[];
  /** convoy has written since, and has made the same change to `rows`. */
  isPatched?: boolean;
}

interface Change {
  before: Bead;
  after: Bead;
}

/**
 * What `bd list` answered, by its filter. A listing is anyone's while the fingerprint stays the same.
 *
 * A fingerprint cannot tell convoy's write from one that someone made with bd at the same time. So after a write, a
 * listing is only for those who were already queued when it was made: it has all that was written before they asked.
 */
export class ListingCache {
  readonly #file: StampedCache<Listing>;

  constructor(private readonly bd: Bd) {
    this.#file = new StampedCache(join(bd.ownFolder, "reads.json"));
  }

  fingerprint(): string | undefined {
    return fingerprintOf(layoutOf(this.bd.folder, this.bd.env));
  }

  get(filter: string, lock?: Lock): RawRow[] | undefined {
    const fingerprint = this.fingerprint();
    const listing = fingerprint === undefined ? undefined : this.#file.get(fingerprint, filter);
    return !listing?.isPatched || (lock && listing.queued.includes(lock.ticket)) ? listing?.rows : undefined;
  }

  put(fingerprint: string, filter: string, rows: RawRow[], queued: string[]): void {
    this.#file.put(fingerprint, { [filter]: { rows, queued } });
  }

  clear(): void {
    this.#file.clear();
  }

  /** Makes a write, and keeps the listings that queued processes can still use. `changeIn` gives the write's effect. */
  async across<T>(lock: Lock, write: () => Promise<T>, changeIn: (result: T) => Change | undefined): Promise<T> {
    const queue = new Set(lock.queued());
    const listings = queue.size > 0 ? Object.entries(this.#all()) : [];
    const shared = listings.filter(([, { queued }]) => queued.some((ticket) => queue.has(ticket)));
    const result = await write();
    const [fingerprint, change] = [this.fingerprint(), changeIn(result)];
    const kept = shared.flatMap(([filter, { rows, queued }]) => {
      const patched = change ? rowsAfter(change, rows, filter.includes("--all")) : rows;
      return patched ? [[filter, { rows: patched, queued, isPatched: true }] as const] : [];
    });
    if (fingerprint !== undefined && kept.length > 0) this.#file.put(fingerprint, Object.fromEntries(kept));
    return result;
  }

  #all(): Record<string, Listing> {
    const fingerprint = this.fingerprint();
    return fingerprint === undefined ? {} : this.#file.all(fingerprint);
  }
}

/** Undefined if the issue may have joined the listing. */
function rowsAfter({ before, after }: Change, rows: RawRow[], listsClosed: boolean): RawRow[] | undefined {
  if (!listsClosed && isClosed(before) && !isClosed(after)) return undefined;
  const stays = listsClosed || !isClosed(after);
  return rows.flatMap((row) => (row.id !== after.id ? [row] : stays ? [withWork(row, after)] : []));
}
