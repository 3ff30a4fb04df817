import { join } from "node:path";
import { DURATION_HELP, parseDuration } from "../core/duration.ts";
import { ConvoyError } from "../core/errors.ts";
import { parseSettings, type Settings } from "../core/settings.ts";
import type { Timeouts } from "../store/port.ts";
import { statIfPresent } from "../system/files.ts";
import { userConfigFolder, type Workspace } from "../system/workspace.ts";

export function projectConfigPath(workspace: Workspace): string {
  return join(workspace.root, ".convoy", "config.toml");
}

/** The user's settings, under the project's, under CONVOY_STORE. */
export async function loadConfig(workspace: Workspace, env: NodeJS.ProcessEnv): Promise<Settings> {
  const config: Settings = {};
  for (const path of [join(userConfigFolder(env), "config.toml"), projectConfigPath(workspace)]) {
    // Most workspaces have no config, and so never load a parser.
    if (statIfPresent(path)) Object.assign(config, await (await import("./config-file.ts")).readConfigFile(path));
  }
  if (!env.CONVOY_STORE) return config;
  const { settings, problems } = parseSettings({ store: env.CONVOY_STORE }, "config");
  if (problems[0]) throw new ConvoyError("bad_config", `CONVOY_STORE: ${problems[0].message}`, "Mend or unset it.");
  return { ...config, ...settings };
}

export function loadTimeouts(env: NodeJS.ProcessEnv): Timeouts {
  const read = (name: string, fallback: string): number => {
    const ms = parseDuration(env[name] || fallback);
    if (ms) return ms;
    throw new ConvoyError(
      "bad_config",
      `${name} is "${env[name]}", which is not a length of time.`,
      `Give ${DURATION_HELP}.`,
    );
  };
  return { bdMs: read("CONVOY_BD_TIMEOUT", "60s"), lockMs: read("CONVOY_LOCK_TIMEOUT", "10m") };
}
