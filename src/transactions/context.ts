import type { Caller, WorkspaceFacts } from "../core/model/caller.ts";
import { checkoutId } from "../core/policy/checkout.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { once } from "../core/text/values.ts";
import { count } from "../core/text/wording.ts";
import { gitFactsIn } from "../git/facts.ts";
import { type Configs, loadConfig, loadTimeouts } from "../project/config/config.ts";
import { keptVariables } from "../project/secret-variables.ts";
import { workerIn } from "../project/worker-files.ts";
import { idsIn, stateFolder } from "../store/local/folders.ts";
import { LocalStore } from "../store/local/store.ts";
import type { Store, Timeouts } from "../store/port.ts";
import { identifyCaller } from "../system/processes/identity.ts";
import { currentFacts, here } from "../system/processes/liveness.ts";
import { type Mask, maskFor } from "../system/secrets.ts";
import { findWorkspace, type Workspace } from "../system/workspace.ts";

/** Where a request was made. Enough for the operations that need no store. */
export interface Surroundings {
  cwd: string;
  env: NodeJS.ProcessEnv;
  workspace: Workspace;
  warn(message: string): void;
  /** Under a dry run, a read does not finish what another command left undone. */
  isDryRun?: boolean;
}

export interface Context extends Surroundings, Configs {
  timeouts: Timeouts;
  store: Store;
  caller: Caller;
  /** Hides secrets in a text on its way to the store, a prompt, a commit or a log. */
  mask: Mask;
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
  const secrets = once(() => maskFor(...environmentsOf({ env, config }), ...keptVariables(workspace)));
  return {
    ...surroundings,
    config,
    projectConfig,
    timeouts,
    store: usesBeads ? await openBeads(surroundings, timeouts) : new LocalStore(state, timeouts),
    caller: callerIn(surroundings, as, via),
    mask: (text) => secrets()(text),
    stranded: [...(usesBeads ? idsIn(state, "open") : []), ...idsIn(state, "migrating")],
  };
}

/** convoy's own environment, and what the config adds to each agent's. */
export const environmentsOf = ({ env, config }: Pick<Context, "env" | "config">): NodeJS.ProcessEnv[] => [
  env,
  ...Object.values(config.agents ?? {}).map((agent) => agent.env ?? {}),
];

/** A worker is one only in its run's workspace. Elsewhere it may be testing something, and is left alone. */
function callerIn({ env, workspace }: Surroundings, as: string | undefined, via: string): Caller {
  const checkout = checkoutId({ host: here().host, path: workspace.checkout });
  const caller = { ...identifyCaller(as, via, env), checkout };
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

/** The facts of this moment. git's answers are kept for as long as the result is. */
export function factsIn(
  { workspace, env, mask }: Surroundings & { mask?: Mask },
  reporting?: string,
): () => WorkspaceFacts {
  const git = gitFactsIn(workspace, env);
  return () => ({ ...currentFacts(), git, host: here().host, mask, reporting });
}

export function strandedNote({ stranded }: Context): string | undefined {
  if (stranded.length === 0) return undefined;
  return `${count(stranded.length, "convoy")} from the local store ${stranded.length === 1 ? "is" : "are"} not in beads yet.`;
}
