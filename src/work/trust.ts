import { createHash } from "node:crypto";
import { appendFileSync, statSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import type { Bead } from "../core/bead.ts";
import { stateFolder } from "../store/local/shelves.ts";
import { makeFolder, makeIgnoredFolder, readIfPresent } from "../system/files.ts";
import { machineId } from "../system/liveness.ts";
import type { Workspace } from "../system/workspace.ts";

// A convoy can arrive through a synced database or a clone, and its commands with it. They run only under a pin.
// Pins are kept in the workspace, where a sandboxed agent can write them too. One made elsewhere is of no use here.

/** Facts that whoever wrote a convoy elsewhere cannot know. A Mac's host name changes with the network. */
function thisMachine(): string {
  return process.platform === "linux" ? `${machineId()} ${hostname()}` : `${statSync(homedir()).birthtimeMs}`;
}

/** The variables count too, since a command may evaluate them. */
function pinFor(workspace: Workspace, root: Bead, step: Bead): string {
  const vars = Object.entries(root.frozen.vars ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  const pinned = [thisMachine(), workspace.root, step.id, step.frozen.settings?.run, vars];
  return createHash("sha256").update(JSON.stringify(pinned)).digest("hex");
}

const pinsFolder = (workspace: Workspace): string => join(stateFolder(workspace.root), "pins");
const hasCommand = (step: Bead): boolean => step.frozen.settings?.run !== undefined;

/** Those of the steps that have a command with no pin. */
export function unpinned(workspace: Workspace, root: Bead, steps: Bead[]): Bead[] {
  const pins = new Set(readIfPresent(join(pinsFolder(workspace), root.id))?.split("\n"));
  return steps.filter((step) => hasCommand(step) && !pins.has(pinFor(workspace, root, step)));
}

export function pin(workspace: Workspace, root: Bead, steps: Bead[]): void {
  const pins = unpinned(workspace, root, steps).map((step) => pinFor(workspace, root, step));
  if (pins.length === 0) return;
  makeIgnoredFolder(stateFolder(workspace.root));
  makeFolder(pinsFolder(workspace));
  appendFileSync(join(pinsFolder(workspace), root.id), `\n${pins.join("\n")}\n`);
}
