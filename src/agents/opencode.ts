import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { parse as parseJsonc } from "jsonc-parser";
import * as z from "zod/mini";
import { homeIn } from "../system/workspace.ts";
import {
  type Adapter,
  type AgentEvent,
  amount,
  anyOf,
  byType,
  deniedPatterns,
  type LaunchRequest,
  maybe,
  on,
  option,
  READ_ONLY_COMMANDS,
  summarizeInput,
} from "./port/adapter.ts";
import { faultFrom } from "./port/faults.ts";
import { asTable, mirror, only, readTable, type UserTable, writeIn } from "./port/user-files.ts";
import { AcpConversation } from "./protocols/acp-conversation.ts";
import { readAcp } from "./protocols/acp-events.ts";

const READING_TOOLS = ["read", "glob", "grep", "list", "lsp", "skill", "todowrite"];
const CONFIG_FILES = ["config.json", "opencode.json", "opencode.jsonc"];
const PERSONAL_KEYS = ["plugin", "plugins", "mcp", "instructions"];
const NOT_PERSONAL = /^(?!AGENTS\.md$|(?:plugin|agent|command|mode|skill|tool)s?$)/;

const each = (patterns: string[], action: string): UserTable =>
  Object.fromEntries(patterns.map((pattern) => [pattern, action]));

/** The last rule that matches decides. Outside `ask`, a rule that asks would end the run. */
function permissions({ access, rules }: LaunchRequest): UserTable {
  const denied = each(deniedPatterns(rules), "deny");
  const common = { external_directory: "allow", doom_loop: "deny", question: "deny" };
  // A subagent has rules of its own, and `execute` runs code.
  const alone = each(["task", "execute"], "deny");
  if (access === "none") return { "*": "deny" };
  if (access === "ask")
    return { "*": "ask", ...each(READING_TOOLS, "allow"), ...common, ...alone, edit: "ask", bash: { "*": "ask" } };
  if (access !== "readonly") return { ...common, bash: denied };
  const reads = each(
    READ_ONLY_COMMANDS.map((command) => `${command} *`),
    "allow",
  );
  return {
    ...common,
    ...alone,
    edit: "deny",
    bash: { "*": "deny", ...reads, ...each(["* >*", "git *>*", "git * --output*"], "deny"), ...denied },
  };
}

/** The variables that keep the user's instructions, plugins and MCP servers out, and what the config needs for that. */
function isolate(
  { env, scratch, major }: LaunchRequest,
  given: UserTable,
): { env: NodeJS.ProcessEnv; config: UserTable } {
  const folder = join(env.XDG_CONFIG_HOME || join(homeIn(env), ".config"), "opencode");
  const standIn = join(scratch, "opencode");
  const files = [...CONFIG_FILES.map((name) => join(folder, name)), env.OPENCODE_CONFIG ?? ""];
  const servers = [...files.map(readTable), given].flatMap(({ mcp }) => Object.keys(asTable(mcp)));
  if (major === 1) {
    // opencode 1 reads only the first personal AGENTS.md that it finds, so an empty one here hides the user's.
    writeIn(standIn, "AGENTS.md", "");
    const mcp = Object.fromEntries(servers.map((name) => [name, { enabled: false }]));
    return { env: { OPENCODE_CONFIG_DIR: env.OPENCODE_CONFIG_DIR || standIn }, config: { ...given, mcp } };
  }
  // opencode 2 has no --pure, and reads this folder in place of the user's.
  const isKept = (key: string): boolean => !PERSONAL_KEYS.includes(key);
  mirror(env.OPENCODE_CONFIG_DIR || folder, standIn, NOT_PERSONAL, CONFIG_FILES, PERSONAL_KEYS);
  const named = env.OPENCODE_CONFIG && writeIn(scratch, "opencode.json", only(readTable(env.OPENCODE_CONFIG), isKept));
  return { env: { OPENCODE_CONFIG_DIR: standIn, OPENCODE_CONFIG: named }, config: only(given, isKept) };
}

function environment(request: LaunchRequest): NodeJS.ProcessEnv {
  const { env, isolated, access, model, effort } = request;
  const given = asTable(parseJsonc(env.OPENCODE_CONFIG_CONTENT ?? ""));
  const { env: own, config } = isolated ? isolate(request, given) : { env: {}, config: given };
  const permission = permissions(request);
  // The rules of an agent in the project's config would win over the general ones.
  const agents = asTable(config.agent);
  const limited = (name: string, more = {}) => ({ [name]: { ...asTable(agents[name]), ...more, permission } });
  const choice = access === "ask" ? { model, variant: effort } : {};
  return {
    ...own,
    OPENCODE_PERMISSION: JSON.stringify(permission),
    OPENCODE_CONFIG_CONTENT: JSON.stringify({
      ...config,
      ...(access === "ask" && model && { model }),
      permission: { ...asTable(config.permission), ...permission },
      default_agent: "build",
      agent: { ...agents, ...limited("build", choice), ...limited("general") },
    }),
    // Its ACP server also listens on loopback, where any user of the machine could answer a request.
    ...(access === "ask" && { OPENCODE_SERVER_PASSWORD: randomUUID() }),
  };
}

const toolPart = z.object({
  tool: z.string(),
  id: maybe(z.string()),
  callID: maybe(z.string()),
  state: z.object({ input: z.unknown(), output: maybe(z.string()), error: maybe(z.string()) }),
});

function readTool({ tool, state: { input, output, error }, ...part }: z.infer<typeof toolPart>): AgentEvent[] {
  const id = part.callID ?? part.id ?? "";
  const denied = /^(?:The user (?:has specified a rule|rejected)|Permission denied: \w+$)/.test(error ?? "")
    ? `${tool}(${summarizeInput(input)})`
    : undefined;
  return [
    { is: "tool", id, name: tool, input: summarizeInput(input) },
    { is: "toolEnd", id, output: denied ? undefined : (output ?? error), denied },
  ];
}

const finishPart = z.object({
  messageID: z.string(),
  cost: amount,
  tokens: z.object({
    input: amount,
    output: amount,
    reasoning: amount,
    cache: z.object({ read: amount, write: amount }),
  }),
});

function readFinish({
  messageID: id,
  cost,
  tokens: { input, output, reasoning, cache },
}: z.infer<typeof finishPart>): AgentEvent[] {
  // opencode reports a cost of 0 for a model whose price it does not know.
  const usage = {
    inputTokens: input + cache.write,
    cachedTokens: cache.read,
    outputTokens: output + reasoning,
    costUsd: cost || undefined,
  };
  return [
    { is: "toolEnd", id },
    { is: "usage", usage },
  ];
}

const failure = z.object({
  name: z.string(),
  data: z.object({
    message: maybe(z.string()),
    statusCode: maybe(z.number()),
    responseBody: maybe(z.string()),
    responseHeaders: maybe(z.record(z.string(), z.string())),
  }),
});

/** A failure as opencode 2 tells it. */
const laterFailure = z.pipe(
  z.object({
    type: z.string(),
    message: maybe(z.string()),
    status: maybe(z.number()),
    retryAfterMs: maybe(z.number()),
    response: maybe(z.object({ body: z.string() })),
  }),
  z.transform(
    ({ type, message, status, retryAfterMs, response }): z.infer<typeof failure> => ({
      name: type,
      data: {
        message,
        statusCode: type === "provider.auth" ? 401 : status,
        responseBody: response?.body,
        responseHeaders: retryAfterMs ? { "retry-after": String(Math.ceil(retryAfterMs / 1000)) } : undefined,
      },
    }),
  ),
);

function readFailure({
  name,
  data: { message, statusCode, responseBody, responseHeaders },
}: z.infer<typeof failure>): AgentEvent {
  const seconds = responseHeaders?.["retry-after"];
  const text = [name, message, responseBody, seconds && `Retry after ${seconds}s`].filter(Boolean).join(". ");
  return { is: "fault", fault: faultFrom(text, name === "ProviderAuthError" ? 401 : statusCode) };
}

const readRun = byType({
  // opencode reports a tool call only after it ends, so the whole model step counts as busy.
  step_start: on(z.object({ sessionID: maybe(z.string()), part: z.object({ messageID: z.string() }) }), (event) => [
    { is: "session", id: event.sessionID ?? "" },
    { is: "busy", id: event.part.messageID },
  ]),
  step_finish: on(z.object({ part: finishPart }), ({ part }) => readFinish(part)),
  tool_use: on(z.object({ part: toolPart }), ({ part }) => readTool(part)),
  text: on(z.object({ part: z.object({ text: z.string() }) }), ({ part }) => ({ is: "text", text: part.text })),
  error: on(z.object({ error: z.union([failure, laterFailure]) }), ({ error }) => readFailure(error)),
});

export const opencode: Adapter = {
  program: "opencode",
  can: {
    effort: true,
    readonly: true,
    commands: true,
    patterns: true,
    pipes: true,
    tools: false,
    network: false,
    ask: true,
    judge: true,
    reports: "cost",
  },
  signIn: "opencode auth login",

  versions: [1, 2],

  launch(request) {
    const { model, effort, isolated, access, major, resume } = request;
    const env = environment(request);
    const pure = isolated && major === 1 ? ["--pure"] : [];
    if (access === "ask")
      return { args: ["acp", ...pure], env, converse: (line) => new AcpConversation(line, { resume }) };
    // opencode 2 would hand the work to a background service, which has none of these variables.
    const choice =
      major === 1
        ? [...option("--model", model), ...option("--variant", effort)]
        : ["--standalone", ...option("--model", model && [model, effort].filter(Boolean).join("#"))];
    return { args: ["run", "--format=json", ...pure, ...choice, ...option("--session", resume)], env };
  },

  attach: ({ resume, major }) => ({ args: [`--session=${resume}`, ...(major === 1 ? [] : ["--standalone"])] }),

  read: anyOf(readAcp(), readRun),
};
