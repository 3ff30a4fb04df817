import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  type Bead,
  type Comment,
  isClosed,
  isWellFormedId,
  rootInId,
  type Snapshot,
  toSnapshot,
} from "../../core/model/bead.ts";
import { EditedSnapshot, effectOf, type Write } from "../../core/model/write.ts";
import { isoTime } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { makeKeptFolder, moveSynced, statIfPresent } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import { randomId } from "../../system/random.ts";
import {
  oldestFirst,
  ROOT_HASH_LENGTH,
  type RootEntry,
  type RootScope,
  type Store,
  type StoreReader,
  type StoreWriter,
  type Timeouts,
} from "../port.ts";
import { convoyPath, idsIn, makeStateFolder, type StateFolder } from "./folders.ts";
import { appendRows, createMoleculeFile, loadMoleculeFile, type MoleculeFile, stampAt } from "./molecule-file.ts";
import { forgetValidated } from "./validation-cache.ts";

const PREFIX = "cv";

/** The snapshot is cached only if it needs no issue from another file. */
type Loaded = MoleculeFile & { snapshot?: Snapshot };
/** The open convoys that this process has read. A run would otherwise read all its steps for each one. */
type Kept = Map<string, Loaded>;

export class LocalStore implements Store {
  readonly name = "local";
  readonly lockFolder: string;
  readonly #kept: Kept = new Map();

  constructor(
    readonly location: string,
    private readonly timeouts: Timeouts,
  ) {
    this.lockFolder = join(location, "lock");
  }

  exists(): boolean {
    return existsSync(this.location);
  }

  async leases(): Promise<undefined> {}

  isShared(): boolean {
    return false;
  }

  reading<T>(use: (reader: StoreReader) => Promise<T>): Promise<T> {
    return use(new LocalSession(this.location, this.#kept));
  }

  async writing<T>(use: (writer: StoreWriter) => Promise<T>): Promise<T> {
    makeStateFolder(this.location);
    return Lock.holding(this.lockFolder, this.timeouts.lockMs, (lock) =>
      use(new LocalSession(this.location, this.#kept, lock)),
    );
  }

  fingerprint(): string {
    const sizes = idsIn(this.location, "open").map((id) => {
      const stats = statIfPresent(convoyPath(this.location, "open", id));
      return `${id}:${stats?.size}:${stats?.mtimeMs}`;
    });
    return `${statIfPresent(join(this.location, "finished"))?.mtimeMs} ${sizes.join(" ")}`;
  }

  watchedFolders(): string[] {
    return [join(this.location, "open")];
  }
}

class LocalSession implements StoreWriter {
  readonly #files = new Map<string, Loaded>();

  constructor(
    private readonly state: string,
    private readonly kept: Kept,
    private readonly lock?: Lock,
  ) {}

  #load(rootId: string): Loaded | undefined {
    if (!isWellFormedId(rootId)) return undefined;
    const file =
      this.#files.get(rootId) ??
      this.#loadOpen(rootId) ??
      this.#loadFrom("finished", rootId) ??
      // A reader holds no lock, and the file may move while it looks.
      this.#loadOpen(rootId);
    if (file) this.#files.set(rootId, file);
    return file;
  }

  #loadOpen(rootId: string): Loaded | undefined {
    const kept = this.kept.get(rootId);
    if (kept?.stamp && kept.stamp === stampAt(convoyPath(this.state, "open", rootId))) return kept;
    this.kept.delete(rootId);
    const file = this.#loadFrom("open", rootId);
    if (file) this.kept.set(rootId, file);
    return file;
  }

  #loadFrom(folder: StateFolder, rootId: string): Loaded | undefined {
    return loadMoleculeFile(convoyPath(this.state, folder, rootId), rootId);
  }

  async roots(scope: RootScope): Promise<RootEntry[]> {
    const open = scope === "unmerged" ? [] : idsIn(this.state, "open");
    const ids = new Set(scope === "all" ? [...open, ...idsIn(this.state, "finished")] : open);
    const entries = [...ids].flatMap((id) => this.#entry(id, open.includes(id)) ?? []);
    return entries.filter(({ closedAt }) => scope === "all" || closedAt === undefined).sort(oldestFirst);
  }

  #entry(id: string, isInOpenFolder: boolean): RootEntry | undefined {
    try {
      const root = this.#load(id)?.root;
      return root && { id, createdAt: root.createdAt, closedAt: root.closedAt };
    } catch (error) {
      if (!(error instanceof ConvoyError)) throw error;
      // A damaged convoy stays in the list, so that whoever reads it is told of the damage.
      return { id, createdAt: isoTime(0), closedAt: isInOpenFolder ? undefined : isoTime(0) };
    }
  }

  async read(rootId: string): Promise<Snapshot | undefined> {
    const file = this.#load(rootId) ?? this.#load(rootInId(rootId) ?? "");
    const root = file?.beads.get(rootId);
    if (!file || !root) return undefined;
    if (file.snapshot?.root === root) return file.snapshot;
    const beads = [...file.beads.values()];
    const awaited = beads.flatMap(({ await: gate }) =>
      gate?.type === "bead" && !file.beads.has(gate.id) ? gate.id : [],
    );
    // A landing's edges are the only ones that lead out of a convoy.
    const landsAfter = file.beads.get(`${rootId}.land`)?.edges.flatMap(({ to }) => (file.beads.has(to) ? [] : to));
    const awaiting = [...awaited, ...(landsAfter ?? [])];
    const outside = awaiting.flatMap((id) => this.#load(rootInId(id) ?? id)?.beads.get(id) ?? []);
    const snapshot = toSnapshot(root, beads.concat(outside));
    file.snapshot = awaiting.length === 0 ? snapshot : undefined;
    return snapshot;
  }

  async rootOf(id: string): Promise<string | undefined> {
    const file = this.#load(rootInId(id) ?? id);
    return file?.beads.has(id) ? file.root.id : undefined;
  }

  async comments(rootId: string, id: string): Promise<Comment[]> {
    return this.#load(rootId)?.beads.get(id)?.comments ?? [];
  }

  async newRootId(): Promise<string> {
    const folders: StateFolder[] = ["open", "finished", "migrating", "migrated"];
    for (;;) {
      const id = `${PREFIX}-mol-${randomId(ROOT_HASH_LENGTH)}`;
      if (!folders.some((folder) => existsSync(convoyPath(this.state, folder, id)))) return id;
    }
  }

  async create(beads: Bead[]): Promise<void> {
    this.lock?.assertHeld();
    const [root] = beads;
    if (!root || this.#load(root.id)) return;
    const folder = isClosed(root) ? "finished" : "open";
    makeKeptFolder(join(this.state, folder));
    createMoleculeFile(convoyPath(this.state, folder, root.id), beads);
  }

  async commit(snapshot: Snapshot, writes: readonly Write[]): Promise<Snapshot> {
    const file = this.#load(snapshot.root.id);
    if (!file) throw new Error(`${snapshot.root.id} was not read from this store`);
    const at = isoTime(Date.now());
    const draft = new EditedSnapshot(snapshot);
    const rows = writes.flatMap((write) => {
      const beads = effectOf(write, draft, at);
      draft.put(beads);
      return beads;
    });
    const after = draft.snapshot;

    this.lock?.assertHeld();
    // In this order, a crash can leave a finished convoy among the open ones, but never the reverse.
    this.#moveTo(file, "open");
    appendRows(file, rows);
    file.snapshot = file.snapshot === snapshot ? after : undefined;
    if (isClosed(after.root)) this.#moveTo(file, "finished");
    return after;
  }

  #moveTo(file: MoleculeFile, folder: StateFolder): void {
    const path = convoyPath(this.state, folder, file.root.id);
    if (path === file.path) return;
    moveSynced(file.path, path);
    forgetValidated(file.path);
    this.kept.delete(file.root.id);
    file.path = path;
  }
}
