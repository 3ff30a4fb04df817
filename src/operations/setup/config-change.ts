import { parse } from "smol-toml";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { agentNames } from "../../core/settings/choice.ts";
import { MEANINGS } from "../../core/settings/meanings.ts";
import { parseSettings } from "../../core/settings/parse-settings.ts";
import { AGENT_KINDS, type Settings } from "../../core/settings/settings.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { didYouMean } from "../../core/text/wording.ts";
import { documentOf, parseDocument, type Table } from "../../formula/syntax/document.ts";
import { loadConfig, projectConfigPath, userConfigPath } from "../../project/config/config.ts";
import { parseConfig, readConfigText } from "../../project/config/config-file.ts";
import { partsOfKey, patched, settingAt, withValue } from "../../project/config/config-text.ts";
import { rewriteText, whileEditing } from "../../project/config/edit-config.ts";
import { configIsPinned, pinConfig } from "../../project/trust.ts";
import { workerIn } from "../../project/worker-files.ts";
import { statIfPresent } from "../../system/files.ts";
import type { Surroundings } from "../../transactions/context.ts";
import { requireConfigKey } from "./config-list.ts";

export interface ConfigChange {
  file: string;
  changed: boolean;
  /** False if the project's config has commands or rights from before, which nobody has trusted here. */
  trusted: boolean;
  /** The other config, if that sets the key which this one was to unset. */
  setIn?: "project" | "user";
}

const pathOf = ({ workspace, env }: Surroundings, global: boolean): string =>
  global ? userConfigPath(env) : projectConfigPath(workspace);

/** A worker of any workspace is refused, since the user's config holds in all. */
export function requireMayConfigure({ env }: Surroundings): void {
  requireNotWorker({ worker: workerIn(env)?.role }, "change the config");
}

export function configText(surroundings: Surroundings, global: boolean): { file: string; text: string } {
  const file = pathOf(surroundings, global);
  return { file, text: statIfPresent(file) ? documentOf(file, readConfigText(file)).text : "" };
}

/** What a broken config would set, as far as that can be told. Null if it cannot. */
function settingsIn(file: string, text: string): Settings | null {
  try {
    return parseSettings(parseDocument(documentOf(file, text)), "config").settings;
  } catch {
    return null;
  }
}

/**
 * Checks a config's new text, and writes it. It is trusted only if the old one was, so that a change never trusts a
 * clone's commands.
 */
export function changeConfig(
  surroundings: Surroundings,
  global: boolean,
  change: (text: string, file: string) => string,
): Promise<ConfigChange> {
  const { workspace } = surroundings;
  requireMayConfigure(surroundings);
  return whileEditing(pathOf(surroundings, global), () => {
    const { file, text: old } = configText(surroundings, global);
    const text = change(old, file);
    const [before, after] = [settingsIn(file, old), parseConfig(file, text)];
    const wasPinned = before !== null && configIsPinned(workspace, before);
    if (text !== old) rewriteText(file, () => text);
    if (!global && wasPinned) pinConfig(workspace, after);
    return { file, changed: text !== old, trusted: global || configIsPinned(workspace, after) };
  });
}

function tableIn(file: string, text: string): Table {
  const document = documentOf(file, text);
  if (document.syntax !== "toml")
    throw usageError(`${file} is JSON, which only an editor can change.`, command("config", "edit"));
  try {
    return JSON.parse(JSON.stringify(parseDocument(document)));
  } catch {
    // This throws the error that names the line.
    parseConfig(file, text);
    throw new Error("a text that does not parse is no config");
  }
}

function textWith(text: string, file: string, before: Table, wanted: Table): string {
  const changed = JSON.stringify(before) === JSON.stringify(wanted) ? text : patched(text, before, wanted);
  if (changed !== undefined) return changed;
  throw new ConvoyError(
    "bad_config",
    `That change cannot be made in ${file} as it is laid out. Nothing was written.`,
    command("config", "edit"),
  );
}

/** What the typed words may mean, the likeliest first. */
function meaningsOf(parts: string[], words: string[]): unknown[] {
  const [word = ""] = words;
  if (words.length > 1) return [words];
  // A bare number would be read as minutes by the next person to open the file.
  if (["timeout", "retry_delay"].includes(parts.at(-1) ?? "") && /^[1-9]\d*$/.test(word)) return [`${word}s`];
  try {
    const { value } = JSON.parse(JSON.stringify(parse(`value = ${word}`)));
    return typeof value === "string" ? [word, [word]] : [value, word, [word]];
  } catch {
    return [word, [word]];
  }
}

export async function setConfig(
  surroundings: Surroundings,
  key: string,
  words: string[],
  global = false,
): Promise<ConfigChange> {
  const parts = partsOfKey(key);
  const top = requireConfigKey(parts[0] ?? "");
  requireMayConfigure(surroundings);
  if (top === "agent") await requireAgentName(surroundings, words.join(" "));
  return changeConfig(surroundings, global, (text, file) => {
    const before = tableIn(file, text);
    const parseAs = (value: unknown) => parseSettings({ [top]: withValue(before, parts, value)[top] }, "config");
    const tries = meaningsOf(parts, words).map(parseAs);
    const meant = tries.find(({ problems }) => problems.length === 0);
    if (meant)
      return textWith(text, file, before, withValue(before, [top], JSON.parse(JSON.stringify(meant.settings[top]))));
    if (words.length > 1 && parseAs(words.join(" ")).problems.length === 0)
      throw usageError(
        `${key} takes one value, and ${words.length} are given. Nothing was written.`,
        command("config", "set", key, words.join(" "), ...(global ? ["--global"] : [])),
      );
    throw usageError(
      `${tries[0]?.problems[0]?.message} Nothing was written.`,
      `Repeat the command with another value. ${MEANINGS[top]?.[0] ?? ""}`,
    );
  });
}

async function requireAgentName({ workspace, env }: Surroundings, name: string): Promise<void> {
  const names = agentNames((await loadConfig(workspace, env).catch(() => ({ config: {} }))).config);
  if (names.includes(name) || AGENT_KINDS.some((kind) => kind === name.toLowerCase())) return;
  throw usageError(`"${name}" is not an agent.${didYouMean(name, names)}`, `Name one of ${names.join(", ")}.`);
}

/** An unknown key can be removed too, since it breaks every other command. */
export async function unsetConfig(surroundings: Surroundings, key: string, global = false): Promise<ConfigChange> {
  const parts = partsOfKey(key);
  const change = await changeConfig(surroundings, global, (text, file) => {
    const before = tableIn(file, text);
    if (settingAt(before, parts) !== undefined)
      return textWith(text, file, before, withValue(before, parts, undefined));
    requireConfigKey(parts[0] ?? "");
    return text;
  });
  const other = configText(surroundings, !global);
  const isSetInOther = settingAt(settingsIn(other.file, other.text), parts) !== undefined;
  return { ...change, setIn: !isSetInOther ? undefined : global ? "project" : "user" };
}
