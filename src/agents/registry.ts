import { resolve } from "node:path";
import { agentNames } from "../core/settings/choice.ts";
import { AGENT_KINDS, type AgentKind, type Settings } from "../core/settings/settings.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { entryOf } from "../core/text/values.ts";
import { didYouMean, excerpt } from "../core/text/wording.ts";
import { statIfPresent } from "../system/files.ts";
import { findProgram, isExecutable, type ProgramResult, runProgram } from "../system/processes/program.ts";
import { acp } from "./acp.ts";
import { claude } from "./claude.ts";
import { codex } from "./codex.ts";
import { copilot } from "./copilot.ts";
import { cursor } from "./cursor.ts";
import { custom } from "./custom.ts";
import { gemini } from "./gemini.ts";
import { opencode } from "./opencode.ts";
import type { Adapter } from "./port/adapter.ts";

export const ADAPTERS: Record<AgentKind, Adapter> = { claude, codex, opencode, gemini, copilot, cursor, acp: acp() };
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
  if (kind === "acp" && !entry.command)
    throw new ConvoyError(
      "agent_unavailable",
      `[agents.${name}] has kind = "acp", and no command.`,
      'Give it one, such as command = ["goose", "acp"].',
    );
  const adapter = !kind ? custom(entry) : kind === "acp" ? acp(entry) : ADAPTERS[kind];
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

const probe = ({ command: [path = "", ...words], env }: Agent, cwd: string, args: string[]): Promise<ProgramResult> =>
  runProgram(path, [...words, ...args], { cwd, env, timeoutMs: PROBE_MS });

/** By the program's name and time, since a CLI may update itself during a run. */
const majors = new Map<string, number>();

/** The major version of a CLI whose adapter depends on it. One that could ignore convoy's limits is refused. */
export async function majorOf(agent: Agent, cwd: string): Promise<number | undefined> {
  const { name, adapter, command: words } = agent;
  if (!adapter.versions) return undefined;
  const key = JSON.stringify([name, words, statIfPresent(words[0] ?? "")?.ctimeMs]);
  const said = majors.has(key) ? "" : (await probe(agent, cwd, ["--version"])).stdout;
  const major = majors.get(key) ?? Number(/(\d+)\.\d+\.\d+/.exec(said)?.[1]);
  if (adapter.versions.includes(major)) {
    majors.set(key, major);
    return major;
  }
  throw new ConvoyError(
    "unenforceable",
    `${name} gives its version as "${excerpt(said, 60)}", on which convoy's denials and readonly are not known to hold.`,
    `Install version ${adapter.versions.join(" or ")}, or name another agent with --agent.`,
  );
}

/** Refuses an agent that is signed out, or of a version that convoy cannot hold to its limits. */
export async function requireUsable(agent: Agent, cwd: string): Promise<void> {
  const { name, adapter, env } = agent;
  await majorOf(agent, cwd);
  if (!(await adapter.isSignedOut?.(env, (...args) => probe(agent, cwd, args)))) return;
  throw new ConvoyError("agent_unavailable", `The agent ${name} is not signed in.`, adapter.signIn);
}
