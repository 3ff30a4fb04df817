import type { Bead } from "../../core/model/bead.ts";
import { dependencyOrder } from "../../core/model/graph.ts";
import { titleForBd } from "../../core/text/limits.ts";
import { edgeRow, METADATA_KEYS, toRow } from "../row.ts";
import type { Abilities } from "./program/abilities.ts";
import { atLeast, BD } from "./program/version.ts";
import { withStandIns } from "./stand-ins.ts";

/** A bd that stores is_blocked computes it for all new rows in one statement, which has 10 s on a server. */
const ROWS_ON_SERVER = 50;
/** bd 1.3 sorts a longer file itself, into the order that is slowest. */
const ROWS_EMBEDDED = 250;

/**
 * The files of an import, in order. An edge needs its target, so targets are in the same part or an earlier one.
 * Within a part they come last: for each edge bd walks all that its target already waits for, looking for a cycle.
 */
export function importParts(beads: Bead[], blocked: string[], abilities: Abilities): object[][] {
  const { version, columns, guardsUpdates } = abilities;
  const byId = new Map(beads.map((bead) => [bead.id, bead]));
  const { order } = dependencyOrder(beads, ({ edges }) => edges.flatMap(({ to }) => byId.get(to) ?? []));
  const rows = order.map((bead) => importRow(bead, blocked, atLeast(version, BD.gateType)));
  const size = columns?.includes("issues.is_blocked") ? ROWS_ON_SERVER : guardsUpdates ? ROWS_EMBEDDED : rows.length;
  const parts: object[][] = [];
  for (let start = 0; start < rows.length; start += size) parts.push(rows.slice(start, start + size).reverse());
  return parts;
}

function importRow(bead: Bead, blocked: string[], hasGateType: boolean): object {
  // An old bd has no gate type, so the step becomes a task whose await fields and label still make it a gate.
  const type = bead.type === "gate" && !hasGateType ? "task" : bead.type;
  const title = titleForBd(bead.title);
  const metadata = title === bead.title ? bead.metadata : { ...bead.metadata, [METADATA_KEYS.title]: bead.title };
  const row = toRow({ ...bead, type, title, metadata });
  const reverse = blocked.map((id) => edgeRow(id, { to: bead.id, type: "blocks" }));
  const dependencies = [...row.dependencies, ...reverse];
  return { ...row, metadata: withStandIns(row.metadata), ephemeral: bead.wisp, dependencies };
}
