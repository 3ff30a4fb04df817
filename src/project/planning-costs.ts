import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { usageSchema } from "../core/model/records.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { namesIn, readJson, replaceFile } from "../system/files.ts";
import type { Workspace } from "../system/workspace.ts";

// What planning has cost is kept here until its formula is poured, and from then on with that convoy.

const costSchema = z.object({ formula: z.optional(z.string()), at: z.string(), usage: z.array(usageSchema()) });
export type PlanningCost = z.infer<typeof costSchema>;

const folderOf = ({ root }: Workspace): string => join(stateFolder(root), "planning");

export function notePlanningCost(workspace: Workspace, id: string, cost: PlanningCost): void {
  makeStateFolder(stateFolder(workspace.root));
  mkdirSync(folderOf(workspace), { recursive: true });
  replaceFile(join(folderOf(workspace), `${id}.json`), JSON.stringify(cost), { sync: false });
}

/** The planning that has led to no convoy yet. `forget` is for once it has. */
export function planningCosts(workspace: Workspace): (PlanningCost & { forget(): void })[] {
  return namesIn(folderOf(workspace)).flatMap((name) => {
    const path = join(folderOf(workspace), name);
    const cost = readJson(path, costSchema);
    return cost ? { ...cost, forget: () => rmSync(path, { force: true }) } : [];
  });
}
