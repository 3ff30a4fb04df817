import type * as z from "zod/mini";
import { didYouMean } from "../text/wording.ts";
import {
  agentFields,
  checkDefinitions,
  checkFields,
  checkNames,
  commandsIn,
  priceFields,
  SETTING_KEYS,
  SETTINGS,
  type SettingKey,
  type SettingScope,
  type Settings,
  settingsSchema,
  untilFields,
  variableName,
} from "./settings.ts";

const PLACES: Record<SettingScope, string> = { step: "a step", formula: "a whole convoy", config: "a config file" };

export interface SettingProblem {
  path: (string | number)[];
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
    const problem = unknown ? { path: [key], message: unknown } : badValue(key as SettingKey, value, scope);
    if (problem) problems.push(problem);
    else valid[key] = value;
  }
  return { settings: Object.keys(valid).length > 0 ? settingsSchema().parse(valid) : {}, problems };
}

/** Accepts a quoted number or boolean, a keyword in another case, and a single item where a list is expected. */
function asMeant(key: string, typed: unknown): unknown {
  if (key === "attempt_budget" && !Array.isArray(typed) && !String(typed).startsWith("["))
    return [asMeant("step_budget", typed)];
  if (typeof typed !== "string" || !Object.hasOwn(SETTINGS, key)) return typed;
  const word = typed.trim().toLowerCase();
  if (key === "until") return word === "review" ? { review: true } : { check: typed };
  switch (schemaOf(key as SettingKey, "step").def.type) {
    case "number":
      return /^\$?(?:\d+(?:\.\d+)?|\.\d+)$/.test(word) ? Number(word.replace("$", "")) : typed;
    case "boolean":
      return word === "true" || word === "false" ? word === "true" : typed;
    case "enum":
      return word;
    case "array":
      return word.startsWith("[") ? parsedOrAsIs(typed) : key === "files" ? pathsIn(typed) : [typed];
    default:
      return typed;
  }
}

/** A list of paths as people type it. A comma inside braces is part of a pattern. */
export const pathsIn = (list: string): string[] => list.split(/\s*,\s*(?![^{]*\})/);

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

const schemas: Record<string, z.ZodMiniType> = {};

export function schemaOf(key: SettingKey, scope: SettingScope): z.ZodMiniType {
  if (key === "checks") return scope === "step" ? checkNames() : checkDefinitions();
  schemas[key] ??= SETTINGS[key]();
  return schemas[key];
}

const FIELDS: Partial<Record<SettingKey, () => object>> = {
  agents: agentFields,
  checks: checkFields,
  until: untilFields,
};

function badValue(key: SettingKey, value: unknown, scope: SettingScope): SettingProblem | undefined {
  const issues = schemaOf(key, scope).safeParse(value).error?.issues;
  // A mistyped key also leaves the right key missing, and the typo is the more useful error to report.
  const issue = issues?.find(({ code }) => code === "unrecognized_keys") ?? issues?.[0];
  const path = [key, ...(issue?.path ?? []).filter((part) => typeof part !== "symbol")];
  const name = path.filter((part) => typeof part === "string").join(".");
  if (issue?.code === "unrecognized_keys") {
    const [stray = ""] = issue.keys;
    const known = Object.keys((FIELDS[key] ?? priceFields)());
    const misplaced =
      Object.hasOwn(SETTINGS, stray) && " If it is meant as a setting, move it above this table's heading.";
    const advice = misplaced || didYouMean(stray, known) || ` Its keys are ${known.join(", ")}.`;
    return { path: [...path, stray], message: `"${stray}" is not a key of ${name}.${advice}` };
  }
  if (issue) return { path, message: `"${name}" must be ${issue.message}.` };
  const commands = commandsIn({ [key]: value });
  const placeholders = commands.flatMap((command) => [
    ...command.matchAll(/\{\{\s*([A-Za-z_][\w-]*)(?:(?<=item)\.[\w.-]+)?\s*\}\}/g),
  ]);
  const placeholder = placeholders.find(([, word = ""]) => !GO_TEMPLATE_WORDS.includes(word));
  if (!placeholder?.[1]) return undefined;
  const message = `A command cannot hold ${placeholder[0]}: the shell would run its value. Write "$${placeholder[1] === "item" ? "CONVOY_ITEM" : placeholder[1] === "index" ? "CONVOY_INDEX" : variableName(placeholder[1])}".`;
  return { path, message };
}

// Commands such as `docker inspect --format` have braces of their own.
const GO_TEMPLATE_WORDS = ["end", "else", "println"];
