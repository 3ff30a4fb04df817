import { delimiter, join } from "node:path";
import * as z from "zod/mini";
import { addTokens } from "../core/policy/usage.ts";
import { shellWord } from "../core/text/wording.ts";
import { statIfPresent } from "../system/files.ts";
import { homeIn } from "../system/workspace.ts";
import {
  type Adapter,
  type AgentEvent,
  amount,
  byType,
  deniedPatterns,
  type LaunchRequest,
  maybe,
  on,
  option,
  REPORT_SCHEMA,
  REPORTING_COMMANDS,
  summarizeInput,
} from "./port/adapter.ts";
import { type Fault, faultFrom } from "./port/faults.ts";
import { asTable, only, readTable, type UserTable, writeIn } from "./port/user-files.ts";
import { CONVERSATION_FLAGS, claudeConversation } from "./protocols/claude-control.ts";

const LOGIN_SETTINGS = /^(?:env|model|modelOverrides|apiKeyHelper|aws\w+|gcp\w+|forceLogin\w+|sandbox)$/;
const FAULTS = new Map<string | undefined, Fault["kind"]>([
  ["authentication_failed", "login"],
  ["oauth_org_not_allowed", "login"],
  ["account_on_hold", "login"],
  ["verification_required", "login"],
  ["cloud_credential_error", "login"],
  ["billing_error", "quota"],
  ["rate_limit", "limit"],
]);

/** Flags that allow reading, reporting and the tools in `more`. Anything else is denied without a prompt. */
function onlyFlags(more: string[], answerSchema = REPORT_SCHEMA): string[] {
  const tools = ["Read", "Grep", "Glob", ...more];
  const names = new Set([...tools.map((tool) => tool.replace(/\(.*/, "")), "Bash"]);
  return [
    ...["--permission-mode=dontAsk", `--json-schema=${answerSchema}`],
    `--tools=${[...names].filter((name) => !name.startsWith("mcp__")).join(",")}`,
    ...["--allowedTools", ...tools, ...REPORTING_COMMANDS.map((command) => `Bash(${command} *)`)],
  ];
}

function accessFlags({ access, rules, env, answerSchema }: LaunchRequest): string[] {
  const { onlyTools, allowedTools } = rules;
  if (access === "none") return ["--permission-mode=dontAsk", "--tools="];
  if (access === "readonly") {
    const webTools = (onlyTools ?? allowedTools).filter((tool) => /^Web/.test(tool));
    return onlyFlags(webTools, answerSchema);
  }
  if (onlyTools) return onlyFlags(onlyTools);
  if (access === "ask")
    return [
      "--permission-mode=acceptEdits",
      "--permission-prompt-tool=stdio",
      "--allowedTools",
      "Read",
      ...allowedTools,
    ];
  // Claude Code refuses to bypass permissions as root, so for root every tool is allowed by name.
  if (access === "full" && (process.getuid?.() !== 0 || env.IS_SANDBOX === "1"))
    return ["--permission-mode=bypassPermissions"];
  const more = access === "full" ? ["Edit", "Write", "WebFetch", "WebSearch"] : [];
  return ["--permission-mode=acceptEdits", "--allowedTools", "Bash", "Read", ...more, ...rules.allowedTools];
}

/** The user's settings are left out, except for how they sign in and what they deny. */
function isolatedSettings({ env }: LaunchRequest): UserTable {
  const user = readTable(join(env.CLAUDE_CONFIG_DIR || join(homeIn(env), ".claude"), "settings.json"));
  return {
    ...only(user, (key) => LOGIN_SETTINGS.test(key)),
    permissions: { deny: asTable(user.permissions).deny },
    // For a checkout under the home folder, Claude Code would load the user's files as a parent project's.
    claudeMdExcludes: ["CLAUDE.md", "rules/**"].map((name) => join(homeIn(env), ".claude", name)),
  };
}

/** Every command comes to convoy, also one that a settings file allows, or that Claude Code finds harmless. */
const askingAlways = (settings: UserTable): UserTable => ({
  ...settings,
  permissions: { ...asTable(settings.permissions), ask: ["Bash"] },
  sandbox: { ...asTable(settings.sandbox), autoAllowBashIfSandboxed: false },
});

function settingsFlags(request: LaunchRequest): string[] {
  const { isolated, access, scratch } = request;
  const own = isolated ? isolatedSettings(request) : undefined;
  const settings = access === "ask" ? askingAlways(own ?? {}) : own;
  return [
    ...(isolated ? ["--setting-sources=project", "--strict-mcp-config"] : []),
    ...option("--settings", settings && writeIn(scratch, "claude-settings.json", settings)),
  ];
}

/** Claude Code's shell reads the user's profile, which may put another `bd` before the worker's own. */
function keepingPath({ env, scratch }: LaunchRequest): string {
  const [first = ""] = env.PATH?.split(delimiter) ?? [];
  const own = env.CLAUDE_ENV_FILE && statIfPresent(env.CLAUDE_ENV_FILE) ? `. ${shellWord(env.CLAUDE_ENV_FILE)}\n` : "";
  return writeIn(scratch, "claude-env.sh", `${own}export PATH=${shellWord(first)}:"$PATH"\n`);
}

function textOf(content: unknown): string {
  if (typeof content === "string") return content;
  const texts = blocks.parse(content).flatMap(({ text }) => text ?? []);
  return texts.join("\n");
}

const blocks = z.catch(
  z.array(
    z.object({
      type: z.string(),
      text: maybe(z.string()),
      id: maybe(z.string()),
      name: maybe(z.string()),
      tool_use_id: maybe(z.string()),
      input: z.optional(z.unknown()),
      content: z.optional(z.unknown()),
    }),
  ),
  [],
);

const system = z.object({
  subtype: z.string(),
  session_id: maybe(z.string()),
  model: maybe(z.string()),
  apiKeySource: maybe(z.string()),
  attempt: amount,
  error: maybe(z.string()),
  error_status: maybe(z.number()),
});

function readSystem(event: z.infer<typeof system>): AgentEvent[] {
  const { subtype, model, apiKeySource, attempt, error, error_status } = event;
  // A subscription is not billed by the token, so its cost is only what the tokens would have cost.
  if (subtype === "init" && model)
    return [
      { is: "model", model },
      { is: "session", id: event.session_id ?? "" },
      { is: "usage", usage: {}, estimated: apiKeySource === "none" },
    ];
  if (subtype !== "api_retry") return [];
  const kind = FAULTS.get(error) ?? "error";
  // A first login failure may only mean that the token is being renewed.
  const hopeless = kind === "login" && attempt > 1;
  return [{ is: "fault", fault: { kind, text: `API error ${error_status ?? ""} ${error}`, hopeless } }];
}

const tokens = z.object({
  input_tokens: amount,
  output_tokens: amount,
  cache_read_input_tokens: amount,
  cache_creation_input_tokens: amount,
});

const message = z.object({
  error: maybe(z.string()),
  message: z.object({ id: maybe(z.string()), content: blocks, usage: maybe(tokens) }),
});

/** Each block of a message repeats the usage of the whole. */
function readTokens({ message: { id, usage: told } }: z.infer<typeof message>): AgentEvent[] {
  if (!told) return [];
  const { input_tokens, cache_creation_input_tokens, cache_read_input_tokens: cachedTokens, output_tokens } = told;
  const usage = { inputTokens: input_tokens + cache_creation_input_tokens, cachedTokens, outputTokens: output_tokens };
  return [{ is: "usage", usage, message: id }];
}

function readMessage({ error, message: { content } }: z.infer<typeof message>): AgentEvent[] {
  if (error) {
    const fault = faultFrom(textOf(content), error === "rate_limit" ? 429 : undefined);
    return [{ is: "fault", fault: { ...fault, kind: FAULTS.get(error) ?? fault.kind } }];
  }
  return content.flatMap(({ type, text, id = "", name = "", input }): AgentEvent[] => {
    if (type === "tool_use") return [{ is: "tool", id, name, input: summarizeInput(input) }];
    return text ? [{ is: "text", text }] : [];
  });
}

const byModel = maybe(
  z.record(
    z.string(),
    z.object({
      inputTokens: amount,
      outputTokens: amount,
      cacheReadInputTokens: amount,
      cacheCreationInputTokens: amount,
      costUSD: amount,
      costBasis: maybe(z.string()),
    }),
  ),
);

const result = z.object({
  subtype: maybe(z.string()),
  errors: maybe(z.array(z.string())),
  total_cost_usd: maybe(z.number()),
  structured_output: z.optional(z.unknown()),
  permission_denials: maybe(
    z.array(z.object({ tool_name: z.string(), tool_use_id: z.string(), tool_input: z.unknown() })),
  ),
  modelUsage: byModel,
  model_usage_since_last_result: byModel,
});

function readResult(event: z.infer<typeof result>): AgentEvent[] {
  const ofTurn = event.model_usage_since_last_result;
  const models = Object.values(ofTurn ?? event.modelUsage ?? {});
  const costUsd = ofTurn ? models.reduce((sum, { costUSD }) => sum + costUSD, 0) : event.total_cost_usd;
  const usage = models
    .map((each) => ({
      inputTokens: each.inputTokens + each.cacheCreationInputTokens,
      cachedTokens: each.cacheReadInputTokens,
      outputTokens: each.outputTokens,
    }))
    .reduce(addTokens, { costUsd });
  const events: AgentEvent[] = [
    {
      is: "usage",
      usage,
      total: ofTurn ? "turn" : "session",
      estimated: models.some(({ costBasis }) => costBasis === "unknown"),
    },
  ];
  for (const { tool_name, tool_use_id: id, tool_input } of event.permission_denials ?? []) {
    events.push({
      is: "toolEnd",
      id,
      denied: tool_name === "Bash" ? `Bash(${summarizeInput(tool_input)})` : tool_name,
    });
  }
  if (event.subtype?.startsWith("error_")) {
    const kind = event.subtype === "error_max_budget_usd" ? "budget" : "error";
    events.push({ is: "fault", fault: { kind, text: event.errors?.join(" ") || event.subtype } });
  }
  if (event.structured_output) events.push({ is: "structured", value: event.structured_output });
  return [...events, { is: "final" }];
}

export const claude: Adapter = {
  program: "claude",
  can: {
    effort: true,
    readonly: true,
    commands: true,
    patterns: true,
    pipes: true,
    tools: true,
    network: false,
    ask: true,
    judge: true,
    reports: "cost",
  },
  tiers: { economy: "haiku", standard: "sonnet", premium: "opus" },
  // Claude Code reports no cost after SIGTERM.
  stopWith: { signal: "SIGINT", group: false },
  highestPrice: { input: 15, cached: 1.5, output: 75 },
  signIn: "claude auth login",
  isSignedOut: async (_env, ask) => /"loggedIn":\s*false/.test((await ask("auth", "status")).stdout),

  launch(request) {
    const { model, effort, rules, budgetUsd, isolated, access, sessions, resume } = request;
    // These tools appear once something answers requests, and would put questions that convoy cannot.
    const talking = access === "ask" ? ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"] : [];
    const denied = [...deniedPatterns(rules).map((pattern) => `Bash(${pattern})`), ...rules.deniedTools, ...talking];
    const args = [
      ...["-p", "--output-format=stream-json", "--verbose"],
      ...(sessions ? CONVERSATION_FLAGS : []),
      ...option("--resume", resume),
      ...option("--model", model),
      ...option("--effort", effort),
      ...(budgetUsd === undefined ? [] : [`--max-budget-usd=${budgetUsd.toFixed(6)}`]),
      ...option("--add-dir", request.worktrees),
      ...settingsFlags(request),
      ...accessFlags(request),
      ...(denied.length > 0 ? ["--disallowedTools", ...denied] : []),
    ];
    return {
      args,
      env: { ...(isolated && { CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1" }), CLAUDE_ENV_FILE: keepingPath(request) },
      converse: sessions ? claudeConversation : undefined,
    };
  },

  attach: (request) => ({
    args: [`--resume=${request.resume}`, ...option("--model", request.model)],
    env: { CLAUDE_ENV_FILE: keepingPath(request) },
  }),

  read: byType({
    system: on(system, readSystem),
    assistant: on(message, (event) => [...readTokens(event), ...readMessage(event)]),
    user: on(message, ({ message: { content } }) =>
      content.flatMap(({ tool_use_id: id, content: output }): AgentEvent[] =>
        id ? [{ is: "toolEnd", id, output: textOf(output) }] : [],
      ),
    ),
    rate_limit_event: on(
      z.object({ rate_limit_info: z.object({ status: z.literal("rejected"), resetsAt: maybe(z.number()) }) }),
      ({ rate_limit_info: { resetsAt } }) => ({
        is: "fault",
        fault: { kind: "limit", text: "Usage limit reached", until: resetsAt && resetsAt * 1000 },
      }),
    ),
    result: on(result, readResult),
  }),
};
