import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { type Bead, isClosed, type Snapshot } from "../../core/bead.ts";
import { isoTime } from "../../core/duration.ts";
import { ConvoyError } from "../../core/errors.ts";
import { dependencyOrder } from "../../core/graph.ts";
import { someOf } from "../../core/wording.ts";
import { Draft, effectOf, type Update, type Write } from "../../core/write.ts";
import { statIfPresent } from "../../system/files.ts";
import type { Lock } from "../../system/lock.ts";
import { randomId } from "../../system/random.ts";
import { ROOT_HASH_LENGTH, StaleRead, type StoreWriter } from "../port.ts";
import { edgeRow, rawRowSchema, toBead, toRow } from "../row.ts";
import { type Bd, BdFailure, reimportError } from "./bd.ts";
import { guardedCloseAll, guardedUpdate } from "./guarded-sql.ts";
import { layoutOf } from "./layout.ts";
import { BeadsReader } from "./reader.ts";
import { updateCalls } from "./update-calls.ts";
import { atLeast, BD, compareVersions, type Version } from "./version.ts";

const affectedSchema = z.object({ rows_affected: z.number() });
const CLOSES_PER_CALL = 200;
const EXTRA_MS_PER_ROW = 500;

interface Abilities {
  version: Version;
  onServer: boolean;
  guardsWithSql: boolean;
}

export class BeadsWriter extends BeadsReader implements StoreWriter {
  #abilities: Abilities | undefined;

  constructor(
    bd: Bd,
    private readonly lock: Lock,
  ) {
    super(bd, async () => lock);
  }

  async newRootId(): Promise<string> {
    const { value } = await this.bd.patiently(() =>
      this.bd.json(["config", "get", "issue_prefix"], z.object({ value: z.string() })),
    );
    if (!value) {
      throw new BdFailure(`The beads database in ${this.bd.folder} has no issue prefix.`, "bd init --prefix NAME");
    }
    for (;;) {
      const id = `${value.replace(/-$/, "")}-mol-${randomId(ROOT_HASH_LENGTH)}`;
      // An import overwrites.
      if ((await this.rowsById([id])).length === 0) return id;
    }
  }

  async create(beads: Bead[]): Promise<void> {
    await this.#import(beads, []);
  }

  async commit(snapshot: Snapshot, writes: readonly Write[]): Promise<Snapshot> {
    await this.#check();
    const draft = new Draft(snapshot);
    for (const write of writes) {
      const at = isoTime(Date.now());
      draft.put(await this.#store(write, draft, effectOf(write, draft, at), at));
    }
    return draft.snapshot;
  }

  /** Returns the beads as they now stand. */
  async #store(write: Write, beads: Draft, expected: Bead[], at: string): Promise<Bead[]> {
    switch (write.op) {
      case "update":
        return this.#update(write, beads, at);
      case "closeAll":
        return this.#closeAll(expected, write.reason, at);
      case "create": {
        // An import cannot be guarded, so the convoy is first shown to be as it was read.
        if ((await this.#check()).guardsWithSql)
          beads.put(await this.#update({ op: "update", id: beads.root.id }, beads, at));
        await this.#import([write.bead], write.blocks);
        return this.#fresh([write.bead.id, ...write.blocks]);
      }
      case "comment":
        await this.#repeatable([
          "comments",
          "add",
          write.id,
          `--author=${write.comment.author}`,
          "--",
          write.comment.text,
        ]);
        return expected;
      case "label":
        await this.#repeatable(["update", write.id, `--add-label=${write.label}`]);
        return expected;
      case "link":
        await this.#repeatable(["dep", "add", write.id, write.edge.to, `--type=${write.edge.type}`]);
        return expected;
    }
  }

  /** A call that fails may still have written, so what is stored decides whether to go on, repeat or give up. */
  async #update(write: Update, beads: Draft, at: string): Promise<Bead[]> {
    const { root } = beads;
    const [read, [wanted]] = [beads.get(write.id), effectOf(write, beads, at)];
    if (!read || !wanted) return [];
    const { guardsWithSql } = await this.#check();
    const revision = guardsWithSql && !read.wisp && !root.wisp ? randomId(10) : undefined;
    let stored = read;
    const written = await this.bd.patiently(async () => {
      try {
        if (revision === undefined) return await this.#updateWithBd(write, stored, wanted);
        await this.#updateWithSql(write, { bead: stored, root }, { at, revision });
        return { ...wanted, revision };
      } catch (error) {
        if (!(error instanceof BdFailure)) throw error;
        const [now] = await this.#fresh([write.id]);
        const isAs = (bead: Bead): boolean => now !== undefined && sameWork(now, bead) && sameRecords(now, bead);
        if (now && isAs(wanted) && (!revision || now.revision === revision || !isAs(read))) return now;
        const onlyOurs = now && now.revision === stored.revision && (sameWork(now, read) || sameWork(now, wanted));
        if (!now || !onlyOurs) throw new StaleRead();
        stored = now;
        throw error;
      }
    });
    return revision === undefined ? [written] : [{ ...root, revision }, written];
  }

  async #updateWithSql(
    write: Update,
    read: { bead: Bead; root: Bead },
    stamp: { at: string; revision: string },
  ): Promise<void> {
    const statement = guardedUpdate(write, read, stamp, (await this.#check()).version);
    if ((await this.#write(["sql", statement], affectedSchema)).rows_affected > 0) return;
    const now = await this.#fresh([...new Set([read.bead.id, read.root.id])]);
    const stands = (was: Bead): boolean =>
      now.some((bead) => bead.id === was.id && bead.revision === was.revision && sameWork(bead, was));
    throw stands(read.bead) && stands(read.root) ? notStored(write) : new StaleRead();
  }

  async #updateWithBd(write: Update, stored: Bead, wanted: Bead): Promise<Bead> {
    const { version, onServer } = await this.#check();
    let echoed: Bead | undefined = stored;
    for (const args of updateCalls(write, stored, version, onServer)) {
      const [row] = await this.#write(args, z.array(rawRowSchema()));
      // Its edges come in another shape, and are not needed.
      echoed = row?.id === write.id ? toBead({ ...row, dependencies: undefined }, row.id) : undefined;
    }
    if (echoed && sameWork(echoed, wanted)) return wanted;
    throw notStored(write);
  }

  async #closeAll(beads: Bead[], reason: string, at: string): Promise<Bead[]> {
    const { guardsWithSql } = await this.#check();
    const ids = beads.map(({ id }) => id);
    for (let start = 0; start < ids.length; start += CLOSES_PER_CALL) {
      const some = ids.slice(start, start + CLOSES_PER_CALL);
      const args =
        guardsWithSql && !beads[0]?.wisp
          ? ["sql", guardedCloseAll(some, reason, { at, revision: randomId(10) })]
          : ["close", ...some, "--actor=convoy", "--force", `--reason=${reason}`];
      await this.#repeatable(args, some.length);
    }
    // bd exits 0 if it closed any one of them.
    const stored = await this.#fresh(ids);
    const open = stored.filter((bead) => !isClosed(bead)).map(({ id }) => id);
    if (open.length > 0) throw new BdFailure(`bd did not close ${someOf(open)}.`, "Repeat the command.");
    return stored;
  }

  /** An import overwrites what is there, and silently drops an edge that it cannot place. So look before and after. */
  async #import(beads: Bead[], blocked: string[]): Promise<void> {
    const { version } = await this.#check();
    const ids = beads.map(({ id }) => id);
    const file = join(this.bd.ownFolder, "import.jsonl");
    await this.bd.patiently(async () => {
      const present = new Set((await this.#fresh(ids)).map(({ id }) => id));
      const rows = targetsFirst(beads.filter(({ id }) => !present.has(id))).map((bead) =>
        importRow(bead, blocked, version),
      );
      if (rows.length === 0) return;
      writeFileSync(file, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
      try {
        await this.#call(["import", file], rows.length);
      } catch (error) {
        if (!(error instanceof BdFailure) || (await this.#fresh(ids)).length < ids.length) throw error;
      } finally {
        rmSync(file, { force: true });
      }
    });

    const stored = new Map((await this.#fresh(ids)).map((bead) => [bead.id, bead]));
    for (const { id, edges } of beads) {
      const kept = stored.get(id)?.edges.map(({ to }) => to);
      if (!kept) throw new BdFailure(`bd did not import ${id}.`, `convoy status ${ids[0]}`);
      const dropped = edges.filter(({ to }) => !kept.includes(to));
      for (const { to, type } of dropped) await this.#repeatable(["dep", "add", id, to, `--type=${type}`]);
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
    return this.bd.patiently(() => this.#call(args, rows));
  }

  /** Refuses a bd that is known to lose writes, and learns which calls this one has. */
  async #check(): Promise<Abilities> {
    if (this.#abilities) return this.#abilities;
    const { folder, env } = this.bd;
    const version = await this.bd.version();
    if (!atLeast(version, BD.oldestSupported)) {
      throw new ConvoyError(
        "store_unsafe",
        `bd ${version.join(".")} is too old for convoy.`,
        "Install bd 0.62 or later.",
      );
    }
    const { mode } = layoutOf(folder, env);
    const hasExport = Boolean(statIfPresent(join(folder, "issues.jsonl"))?.size);
    if (mode === "server" && hasExport && compareVersions(version, BD.reimportsExport) === 0) {
      throw reimportError(folder);
    }
    this.#abilities = {
      version,
      onServer: mode !== "embedded",
      guardsWithSql: mode === "server" && !atLeast(version, BD.guards),
    };
    return this.#abilities;
  }
}

function notStored({ id }: Update): BdFailure {
  return new BdFailure(`bd did not store the change to ${id}.`, "See convoy doctor. It is safe to repeat the command.");
}

function sameWork(a: Bead, b: Bead): boolean {
  return a.status === b.status && a.assignee === b.assignee && a.closeReason === b.closeReason;
}

function sameRecords(a: Bead, b: Bead): boolean {
  const records = ({ frozen, marks }: Bead): unknown => JSON.parse(JSON.stringify([frozen, marks]));
  return isDeepStrictEqual(records(a), records(b));
}

/** Newer bd commits a large import in parts, and an edge needs its target to be there. */
function targetsFirst(beads: Bead[]): Bead[] {
  const byId = new Map(beads.map((bead) => [bead.id, bead]));
  return dependencyOrder(beads, ({ edges }) => edges.flatMap(({ to }) => byId.get(to) ?? [])).order;
}

function importRow(bead: Bead, blocked: string[], version: Version): object {
  // Without the type, a task keeps the await fields and the label that make it a gate.
  const type = bead.type === "gate" && !atLeast(version, BD.gateType) ? "task" : bead.type;
  const row = toRow({ ...bead, type });
  const reverse = blocked.map((id) => edgeRow(id, { to: bead.id, type: "blocks" }));
  return { ...row, dependencies: [...row.dependencies, ...reverse] };
}
