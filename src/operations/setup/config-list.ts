import * as z from "zod/mini";
import { agentNames } from "../../core/settings/choice.ts";
import { MEANINGS } from "../../core/settings/meanings.ts";
import { schemaOf, unknownSetting } from "../../core/settings/parse-settings.ts";
import { DEFAULTS, SETTING_KEYS, type SettingKey, type Settings } from "../../core/settings/settings.ts";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { entryOf, mapStrings } from "../../core/text/values.ts";
import { type Configs, loadConfig, projectConfigPath, userConfigPath } from "../../project/config/config.ts";
import { readConfigFile } from "../../project/config/config-file.ts";
import { partsOfKey, settingAt } from "../../project/config/config-text.ts";
import { statIfPresent } from "../../system/files.ts";
import { maskFor } from "../../system/secrets.ts";
import { environmentsOf, type Surroundings } from "../../transactions/context.ts";

export interface Setting {
  key: string;
  /** Null if it is not set, and has no fixed default. */
  value: unknown;
  /** `user` is the global config. Several are named where their lists or tables add up. */
  from: ("default" | "user" | "project" | "CONVOY_STORE")[];
  meaning: string;
  /** What holds while it is not set. */
  unset?: string;
  choices?: string[];
}

export interface ConfigListing {
  files: { project: string; user: string };
  settings: Setting[];
}

export function requireConfigKey(key: string): SettingKey {
  const unknown = unknownSetting(key, "config");
  if (unknown) throw usageError(unknown, command("config", "list"));
  return key as SettingKey;
}

function choicesOf(key: SettingKey, config: Settings): string[] | undefined {
  const schema = schemaOf(key, "config");
  return key === "agent"
    ? agentNames(config)
    : schema instanceof z.ZodMiniEnum
      ? Object.keys(schema.def.entries)
      : undefined;
}

/** With `global`, the user's own config alone. Secrets are masked. */
export async function listConfig({ workspace, env }: Surroundings, global = false): Promise<ConfigListing> {
  const files = { project: projectConfigPath(workspace), user: userConfigPath(env) };
  const user = statIfPresent(files.user) ? readConfigFile(files.user) : {};
  const { config, projectConfig: project }: Configs = global
    ? { config: user, projectConfig: {} }
    : await loadConfig(workspace, env);
  const mask = maskFor(...environmentsOf({ env, config }));
  const settings = SETTING_KEYS.config.map((key): Setting => {
    const [meaning = "", unset] = MEANINGS[key] ?? [];
    const value = config[key] ?? entryOf<unknown>(DEFAULTS, key) ?? null;
    const isProjects = JSON.stringify(project[key]) === JSON.stringify(config[key]);
    const from: Setting["from"] =
      key === "store" && env.CONVOY_STORE && !global
        ? ["CONVOY_STORE"]
        : config[key] === undefined
          ? ["default"]
          : isProjects
            ? ["project"]
            : project[key] !== undefined && typeof value === "object"
              ? ["user", "project"]
              : ["user"];
    return { key, value: mapStrings(value, mask), from, meaning, unset, choices: choicesOf(key, config) };
  });
  return { files, settings };
}

/** `key` may lead into a table, as in `models.fast`. */
export async function getConfig(surroundings: Surroundings, key: string, global = false): Promise<Setting> {
  const [top = "", ...rest] = partsOfKey(key);
  requireConfigKey(top);
  const setting = (await listConfig(surroundings, global)).settings.find((each) => each.key === top);
  if (!setting) throw new Error("every key of a config is listed");
  // A check's name stands for its command, as it does in `config set`.
  const path = top === "checks" && rest.length === 1 ? [...rest, "run"] : rest;
  return { ...setting, key, value: settingAt(setting.value, path) ?? null };
}
