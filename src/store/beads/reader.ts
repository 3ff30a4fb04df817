import * as z from "zod/mini";
import type { Backlog } from "../../core/backlog/picking.ts";
import { rootOfInline, trackedBy } from "../../core/issues/issue.ts";
import {
  type Bead,
  type Comment,
  childrenByParent,
  isClosed,
  isFiled,
  isMoleculeRoot,
  isOrdering,
  isWellFormedId,
  moleculeLabel,
  parentOf,
  rootInId,
  type Snapshot,
  targetsOf,
  toSnapshot,
} from "../../core/model/bead.ts";
import { advice, command } from "../../core/text/hint.ts";
import { LIMITS } from "../../core/text/limits.ts";
import type { Lock } from "../../system/lock/lock.ts";
import type { RootScope } from "../port.ts";
import { checkedToBead, commentSchema, METADATA_KEYS, type RawRow, rawRowSchema, toBead, toComment } from "../row.ts";
import { ListingCache } from "./listings.ts";
import { type Bd, BdFailure } from "./program/bd.ts";
import { type Lookups, readIssue } from "./read-issue.ts";
import { INFRA_TYPES } from "./sql.ts";
import { withOriginals } from "./stand-ins.ts";

// Without --include-infra, newer bd hides wisps and issues that keep no history.
const EVERY_ROW = ["--include-gates", "--include-infra", "--limit", "0"];
const NO_INFRA = `--exclude-type=${INFRA_TYPES.join()}`;
// bd filters on one type only, and a root is a molecule or, poured by an old bd, an epic.
const ROOTS_ONLY = "--exclude-type=task,bug,feature,chore,decision,gate";
const WITH_RECORDS = `--has-metadata-key=${METADATA_KEYS.frozen}`;
const WITH_TRACKING = `--has-metadata-key=${METADATA_KEYS.tracking}`;
const IDS_PER_CALL = 1000;
/** For so few, a listing of all open issues may cost more than it saves. */
const FEW_ISSUES = 5;

/** Reads for one command, and reuses each of bd's answers until something is written. */
export class BeadsReader {
  protected readonly cache: ListingCache;
  readonly #checked = new WeakSet<RawRow>();
  readonly #listings = new Map<string, RawRow[]>();
  readonly #rows = new Map<string, RawRow>();
  #open: Map<string, Bead[]> | undefined;

  constructor(
    protected readonly bd: Bd,
    /** Called before bd starts, to take the lock if this read needs it. */
    private readonly takeTurn: () => Promise<Lock | undefined>,
  ) {
    this.cache = new ListingCache(bd);
  }

  /** The molecules, and for any scope but `poured` the issues that convoy has records on. */
  async roots(scope: RootScope): Promise<Bead[]> {
    const rows = scope === "unmerged" ? [] : await this.#list(scope === "all" ? ["--all", ROOTS_ONLY] : [ROOTS_ONLY]);
    const recorded =
      scope === "poured" ? [] : await this.#list(scope === "all" ? ["--all", WITH_TRACKING] : [WITH_RECORDS]);
    const reopened = scope === "unfinished" ? await this.#closedOverOpenSteps(rows, recorded) : [];
    const issues = this.#readable(recorded).filter(({ id, tracking }) => tracking?.mol === id);
    return [...this.#readable([...rows, ...reopened]).filter(isMoleculeRoot), ...issues];
  }

  async epics(): Promise<Bead[]> {
    const beads = this.#readable(await this.#list([ROOTS_ONLY]));
    return beads.filter((bead) => isFiled(bead) && (bead.type === "epic" || trackedBy(bead).length > 0));
  }

  /** `bd ready` comes first, because a newer bd ends deferrals as it answers. Time changes its answer, so none is cached. */
  async backlog(): Promise<Backlog> {
    await this.takeTurn();
    const schema = z.nullable(z.array(z.object({ id: z.string(), title: z.string() })));
    const offered = await this.bd.withRetries(() => this.bd.json(["ready", "--limit", "0"], schema));
    const rows = await this.#list([]);
    return { offered: offered ?? [], open: this.#readable(rows) };
  }

  async children(id: string): Promise<Bead[]> {
    return this.#readable(await this.#list(["--all", `--parent=${id}`]));
  }

  /** A record from a newer release is left out, so that it does not hide all the others. */
  #readable(rows: RawRow[]): Bead[] {
    return rows.map((row) =>
      this.#toBead(this.#checked.has(row) || isValidRow(row) ? row : { ...row, metadata: undefined }),
    );
  }

  /** Three calls at most save each of the user's issues its own three. */
  async readAhead(rootIds: string[]): Promise<void> {
    const ids = rootIds.filter((id) => !/-(?:mol|wisp)-/.test(id));
    if (ids.length <= FEW_ISSUES) return;
    await this.#list([]);
    const issues = this.#readable(await this.rowsById(ids));
    await this.rowsById(
      issues.flatMap((root) => [targetsOf({ root, steps: [], outside: [] }), parentOf(root) ?? []].flat()),
    );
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
    if (isFiled(root)) return readIssue(root, this.#lookups());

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
      keep(await this.rowsById(targetsOf(snapshot).filter((id) => !beads.has(id) && isNew(id))));
      snapshot = toSnapshot(root, [...beads.values()]);
    }
    return snapshot;
  }

  #lookups(): Lookups {
    const toBeads = (rows: RawRow[]): Bead[] => rows.map((row) => this.#toBead(row));
    return {
      byId: async (ids) => toBeads(await this.rowsById(ids)),
      children: async (id) => toBeads(await this.#list(["--all", `--parent=${id}`])),
      open: async () => (this.#open ??= childrenByParent(this.#readable(await this.#list([])))),
      hasOpen: this.#listings.has(""),
    };
  }

  async rootOf(id: string): Promise<string | undefined> {
    let at = id;
    for (let depth = 0; depth <= LIMITS.nesting; depth++) {
      const [row] = await this.rowsById(depth === 0 ? [at, rootOfInline(at) ?? []].flat() : [at]);
      if (!row) return undefined;
      const bead = this.#toBead(row);
      if (bead.tracking && (bead.tracking.mol === bead.id || bead.status !== "open")) return bead.tracking.mol;
      if (bead.id !== at) return bead.id;
      const parent = parentOf(bead);
      if (!parent || isMoleculeRoot(bead)) break;
      at = parent;
    }
    return at;
  }

  async comments(id: string): Promise<Comment[]> {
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
    this.#open = undefined;
    this.cache.clear();
  }

  /** Uses a list filter, because every other way of naming an id to bd also matches parts of ids. */
  protected async rowsById(ids: string[]): Promise<RawRow[]> {
    const isUnread = (id: string): boolean => !this.#rows.has(id) && isWellFormedId(id);
    // A listing of the open issues that is still good, as after a pick from the backlog, costs no call.
    if (ids.some(isUnread) && this.cache.get("")) await this.#list([]);
    const unread = ids.filter(isUnread);
    for (let start = 0; start < unread.length; start += IDS_PER_CALL) {
      await this.#list(["--all", `--id=${unread.slice(start, start + IDS_PER_CALL).join(",")}`]);
    }
    return ids.flatMap((id) => this.#rows.get(id) ?? []);
  }

  /** bd reopens a step and leaves its root closed, and lets a root close over open steps. */
  async #closedOverOpenSteps(openRoots: RawRow[], steps: RawRow[]): Promise<RawRow[]> {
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

/** The issues whose children must be listed. In a labelled molecule, those of a closed group or a copy are already known. */
function containers({ root, steps }: Snapshot, labelled: boolean): string[] {
  const parents = childrenByParent(steps);
  const groups = steps.filter(
    (step) => (step.type === "epic" || parents.has(step.id)) && !(labelled && (isClosed(step) || step.frozen.copy)),
  );
  const spawners = steps.flatMap((step) =>
    isClosed(step)
      ? []
      : step.edges.filter((edge) => edge.type === "waits-for" && isOrdering(edge)).map(({ to }) => to),
  );
  return [root.id, ...groups.map(({ id }) => id), ...spawners];
}

/** Whether a child that the label missed could change no other step's state. */
function isFlatAndWhole(snapshot: Snapshot, beads: Map<string, Bead>): boolean {
  return containers(snapshot, true).length === 1 && targetsOf(snapshot).every((id) => beads.has(id));
}
