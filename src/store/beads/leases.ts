import { randomId } from "../../system/random.ts";
import type { Leases } from "../port.ts";
import { METADATA_KEYS } from "../row.ts";
import type { Bd } from "./program/bd.ts";
import { jsonText, literal } from "./sql.ts";

// bd's own leases exist only from 1.3, and last five minutes on the caller's clock. These use the server's clock.

const UNTIL_PATH = `${METADATA_KEYS.lease}.until`;
const UNTIL = `CAST(${jsonText("metadata", UNTIL_PATH)} AS SIGNED)`;
const RUN = jsonText("metadata", `${METADATA_KEYS.lease}.run`);

/** The clock gives whole seconds, and one more makes up for what it drops. */
const endAfter = (ms: number): string => `UNIX_TIMESTAMP() + ${Math.ceil(ms / 1000) + 1}`;

export const newLease = (run: string, ms: number): string =>
  `JSON_OBJECT('run', ${literal(run)}, 'until', ${endAfter(ms)})`;

/** A renewal and an expiry write the same cell, so Dolt commits only one of them if they race. */
export class ServerLeases implements Leases {
  constructor(private readonly bd: Bd) {}

  async expire(): Promise<void> {
    await this.bd.withRetries(() => this.bd.call(["sql", renewing("", 0)]));
  }

  async renew(run: string, ms: number, timeoutMs: number): Promise<void> {
    await this.bd.call(["sql", renewing(run, ms)], { mostMs: timeoutMs });
  }
}

/** An expiry gives the root a new revision, so every write that was decided before it fails. */
function renewing(run: string, ms: number): string {
  const isOwn = `assignee = ${literal(run)}`;
  const renewed = `JSON_SET(metadata, '$.${UNTIL_PATH}', ${endAfter(ms)})`;
  const expired = `JSON_SET(metadata, '$.${UNTIL_PATH}', 0, '$.${METADATA_KEYS.revision}', ${literal(randomId(10))})`;
  return `UPDATE issues SET updated_at = updated_at, metadata = CASE WHEN ${isOwn} THEN ${renewed} ELSE ${expired} END
    WHERE status = 'in_progress' AND assignee = ${RUN} AND ${UNTIL} > 0 AND (${isOwn} OR ${UNTIL} < UNIX_TIMESTAMP())`;
}
