import { setTimeout as sleep } from "node:timers/promises";
import type { Comment } from "../../core/model/bead.ts";
import type { CurrentMolecule } from "../../core/model/molecule.ts";
import { digest } from "../../core/text/digest.ts";
import { type ConvoyError, isOfOneConvoy } from "../../core/text/errors.ts";
import { Git } from "../../git/git.ts";
import type { Unmerged } from "../../git/landing/unmerged.ts";
import { WORK_BRANCHES } from "../../git/worktree-places.ts";
import { allRuns, type RunRecord } from "../../run/records/run-record.ts";
import { expected } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { look } from "../../transactions/look.ts";
import { type UnmergedConvoy, unmergedConvoys } from "../../transactions/unmerged.ts";
import { Watcher } from "../../transactions/watcher.ts";

/** How many finished convoys are read at a time. */
const PAGE = 20;
const SHORTEST_PAUSE_MS = 100;
const READING_MS = 500;
const RETRY_MS = 2000;
/** Listing all convoys is slow, so it is repeated at most this often while the open ones stay the same. */
const LISTING_MS = 5000;
/** A commit or a merge by hand writes nothing to the store, so git is asked this often. */
const BRANCHES_MS = 3000;
/** The store is not read once no view has asked for this long. */
const UNWATCHED_MS = 10_000;

/** The one reader of the store behind any number of views. Between changes they are answered from memory. */
export class Feed {
  /** Why the store cannot be read just now. What was read before is still shown. */
  trouble: ConvoyError | undefined;
  readonly unreadable = new Map<string, ConvoyError>();
  readonly #watcher: Watcher;
  readonly #finished = new Map<string, CurrentMolecule>();
  readonly #comments = new Map<string, Promise<Comment[]>>();
  /** Open convoys that were asked for by id, and that the store does not list. */
  readonly #named = new Set<string>();
  #open: string[] = [];
  /** Newest first. */
  #finishedIds: string[] = [];
  #finishedWanted = PAGE;
  #closedAt = new Map<string, number>();
  /** This machine's runs, as they were at the last read. */
  runs: RunRecord[] = [];
  #unmerged = new Map<string, UnmergedConvoy>();
  #branchesReadAt = Number.NEGATIVE_INFINITY;
  #refs: string | undefined;
  #branchesLook: string | undefined;
  #listedAt = Number.NEGATIVE_INFINITY;
  #listingIsDue = false;
  #wantedAt = performance.now();
  #reading: Promise<void> | undefined;

  constructor(
    readonly context: Context,
    everyMs: number | undefined,
  ) {
    this.#watcher = new Watcher(
      context,
      () => this.#findOpen(),
      everyMs,
      (mol, error) => this.unreadable.set(mol, error),
    );
  }

  /** Open convoys, oldest first, and then finished ones, newest first. */
  get molecules(): CurrentMolecule[] {
    const { molecules } = this.#watcher;
    const finished = this.#finishedShown.filter((id) => !molecules.some((open) => open.id === id));
    return [...molecules, ...finished.flatMap((id) => this.#finished.get(id) ?? [])];
  }

  /** A convoy with unmerged work is shown, however old. */
  get #finishedShown(): string[] {
    return this.#finishedIds.filter((id, at) => at < this.#finishedWanted || this.#unmerged.has(id));
  }

  /** How many finished convoys are not among `molecules`. */
  get older(): number {
    return this.#finishedIds.length - this.#finishedShown.length;
  }

  unmergedOf(mol: string): Unmerged | undefined {
    return this.#unmerged.get(mol)?.unmerged;
  }

  /** Keeps up with the store for as long as the process lives. */
  async follow(): Promise<never> {
    for (;;) {
      const isDue =
        this.trouble !== undefined ||
        (await this.#watcher.changed(Math.min(this.#nextListing(), this.#branchesReadAt + BRANCHES_MS)));
      if (performance.now() - this.#wantedAt > UNWATCHED_MS) {
        await sleep(SHORTEST_PAUSE_MS * 2);
        continue;
      }
      const started = performance.now();
      if (isDue || started >= this.#nextListing() || (await this.#readRefs()) !== this.#refs) await this.refresh();
      // An embedded bd lets in one process at a time, so a view leaves at least half of the time to the agents.
      await sleep(Math.max(this.trouble ? RETRY_MS : SHORTEST_PAUSE_MS, performance.now() - started));
    }
  }

  /** Records that a view is looking. If reading had paused, it refreshes first. */
  async wanted(): Promise<void> {
    const wasUnwatched = performance.now() - this.#wantedAt > UNWATCHED_MS;
    this.#wantedAt = performance.now();
    if (wasUnwatched) await this.refresh();
  }

  /** Resolves after a read that began after this call. */
  async refresh(): Promise<void> {
    await this.#reading;
    this.#reading ??= this.#read().finally(() => {
      this.#reading = undefined;
    });
    await this.#reading;
  }

  /** The convoys that are open, or finished after a time. Each call reads some more of them, and `unread` counts the rest. */
  async since(time: number): Promise<{ molecules: CurrentMolecule[]; unread: number }> {
    const ids = this.#finishedIds.filter((id) => (this.#closedAt.get(id) ?? 0) >= time);
    const unread = (): string[] => ids.filter((id) => !this.#finished.has(id) && !this.unreadable.has(id));
    const deadline = performance.now() + READING_MS;
    for (const id of unread()) if (performance.now() < deadline) await this.#readOne(id);
    const open = this.#watcher.molecules.filter(({ id }) => !ids.includes(id));
    return { molecules: [...open, ...ids.flatMap((id) => this.#finished.get(id) ?? [])], unread: unread().length };
  }

  readOlder(): Promise<void> {
    this.#finishedWanted += PAGE;
    return this.refresh();
  }

  /** Gets a convoy by id, even an epic or one that is too old to be listed. */
  async convoy(mol: string): Promise<CurrentMolecule> {
    const known = this.#watcher.molecules.find(({ id }) => id === mol) ?? this.#finished.get(mol);
    if (known) return known;
    const { molecule } = await look(this.context, { mol });
    if (molecule.root.closedAt) this.#finished.set(mol, molecule);
    else {
      this.#named.add(mol);
      await this.refresh();
    }
    return molecule;
  }

  comments(mol: string, id: string): Promise<Comment[]> {
    const reading = this.#comments.get(id) ?? this.context.store.reading((reader) => reader.comments(mol, id));
    this.#comments.set(id, reading);
    reading.catch(() => this.#comments.delete(id));
    return reading;
  }

  #nextListing(): number {
    return this.#listingIsDue ? this.#listedAt + LISTING_MS : Number.POSITIVE_INFINITY;
  }

  async #read(): Promise<void> {
    try {
      for (const mol of this.#open) this.unreadable.delete(mol);
      this.#refs = await this.#readRefs();
      if (await this.#watcher.refresh()) await this.#readFinished();
      this.trouble = this.#watcher.trouble;
      this.runs = allRuns(this.context.workspace);
    } catch (thrown) {
      this.trouble = expected(thrown);
    }
    this.#comments.clear();
  }

  async #findOpen(): Promise<string[]> {
    const { store } = this.context;
    const roots = await store.reading((reader) => reader.roots("unfinished"));
    const open = [...new Set([...roots.map(({ id }) => id), ...this.#named])];
    this.#listingIsDue = open.join() === this.#open.join() && performance.now() < this.#listedAt + LISTING_MS;
    if (!this.#listingIsDue) {
      const all = await store.reading((reader) => reader.roots("all"));
      this.#finishedIds = all
        .filter(({ id }) => !open.includes(id))
        .sort((a, b) => Date.parse(b.closedAt ?? b.createdAt) - Date.parse(a.closedAt ?? a.createdAt))
        .map(({ id }) => id);
      this.#closedAt = new Map(all.map(({ id, closedAt = "" }) => [id, Date.parse(closedAt)]));
      // A cached convoy may have been reopened and finished again since it was read.
      for (const { id, closedAt } of all)
        if (this.#finished.get(id)?.root.closedAt !== closedAt) this.#finished.delete(id);
      this.#listedAt = performance.now();
    }
    // A convoy that has just finished stays in view until it has been read as finished.
    const leaving = this.#open.filter((id) => this.#finishedIds.includes(id));
    this.#open = open;
    return [...open, ...leaving];
  }

  async #readFinished(): Promise<void> {
    for (const molecule of this.#watcher.molecules)
      if (!this.#open.includes(molecule.id)) this.#finished.set(molecule.id, molecule);
    for (const mol of this.#finishedShown)
      if (!this.#finished.has(mol) && !this.unreadable.has(mol)) await this.#readOne(mol);
    await this.#readBranches();
  }

  async #readRefs(): Promise<string | undefined> {
    const { workspace, env } = this.context;
    this.#branchesReadAt = performance.now();
    const refs = workspace.gitTop && (await new Git(workspace.checkout, env).ask(["show-ref", "--head"]));
    return refs?.replace(new RegExp(`^.* refs/heads/${WORK_BRANCHES}.*\\n`, "gm"), "");
  }

  async #readBranches(): Promise<void> {
    const look = digest([this.#refs, [...this.#closedAt]]);
    if (look === this.#branchesLook) return;
    const found = await unmergedConvoys(this.context, this.#open);
    for (const { molecule } of found) this.#finished.set(molecule.id, molecule);
    this.#unmerged = new Map(found.map((each) => [each.molecule.id, each]));
    this.#branchesLook = look;
  }

  async #readOne(mol: string): Promise<void> {
    try {
      this.#finished.set(mol, (await look(this.context, { mol })).molecule);
    } catch (error) {
      if (!isOfOneConvoy(error)) throw error;
      this.unreadable.set(mol, error);
    }
  }
}
