import { join } from "node:path";
import { stringify } from "smol-toml";
import * as z from "zod/mini";
import { deniedCommands, deniesPipes } from "../core/settings/rules.ts";
import { namesIn } from "../system/files.ts";
import { homeIn } from "../system/workspace.ts";
import {
  type Adapter,
  type AgentEvent,
  amount,
  anyOf,
  byType,
  type LaunchRequest,
  maybe,
  on,
  option,
  READ_ONLY_COMMANDS,
  summarizeInput,
} from "./port/adapter.ts";
import type { Conversation, Line } from "./port/conversation.ts";
import { faultFrom } from "./port/faults.ts";
import { asTable, linkLasting, mirror, readTable, writeIn } from "./port/user-files.ts";
import { AcpConversation } from "./protocols/acp-conversation.ts";
import { readAcp } from "./protocols/acp-events.ts";

const NO_LOGIN_EXIT = 41;
const LOGIN_FILES = /creds|credentials|accounts|^\.env$|_id$|^trustedFolders|^policies$/;
const LOGIN_VARIABLES =
  /^(?:GEMINI_API_KEY|GOOGLE_(?:API_KEY|GENAI_USE_\w+|GEMINI_BASE_URL)|CLOUD_SHELL|GEMINI_CLI_USE_COMPUTE_ADC)$/;

const ownFolder = (env: NodeJS.ProcessEnv): string => join(env.GEMINI_CLI_HOME || homeIn(env), ".gemini");

/** Gemini matches a `commandRegex` from the start of the command, inside the JSON of the call. */
function policy({ access, rules }: LaunchRequest): string {
  const rule = (decision: string, match: object) => ({
    toolName: "run_shell_command",
    ...match,
    decision,
    priority: decision === "deny" ? 900 : 800,
  });
  if (access === "none") return stringify({ rule: [rule("deny", { toolName: "*" })] });
  if (access === "ask") return stringify({ rule: [rule("ask_user", {})] });
  const denied = deniedCommands(rules);
  const gitVerbs = denied.flatMap((command) => /^git ([\w -]+)$/.exec(command)?.[1] ?? []);
  return stringify({
    rule: [
      ...(denied.length > 0 ? [rule("deny", { commandPrefix: denied })] : []),
      ...gitVerbs.map((verb) => rule("deny", { commandRegex: `git -[cC] .* ${verb}[ "]` })),
      ...(deniesPipes(rules) ? [rule("deny", { commandRegex: '(?:sh|bash|zsh)(?:"| -"| -s[ "])' })] : []),
      ...(access === "readonly"
        ? [rule("allow", { commandPrefix: READ_ONLY_COMMANDS }), rule("deny", { commandRegex: "git .* --output" })]
        : []),
    ],
  });
}

function environment({ isolated, scratch, env, sessions }: LaunchRequest): NodeJS.ProcessEnv {
  if (!isolated) return {};
  const home = join(scratch, "gemini");
  mirror(ownFolder(env), join(home, ".gemini"), LOGIN_FILES, ["settings.json"], ["hooks", "mcpServers", "mcp"]);
  if (sessions) linkLasting(join(home, ".gemini", "tmp"), join(sessions, "gemini"));
  return { GEMINI_CLI_HOME: home };
}

const failure = maybe(z.object({ type: maybe(z.string()), message: z.string() }));
const result = z.object({
  error: failure,
  stats: maybe(z.object({ input_tokens: amount, output_tokens: amount, cached: amount })),
});

function readResult({ error, stats }: z.infer<typeof result>): AgentEvent[] {
  const events: AgentEvent[] = error ? [{ is: "fault", fault: faultFrom(error.message) }] : [];
  if (stats) {
    const usage = {
      inputTokens: stats.input_tokens - stats.cached,
      cachedTokens: stats.cached,
      outputTokens: stats.output_tokens,
    };
    events.push({ is: "usage", usage, total: "process" });
  }
  return [...events, { is: "final" }];
}

const readStream = byType({
  init: on(z.object({ model: z.string(), session_id: maybe(z.string()) }), ({ model, session_id: id = "" }) => [
    { is: "model", model },
    { is: "session", id },
  ]),
  message: on(z.object({ role: z.literal("assistant"), content: z.string() }), ({ content }) => ({
    is: "text",
    text: content,
    partial: true,
  })),
  tool_use: on(z.object({ tool_id: z.string(), tool_name: z.string(), parameters: z.unknown() }), (event) => ({
    is: "tool",
    id: event.tool_id,
    name: event.tool_name,
    input: summarizeInput(event.parameters),
  })),
  tool_result: on(
    z.object({ tool_id: z.string(), output: maybe(z.string()), error: failure }),
    ({ tool_id: id, output, error }) => ({
      is: "toolEnd",
      id,
      output,
      denied: error?.type === "policy_violation" ? "" : undefined,
    }),
  ),
  result: on(result, readResult),
});

export const gemini: Adapter = {
  program: "gemini",
  can: {
    effort: false,
    readonly: true,
    commands: true,
    pipes: true,
    tools: false,
    network: false,
    ask: true,
    judge: true,
    reports: "tokens",
  },
  tiers: { economy: "flash-lite", standard: "flash", premium: "pro" },
  stopWith: { signal: "SIGTERM", group: false },
  signIn: "Start gemini and sign in, or set GEMINI_API_KEY",

  async isSignedOut(env) {
    const { security } = readTable(join(ownFolder(env), "settings.json"));
    const hasChosen =
      asTable(asTable(security).auth).selectedType !== undefined || namesIn(ownFolder(env)).includes(".env");
    return !hasChosen && !Object.keys(env).some((name) => LOGIN_VARIABLES.test(name));
  },

  launch(request) {
    const { model, access, scratch, env, resume } = request;
    const args = [
      ...(access === "ask" ? ["--acp"] : ["--output-format=stream-json", ...option("--resume", resume)]),
      "--skip-trust",
      `--approval-mode=${access === "restricted" || access === "full" ? "yolo" : "default"}`,
      // Any --policy replaces the user's own policies, so those are named again.
      `--policy=${join(ownFolder(env), "policies")}`,
      `--policy=${writeIn(scratch, "policy.toml", policy(request))}`,
      ...option("--include-directories", request.worktrees),
      ...option("--model", model),
    ];
    const converse = (line: Line): Conversation => new AcpConversation(line, { resume });
    return { args, env: environment(request), converse: access === "ask" ? converse : undefined };
  },

  attach: (request) => ({
    args: [`--resume=${request.resume}`, "--skip-trust", ...option("--model", request.model)],
    env: environment(request),
  }),

  read: anyOf(readAcp(), readStream),

  // Gemini exits with the HTTP status, modulo 256.
  ended({ exit, stderr }) {
    const code = "code" in exit ? exit.code : 0;
    const status = code === NO_LOGIN_EXIT ? 401 : code + 256;
    const lines = stderr
      .split("\n")
      .filter((line) => /error|auth|quota|retry after/i.test(line) && !/executing tool|^\s+at /.test(line));
    return [401, 402, 429].includes(status)
      ? [{ is: "fault", fault: faultFrom(lines.slice(-6).join("\n") || `HTTP ${status}`, status) }]
      : [];
  },
};
