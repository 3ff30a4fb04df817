import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { processSchema } from "../../core/model/records.ts";
import { once } from "../../core/text/values.ts";
import { ifPresent, namesIn, parseJson } from "../files.ts";
import { lifeOf, signalGroup } from "../processes/liveness.ts";

/** How long a ticket may go untouched before it is dropped, where its owner's death cannot be proven. */
export const STALE_MS = 15_000;

const recordSchema = once(() =>
  z.object({
    owner: processSchema(),
    /** A program that may still write after its owner has died. */
    child: z.optional(z.object({ process: processSchema(), deadline: z.number() })),
  }),
);
export type TicketRecord = z.infer<ReturnType<typeof recordSchema>>;

/** A file in the lock's folder. Names sort by arrival. */
export interface LockTicket {
  name: string;
  holding: boolean;
  path: string;
}

export function ticketsIn(folder: string): LockTicket[] {
  return namesIn(folder).flatMap((file) => {
    const [name = "", state] = file.split(".");
    return state === "hold" || state === "wait" ? { name, holding: state === "hold", path: join(folder, file) } : [];
  });
}

export interface TicketStatus {
  /** `orphaned`: the owner is dead and its child still runs. */
  state: "live" | "orphaned" | "abandoned";
  record?: TicketRecord;
}

export function statusOf({ path }: LockTicket): TicketStatus | undefined {
  const read = ifPresent(() => ({ text: readFileSync(path, "utf8"), touched: statSync(path).mtimeMs }));
  if (!read) return undefined;
  const record = lastRecord(read.text);
  const life = record ? lifeOf(record.owner, read.touched) : "unknown";
  if (life === "alive" || (life === "unknown" && Date.now() - read.touched < STALE_MS)) {
    return { state: "live", record };
  }

  const child = record?.child;
  const childLife = child ? lifeOf(child.process, read.touched) : "dead";
  const mayWrite = childLife === "alive" || (childLife === "unknown" && Date.now() < (child?.deadline ?? 0));
  return { state: mayWrite ? "orphaned" : "abandoned", record };
}

/** Records are appended, one to a line. A kill can tear the last. */
function lastRecord(text: string): TicketRecord | undefined {
  for (const line of text.split("\n").reverse()) {
    const record = parseJson(line, recordSchema());
    if (record) return record;
  }
  return undefined;
}

/** Removes an abandoned ticket. Ticket names are unique, so two processes that race here cannot remove a live one. */
export function clearIfAbandoned(ticket: LockTicket): TicketStatus | undefined {
  const status = statusOf(ticket);
  if (status?.state === "abandoned") {
    rmSync(ticket.path, { force: true });
    return undefined;
  }
  const child = status?.state === "orphaned" ? status.record?.child : undefined;
  // The child is past its deadline, at which its owner would have killed it.
  if (child && Date.now() > child.deadline && lifeOf(child.process, Date.now()) === "alive") {
    signalGroup(child.process.pid, "SIGKILL");
  }
  return status;
}
