import type { Bead } from "../../core/bead.ts";
import type { Update } from "../../core/write.ts";
import { METADATA_KEYS } from "../row.ts";
import { changedMetadata } from "./update-calls.ts";
import { atLeast, BD, type Version } from "./version.ts";

// Before 1.3, bd closes, releases and reassigns without looking at what is stored. Machines that share a server share
// no lock, so there each change is one UPDATE that holds only if the row and its root are still as they were read.
// It gives both a new revision, so no decision is ever stored that missed another change to the same convoy.

/** As hex, so that no text can become SQL. */
function literal(text: string): string {
  return `CONVERT(UNHEX('${Buffer.from(text).toString("hex")}') USING utf8mb4)`;
}

const timestamp = (iso: string): string => literal(iso.slice(0, 19).replace("T", " "));
const REVISION_PATH = `'$.${METADATA_KEYS.revision}'`;

/** Dolt merges concurrent transactions cell by cell. A new revision in every write makes any two collide. */
function newMetadata(records: Record<string, object>, revision: string): string {
  const pairs = Object.entries(records).map(
    ([key, value]) => `'$.${key}', CAST(${literal(JSON.stringify(value))} AS JSON)`,
  );
  return `JSON_SET(COALESCE(metadata, JSON_OBJECT()), ${[...pairs, `${REVISION_PATH}, ${literal(revision)}`].join(", ")})`;
}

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
    `COALESCE(JSON_UNQUOTE(JSON_EXTRACT(metadata, ${REVISION_PATH})), '') = ${literal(revision)}`,
  ].join(" AND ");

/** It changes all its rows or none. */
export function guardedUpdate(
  write: Update,
  read: { bead: Bead; root: Bead },
  stamp: { at: string; revision: string },
  version: Version,
): string {
  const { status, assignee, closeReason = "" } = write;
  const startsWork = status === "in_progress" && atLeast(version, BD.startedAt);
  const columns = {
    updated_at: timestamp(stamp.at),
    metadata: newMetadata(changedMetadata(write), stamp.revision),
    ...(status !== undefined && statusColumns(status, closeReason, stamp.at)),
    ...(assignee !== undefined && { assignee: literal(assignee) }),
    ...(startsWork && { started_at: `COALESCE(started_at, ${timestamp(stamp.at)})` }),
  };
  const assignments = Object.entries(columns).map(([column, value]) => {
    const onRoot = column === "metadata" ? newMetadata({}, stamp.revision) : column;
    return `${column} = CASE WHEN id = ${literal(write.id)} THEN ${value} ELSE ${onRoot} END`;
  });
  const rows = write.id === read.root.id ? [read.bead] : [read.bead, read.root];
  const isMeant = `id IN (${rows.map(({ id }) => literal(id)).join(", ")})`;
  const unchanged = `SELECT id FROM issues WHERE ${isMeant} AND (${rows.map((row) => `(${isAsRead(row)})`).join(" OR ")})`;
  return `UPDATE issues SET ${assignments.join(", ")} WHERE ${isMeant} AND (SELECT COUNT(*) FROM (${unchanged}) AS unchanged) = ${rows.length}`;
}

export function guardedCloseAll(ids: string[], reason: string, stamp: { at: string; revision: string }): string {
  const assignments = Object.entries({
    updated_at: timestamp(stamp.at),
    metadata: newMetadata({}, stamp.revision),
    ...statusColumns("closed", reason, stamp.at),
  }).map(([column, value]) => `${column} = ${value}`);
  return `UPDATE issues SET ${assignments.join(", ")} WHERE id IN (${ids.map(literal).join(", ")}) AND status <> 'closed'`;
}
