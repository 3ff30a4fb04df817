import { delimiter, join } from "node:path";
import { shellWord } from "../core/text/wording.ts";
import { statIfPresent } from "../system/files.ts";
import { homeIn } from "../system/workspace.ts";
import {
  type Adapter,
  deniedPatterns,
  type LaunchRequest,
  option,
  REPORT_SCHEMA,
  REPORTING_COMMANDS,
} from "./port/adapter.ts";
import { asTable, only, readTable, type UserTable, writeIn } from "./port/user-files.ts";
import { CONVERSATION_FLAGS, claudeConversation } from "./protocols/claude-control.ts";
import { readClaudeEvent } from "./protocols/claude-events.ts";

const LOGIN_SETTINGS = /^(?:env|model|modelOverrides|apiKeyHelper|aws\w+|gcp\w+|forceLogin\w+|sandbox)$/;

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

  read: readClaudeEvent,
};
