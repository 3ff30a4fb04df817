import { join } from "node:path";
import { parseSettings } from "../../core/settings/parse-settings.ts";
import { mergeSettings, type Settings } from "../../core/settings/settings.ts";
import { DURATION_HELP, parseDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import type { Timeouts } from "../../store/port.ts";
import { statIfPresent } from "../../system/files.ts";
import { userConfigFolder, type Workspace } from "../../system/workspace.ts";

export function projectConfigPath(workspace: Workspace): string {
  return join(workspace.root, ".convoy", "config.toml");
}

export const userConfigPath = (env: NodeJS.ProcessEnv): string => join(userConfigFolder(env), "config.toml");

export interface Configs {
  /** The merged settings: CONVOY_STORE overrides the project's, which override the user's. */
  config: Settings;
  /** The project's settings alone, which may have come with a clone and so need trust. */
  projectConfig: Settings;
}

export async function loadConfig(workspace: Workspace, env: NodeJS.ProcessEnv): Promise<Configs> {
  // Most workspaces have no config, and so never load a parser.
  const read = async (path: string): Promise<Settings> =>
    statIfPresent(path) ? (await import("./config-file.ts")).readConfigFile(path) : {};
  const user = await read(userConfigPath(env));
  const projectConfig = await read(projectConfigPath(workspace));
  const { settings, problems } = parseSettings(env.CONVOY_STORE ? { store: env.CONVOY_STORE } : {}, "config");
  if (problems[0]) throw new ConvoyError("bad_config", `CONVOY_STORE: ${problems[0].message}`, "Mend or unset it.");
  return { config: mergeSettings(user, projectConfig, settings), projectConfig };
}

export function durationFrom(env: NodeJS.ProcessEnv, name: string, fallback: string): number {
  const ms = parseDuration(env[name] || fallback);
  if (ms) return ms;
  throw new ConvoyError(
    "bad_config",
    `${name} is "${env[name]}", which is not a length of time.`,
    `Give ${DURATION_HELP}.`,
  );
}

export function loadTimeouts(env: NodeJS.ProcessEnv): Timeouts {
  return {
    bdMs: durationFrom(env, "CONVOY_BD_TIMEOUT", "60s"),
    lockMs: durationFrom(env, "CONVOY_LOCK_TIMEOUT", "10m"),
  };
}
