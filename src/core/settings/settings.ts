import * as z from "zod/mini";
import { DURATION_HELP, parseDuration } from "../text/duration.ts";
import { once } from "../text/values.ts";
import { sparseObject } from "./schemas.ts";

const text = (needs: string) => z.string(needs).check(z.refine((value) => value.trim() !== "", needs));
const A_DURATION = `a duration: ${DURATION_HELP}`;
const duration = () =>
  z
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
const dollars = () => z.number("an amount in US dollars").check(z.positive("an amount in US dollars, above 0"));
const perMillion = () => z.number("US dollars per million tokens").check(z.nonnegative("0 or more"));
const rules = () =>
  z.array(line('a command such as "git push", or a tool such as "WebFetch"'), "a list of commands or tools");
const words = () => z.array(z.string("text"), 'a list, as in ["program", "argument"]');
const tableOf = <T extends z.ZodMiniType>(value: T) => z.record(z.string(), value, "a table");
const model = () => line("the name of a model");
const A_CHOICE = "a model, an agent, or AGENT:MODEL";
const choices = () => z.array(line(A_CHOICE), `a list, each ${A_CHOICE}`).check(z.maxLength(12, "at most 12"));
const AMOUNTS = "an amount in US dollars above 0, or a list with one for each attempt";
export const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;

export const AGENT_KINDS = ["claude", "codex", "opencode", "gemini", "copilot", "cursor"] as const;
/** `acp` is any program that speaks the Agent Client Protocol, and so needs a command. */
export const ENTRY_KINDS = [...AGENT_KINDS, "acp"] as const;
export type AgentKind = (typeof ENTRY_KINDS)[number];

export const agentFields = () => ({
  command: words().check(z.refine(([program]) => Boolean(program), "a list that begins with a program")),
  args: words(),
  env: tableOf(z.string("text")),
  kind: oneOf(...ENTRY_KINDS),
  enforces: z.array(oneOf("readonly", "deny"), "a list"),
});
export const priceFields = () => ({ input: perMillion(), cached: z.optional(perMillion()), output: perMillion() });

export const checkFields = () => ({
  name: z
    .string("a name")
    .check(z.regex(/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_.: -]{0,39}$/u, "a name of up to 40 letters, digits and dashes")),
  run: text("a shell command"),
  blocking: z.optional(z.boolean("true or false")),
  timeout: z.optional(duration()),
  repair_hint: z.optional(z.string("text").check(z.maxLength(500, "at most 500 characters"))),
  when: z.optional(oneOf("step", "final")),
  independent: z.optional(z.boolean("true or false")),
  asset: z.optional(text("a path")),
});
export const MOST_CHECKS = 12;

/** The key `checks` holds definitions in a formula or config, and names on a step. */
export const checkDefinitions = once(() =>
  z
    .array(
      z
        .strictObject(checkFields(), "a table with name and run")
        .check(
          z.refine(
            ({ independent, asset }) => Boolean(independent) === (asset !== undefined),
            "independent and have an asset, or neither",
          ),
        ),
      "a list of tables, each with name and run",
    )
    .check(
      z.maxLength(MOST_CHECKS, `at most ${MOST_CHECKS} checks`),
      z.refine(
        (checks) => new Set(checks.map(({ name }) => name)).size === checks.length,
        "checks with a different name each",
      ),
    ),
);
export const checkNames = once(() => z.array(line("the name of a check"), "a list of the names of checks"));
export type Check = z.infer<ReturnType<typeof checkDefinitions>>[number];

/** How many rounds an `until` has, if it does not say. */
export const ROUNDS = 3;
const AN_END = 'a table with one of check, run and review, as in { check = "test", max = 3 }';
export const untilFields = () => ({
  check: line("the name of a check"),
  run: text("a shell command"),
  review: z.union([z.literal(true), text("true, or what the reviewer is to hold the work to")]),
  max: wholeFrom(1),
});

const A_REMOTE = 'the name of a git remote, such as "origin"';
const A_TOOL = 'a tool such as "Edit" or "Bash(npm test:*)"';
const A_PATH = "a path or pattern inside the workspace";
const ref = (needs: string) => line(needs).check(z.refine((name) => !name.startsWith("-"), needs));

/** Every setting. A schema's message says what the value must be. */
export const SETTINGS = {
  run: () => text("a shell command"),
  rework: () => text("the key of an earlier step"),
  readonly: () => z.boolean("true or false"),
  files: () =>
    z.array(
      line(A_PATH).check(z.refine((path) => !/^[/~!]|(?:^|\/)\.\.(?:\/|$)/.test(path), A_PATH)),
      "a list of paths",
    ),
  skippable: () => z.boolean("true or false"),
  may_fail: () => z.boolean("true or false"),
  fan_out: choices,
  for_each: () => text("the key of the step that makes the list"),
  sequential: () => z.boolean("true or false"),
  max_items: () => wholeFrom(0),
  until: () =>
    z
      .partial(z.strictObject(untilFields(), AN_END))
      .check(z.refine(({ check, run, review }) => [check, run, review].filter(Boolean).length === 1, AN_END)),
  inputs: () => oneOf("needs", "all", "none"),
  checks: () => z.union([checkNames(), checkDefinitions()]),
  isolation: () => oneOf("none", "worktree"),
  branch: () => ref("the name of a branch"),
  base: () => ref("a branch or commit"),
  remote: () => z.string(A_REMOTE).check(z.regex(/^\w[\w.-]{0,99}$/, A_REMOTE)),
  setup: () => text("a shell command"),
  teardown: () => text("a shell command"),
  land: () => oneOf("merge", "pr"),
  agent: () => line("the name of an agent"),
  model,
  effort: () => oneOf(...EFFORTS),
  permission: () => oneOf("restricted", "ask", "full"),
  allow: rules,
  deny: rules,
  tools: () => z.array(line(A_TOOL).check(z.regex(/^(?:[A-Z]\w*(?:\(.*\))?|mcp__\S+)$/, A_TOOL)), "a list of tools"),
  timeout: duration,
  attempts: () => wholeFrom(1),
  step_budget: dollars,
  attempt_budget: () => z.array(z.number(AMOUNTS).check(z.positive(AMOUNTS)), AMOUNTS).check(z.minLength(1, AMOUNTS)),
  escalate_to: () => line(A_CHOICE),
  review: () => oneOf("none", "auto", "fast", "panel"),
  reviewers: choices,
  max_rework: () => wholeFrom(0),
  jobs: () => wholeFrom(1),
  convoy_budget: dollars,
  on_failure: () => oneOf("continue", "stop"),
  store: () => oneOf("beads", "local"),
  max_concurrent: () => wholeFrom(1),
  retry_delay: duration,
  notify: () => text("a shell command"),
  trusted_bots: () => z.array(line("the name of a GitHub app"), "a list of names"),
  agents: () => tableOf(z.partial(z.strictObject(agentFields(), "a table"))),
  models: () =>
    tableOf(z.union([model(), tableOf(model())], "the name of a model, or a table with one for each agent")),
  prices: () => tableOf(z.strictObject(priceFields(), "a table with input and output")),
};

export const settingsSchema = once(() => sparseObject(SETTINGS));
export type Settings = z.infer<ReturnType<typeof settingsSchema>>;
export type SettingKey = keyof Settings;
export type SettingScope = "step" | "formula" | "config";
export type AgentEntry = NonNullable<Settings["agents"]>[string];
export type Price = NonNullable<Settings["prices"]>[string];

const DEFAULTABLE: SettingKey[] = [
  ...(["agent", "model", "effort", "permission", "allow", "deny", "tools"] as const),
  ...(["timeout", "attempts", "step_budget", "attempt_budget", "escalate_to", "reviewers", "max_rework"] as const),
];
/** A convoy takes these from the config once, when it is poured. */
export const FIXED_AT_POUR = [
  "checks",
  "isolation",
  "branch",
  "base",
  "remote",
  "setup",
  "teardown",
  "review",
  "land",
] as const;
const CONVOY_WIDE: SettingKey[] = [...DEFAULTABLE, "jobs", "convoy_budget", "on_failure", ...FIXED_AT_POUR];
export const SETTING_KEYS: Record<SettingScope, readonly SettingKey[]> = {
  step: [
    "run",
    "rework",
    "readonly",
    "files",
    "checks",
    "skippable",
    "may_fail",
    "fan_out",
    "for_each",
    "sequential",
    "max_items",
    "until",
    "inputs",
    "review",
    ...DEFAULTABLE,
  ],
  formula: CONVOY_WIDE,
  config: [
    "store",
    ...CONVOY_WIDE,
    "max_concurrent",
    "retry_delay",
    "notify",
    "trusted_bots",
    "agents",
    "models",
    "prices",
  ],
};

export const DEFAULTS = { timeout: "30m", max_rework: 3, attempts: 4, jobs: 4, retry_delay: "30s" } satisfies Settings;

/** The environment variable that carries a formula's variable into commands. */
export function variableName(name: string): string {
  return `CONVOY_VAR_${name.toUpperCase().replace(/[^A-Z0-9]/g, "_")}`;
}

const ADDING_UP = ["allow", "deny", "files", "checks"];

/** The layers go from least to most specific. Lists of rules add up, and tables are replaced entry by entry. */
export function mergeSettings(...layers: (Settings | undefined)[]): Settings {
  const merged: Record<string, unknown> = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    const under = merged[key];
    if (Array.isArray(under) && Array.isArray(value))
      merged[key] = ADDING_UP.includes(key) ? distinct([...under, ...value]) : value;
    else if (typeof under === "object" && typeof value === "object") merged[key] = { ...under, ...value };
    // `restricted` needs no trust, so it must not undo the user's `ask`.
    else if (value !== undefined && !(key === "permission" && under === "ask" && value === "restricted"))
      merged[key] = value;
  }
  return merged;
}

/** A later check takes the place of an earlier one of its name. */
function distinct(items: (string | Check)[]): (string | Check)[] {
  return [...new Map(items.map((item) => [typeof item === "string" ? item : `check ${item.name}`, item])).values()];
}

export const definitionsIn = ({ checks = [] }: Settings = {}): Check[] =>
  checks.filter((check) => typeof check !== "string");
export const checkNamesIn = ({ checks = [] }: Settings = {}): string[] =>
  checks.filter((check) => typeof check === "string");

export const commandsIn = (settings: Settings): string[] =>
  [
    settings.run,
    settings.setup,
    settings.teardown,
    settings.until?.run,
    ...definitionsIn(settings).map(({ run }) => run),
  ].filter((each) => each !== undefined);

export type Resolved = Settings & Required<Pick<Settings, keyof typeof DEFAULTS>>;

export function resolveSettings(...layers: (Settings | undefined)[]): Resolved {
  return { ...DEFAULTS, ...mergeSettings(...layers) };
}

/** The settings that widen what an agent may do. */
export type Rights = Pick<Settings, "allow" | "tools" | "permission">;

export const rightsIn = ({ allow, tools, permission }: Rights): Rights => ({
  ...(allow && { allow }),
  ...(tools && { tools }),
  ...(permission === "full" && { permission }),
});
