import type { Caller } from "../core/model/caller.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { count } from "../core/text/wording.ts";
import { type Configs, loadConfig, loadTimeouts } from "../project/config.ts";
import { workerIn } from "../project/worker-files.ts";
import { idsIn, stateFolder } from "../store/local/folders.ts";
import { LocalStore } from "../store/local/store.ts";
import type { Store, Timeouts } from "../store/port.ts";
import { identifyCaller } from "../system/processes/identity.ts";
import { findWorkspace, type Workspace } from "../system/workspace.ts";

/** Where a request was made. Enough for the operations that need no store. */
export interface Surroundings {
  cwd: string;
  env: NodeJS.ProcessEnv;
  workspace: Workspace;
  warn(message: string): void;
}

export interface Context extends Surroundings, Configs {
  timeouts: Timeouts;
  store: Store;
  caller: Caller;
  /** Unfinished convoys that are in the local store while the workspace uses beads. */
  stranded: string[];
}

export function surroundingsOf(cwd: string, env: NodeJS.ProcessEnv, warn: (message: string) => void): Surroundings {
  return { cwd, env, warn, workspace: findWorkspace(cwd, env) };
}

export async function openContext(surroundings: Surroundings, as: string | undefined, via: string): Promise<Context> {
  const { workspace, env } = surroundings;
  const { config, projectConfig } = await loadConfig(workspace, env);
  const timeouts = loadTimeouts(env);
  const state = stateFolder(workspace.root);
  const usesBeads = (config.store ?? (workspace.beadsFolder ? "beads" : "local")) === "beads";
  return {
    ...surroundings,
    config,
    projectConfig,
    timeouts,
    store: usesBeads ? await openBeads(surroundings, timeouts) : new LocalStore(state, timeouts),
    caller: callerIn(surroundings, as, via),
    stranded: [...(usesBeads ? idsIn(state, "open") : []), ...idsIn(state, "migrating")],
  };
}

/** A worker is one only in its run's workspace. Elsewhere it may be testing something, and is left alone. */
function callerIn({ env, workspace }: Surroundings, as: string | undefined, via: string): Caller {
  const caller = identifyCaller(as, via, env);
  const worker = workerIn(env);
  // A sandbox may hide the agent's process, so the process is taken from the worker's ticket.
  return worker?.workspace === workspace.root ? { ...caller, worker: worker.role, process: worker.process } : caller;
}

async function openBeads({ workspace, env }: Surroundings, timeouts: Timeouts): Promise<Store> {
  if (!workspace.beadsFolder) {
    throw new ConvoyError(
      "bad_config",
      `The store is set to beads, and ${workspace.root} has no .beads folder.`,
      "bd init",
    );
  }
  const { BeadsStore } = await import("../store/beads/store.ts");
  return new BeadsStore(workspace.beadsFolder, env, timeouts);
}

export function strandedNote({ stranded }: Context): string | undefined {
  if (stranded.length === 0) return undefined;
  return `${count(stranded.length, "convoy")} from the local store ${stranded.length === 1 ? "is" : "are"} not in beads yet.`;
}
