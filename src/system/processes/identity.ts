import { userInfo } from "node:os";
import { basename } from "node:path";
import type { Caller } from "../../core/model/caller.ts";
import { usageError } from "../../core/text/errors.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { here, processRef } from "./liveness.ts";
import { ancestors, type ProcessEntry } from "./process-table.ts";
import { callersPrograms } from "./programs.ts";

interface KnownAgent {
  name: string;
  /** The program's file name, if that is not `name`. */
  program?: string;
  /** A part of the path under which the agent's script is installed. */
  folder: string;
  /** The variable in which the agent passes its session id to its tools. */
  sessionVariable?: string;
}

// Codex is first because its sandbox hides the process tree, so its variable must win over an inherited one.
const AGENTS: KnownAgent[] = [
  { name: "codex", folder: "/@openai/codex/", sessionVariable: "CODEX_THREAD_ID" },
  { name: "claude", folder: "/@anthropic-ai/claude-code/", sessionVariable: "CLAUDE_CODE_SESSION_ID" },
  { name: "opencode", folder: "/opencode-ai/" },
  { name: "gemini", folder: "/@google/gemini-cli/" },
  { name: "copilot", folder: "/@github/copilot/" },
  { name: "cursor", program: "cursor-agent", folder: "/cursor-agent/versions/" },
];

const INTERPRETER = /^(?:node|nodejs|bun|deno|sh|bash|dash|zsh|python[\d.]*)$/;
// Codex starts a copy of itself around each command. That one ends with the command, while the agent lives on.
const SANDBOX_HELPER = /^--(?:sandbox-policy|apply-seccomp|permission-profile)/;

export function identifyCaller(asked: string | undefined, via: string, env: NodeJS.ProcessEnv): Caller {
  const name = asked ?? (env.CONVOY_ACTOR || undefined);
  if (name !== undefined) checkName(name);
  const found = nearestAgent();
  const process = found && processRef(found.entry.pid);
  const holder = name ?? agentName(found, env);
  const programs = holder === undefined ? callersPrograms() : undefined;
  return { holder: holder ?? personHolder(env), process, host: here().host, via, programs };
}

export const isCalledByAgent = (env: NodeJS.ProcessEnv): boolean => agentName(nearestAgent(), env) !== undefined;

function checkName(name: string): void {
  if (name === name.trim() && name !== "" && name.length <= LIMITS.holderCharacters && !/[#\p{Cc}]/u.test(name)) return;
  throw usageError(
    `${JSON.stringify(name.slice(0, 200))} cannot be a holder's name.`,
    `Give --as or CONVOY_ACTOR 1 to ${LIMITS.holderCharacters} characters, with no # and no space at either end.`,
  );
}

interface FoundAgent {
  agent: KnownAgent;
  entry: ProcessEntry;
}

function agentName(found: FoundAgent | undefined, env: NodeJS.ProcessEnv): string | undefined {
  for (const { name, sessionVariable } of found ? [found.agent] : AGENTS) {
    const holder = sessionVariable && sessionHolder(name, env[sessionVariable]);
    if (holder) return holder;
  }
  return found && processHolder(found);
}

export function sessionHolder(agent: string, session = ""): string | undefined {
  // The end of the id is used, because time-ordered ids begin alike.
  const end = session.replace(/[^\w]/g, "").slice(-12);
  return end ? `${agent}:${end}` : undefined;
}

const shortHost = (): string => here().host.slice(0, 64);
const processHolder = ({ agent, entry }: FoundAgent): string => `${agent.name}:${entry.pid}@${shortHost()}`;
export const personHolder = (env: NodeJS.ProcessEnv): string => `${userName(env)}@${shortHost()}`;

/** Every name that the calling agent may have claimed under. Its tools and MCP servers see different variables. */
export function holdersOfSession(session: string, env: NodeJS.ProcessEnv): string[] {
  const found = nearestAgent();
  const bySession = AGENTS.map(({ name, sessionVariable }) => sessionVariable && sessionHolder(name, session));
  return [env.CONVOY_ACTOR, ...bySession, found && processHolder(found)].flatMap((name) => name || []);
}

function userName(env: NodeJS.ProcessEnv): string {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no entry in the password file.
    return env.USER || `uid${process.getuid?.()}`;
  }
}

function nearestAgent(): FoundAgent | undefined {
  if (here().namespace === "") return undefined;
  for (const entry of ancestors()) {
    const args = entry.args();
    if (args.some((arg) => SANDBOX_HELPER.test(arg))) continue;
    const agent = agentIn(args);
    if (agent) return { agent, entry };
  }
  return undefined;
}

function agentIn([program = "", ...rest]: string[]): KnownAgent | undefined {
  let path = program;
  if (INTERPRETER.test(basename(program))) {
    const script = rest.findIndex((arg) => !arg.startsWith("-"));
    // After -c or -e comes code, which may mention anything.
    if (script < 0 || rest.slice(0, script).some((flag) => /^-[a-z]*[cep]$/.test(flag))) return undefined;
    path = rest[script] ?? "";
  }
  const file = basename(path).replace(/\.(?:[cm]?js|exe)$/, "");
  if (path.includes("/claude/versions/")) return AGENTS.find(({ name }) => name === "claude");
  // Other programs in an agent's folder, such as its sandbox, end with each command.
  const isScript = path !== program;
  return AGENTS.find((agent) => file === (agent.program ?? agent.name) || (isScript && path.includes(agent.folder)));
}
