import { mkdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod/mini";
import { digest } from "../core/text/digest.ts";
import { errnoOf, namesIn, parseJson, statIfPresent } from "../system/files.ts";
import { homeIn, userStateFolder } from "../system/workspace.ts";
import {
  type Adapter,
  type AgentEvent,
  amount,
  anyOf,
  byType,
  type Launch,
  type LaunchRequest,
  maybe,
  on,
  option,
  REPORT_SCHEMA,
} from "./port/adapter.ts";
import { faultFrom } from "./port/faults.ts";
import { asTable, only, readTable, type UserTable, writeIn } from "./port/user-files.ts";
import { codexConversation, readServer } from "./protocols/codex-server.ts";

/** What a worker keeps of the user's config: the model, how to reach it, and what may leave the machine. */
const KEPT =
  /^(?:model(?:_(?!instructions)\w+)?|\w+_base_url|oss_provider|service_tier|cli_auth_\w+|forced_\w+|analytics|otel|features|shell_environment_policy|check_for_update_on_startup)$/;
const PERSONAL_FEATURES = ["hooks", "memories", "apps", "plugins"];

const ownFolder = (env: NodeJS.ProcessEnv): string => env.CODEX_HOME || join(homeIn(env), ".codex");
const userConfig = (env: NodeJS.ProcessEnv): UserTable => readTable(join(ownFolder(env), "config.toml"));

const personalInstructions = (env: NodeJS.ProcessEnv): string | undefined =>
  ["AGENTS.override.md", "AGENTS.md"]
    .map((name) => join(ownFolder(env), name))
    .find((path) => statIfPresent(path)?.size);

/** What no flag keeps out: the user's AGENTS.md, and from the server that asks, also their config. */
const personalFile = (env: NodeJS.ProcessEnv, access: LaunchRequest["access"]): string | undefined =>
  personalInstructions(env) ??
  (access === "ask" ? [join(ownFolder(env), "config.toml")].find((path) => statIfPresent(path)) : undefined);

/** A home with none of the user's personal files. Codex makes no helpers in a temporary one. */
function bareHome(env: NodeJS.ProcessEnv): string {
  const home = join(userStateFolder(env), "codex", digest(ownFolder(env)));
  mkdirSync(home, { recursive: true, mode: 0o700 });
  for (const name of namesIn(ownFolder(env)).filter((each) => ["auth.json", ".env", "rules"].includes(each))) {
    try {
      symlinkSync(resolve(ownFolder(env), name), join(home, name));
    } catch (error) {
      if (errnoOf(error) !== "EEXIST") throw error;
    }
  }
  return home;
}

const providerIn = (config: UserTable): UserTable =>
  asTable(asTable(config.model_providers)[String(config.model_provider)]);

function inlineToml(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inlineToml).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).filter(([, each]) => each !== undefined);
  return `{${entries.map(([key, each]) => `${JSON.stringify(key)}=${inlineToml(each)}`).join(",")}}`;
}

const overrides = (settings: UserTable): string[] =>
  Object.entries(settings).flatMap(([key, value]) =>
    value === undefined ? [] : ["-c", `${key}=${inlineToml(value)}`],
  );

/** Anyone can read a command line, so a provider's secrets go through the environment. */
function isolate({ env, access, isolated }: LaunchRequest): Launch {
  if (!isolated) return { args: [] };
  const config = only(userConfig(env), (key) => KEPT.test(key));
  const { experimental_bearer_token: token, http_headers, ...provider } = providerIn(config);
  const secrets: NodeJS.ProcessEnv = {};
  const hidden = (secret: unknown): string => {
    const name = `CONVOY_PROVIDER_SECRET_${Object.keys(secrets).length}`;
    secrets[name] = String(secret);
    return name;
  };
  if (token !== undefined) provider.env_key = hidden(token);
  const headers = Object.entries(asTable(http_headers)).map(([name, value]) => [name, hidden(value)]);
  if (headers.length > 0)
    provider.env_http_headers = { ...asTable(provider.env_http_headers), ...Object.fromEntries(headers) };
  const kept = {
    ...config,
    model_providers: Object.keys(provider).length > 0 ? { [String(config.model_provider)]: provider } : undefined,
    features: { ...asTable(config.features), ...Object.fromEntries(PERSONAL_FEATURES.map((name) => [name, false])) },
  };
  const home = personalFile(env, access) && { CODEX_HOME: bareHome(env) };
  return { args: overrides(kept), env: { ...secrets, ...home } };
}

/** The user's policy may keep every variable from its commands, and a worker's `convoy` needs these. */
function shellPolicy({ env }: LaunchRequest): UserTable {
  const policy = asTable(userConfig(env).shell_environment_policy);
  const needed = only(env, (name) => /^(?:PATH|BEADS_DIR|CONVOY_(?!VAR_).+)$/.test(name));
  const listed = Array.isArray(policy.include_only) && policy.include_only.length > 0 ? policy.include_only : undefined;
  return {
    ...Object.fromEntries(
      Object.entries(needed).map(([name, value]) => [`shell_environment_policy.set.${name}`, value]),
    ),
    "shell_environment_policy.include_only": listed && [...listed, ...Object.keys(needed)],
  };
}

function sandboxFlags({ access, rules, writable, worktrees, scratch, answerSchema }: LaunchRequest): string[] {
  if (access === "full") return ["--sandbox=danger-full-access"];
  if (access === "none") {
    const features = ["shell_tool", "unified_exec", "view_image", "multi_agent"].map((name) => [
      `features.${name}`,
      false,
    ]);
    return ["--sandbox=read-only", ...overrides({ ...Object.fromEntries(features), web_search: "disabled" })];
  }
  if (access === "ask") return [];
  if (access === "restricted") {
    // A resumed session would keep the folders of --add-dir, of which some are gone by then.
    const sandbox = overrides({
      "sandbox_workspace_write.writable_roots": [...writable, ...(worktrees ? [worktrees] : [])],
      "sandbox_workspace_write.network_access": rules.network,
    });
    return ["--sandbox=workspace-write", ...sandbox];
  }
  const filesystem = { ":root": "read", ...Object.fromEntries(writable.map((folder) => [folder, "write"])) };
  return [
    ...overrides({ default_permissions: "convoy", permissions: { convoy: { filesystem } } }),
    `--output-schema=${writeIn(scratch, "report-schema.json", answerSchema ?? REPORT_SCHEMA)}`,
  ];
}

const item = z.object({
  item: z.object({
    id: z.string(),
    type: z.string(),
    text: maybe(z.string()),
    command: maybe(z.string()),
    tool: maybe(z.string()),
    aggregated_output: maybe(z.string()),
    changes: maybe(z.array(z.object({ path: z.string() }))),
  }),
});
const TOOL_ITEMS = new Map([
  ["command_execution", "shell"],
  ["file_change", "edit"],
  ["mcp_tool_call", "mcp"],
  ["collab_tool_call", "agent"],
  ["web_search", "search"],
]);

function toolIn({ item: { id, type, command, tool, changes } }: z.infer<typeof item>): AgentEvent[] {
  const name = TOOL_ITEMS.get(type);
  const input = command ?? tool ?? changes?.map(({ path }) => path).join(", ") ?? "";
  return name ? [{ is: "tool", id, name, input }] : [];
}

function readCompleted({
  item: { id, type, text = "", aggregated_output: output },
}: z.infer<typeof item>): AgentEvent[] {
  if (type !== "agent_message") return TOOL_ITEMS.has(type) ? [{ is: "toolEnd", id, output }] : [];
  return [
    { is: "text", text },
    { is: "structured", value: parseJson(text, z.unknown()) },
  ];
}

const tokens = z.object({ input_tokens: amount, cached_input_tokens: amount, output_tokens: amount });

function readUsage({
  input_tokens: input,
  cached_input_tokens: cached,
  output_tokens,
}: z.infer<typeof tokens>): AgentEvent {
  const usage = { inputTokens: input - cached, cachedTokens: cached, outputTokens: output_tokens };
  return { is: "usage", usage, total: "session" };
}

const readExec = byType({
  "thread.started": on(z.object({ thread_id: z.string() }), ({ thread_id: id }) => ({ is: "session", id })),
  "item.started": on(item, toolIn),
  "item.completed": on(item, readCompleted),
  // Error events also come in turns that go on to succeed.
  error: on(z.object({ message: z.string() }), ({ message }) => {
    const fault = faultFrom(message);
    return { is: "fault", fault: { ...fault, hopeless: fault.kind === "login" } };
  }),
  "turn.failed": on(z.object({ error: z.object({ message: z.string() }) }), ({ error }) => [
    { is: "fault", fault: faultFrom(error.message) },
    // A failed turn has no answer, so any earlier structured output is cleared.
    { is: "structured", value: undefined },
    { is: "final" },
  ]),
  "turn.completed": on(z.object({ usage: tokens }), ({ usage }) => [readUsage(usage), { is: "final" }]),
});

export const codex: Adapter = {
  program: "codex",
  can: {
    effort: true,
    readonly: true,
    commands: false,
    pipes: false,
    tools: false,
    network: true,
    ask: true,
    judge: true,
    reports: "tokens",
  },
  stopWith: { signal: "SIGINT", group: false },
  signIn: "codex login",

  async isSignedOut(env, ask) {
    const config = userConfig(env);
    const { env_key: key, requires_openai_auth } = providerIn(config);
    if (typeof key === "string") return !env[key];
    if (env.CODEX_API_KEY || ((config.model_provider ?? "openai") !== "openai" && !requires_openai_auth)) return false;
    return /Not logged in/.test((await ask("login", "status")).stderr);
  },

  // Codex files a login in the keyring under the path of its home.
  cannotIsolate(env, access) {
    const path = personalFile(env, access);
    const { cli_auth_credentials_store: store = "file" } = userConfig(env);
    const isInFile = store === "file" || (store === "auto" && statIfPresent(join(ownFolder(env), "auth.json")));
    if (!path || isInFile || env.CODEX_API_KEY) return undefined;
    return `codex keeps its login in the keyring, and so cannot be started without ${path}. A login under cli_auth_credentials_store = "file" can.`;
  },

  launch(request) {
    const { model, effort, access, isolated, resume } = request;
    const { args: kept, env } = isolate(request);
    // A login shell resets PATH, and `convoy` would be gone from it.
    const settings = {
      approval_policy: "never",
      allow_login_shell: false,
      model_reasoning_effort: effort === "max" ? "xhigh" : effort,
    };
    const common = [...kept, ...overrides({ ...settings, ...shellPolicy(request) }), ...sandboxFlags(request)];
    if (access === "ask")
      return { args: ["app-server", ...common], env, converse: (line) => codexConversation(line, request) };
    return {
      args: [
        ...["exec", "--json", "--skip-git-repo-check"],
        ...(isolated ? ["--ignore-user-config"] : []),
        ...common,
        ...option("--model", model),
      ],
      lastArgs: resume ? ["resume", resume, "-"] : [],
      env,
    };
  },

  attach(request) {
    const { args, env } = isolate(request);
    const settings = overrides({ allow_login_shell: false, ...shellPolicy(request) });
    // The bare home lacks the user's config, so only there must it be given.
    const isBare = env?.CODEX_HOME !== undefined;
    return {
      args: ["resume", request.resume, ...(isBare ? args : []), ...settings, ...option("--model", request.model)],
      env: isBare ? env : undefined,
    };
  },

  read: anyOf(readServer, readExec),
};
