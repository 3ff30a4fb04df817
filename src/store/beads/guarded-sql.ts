import { type Bead, isClosed } from "../../core/model/bead.ts";
import type { Update } from "../../core/model/write.ts";
import { randomDigits } from "../../system/random.ts";
import { METADATA_KEYS } from "../row.ts";
import { refreshBlocked } from "./blocked-sql.ts";
import { newLease } from "./leases.ts";
import { anyOf, jsonText, literal, TABLES, type Tables, tablesOf } from "./sql.ts";
import { changedMetadata } from "./update-calls.ts";

// Hosts that share a server share no lock. No bd can make a close conditional, and its `--if-*` flags see one issue's
// status and assignee alone. So each change is one UPDATE that holds only if the row and its root are still as they
// were read. It gives both a new revision, so no decision is ever stored that missed another change to the convoy.

/** What one write leaves on its rows, and the server's columns as `table.column`. */
export interface Stamp {
  at: string;
  revision: string;
  columns: string[];
}

const timestamp = (iso: string): string => literal(iso.slice(0, 19).replace("T", " "));

/** Dolt merges concurrent transactions cell by cell. A new revision in every write makes any two collide. */
function newMetadata(values: Record<string, string>, revision: string): string {
  const pairs = Object.entries({ ...values, [METADATA_KEYS.revision]: literal(revision) });
  return `JSON_SET(COALESCE(metadata, JSON_OBJECT()), ${pairs.map(([key, value]) => `'$.${key}', ${value}`).join(", ")})`;
}

/** bd's own writes collide on `row_lock` in the same way, where it has that column. */
const everyWrite = ({ rows }: Tables, { at, columns }: Stamp): Record<string, string> => ({
  updated_at: timestamp(at),
  ...(columns.includes(`${rows}.row_lock`) && { row_lock: randomDigits(9) }),
});

const statusColumns = (status: string, closeReason: string, at: string): Record<string, string> => ({
  status: literal(status),
  close_reason: literal(closeReason),
  closed_at: status === "closed" ? timestamp(at) : "NULL",
});

const isAsRead = ({ id, status, assignee, revision = "" }: Bead): string =>
  [
    `id = ${literal(id)}`,
    `status = ${literal(status)}`,
    `COALESCE(assignee, '') = ${literal(assignee)}`,
    `COALESCE(${jsonText("metadata", METADATA_KEYS.revision)}, '') = ${literal(revision)}`,
  ].join(" AND ");

/** The rows that guard a change to `bead`. An UPDATE reaches one table, so a root in the other table is left out. */
export const guardsOf = (bead: Bead, root: Bead): Bead[] =>
  bead.id === root.id || tablesOf(bead) !== tablesOf(root) ? [bead] : [bead, root];

/** The statement changes all its rows or none. If none, bd reports no affected row. */
export function guardedUpdate(write: Update, bead: Bead, root: Bead, stamp: Stamp): string {
  const { status, assignee, closeReason = "", leaseMs } = write;
  const tables = tablesOf(bead);
  const records = Object.entries(changedMetadata(write)).map(([key, record]): [string, string] => [
    key,
    `CAST(${literal(JSON.stringify(record))} AS JSON)`,
  ]);
  if (leaseMs !== undefined && !bead.wisp) records.push([METADATA_KEYS.lease, newLease(assignee ?? "", leaseMs)]);
  const startsWork = status === "in_progress" && stamp.columns.includes(`${tables.rows}.started_at`);
  const columns = {
    ...everyWrite(tables, stamp),
    metadata: newMetadata(Object.fromEntries(records), stamp.revision),
    ...(status !== undefined && statusColumns(status, closeReason, stamp.at)),
    ...(assignee !== undefined && { assignee: literal(assignee) }),
    ...(startsWork && { started_at: `COALESCE(started_at, ${timestamp(stamp.at)})` }),
  };
  const assignments = Object.entries(columns).map(([column, value]) => {
    const onRoot = column === "metadata" ? newMetadata({}, stamp.revision) : column;
    return `${column} = CASE WHEN id = ${literal(write.id)} THEN ${value} ELSE ${onRoot} END`;
  });
  const guards = guardsOf(bead, root);
  const isMeant = `id IN ${anyOf(guards.map(({ id }) => id))}`;
  const unchanged = `SELECT id FROM ${tables.rows} WHERE ${isMeant} AND (${guards.map((row) => `(${isAsRead(row)})`).join(" OR ")})`;
  const change = `UPDATE ${tables.rows} SET ${assignments.join(", ")} WHERE ${isMeant} AND (SELECT COUNT(*) FROM (${unchanged}) AS unchanged) = ${guards.length}`;
  return inOneTransaction(change, [
    ...(status !== undefined || assignee !== undefined ? endBdLeases([write.id], stamp) : []),
    ...(status !== undefined && (status === "closed") !== isClosed(bead) ? blocking([write.id], tables, stamp) : []),
  ]);
}

export function guardedCloseAll(ids: string[], tables: Tables, reason: string, stamp: Stamp): string {
  const assignments = Object.entries({
    ...everyWrite(tables, stamp),
    metadata: newMetadata({}, stamp.revision),
    ...statusColumns("closed", reason, stamp.at),
  }).map(([column, value]) => `${column} = ${value}`);
  const change = `UPDATE ${tables.rows} SET ${assignments.join(", ")} WHERE id IN ${anyOf(ids)} AND status <> 'closed'`;
  return inOneTransaction(change, [...endBdLeases(ids, stamp), ...blocking(ids, tables, stamp)]);
}

/** The lease of a claim that was made with bd would let `bd reclaim` take the step from its next holder. */
function endBdLeases(ids: string[], { columns }: Stamp): string[] {
  return columns.includes("leases.issue_id")
    ? [`DELETE FROM leases WHERE issue_id IN ${anyOf(ids)} AND @changed > 0`]
    : [];
}

function blocking(ids: string[], tables: Tables, { columns }: Stamp): string[] {
  const needed = Object.values(TABLES).flatMap(({ rows, edges }) => [
    `${rows}.is_blocked`,
    `${edges}.${tables.target}`,
  ]);
  return needed.every((column) => columns.includes(column)) ? refreshBlocked(ids, tables) : [];
}

/** bd reports the rows of the last statement alone, so that one repeats whether the change found any. */
function inOneTransaction(change: string, consequences: string[]): string {
  if (consequences.length === 0) return change;
  const outcome = "SELECT 1 INTO @found FROM dual WHERE @changed > 0";
  return ["START TRANSACTION", change, "SET @changed = ROW_COUNT()", ...consequences, "COMMIT", outcome].join("; ");
}
