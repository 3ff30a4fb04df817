import { spawnSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { parseSettings } from "../../core/settings/parse-settings.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { textOf } from "../../core/text/values.ts";
import { excerpt } from "../../core/text/wording.ts";
import { documentOf } from "../../formula/syntax/document.ts";
import {
  type ConfigChange,
  changeConfig,
  configText,
  setConfig,
  unsetConfig,
} from "../../operations/setup/config-change.ts";
import { listConfig, type Setting } from "../../operations/setup/config-list.ts";
import { printable } from "../../present/output.ts";
import { renderConfigChange, valueText } from "../../present/settings.ts";
import { style } from "../../present/style.ts";
import { readConfigText } from "../../project/config/config-file.ts";
import { expected, makeScratch } from "../../system/files.ts";
import type { Surroundings } from "../../transactions/context.ts";
import { confirm, hasTerminal } from "../input/prompt.ts";
import { choose, type Option, typeIn, untilCancelled } from "./questions.ts";

const [DONE, IN_EDITOR] = ["done", "editor"] as const;
/** These are tables, which a line of text does not suit. */
const TABLES = ["checks", "agents", "models", "prices"];
/** What most people come to change. */
const FIRST = ["agent", "model", "checks", "setup", "jobs"];

const say = (text: string): void => void process.stdout.write(`${printable(text)}\n`);

/** Each change is written when it is made, so leaving at any point loses none. False if it was left with Ctrl+C or Esc. */
export async function editInMenu(surroundings: Surroundings, global: boolean): Promise<boolean> {
  let last: string | undefined;
  for (;;) {
    const { files, settings } = await listConfig(surroundings, global);
    const width = Math.max(...settings.map(({ key }) => key.length));
    const rank = ({ key }: Setting): number => (FIRST.includes(key) ? FIRST.indexOf(key) : FIRST.length);
    const rows = settings
      .toSorted((a, b) => rank(a) - rank(b))
      .map(
        (each): Option<string> => ({
          value: each.key,
          label: `${each.key.padEnd(width, "\u00a0")} ${excerpt(valueText(each), 30)} [${each.from.join(" + ")}]`,
          hint: TABLES.includes(each.key) ? `${each.meaning} Opens your editor.` : each.meaning,
        }),
      );
    const options = [
      { value: DONE, label: "Done" },
      { value: IN_EDITOR, label: "Open the file in an editor" },
      ...rows,
    ];
    const file = global ? files.user : relative(surroundings.cwd, files.project);
    const key = await untilCancelled(() => choose(`Settings. Changes go to ${file}`, options, last));
    if (key === undefined || key === DONE) return key === DONE;
    last = key;
    const setting = settings.find((each) => each.key === key);
    try {
      const change = await untilCancelled(() =>
        setting && !TABLES.includes(key)
          ? changeOne(surroundings, setting, global)
          : editInProgram(surroundings, global),
      );
      if (change) say(renderConfigChange(change));
    } catch (error) {
      if (!(error instanceof ConvoyError)) throw error;
      say(style.red(printable(error.message)));
    }
  }
}

async function changeOne(
  surroundings: Surroundings,
  setting: Setting,
  global: boolean,
): Promise<ConfigChange | undefined> {
  const { key, meaning, choices, value, from } = setting;
  const message = `${key}: ${meaning}`;
  const isOwn = from.length === 1 && from[0] === (global ? "user" : "project");
  const present = isOwn ? textOf(value) : "";
  const faultIn = (text: string): string | undefined =>
    text === "" ? undefined : parseSettings({ [key]: text }, "config").problems[0]?.message;
  const typed = choices
    ? await choose(
        message,
        [{ value: "", label: "Not set here" }, ...choices.map((label) => ({ label, value: label }))],
        present,
      )
    : await typeIn(`${message} Empty unsets it.`, present, faultIn);
  // What was shown may have had a secret masked, so it is never written back.
  if (typed === present && typed !== "") return undefined;
  return typed === "" ? unsetConfig(surroundings, key, global) : setConfig(surroundings, key, [typed], global);
}

/** The user's editor works on a copy, which takes the config's place only if it is valid. */
export function editInProgram(surroundings: Surroundings, global: boolean): Promise<ConfigChange> {
  const { env } = surroundings;
  const editor = env.VISUAL || env.EDITOR || "vi";
  const { file, text: before } = configText(surroundings, global);
  const copy = join(makeScratch(), "config.toml");
  writeFileSync(copy, before, { mode: 0o600 });
  const edit = async (): Promise<ConfigChange> => {
    // An editor's variable may hold arguments, as in `code --wait`.
    const { status } = spawnSync("/bin/sh", ["-c", `${editor} "$@"`, "sh", copy], { env, stdio: "inherit" });
    if (status !== 0)
      throw new ConvoyError(
        "interrupted",
        `${editor} did not end well, so ${file} is as it was. The copy is ${copy}.`,
        "Set EDITOR to your editor, and repeat the command.",
      );
    try {
      const change = await changeConfig(surroundings, global, (now) => {
        if (now === before) return documentOf(copy, readConfigText(copy)).text;
        throw new ConvoyError("outdated", `${file} was changed meanwhile.`, command("config", "edit"));
      });
      rmSync(dirname(copy), { recursive: true, force: true });
      return change;
    } catch (thrown) {
      const { code, message } = expected(thrown);
      if (code === "bad_config" && hasTerminal()) {
        say(message);
        if (await confirm("Edit it again?").catch(() => false)) return edit();
      }
      throw new ConvoyError(
        code,
        `${hasTerminal() && code === "bad_config" ? "" : `${message}\n`}Nothing was written. Your text is in ${copy}.`,
        command("config", "edit"),
      );
    }
  };
  return edit();
}
