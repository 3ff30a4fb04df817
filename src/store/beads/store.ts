import { join } from "node:path";
import { ConvoyError } from "../../core/text/errors.ts";
import { errnoOf, makeIgnoredFolder, statIfPresent } from "../../system/files.ts";
import { Lock } from "../../system/lock/lock.ts";
import type { Leases, Store, StoreReader, StoreWriter, Timeouts } from "../port.ts";
import { IssueReader, IssueWriter } from "./as-convoys.ts";
import { Bd } from "./program/bd.ts";
import { fingerprintOf, type Layout, layoutOf } from "./program/layout.ts";
import { BeadsReader } from "./reader.ts";

export class BeadsStore implements Store {
  readonly name = "beads";
  readonly lockFolder: string;
  readonly bd: Bd;

  constructor(
    readonly location: string,
    env: NodeJS.ProcessEnv,
    private readonly timeouts: Timeouts,
  ) {
    this.bd = new Bd(location, env, timeouts.bdMs);
    this.lockFolder = join(this.bd.ownFolder, "lock");
  }

  exists(): boolean {
    return true;
  }

  isShared(): boolean {
    return this.layout().mode !== "embedded";
  }

  /** A server that bd runs in `.beads` serves this machine alone, where a run's death can be seen. */
  async leases(): Promise<Leases | undefined> {
    const { mode, nomsFolder } = this.layout();
    if (mode === "embedded" || nomsFolder) return undefined;
    this.#requireUsable();
    const [{ abilitiesOf }, { ServerLeases }] = await Promise.all([
      import("./program/abilities.ts"),
      import("./leases.ts"),
    ]);
    makeIgnoredFolder(this.bd.ownFolder);
    return (await abilitiesOf(this.bd)).columns ? new ServerLeases(this.bd) : undefined;
  }

  async reading<T>(use: (reader: StoreReader) => Promise<T>): Promise<T> {
    this.#requireUsable();
    let turn: Promise<Lock | undefined> | undefined;
    try {
      return await use(new IssueReader(new BeadsReader(this.bd, () => (turn ??= this.#turnToRead()))));
    } finally {
      (await turn?.catch(() => undefined))?.release();
    }
  }

  /** An embedded database admits one bd at a time, and bd's own wait is slow and unfair. So readers queue too. */
  async #turnToRead(): Promise<Lock | undefined> {
    try {
      makeIgnoredFolder(this.bd.ownFolder);
      return this.layout().mode === "server" ? undefined : await Lock.acquire(this.lockFolder, this.timeouts.lockMs);
    } catch (error) {
      // A read is safe without the lock, which a read-only folder cannot give.
      if (errnoOf(error) === undefined) throw error;
      return undefined;
    }
  }

  async writing<T>(use: (writer: StoreWriter) => Promise<T>): Promise<T> {
    this.#requireUsable();
    const { BeadsWriter } = await import("./writer.ts");
    makeIgnoredFolder(this.bd.ownFolder);
    return Lock.holding(this.lockFolder, this.timeouts.lockMs, (lock) =>
      use(new IssueWriter(new BeadsWriter(this.bd, lock))),
    );
  }

  /** The check runs even when the cache could answer, so that deleting the cache changes nothing. */
  #requireUsable(): void {
    this.bd.path();
    if (statIfPresent(this.location)?.isDirectory()) return;
    throw new ConvoyError(
      "bad_config",
      `There is no beads folder at ${this.location}.`,
      "Run bd init, or mend BEADS_DIR.",
    );
  }

  layout(): Layout {
    return layoutOf(this.location, this.bd.env);
  }

  fingerprint(): string | undefined {
    return fingerprintOf(this.layout());
  }

  watchedFolders(): string[] {
    const { nomsFolder } = this.layout();
    return nomsFolder ? [nomsFolder] : [];
  }
}
