import type { Bead } from "../../core/bead.ts";
import type { Update } from "../../core/write.ts";
import { METADATA_KEYS } from "../row.ts";
import { changedMetadata } from "./update-calls.ts";
import { atLeast, BD, type Version } from "./version.ts";

// Before 1.3, bd closes, releases and reassigns without looking at what is stored. Machines that share a server
// share no lock, so there each change is one UPDATE that holds only if the row is still as it was read.

/** As hex, so that no text can become SQL. */
function literal(text: string): string {
  return `CONVERT(UNHEX('${Buffer.from(text).toString("hex")}') USING utf8mb4)`;
}

const timestamp = (iso: string): string => literal(iso.slice(0, 19).replace("T", " "));
const REVISION_PATH = `'$.${METADATA_KEYS.revision}'`;

/** Dolt merges concurrent transactions cell by cell. A new revision in every write makes any two collide. */
function setMetadata(records: Record<string, object>, revision: string): string {
  const pairs = Object.entries(records).map(
    ([key, value]) => `'$.${key}', CAST(${literal(JSON.stringify(value))} AS JSON)`,
  );
  return `metadata = JSON_SET(COALESCE(metadata, JSON_OBJECT()), ${[...pairs, `${REVISION_PATH}, ${literal(revision)}`].join(", ")})`;
}

function setStatus(status: string, closeReason: string, at: string): string[] {
  return [
    `status = ${literal(status)}`,
    `close_reason = ${literal(closeReason)}`,
    `closed_at = ${status === "closed" ? timestamp(at) : "NULL"}`,
  ];
}

export function guardedUpdate(
  write: Update,
  stored: Bead,
  stamp: { at: string; revision: string },
  version: Version,
): string {
  const { status, assignee, closeReason = "" } = write;
  const startsWork = status === "in_progress" && atLeast(version, BD.startedAt);
  const assignments = [
    `updated_at = ${timestamp(stamp.at)}`,
    setMetadata(changedMetadata(write), stamp.revision),
    ...(status === undefined ? [] : setStatus(status, closeReason, stamp.at)),
    ...(assignee === undefined ? [] : [`assignee = ${literal(assignee)}`]),
    ...(startsWork ? [`started_at = COALESCE(started_at, ${timestamp(stamp.at)})`] : []),
  ];
  const conditions = [
    `id = ${literal(stored.id)}`,
    `status = ${literal(stored.status)}`,
    `COALESCE(assignee, '') = ${literal(stored.assignee)}`,
    `COALESCE(JSON_UNQUOTE(JSON_EXTRACT(metadata, ${REVISION_PATH})), '') = ${literal(stored.revision ?? "")}`,
  ];
  return `UPDATE issues SET ${assignments.join(", ")} WHERE ${conditions.join(" AND ")}`;
}

export function guardedCloseAll(ids: string[], reason: string, stamp: { at: string; revision: string }): string {
  const assignments = [
    `updated_at = ${timestamp(stamp.at)}`,
    setMetadata({}, stamp.revision),
    ...setStatus("closed", reason, stamp.at),
  ];
  return `UPDATE issues SET ${assignments.join(", ")} WHERE id IN (${ids.map(literal).join(", ")}) AND status <> 'closed'`;
}
