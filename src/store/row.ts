import * as z from "zod/mini";
import type { Bead, Comment, Edge, Lease } from "../core/model/bead.ts";
import { FORMAT, frozenSchema, marksSchema, trackingSchema } from "../core/model/records.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { titleForBd } from "../core/text/limits.ts";
import { isRecord, once, unlessEmpty } from "../core/text/values.ts";

// One issue in the JSON of bd's list, import and export. The local store keeps the same rows.

export const METADATA_KEYS = {
  frozen: "convoy",
  marks: "convoy_state",
  revision: "convoy_rev",
  lease: "convoy_lease",
  title: "convoy_title",
  tracking: "convoy_issue",
} as const;
const OWN_KEYS: string[] = Object.values(METADATA_KEYS);
const NANOSECONDS_PER_MS = 1e6;

const text = once(() => z.nullish(z.string()));
const flag = once(() => z.nullish(z.boolean()));
const time = once(() => z.string().check(z.refine((value) => !Number.isNaN(Date.parse(value)))));

export const commentSchema = once(() => z.object({ author: text(), text: z.string(), created_at: time() }));

/** `until` is in seconds on the server's clock, and 0 once the lease has been found run out. */
const leaseSchema = once(() => z.object({ run: z.string(), until: z.number() }));

const rowSchema = once(() =>
  z.object({
    id: z.string(),
    title: z.string(),
    description: text(),
    notes: text(),
    design: text(),
    acceptance_criteria: text(),
    status: z.string(),
    priority: z.nullish(z.number()),
    issue_type: text(),
    assignee: text(),
    labels: z.nullish(z.array(z.string())),
    dependencies: z.nullish(
      z.array(z.object({ depends_on_id: z.string(), type: z.string(), metadata: z.optional(z.unknown()) })),
    ),
    created_at: time(),
    created_by: text(),
    updated_at: time(),
    closed_at: z.nullish(time()),
    close_reason: text(),
    defer_until: z.nullish(time()),
    pinned: flag(),
    ephemeral: flag(),
    no_history: flag(),
    await_type: text(),
    await_id: text(),
    timeout: z.nullish(z.number()),
    metadata: z.optional(z.unknown()),
    comments: z.nullish(z.array(commentSchema())),
    comment_count: z.nullish(z.number()),
  }),
);
type Row = z.infer<ReturnType<typeof rowSchema>>;

/** A row whose id is known and whose other fields are not yet checked. */
export const rawRowSchema = once(() => z.looseObject({ id: z.string() }));
export type RawRow = z.infer<ReturnType<typeof rawRowSchema>>;

/** `place` says where the row came from, for messages. */
export function toBead(raw: RawRow, place: string): Bead {
  const bead = checkedToBead(parseStored(rowSchema(), raw, place));
  bead.frozen = parseStored(frozenSchema(), bead.frozen, place);
  bead.marks = parseStored(marksSchema(), bead.marks, place);
  bead.tracking &&= parseStored(trackingSchema(), bead.tracking, place);
  return bead;
}

/** Only for a row that has passed `toBead` in this build. Validating it again would double the cost of `next`. */
export function checkedToBead(checked: RawRow): Bead {
  const row = checked as Row;
  const stored = asObject(row.metadata);
  const metadata: Bead["metadata"] = {};
  for (const key in stored) if (!OWN_KEYS.includes(key)) metadata[key] = stored[key];
  const { [METADATA_KEYS.revision]: revision, [METADATA_KEYS.title]: wholeTitle } = stored;
  return {
    id: row.id,
    // The stored full title is ignored if someone has since changed the title in bd.
    title: typeof wholeTitle === "string" && titleForBd(wholeTitle) === row.title ? wholeTitle : row.title,
    description: row.description ?? "",
    notes: row.notes ?? "",
    design: row.design || undefined,
    acceptance: row.acceptance_criteria || undefined,
    status: row.status,
    priority: row.priority ?? 0,
    type: row.issue_type ?? "task",
    assignee: row.assignee ?? "",
    labels: row.labels ?? [],
    edges: row.dependencies?.map(toEdge) ?? [],
    createdAt: row.created_at,
    createdBy: row.created_by || undefined,
    updatedAt: row.updated_at,
    closedAt: row.closed_at ?? undefined,
    closeReason: row.close_reason ?? "",
    deferUntil: row.defer_until ?? undefined,
    pinned: row.pinned || undefined,
    wisp: row.ephemeral || row.no_history || undefined,
    await: row.await_type
      ? { type: row.await_type, id: row.await_id ?? "", timeoutMs: Math.round((row.timeout ?? 0) / NANOSECONDS_PER_MS) }
      : undefined,
    frozen: stored[METADATA_KEYS.frozen] ?? {},
    marks: stored[METADATA_KEYS.marks] ?? {},
    metadata,
    revision: typeof revision === "string" ? revision : undefined,
    lease: toLease(stored[METADATA_KEYS.lease]),
    comments: row.comments?.map(toComment) ?? [],
    commentCount: row.comment_count || undefined,
    tracking: stored[METADATA_KEYS.tracking] as Bead["tracking"],
  };
}

export function toComment(row: z.infer<ReturnType<typeof commentSchema>>): Comment {
  return { author: row.author ?? "", text: row.text, at: row.created_at };
}

const asObject = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});

function toLease(stored: unknown): Lease | undefined {
  const lease = stored === undefined ? undefined : leaseSchema().safeParse(stored).data;
  return lease && { run: lease.run, expired: lease.until === 0, endsAt: lease.until * 1000 };
}

function toEdge({ depends_on_id: to, type, metadata }: NonNullable<Row["dependencies"]>[number]): Edge {
  if (type !== "waits-for") return { to, type };
  let options: Record<string, unknown> = {};
  try {
    // On an edge, bd keeps metadata as a string that holds JSON.
    options = asObject(typeof metadata === "string" ? JSON.parse(metadata) : metadata);
  } catch {}
  return { to, type, any: options.gate === "any-children", alsoBlocks: options.also_blocks === true };
}

function parseStored<T>(schema: z.ZodMiniType<T>, value: unknown, place: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const { v } = asObject(value);
  const [issue] = parsed.error.issues;
  const isNewer = typeof v === "number" && v > FORMAT;
  if (isNewer || issue?.code === "unrecognized_keys") {
    const what = issue?.code === "unrecognized_keys" && !isNewer ? `the key "${issue.keys[0]}"` : `format ${v}`;
    throw new ConvoyError(
      "newer_format",
      `${place} has ${what}, from a newer convoy. This one reads format ${FORMAT}, and has left it as it is.`,
      "Upgrade convoy.",
    );
  }
  throw damaged(place, `"${issue?.path.join(".")}" is missing or malformed`);
}

export function damaged(place: string, fault: string): ConvoyError {
  return new ConvoyError(
    "store_damaged",
    `${place} is damaged: ${fault}. It has been left as it is, and other convoys still work.`,
    advice`Mend it by hand or from a backup, then run ${command("doctor")}.`,
  );
}

export function toRow(bead: Bead): Record<string, unknown> & { dependencies: object[] } {
  return {
    id: bead.id,
    title: bead.title,
    description: bead.description || undefined,
    notes: bead.notes || undefined,
    status: bead.status,
    priority: bead.priority,
    issue_type: bead.type,
    assignee: bead.assignee || undefined,
    created_at: bead.createdAt,
    created_by: bead.createdBy,
    updated_at: bead.updatedAt,
    closed_at: bead.closedAt,
    close_reason: bead.closeReason || undefined,
    defer_until: bead.deferUntil,
    pinned: bead.pinned,
    await_type: bead.await?.type,
    await_id: bead.await?.id || undefined,
    timeout: bead.await?.timeoutMs ? bead.await.timeoutMs * NANOSECONDS_PER_MS : undefined,
    labels: unlessEmpty(bead.labels),
    dependencies: bead.edges.map((edge) => edgeRow(bead.id, edge)),
    metadata: {
      ...bead.metadata,
      [METADATA_KEYS.frozen]: unlessEmpty(bead.frozen),
      [METADATA_KEYS.marks]: unlessEmpty(bead.marks),
      [METADATA_KEYS.tracking]: bead.tracking,
    },
    comments: unlessEmpty(
      bead.comments.map(({ author, text, at }) => ({ issue_id: bead.id, author, text, created_at: at })),
    ),
  };
}

/** A row from bd, with all that an update can change taken from the bead. */
export function withWork(row: RawRow, bead: Bead): RawRow {
  const { status, assignee, updated_at, closed_at, close_reason, metadata } = toRow(bead);
  const merged = { ...asObject(row.metadata), ...asObject(metadata) };
  return { ...row, status, assignee, updated_at, closed_at, close_reason, metadata: merged };
}

export function edgeRow(from: string, { to, type, any, alsoBlocks }: Edge): object {
  const options = { gate: any ? "any-children" : "all-children", also_blocks: alsoBlocks || undefined };
  return {
    issue_id: from,
    depends_on_id: to,
    type,
    metadata: type === "waits-for" ? JSON.stringify(options) : undefined,
  };
}
