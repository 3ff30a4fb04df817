import * as z from "zod/mini";
import {
  type Bead,
  type Comment,
  childrenByParent,
  isClosed,
  isMoleculeRoot,
  isOrdering,
  isWellFormedId,
  moleculeLabel,
  parentOf,
  rootInId,
  type Snapshot,
  toSnapshot,
} from "../../core/model/bead.ts";
import { expiredRun, runOn } from "../../core/policy/supervision.ts";
import { advice, command } from "../../core/text/hint.ts";
import { LIMITS } from "../../core/text/limits.ts";
import type { Lock } from "../../system/lock/lock.ts";
import { oldestFirst, type RootEntry, type RootScope, type StoreReader } from "../port.ts";
import { checkedToBead, commentSchema, METADATA_KEYS, type RawRow, rawRowSchema, toBead, toComment } from "../row.ts";
import { ListingCache } from "./listings.ts";
import { type Bd, BdFailure } from "./program/bd.ts";
import { INFRA_TYPES } from "./sql.ts";
import { withOriginals } from "./stand-ins.ts";

// Without --include-infra, newer bd hides wisps and issues that keep no history.
const EVERY_ROW = ["--include-gates", "--include-infra", "--limit", "0"];
const NO_INFRA = `--exclude-type=${INFRA_TYPES.join()}`;
// bd filters on one type only, and a root is a molecule or, poured by an old bd, an epic.
const ROOTS_ONLY = "--exclude-type=task,bug,feature,chore,decision,gate";
const IDS_PER_CALL = 1000;

/** Reads for one command, and reuses each of bd's answers until something is written. */
export class BeadsReader implements StoreReader {
  protected readonly cache: ListingCache;
  readonly #checked = new WeakSet<RawRow>();
  readonly #listings = new Map<string, RawRow[]>();
  readonly #rows = new Map<string, RawRow>();

  constructor(
    protected readonly bd: Bd,
    /** Called before bd starts, to take the lock if this read needs it. */
    private readonly takeTurn: () => Promise<Lock | undefined>,
  ) {
    this.cache = new ListingCache(bd);
  }

  async roots(scope: RootScope): Promise<RootEntry[]> {
    const rows = await this.#list(scope === "all" ? ["--all", ROOTS_ONLY] : [ROOTS_ONLY]);
    const reopened = scope === "unfinished" ? await this.#closedOverOpenSteps(rows) : [];
    // A record from a newer release is left out, so that it does not hide all the others.
    const roots = [...rows, ...reopened]
      .map((row) => this.#toBead(this.#checked.has(row) || isValidRow(row) ? row : { ...row, metadata: undefined }))
      .filter(isMoleculeRoot);
    return roots
      .map((root) => ({
        id: root.id,
        createdAt: root.createdAt,
        closedAt: root.closedAt,
        run: expiredRun(root) ? undefined : runOn(root),
      }))
      .sort(oldestFirst);
  }

  /** Combines listings: the label misses children attached without it, and --parent the root and nested steps. */
  async read(rootId: string, depth: "quick" | "whole" = "whole"): Promise<Snapshot | undefined> {
    if (!isWellFormedId(rootId)) return undefined;
    const beads = new Map<string, Bead>();
    const keep = (rows: RawRow[]): void => {
      for (const row of rows) if (!beads.has(row.id)) beads.set(row.id, this.#toBead(row));
    };

    if (this.#mayBeLabelled(rootId)) keep(await this.#list(["--all", `--label=${moleculeLabel(rootId)}`]));
    const labelled = beads.has(rootId);
    if (!labelled) keep(await this.rowsById([rootId]));
    const root = beads.get(rootId);
    if (!root) return undefined;

    let snapshot = toSnapshot(root, [...beads.values()]);
    if (depth === "quick" && labelled && isFlatAndWhole(snapshot, beads)) return { ...snapshot, partial: true };

    const asked = new Set<string>();
    const isNew = (question: string): boolean => !asked.has(question) && asked.add(question).has(question);
    for (let before = -1; asked.size > before; ) {
      before = asked.size;
      for (const id of containers(snapshot, labelled).filter((id) => isNew(`children of ${id}`))) {
        keep(await this.#list(["--all", `--parent=${id}`]));
      }
      snapshot = toSnapshot(root, [...beads.values()]);
      keep(await this.rowsById(targets(snapshot).filter((id) => !beads.has(id) && isNew(id))));
      snapshot = toSnapshot(root, [...beads.values()]);
    }
    return snapshot;
  }

  async rootOf(id: string): Promise<string | undefined> {
    let at = id;
    for (let depth = 0; depth <= LIMITS.nesting; depth++) {
      const [row] = await this.rowsById([at]);
      if (!row) return undefined;
      const bead = this.#toBead(row);
      const parent = parentOf(bead);
      if (!parent || isMoleculeRoot(bead)) break;
      at = parent;
    }
    return at;
  }

  async comments(_rootId: string, id: string): Promise<Comment[]> {
    await this.takeTurn();
    const rows = await this.bd.withRetries(() => this.bd.json(["comments", id], z.nullable(z.array(commentSchema()))));
    return (rows ?? []).map(toComment);
  }

  protected async listing(filter: string[]): Promise<RawRow[]> {
    const args = ["list", ...filter, ...(filter.join().includes("--id=") ? [] : [NO_INFRA]), ...EVERY_ROW];
    const rows = (await this.bd.json(args, z.nullable(z.array(rawRowSchema())))) ?? [];
    requireEdgesAndLabels(rows, filter);
    return rows;
  }

  protected forget(): void {
    this.#listings.clear();
    this.#rows.clear();
    this.cache.clear();
  }

  /** Uses a list filter, because every other way of naming an id to bd also matches parts of ids. */
  protected async rowsById(ids: string[]): Promise<RawRow[]> {
    const unread = ids.filter((id) => !this.#rows.has(id) && isWellFormedId(id));
    for (let start = 0; start < unread.length; start += IDS_PER_CALL) {
      await this.#list(["--all", `--id=${unread.slice(start, start + IDS_PER_CALL).join(",")}`]);
    }
    return ids.flatMap((id) => this.#rows.get(id) ?? []);
  }

  /** bd reopens a step and leaves its root closed, and lets a root close over open steps. */
  async #closedOverOpenSteps(openRoots: RawRow[]): Promise<RawRow[]> {
    const steps = await this.#list([`--has-metadata-key=${METADATA_KEYS.frozen}`]);
    const ids = new Set(steps.flatMap(({ id }) => rootInId(id) ?? []));
    for (const { id } of openRoots) ids.delete(id);
    return this.rowsById([...ids]);
  }

  #mayBeLabelled(rootId: string): boolean {
    const known = this.#rows.get(rootId);
    return known ? this.#toBead(known).frozen.steps !== undefined : /-mol-[^.]+$/.test(rootId);
  }

  async #list(filter: string[]): Promise<RawRow[]> {
    const question = filter.join(" ");
    const rows = this.#listings.get(question) ?? this.#cached(question) ?? (await this.#ask(filter, question));
    this.#listings.set(question, rows);
    for (const row of rows) this.#rows.set(row.id, row);
    return rows;
  }

  #cached(question: string, lock?: Lock): RawRow[] | undefined {
    const rows = this.cache.get(question, lock);
    for (const row of rows ?? []) this.#checked.add(row);
    return rows;
  }

  #toBead(row: RawRow): Bead {
    return this.#checked.has(row) ? checkedToBead(row) : toBead(row, row.id);
  }

  async #ask(filter: string[], question: string): Promise<RawRow[]> {
    const lock = await this.takeTurn();
    // Whoever had the lock before us may have asked the same.
    const cached = this.#cached(question, lock);
    if (cached) return cached;
    const [before, queued] = [this.cache.fingerprint(), lock?.queued() ?? []];
    const rows = await this.bd.withRetries(() => this.listing(filter));
    for (const row of rows) row.metadata = withOriginals(row.metadata);
    if (before !== undefined && before === this.cache.fingerprint() && rows.every(isValidRow))
      this.cache.put(before, question, rows, queued);
    return rows;
  }
}

function isValidRow(row: RawRow): boolean {
  try {
    return Boolean(toBead(row, row.id));
  } catch {
    return false;
  }
}

/** bd hides a failure of its edge or label query, and lists issues that seem to have none. */
function requireEdgesAndLabels(rows: RawRow[], filter: string[]): void {
  const has = (field: string) => (row: RawRow) => Array.isArray(row[field]) && row[field].length > 0;
  const byLabel = filter.some((flag) => flag.startsWith("--label="));
  const byParent = filter.some((flag) => flag.startsWith("--parent="));
  const lacksLabels = byLabel && !rows.every(has("labels"));
  const lacksEdges = rows.length > (byLabel ? 1 : 0) && (byLabel || byParent) && !rows.some(has("dependencies"));
  if (lacksLabels || lacksEdges) {
    throw new BdFailure(
      `bd listed steps without their ${lacksEdges ? "edges" : "labels"}.`,
      advice`Repeat the command, or see ${command("doctor")}.`,
    );
  }
}

/** The issues whose children must be listed. In a labelled molecule, a closed group's children are already known. */
function containers({ root, steps }: Snapshot, labelled: boolean): string[] {
  const parents = childrenByParent(steps);
  const groups = steps.filter(
    (step) => (step.type === "epic" || parents.has(step.id)) && !(labelled && isClosed(step)),
  );
  const spawners = steps.flatMap((step) =>
    isClosed(step)
      ? []
      : step.edges.filter((edge) => edge.type === "waits-for" && isOrdering(edge)).map(({ to }) => to),
  );
  return [root.id, ...groups.map(({ id }) => id), ...spawners];
}

/** Every issue that the molecule waits for. */
function targets({ root, steps }: Snapshot): string[] {
  return [root, ...steps].flatMap((bead) => [
    ...bead.edges.filter(isOrdering).map(({ to }) => to),
    ...(bead.await?.type === "bead" ? [bead.await.id] : []),
  ]);
}

/** Whether a child that the label missed could change no other step's state. */
function isFlatAndWhole(snapshot: Snapshot, beads: Map<string, Bead>): boolean {
  return containers(snapshot, true).length === 1 && targets(snapshot).every((id) => beads.has(id));
}
