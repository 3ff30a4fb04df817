import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { type Bead, isClosed, type Snapshot } from "../../core/model/bead.ts";
import { EditedSnapshot, effectOf, type Update, type Write } from "../../core/model/write.ts";
import { isoTime } from "../../core/text/duration.ts";
import { command } from "../../core/text/hint.ts";
import { someOf } from "../../core/text/wording.ts";
import { statIfPresent } from "../../system/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import { randomId } from "../../system/random.ts";
import { ROOT_HASH_LENGTH, StaleRead } from "../port.ts";
import { type RawRow, rawRowSchema, toBead } from "../row.ts";
import { guardedCloseAll, guardedUpdate, guardsOf, type Stamp } from "./guarded-sql.ts";
import { importParts } from "./import-parts.ts";
import { OLD_SCHEMA_COLUMN, rowsWithLabel } from "./labelled-sql.ts";
import { type Abilities, abilitiesOf } from "./program/abilities.ts";
import { type Bd, BdFailure, reimportError, SAFE_TO_REPEAT } from "./program/bd.ts";
import { BD, compareVersions } from "./program/version.ts";
import { BeadsReader } from "./reader.ts";
import { TABLES, tablesOf } from "./sql.ts";
import { actorFor, closeCall, linkCall, updateCall } from "./update-calls.ts";

const affectedSchema = z.object({ rows_affected: z.number() });
const closedSchema = z.object({ closed: z.array(z.string()) });
const CLOSES_PER_CALL = 50;
const EXTRA_MS_PER_ROW = 500;

export class BeadsWriter extends BeadsReader {
  #abilities: Abilities | undefined;

  constructor(
    bd: Bd,
    private readonly lock: Lock,
  ) {
    super(bd, async () => lock);
  }

  protected override async listing(filter: string[]): Promise<RawRow[]> {
    const [, label] = /--label=(.*)/.exec(filter.join(" ")) ?? [];
    const isOldServer = label && (await this.#check()).columns?.includes(OLD_SCHEMA_COLUMN);
    return isOldServer ? rowsWithLabel(this.bd, label) : super.listing(filter);
  }

  async newRootId(): Promise<string> {
    const { value } = await this.bd.withRetries(() =>
      this.bd.json(["config", "get", "issue_prefix"], z.object({ value: z.string() })),
    );
    if (!value) {
      throw new BdFailure(`The beads database in ${this.bd.folder} has no issue prefix.`, "bd init --prefix NAME");
    }
    for (;;) {
      const id = `${value.replace(/-$/, "")}-mol-${randomId(ROOT_HASH_LENGTH)}`;
      // The id must be unused, because an import overwrites an existing issue.
      if ((await this.rowsById([id])).length === 0) return id;
    }
  }

  async create(beads: Bead[]): Promise<void> {
    await this.#import(beads, []);
  }

  async commit(snapshot: Snapshot, writes: readonly Write[]): Promise<Snapshot> {
    await this.#check();
    const draft = new EditedSnapshot(snapshot);
    for (const [write, ...more] of inBatches(writes)) {
      const at = isoTime(Date.now());
      const expected = [write, ...more].flatMap((each) => effectOf(each, draft, at));
      draft.put(await this.#store(write, draft, expected, at));
    }
    return draft.snapshot;
  }

  /** Stores one write or batch, and returns the beads that it changed. */
  async #store(write: Write, beads: EditedSnapshot, expected: Bead[], at: string): Promise<Bead[]> {
    switch (write.op) {
      case "update":
        return this.#update(write, beads, at);
      case "closeAll":
        return this.#closeAll(expected, write.reason, at);
      case "create": {
        // An import cannot be guarded, so the convoy is first shown to be as it was read.
        if ((await this.#check()).columns)
          beads.put(await this.#update({ op: "update", id: beads.root.id }, beads, at));
        // A step that is added to a wisp is one too.
        const { wisp } = beads.root;
        const made = expected.filter(({ id }) => !write.blocks.includes(id)).map((bead) => ({ ...bead, wisp }));
        // An import cannot carry an edge from the other table. `finishAdding` links those steps afterwards.
        await this.#import(
          made,
          write.blocks.filter((id) => beads.get(id)?.wisp === wisp),
        );
        return this.#fresh(expected.map(({ id }) => id));
      }
      case "comment": {
        const { author, text } = write.comment;
        const add = (): Promise<string> =>
          this.#repeatable(["comments", "add", write.id, `--author=${author}`, "--", text]);
        await this.cache.across(this.lock, add, () => undefined);
        return expected;
      }
      case "label":
        await this.#repeatable(["update", write.id, `--${write.isRemoved ? "remove" : "add"}-label=${write.label}`]);
        return expected;
      case "link":
        await this.#repeatable(linkCall(write.id, write.edge));
        return expected;
    }
  }

  async #update(write: Update, beads: EditedSnapshot, at: string): Promise<Bead[]> {
    const [read, [wanted]] = [beads.get(write.id), effectOf(write, beads, at)];
    if (!read || !wanted) return [];
    const { columns } = await this.#check();
    if (columns) return this.#updateWithSql(write, read, wanted, beads.root, { at, revision: randomId(10), columns });
    const update = (): Promise<Bead> => this.#updateWithBd(write, read, wanted);
    return [await this.cache.across(this.lock, update, (after) => ({ before: read, after }))];
  }

  /** A call that fails may still have written, so what is stored decides whether to go on, repeat or give up. */
  #updateWithSql(write: Update, read: Bead, wanted: Bead, root: Bead, stamp: Stamp): Promise<Bead[]> {
    const { revision } = stamp;
    const guards = guardsOf(read, root);
    const written = guards.map((bead) => ({ ...(bead === read ? wanted : bead), revision }));
    return this.bd.withRetries(async () => {
      const outcome = await orFailure(this.#write(["sql", guardedUpdate(write, read, root, stamp)], affectedSchema));
      if (!(outcome instanceof BdFailure) && outcome.rows_affected > 0) return written;
      const stored = await this.#fresh(guards.map(({ id }) => id));
      const now = stored.find(({ id }) => id === read.id);
      const mayHaveLanded = outcome instanceof BdFailure && now && isSame(now, wanted);
      if (mayHaveLanded && (now.revision === revision || !isSame(now, read))) return [...written, now];
      const isUnchanged = (was: Bead): boolean =>
        stored.some((bead) => bead.id === was.id && bead.revision === was.revision && sameWork(bead, was));
      if (!guards.every(isUnchanged)) throw new StaleRead();
      throw outcome instanceof BdFailure ? outcome : notStored(write);
    });
  }

  /** Retries like `#updateWithSql`. A close takes a second call, so a retry may find the first call already made. */
  #updateWithBd(write: Update, read: Bead, wanted: Bead): Promise<Bead> {
    let stored = read;
    return this.bd.withRetries(async () => {
      const isStored = await orFailure(this.#callBd(write, stored, wanted));
      if (isStored === true) return wanted;
      const [now] = await this.#fresh([write.id]);
      if (now && isSame(now, wanted)) return now;
      if (!now || !(sameWork(now, read) || sameWork(now, wanted))) throw new StaleRead();
      stored = now;
      throw isStored instanceof BdFailure ? isStored : notStored(write);
    });
  }

  /** True if bd's answer shows the change to be stored. */
  async #callBd(write: Update, stored: Bead, wanted: Bead): Promise<boolean> {
    const abilities = await this.#check();
    const echoes = async (args: string[], expected: Bead): Promise<boolean> => {
      const [row] = await this.#write(args, z.array(rawRowSchema()));
      // The echoed row has its edges in another shape, and they are not needed here.
      return row?.id === write.id && sameWork(toBead({ ...row, dependencies: undefined }, row.id), expected);
    };
    const update = updateCall(write, stored, abilities);
    const closes = write.status === "closed";
    if (update && !(await echoes(update, closes ? { ...stored, assignee: wanted.assignee } : wanted))) return false;
    if (!closes) return true;

    const close = closeCall([write.id], wanted.closeReason, actorFor(write, wanted), abilities);
    if (!abilities.closesAlone) return echoes(close, wanted);
    // `todo done` answers the same for an issue that someone has just closed, and then keeps their reason.
    const [fingerprint, traces] = [this.cache.fingerprint(), tracesOfBdClose(this.bd.folder)];
    const { closed } = await this.#write(close, closedSchema);
    const hasWritten = fingerprint !== undefined && fingerprint !== this.cache.fingerprint();
    return closed.includes(write.id) && hasWritten && traces === tracesOfBdClose(this.bd.folder);
  }

  async #closeAll(beads: Bead[], reason: string, at: string): Promise<Bead[]> {
    const abilities = await this.#check();
    const { columns } = abilities;
    const ids = beads.map(({ id }) => id);
    for (let start = 0; start < beads.length; start += CLOSES_PER_CALL) {
      const some = beads.slice(start, start + CLOSES_PER_CALL);
      for (const tables of Object.values(TABLES)) {
        const these = some.flatMap((bead) => (tablesOf(bead) === tables ? bead.id : []));
        if (these.length === 0) continue;
        const args = columns
          ? ["sql", guardedCloseAll(these, tables, reason, { at, revision: randomId(10), columns })]
          : closeCall(these, reason, "convoy", abilities);
        await this.#repeatable(args, these.length);
      }
    }
    // bd exits 0 if it closed any one of them.
    const stored = await this.#fresh(ids);
    const open = stored.filter((bead) => !isClosed(bead)).map(({ id }) => id);
    if (open.length > 0) throw new BdFailure(`bd did not close ${someOf(open)}.`, "Repeat the command.");
    return stored;
  }

  /** An import overwrites existing issues and silently drops edges that it cannot place, so both are checked. */
  async #import(beads: Bead[], blocked: string[]): Promise<void> {
    const abilities = await this.#check();
    const ids = beads.map(({ id }) => id);
    const file = join(this.bd.ownFolder, "import.jsonl");
    await this.bd.withRetries(async () => {
      const present = new Set((await this.#fresh(ids)).map(({ id }) => id));
      const absent = beads.filter(({ id }) => !present.has(id));
      try {
        for (const rows of importParts(absent, blocked, abilities)) {
          writeFileSync(file, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
          await this.#call(["import", file], rows.length);
        }
      } catch (error) {
        if (!(error instanceof BdFailure) || (await this.#fresh(ids)).length < ids.length) throw error;
      } finally {
        rmSync(file, { force: true });
      }
    });

    const stored = new Map((await this.#fresh(ids)).map((bead) => [bead.id, bead]));
    for (const { id, edges } of beads) {
      const kept = stored.get(id)?.edges.map(({ to }) => to);
      if (!kept) throw new BdFailure(`bd did not import ${id}.`, command("status", ...ids.slice(0, 1)));
      const dropped = edges.filter(({ to }) => !kept.includes(to));
      for (const edge of dropped) await this.#repeatable(linkCall(id, edge));
    }
  }

  async #fresh(ids: string[]): Promise<Bead[]> {
    this.forget();
    return (await this.rowsById(ids)).map((row) => toBead(row, row.id));
  }

  #write<T>(args: string[], schema: z.ZodMiniType<T>): Promise<T> {
    this.forget();
    return this.bd.json(args, schema, { lock: this.lock, writes: true });
  }

  #call(args: string[], rows: number): Promise<string> {
    this.forget();
    return this.bd.call(args, { lock: this.lock, writes: true, extraMs: rows * EXTRA_MS_PER_ROW });
  }

  /** For a write that does no harm if it happens twice. */
  #repeatable(args: string[], rows = 0): Promise<string> {
    return this.bd.withRetries(() => this.#call(args, rows));
  }

  /** Refuses a bd that is known to lose writes, and learns which calls this one has. */
  async #check(): Promise<Abilities> {
    if (this.#abilities) return this.#abilities;
    const { folder } = this.bd;
    const abilities = await abilitiesOf(this.bd);
    const reimports = abilities.columns && compareVersions(abilities.version, BD.reimportsExport) === 0;
    if (reimports && statIfPresent(join(folder, "issues.jsonl"))?.size) throw reimportError(folder);
    this.#abilities = abilities;
    return abilities;
  }
}

/** The copies of a growth take one import, and every other write a batch of its own. */
export function inBatches(writes: readonly Write[]): [Write, ...Write[]][] {
  const isCopy = (write?: Write): boolean => write?.op === "create" && write.bead.frozen.copy !== undefined;
  const batches: [Write, ...Write[]][] = [];
  for (const write of writes) {
    const last = batches.at(-1);
    if (last && isCopy(last[0]) && isCopy(write)) last.push(write);
    else batches.push([write]);
  }
  return batches;
}

const orFailure = <T>(call: Promise<T>): Promise<T | BdFailure> =>
  call.catch((error: unknown) => (error instanceof BdFailure ? error : Promise.reject(error)));

/** `bd close` and `bd update` write one of these files, and `bd todo done` writes neither. */
function tracesOfBdClose(folder: string): string {
  return ["last-touched", "interactions.jsonl"].map((name) => statIfPresent(join(folder, name))?.mtimeMs).join();
}

function notStored({ id }: Update): BdFailure {
  return new BdFailure(`bd did not store the change to ${id}.`, SAFE_TO_REPEAT);
}

function sameWork(a: Bead, b: Bead): boolean {
  return a.status === b.status && a.assignee === b.assignee && a.closeReason === b.closeReason;
}

function isSame(a: Bead, b: Bead): boolean {
  const records = ({ frozen, marks, tracking }: Bead): unknown => JSON.parse(JSON.stringify([frozen, marks, tracking]));
  return sameWork(a, b) && isDeepStrictEqual(records(a), records(b));
}
