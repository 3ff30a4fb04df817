import { resolve } from "node:path";
import { agentNames } from "../core/settings/choice.ts";
import { AGENT_KINDS, type AgentKind, entryOf, type Settings } from "../core/settings/settings.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { didYouMean } from "../core/text/wording.ts";
import { findProgram, isExecutable, runProgram } from "../system/processes/program.ts";
import type { Adapter } from "./adapter.ts";
import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { copilot } from "./copilot.ts";
import { cursor } from "./cursor.ts";
import { custom } from "./custom.ts";
import { gemini } from "./gemini.ts";
import { opencode } from "./opencode.ts";

export const ADAPTERS: Record<AgentKind, Adapter> = { claude, codex, opencode, gemini, copilot, cursor };
const PROBE_MS = 20_000;

/** An agent that is installed here. */
export interface Agent {
  name: string;
  /** Absent for a custom agent. */
  kind?: AgentKind;
  adapter: Adapter;
  /** The adapter's own arguments go between `command` and `args`. */
  command: string[];
  args: string[];
  env: NodeJS.ProcessEnv;
}

interface Where {
  config: Settings;
  env: NodeJS.ProcessEnv;
  cwd: string;
}

/** Finds the named agent, or with no name the first that is installed. A named agent is never swapped for another. */
export function findAgent(asked: string | undefined, { config, env: inherited, cwd }: Where): Agent {
  const name = asked ?? firstInstalled(config, inherited);
  const entry = entryOf(config.agents, name) ?? {};
  const kind = entry.kind ?? AGENT_KINDS.find((known) => known === name.toLowerCase());
  if (!kind && !entry.command) {
    throw new ConvoyError(
      "agent_unavailable",
      `"${name}" is not an agent.${didYouMean(name, agentNames(config))}`,
      `Name one of ${AGENT_KINDS.join(", ")}, or give [agents.${name}] a command in the config.`,
    );
  }
  const adapter = kind ? ADAPTERS[kind] : custom(entry);
  const env = { ...inherited, ...entry.env };
  const [program = "", ...words] = entry.command ?? [adapter.program];
  const path = program.includes("/") ? [resolve(cwd, program)].find(isExecutable) : findProgram(program, env);
  if (path) return { name, kind, adapter, command: [path, ...words], args: entry.args ?? [], env };
  throw new ConvoyError(
    "agent_unavailable",
    `The agent ${name} is not installed: ${program} is ${program.includes("/") ? "not an executable file" : "not on PATH"}.`,
    "Install it, or name another with --agent.",
  );
}

function firstInstalled(config: Settings, env: NodeJS.ProcessEnv): string {
  const known = AGENT_KINDS.find(
    (kind) => entryOf(config.agents, kind)?.command ?? findProgram(ADAPTERS[kind].program, env),
  );
  const name = known ?? Object.keys(config.agents ?? {})[0];
  if (name) return name;
  throw new ConvoyError(
    "agent_unavailable",
    `No agent CLI is installed. convoy looked for ${AGENT_KINDS.join(", ")}.`,
    advice`Install one, or give [agents.NAME] a command in the config. A poured convoy also works by hand: ${command("next")}`,
  );
}

export async function requireSignedIn(
  { name, adapter, command: [path = "", ...words], env }: Agent,
  cwd: string,
): Promise<void> {
  const ask = (...args: string[]) => runProgram(path, [...words, ...args], { cwd, env, timeoutMs: PROBE_MS });
  if (!(await adapter.isSignedOut?.(env, ask))) return;
  throw new ConvoyError("agent_unavailable", `The agent ${name} is not signed in.`, adapter.signIn);
}
