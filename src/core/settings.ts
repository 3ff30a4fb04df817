import * as z from "zod/mini";
import { DURATION_HELP, parseDuration } from "./duration.ts";
import { didYouMean } from "./wording.ts";

const text = (needs: string) => z.string(needs).check(z.refine((value) => value.trim() !== "", needs));
const A_DURATION = `a duration: ${DURATION_HELP}`;
const duration = z
  .union([z.string(), z.number()], A_DURATION)
  .check(z.refine((value) => parseDuration(value) !== undefined, A_DURATION));
const wholeFrom = (least: number, needs = `a whole number, ${least} or more`) =>
  z.int(needs).check(z.gte(least, needs));
const oneOf = <const T extends string>(...words: [T, ...T[]]) =>
  z.enum(
    words,
    words
      .map((word) => `"${word}"`)
      .join(", ")
      .replace(/, ([^,]+)$/, " or $1"),
  );
const line = (needs: string) => z.string(needs).check(z.regex(/^[^\p{Cc}\s][^\p{Cc}]{0,199}$/u, needs));
const dollars = z.number("an amount in US dollars").check(z.positive("an amount in US dollars, above 0"));
const perMillion = z.number("US dollars per million tokens").check(z.nonnegative("0 or more"));
const rules = z.array(
  line('a command such as "git push", or a tool such as "WebFetch"'),
  "a list of commands or tools",
);
const words = z.array(z.string("text"), 'a list, as in ["program", "argument"]');
const tableOf = <T extends z.ZodMiniType>(value: T) => z.record(z.string(), value, "a table");
const model = line("the name of a model");

export const AGENT_KINDS = ["claude", "codex", "opencode", "gemini", "copilot", "cursor"] as const;
export type AgentKind = (typeof AGENT_KINDS)[number];

const AGENT_FIELDS = {
  command: words.check(z.refine(([program]) => Boolean(program), "a list that begins with a program")),
  args: words,
  env: tableOf(z.string("text")),
  kind: oneOf(...AGENT_KINDS),
  enforces: z.array(oneOf("readonly", "deny"), "a list"),
};
const PRICE_FIELDS = { input: perMillion, cached: z.optional(perMillion), output: perMillion };

/** Every setting. A schema's message says what the value must be. */
export const SETTINGS = {
  run: text("a shell command"),
  rework: text("the key of an earlier step"),
  readonly: z.boolean("true or false"),
  agent: line("the name of an agent"),
  model,
  effort: oneOf("low", "medium", "high", "xhigh", "max"),
  permission: oneOf("restricted", "full"),
  allow: rules,
  deny: rules,
  timeout: duration,
  attempts: wholeFrom(1),
  step_budget: dollars,
  escalate_to: line("a model, an agent, or AGENT:MODEL"),
  max_rework: wholeFrom(0),
  jobs: wholeFrom(1),
  convoy_budget: dollars,
  on_failure: oneOf("continue", "stop"),
  store: oneOf("beads", "local"),
  max_concurrent: wholeFrom(1),
  retry_delay: duration,
  notify: text("a shell command"),
  agents: tableOf(z.partial(z.strictObject(AGENT_FIELDS, "a table"))),
  models: tableOf(z.union([model, tableOf(model)], "the name of a model, or a table with one for each agent")),
  prices: tableOf(z.strictObject(PRICE_FIELDS, "a table with input and output")),
};

export const settingsSchema = z.partial(z.strictObject(SETTINGS));
export type Settings = z.infer<typeof settingsSchema>;
export type SettingKey = keyof Settings;
export type SettingScope = "step" | "formula" | "config";
export type AgentEntry = NonNullable<Settings["agents"]>[string];
export type Price = NonNullable<Settings["prices"]>[string];

const DEFAULTABLE: SettingKey[] = [
  ...(["agent", "model", "effort", "permission", "allow", "deny"] as const),
  ...(["timeout", "attempts", "step_budget", "escalate_to", "max_rework"] as const),
];
const CONVOY_WIDE: SettingKey[] = [...DEFAULTABLE, "jobs", "convoy_budget", "on_failure"];
export const SETTING_KEYS: Record<SettingScope, readonly SettingKey[]> = {
  step: ["run", "rework", "readonly", ...DEFAULTABLE],
  formula: CONVOY_WIDE,
  config: ["store", ...CONVOY_WIDE, "max_concurrent", "retry_delay", "notify", "agents", "models", "prices"],
};

const PLACES: Record<SettingScope, string> = { step: "a step", formula: "a whole convoy", config: "a config file" };
const DEFAULTS = { timeout: "30m", max_rework: 3, attempts: 4, jobs: 4, retry_delay: "30s" } satisfies Settings;

export interface SettingProblem {
  path: string[];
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
    const unknown = unknownSetting(key, scope);
    const problem = unknown ? { path: [key], message: unknown } : badValue(key as SettingKey, value);
    if (problem) problems.push(problem);
    else valid[key] = value;
  }
  return { settings: settingsSchema.parse(valid), problems };
}

/** A number or a switch in quotes, a keyword in another case, or one rule with no list round it. */
function asMeant(key: string, typed: unknown): unknown {
  if (typeof typed !== "string" || !Object.hasOwn(SETTINGS, key)) return typed;
  const word = typed.trim().toLowerCase();
  switch (SETTINGS[key as SettingKey].def.type) {
    case "number":
      return /^\$?(?:\d+(?:\.\d+)?|\.\d+)$/.test(word) ? Number(word.replace("$", "")) : typed;
    case "boolean":
      return word === "true" || word === "false" ? word === "true" : typed;
    case "enum":
      return word;
    case "array":
      return word.startsWith("[") ? parsedOrAsIs(typed) : [typed];
    default:
      return typed;
  }
}

function parsedOrAsIs(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return json;
  }
}

export function unknownSetting(key: string, scope: SettingScope): string | undefined {
  const known: readonly string[] = SETTING_KEYS[scope];
  if (known.includes(key)) return undefined;
  const advice = didYouMean(key, known) || ` Its settings are ${known.join(", ")}.`;
  return `"${key}" is not a setting of ${PLACES[scope]}.${advice}`;
}

function badValue(key: SettingKey, value: unknown): SettingProblem | undefined {
  const issue = SETTINGS[key].safeParse(value).error?.issues[0];
  const path = [key, ...(issue?.path ?? []).filter((part) => typeof part === "string")];
  if (issue?.code === "unrecognized_keys") {
    const [stray = ""] = issue.keys;
    const known = Object.keys(key === "agents" ? AGENT_FIELDS : PRICE_FIELDS);
    const advice = didYouMean(stray, known) || ` Its keys are ${known.join(", ")}.`;
    return { path: [...path, stray], message: `"${stray}" is not a key of ${path.join(".")}.${advice}` };
  }
  if (issue) return { path, message: `"${path.join(".")}" must be ${issue.message}.` };
  const placeholder = key === "run" ? /\{\{\s*([A-Za-z_][\w-]*)\s*\}\}/.exec(String(value)) : null;
  if (!placeholder?.[1] || GO_TEMPLATE_WORDS.includes(placeholder[1])) return undefined;
  const message = `A command cannot hold ${placeholder[0]}: the shell would run its value. Write "$${variableName(placeholder[1])}".`;
  return { path, message };
}

// Commands such as `docker inspect --format` have braces of their own.
const GO_TEMPLATE_WORDS = ["end", "else", "println"];

/** The environment variable that carries a formula's variable into commands. */
export function variableName(name: string): string {
  return `CONVOY_VAR_${name.toUpperCase().replace(/[^A-Z0-9]/g, "_")}`;
}

/** The layers go from least to most specific. Lists of rules add up, and tables are replaced entry by entry. */
export function mergeSettings(...layers: (Settings | undefined)[]): Settings {
  const merged: Record<string, unknown> = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    const under = merged[key];
    if (Array.isArray(under) && Array.isArray(value)) merged[key] = [...new Set([...under, ...value])];
    else if (typeof under === "object" && typeof value === "object") merged[key] = { ...under, ...value };
    else if (value !== undefined) merged[key] = value;
  }
  return merged;
}

export type Resolved = Settings & Required<Pick<Settings, keyof typeof DEFAULTS>>;

export function resolveSettings(...layers: (Settings | undefined)[]): Resolved {
  return { ...DEFAULTS, ...mergeSettings(...layers) };
}

/** A table's own entry. A name such as "constructor" is no exception. */
export function entryOf<T>(table: Record<string, T> | undefined, name: string): T | undefined {
  return table && Object.hasOwn(table, name) ? table[name] : undefined;
}
