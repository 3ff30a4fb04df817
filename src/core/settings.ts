import * as z from "zod/mini";
import { DURATION_HELP, parseDuration } from "./duration.ts";
import { didYouMean } from "./wording.ts";

const text = (needs: string) => z.string(needs).check(z.refine((value) => value.trim() !== "", needs));
const A_DURATION = `a duration: ${DURATION_HELP}`;
const A_COUNT = "a whole number, 0 or more";

/** Every setting. A schema's message says what the value must be. */
export const SETTINGS = {
  run: text("a shell command"),
  rework: text("the key of an earlier step"),
  timeout: z
    .union([z.string(), z.number()], A_DURATION)
    .check(z.refine((value) => parseDuration(value) !== undefined, A_DURATION)),
  max_rework: z.int(A_COUNT).check(z.nonnegative(A_COUNT)),
  store: z.enum(["beads", "local"], '"beads" or "local"'),
};

export const settingsSchema = z.partial(z.strictObject(SETTINGS));
export type Settings = z.infer<typeof settingsSchema>;
export type SettingKey = keyof Settings;
export type SettingScope = "step" | "formula" | "config";

const DEFAULTABLE = ["timeout", "max_rework"] as const;
export const SETTING_KEYS: Record<SettingScope, readonly SettingKey[]> = {
  step: ["run", "rework", ...DEFAULTABLE],
  formula: DEFAULTABLE,
  config: ["store", ...DEFAULTABLE],
};

const PLACES: Record<SettingScope, string> = { step: "a step", formula: "a whole convoy", config: "a config file" };
const DEFAULTS = { timeout: "30m", max_rework: 3 } satisfies Settings;

export interface SettingProblem {
  key: string;
  message: string;
}

export function parseSettings(
  written: Record<string, unknown>,
  scope: SettingScope,
): { settings: Settings; problems: SettingProblem[] } {
  const problems: SettingProblem[] = [];
  const valid: Record<string, unknown> = {};
  for (const [key, typed] of Object.entries(written)) {
    const value = asMeant(key, typed);
    const message = unknownSetting(key, scope) ?? badValue(key as SettingKey, value);
    if (message) problems.push({ key, message });
    else valid[key] = value;
  }
  return { settings: settingsSchema.parse(valid), problems };
}

/** A number in quotes, or a keyword in another case. */
function asMeant(key: string, typed: unknown): unknown {
  if (typeof typed !== "string") return typed;
  if (key === "max_rework" && /^\d+$/.test(typed)) return Number(typed);
  return key === "store" ? typed.trim().toLowerCase() : typed;
}

export function unknownSetting(key: string, scope: SettingScope): string | undefined {
  const known: readonly string[] = SETTING_KEYS[scope];
  if (known.includes(key)) return undefined;
  const advice = didYouMean(key, known) || ` Its settings are ${known.join(", ")}.`;
  return `"${key}" is not a setting of ${PLACES[scope]}.${advice}`;
}

function badValue(key: SettingKey, value: unknown): string | undefined {
  const parsed = SETTINGS[key].safeParse(value);
  if (!parsed.success) return `"${key}" must be ${parsed.error.issues[0]?.message}.`;
  const placeholder = key === "run" ? /\{\{\s*([A-Za-z_][\w-]*)\s*\}\}/.exec(String(value)) : null;
  if (!placeholder?.[1] || GO_TEMPLATE_WORDS.includes(placeholder[1])) return undefined;
  return `A command cannot hold ${placeholder[0]}: the shell would run its value. Write "$${variableName(placeholder[1])}".`;
}

// Commands such as `docker inspect --format` have braces of their own.
const GO_TEMPLATE_WORDS = ["end", "else", "println"];

/** The environment variable that carries a formula's variable into commands. */
export function variableName(name: string): string {
  return `CONVOY_VAR_${name.toUpperCase().replace(/[^A-Z0-9]/g, "_")}`;
}

/** The layers go from least to most specific. */
export function resolveSettings(
  ...layers: (Settings | undefined)[]
): Settings & Required<Pick<Settings, keyof typeof DEFAULTS>> {
  return Object.assign({}, DEFAULTS, ...layers);
}
