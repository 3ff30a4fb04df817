import type { CurrentMolecule } from "../../core/model/molecule.ts";
import type { Feed } from "../../present/board/feed.ts";
import { isRunId, loadRun, requireRun } from "../../run/records/run-record.ts";

/** Which convoys are listed: the one named, a run's, or every open one. A convoy stays listed after it finishes. */
export async function scopeOf(feed: Feed, name: string | undefined): Promise<() => Promise<CurrentMolecule[]>> {
  const { workspace } = feed.context;
  const isRun = name !== undefined && isRunId(name);
  if (isRun) requireRun(workspace, name);
  const seen = new Set(name === undefined || isRun ? [] : [(await feed.convoy(name)).id]);
  return async () => {
    if (isRun) for (const { mol } of loadRun(workspace, name)?.molecules ?? []) seen.add(mol);
    const known = feed.molecules;
    if (name === undefined) for (const { id, root } of known) if (!root.closedAt || feed.unmergedOf(id)) seen.add(id);
    if (name === undefined && seen.size === 0) return known.slice(0, 1);
    const read = [...seen]
      .filter((mol) => !feed.unreadable.has(mol))
      .map((mol) => feed.convoy(mol).catch(() => void seen.delete(mol)));
    return (await Promise.all(read)).flatMap((molecule) => molecule ?? []);
  };
}
