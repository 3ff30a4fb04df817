import type { Bead } from "../../core/bead.ts";
import type { Update } from "../../core/write.ts";
import { METADATA_KEYS } from "../row.ts";
import { atLeast, BD, type Version } from "./version.ts";

export function changedMetadata({ frozen, marks }: Update): Record<string, object> {
  return { ...(frozen && { [METADATA_KEYS.frozen]: frozen }), ...(marks && { [METADATA_KEYS.marks]: marks }) };
}

/** bd's own commands for one update. Values are joined to their flags, so that none can be taken for a flag. */
export function updateCalls(write: Update, stored: Bead, version: Version, onServer: boolean): string[][] {
  const { id, status, assignee } = write;
  const metadata = changedMetadata(write);
  const metadataFlags = Object.keys(metadata).length > 0 ? [`--metadata=${JSON.stringify(metadata)}`] : [];

  if (status === "in_progress" && assignee && stored.status === "open" && stored.assignee === "") {
    return [["update", id, "--claim", `--actor=${assignee}`, ...metadataFlags]];
  }

  // From 1.3, bd lets only the assignee close or hand on an issue.
  const actor = `--actor=${stored.assignee || write.marks?.ended?.by || "convoy"}`;
  const fields = [
    ...(status !== undefined && status !== "closed" ? [`--status=${status}`] : []),
    ...(assignee !== undefined ? [`--assignee=${assignee}`] : []),
  ];
  const guarded = atLeast(version, BD.guards) && (onServer || fields.length > 0);
  const guards = guarded ? [`--if-assignee=${stored.assignee}`, `--if-status=${stored.status}`] : [];
  const flags = [...fields, ...metadataFlags];
  return [
    ...(flags.length > 0 ? [["update", id, actor, ...flags, ...guards]] : []),
    // Forced, because the rules have been applied already, and bd's would refuse a timer or a skipped gate.
    ...(status === "closed" ? [["close", id, actor, "--force", `--reason=${write.closeReason}`]] : []),
  ];
}
