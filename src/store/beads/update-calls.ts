import { type Bead, type Edge, PARENT_EDGE } from "../../core/model/bead.ts";
import type { Update } from "../../core/model/write.ts";
import { METADATA_KEYS } from "../row.ts";
import type { Abilities } from "./program/abilities.ts";
import { withStandIns } from "./stand-ins.ts";

// bd's own commands for a change, where no SQL guards it. Values are joined to their flags, so that none can be
// taken for a flag.

type Flags = Pick<Abilities, "guardsUpdates" | "closesAlone">;

export function changedMetadata({ frozen, marks, tracking }: Update): Record<string, unknown> {
  return withStandIns({
    [METADATA_KEYS.frozen]: frozen,
    [METADATA_KEYS.marks]: marks,
    [METADATA_KEYS.tracking]: tracking,
  });
}

/** From 1.3, bd lets only the assignee close or hand on an issue. */
export const actorFor = (write: Update, stored: Bead): string => stored.assignee || write.marks?.ended?.by || "convoy";

/** The call for every part of an update except a close, or undefined if there is no such part. */
export function updateCall(write: Update, stored: Bead, { guardsUpdates }: Flags): string[] | undefined {
  const { id, status, assignee } = write;
  const metadata = changedMetadata(write);
  const metadataFlags = Object.keys(metadata).length > 0 ? [`--metadata=${JSON.stringify(metadata)}`] : [];
  const isClaim = status === "in_progress" && assignee && stored.status === "open" && stored.assignee === "";
  // A bd that has guards gives `--claim` a lease, by which `bd reclaim` would take the step from a live holder.
  if (isClaim && !guardsUpdates) return ["update", id, "--claim", `--actor=${assignee}`, ...metadataFlags];

  const flags = [
    ...(status !== undefined && status !== "closed" ? [`--status=${status}`] : []),
    ...(assignee !== undefined ? [`--assignee=${assignee}`] : []),
    ...metadataFlags,
  ];
  const guards = guardsUpdates ? [`--if-assignee=${stored.assignee}`, `--if-status=${stored.status}`] : [];
  const actor = isClaim ? assignee : actorFor(write, stored);
  return flags.length > 0 ? ["update", id, `--actor=${actor}`, ...flags, ...guards] : undefined;
}

/**
 * `bd close` loads the whole molecule to see whether its root should close too, and `bd todo done` is the same close
 * without that. `bd close` is forced, because its rules would refuse a timer or a skipped gate.
 */
export function closeCall(ids: string[], reason: string, actor: string, { closesAlone }: Flags): string[] {
  return [...(closesAlone ? ["todo", "done"] : ["close", "--force"]), ...ids, `--actor=${actor}`, `--reason=${reason}`];
}

/** `bd dep add` refuses a parent that the child's id already names. */
export function linkCall(id: string, { to, type }: Edge): string[] {
  return type === PARENT_EDGE ? ["update", id, `--parent=${to}`] : ["dep", "add", id, to, `--type=${type}`];
}
