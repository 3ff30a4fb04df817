import { randomUUID } from "node:crypto";
import { join } from "node:path";
import * as z from "zod/mini";
import { addTokens } from "../core/policy/usage.ts";
import { deniedCommands } from "../core/settings/rules.ts";
import { readJson } from "../system/files.ts";
import { findProgram } from "../system/processes/program.ts";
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
  summarizeInput,
} from "./port/adapter.ts";
import type { Conversation, Line } from "./port/conversation.ts";
import { faultFrom } from "./port/faults.ts";
import { linkLasting, mirror, readTable } from "./port/user-files.ts";
import { AcpConversation } from "./protocols/acp-conversation.ts";
import { readAcp } from "./protocols/acp-events.ts";

const LOGIN_VARIABLES = ["COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "COPILOT_PROVIDER_BASE_URL"];
const PERSONAL_SETTINGS = ["hooks", "mcpServers", "installedPlugins", "installed_plugins", "enabledPlugins"];
const STATUS_OF = new Map<string | undefined, number>([
  ["authentication", 401],
  ["quota", 402],
  ["rate_limit", 429],
]);

const ownFolder = (env: NodeJS.ProcessEnv): string => env.COPILOT_HOME || join(homeIn(env), ".copilot");
const usageFile = (scratch: string): string => join(scratch, "usage.json");

function accessFlags({ access }: LaunchRequest): string[] {
  if (access === "none") return ["--available-tools=none"];
  if (access === "ask") return ["--allow-all-paths"];
  // Copilot runs read-only commands without asking, and denies the rest because it cannot ask.
  if (access === "readonly") return ["--allow-tool=shell(convoy:*)", "--deny-tool=write", "--allow-all-paths"];
  return ["--allow-all-tools", "--allow-all-paths", "--allow-all-urls"];
}

function environment({ isolated, scratch, env, sessions }: LaunchRequest): NodeJS.ProcessEnv {
  const home = join(scratch, "copilot");
  if (isolated) mirror(ownFolder(env), home, /^providers?\b/, ["config.json", "settings.json"], PERSONAL_SETTINGS);
  if (isolated && sessions) linkLasting(join(home, "session-state"), join(sessions, "copilot"));
  return { COPILOT_ALLOW_ALL: undefined, ...(isolated && { COPILOT_HOME: home }) };
}

const data = <T extends z.core.$ZodShape>(shape: T) => z.object({ data: z.object(shape) });

const usageSchema = z.object({
  modelMetrics: z.record(
    z.string(),
    z.object({ usage: z.object({ inputTokens: amount, outputTokens: amount, cacheReadTokens: amount }) }),
  ),
});

const readStream = byType({
  "session.tools_updated": on(data({ model: z.string() }), ({ data: { model } }) => ({ is: "model", model })),
  "assistant.message": on(data({ content: z.string() }), ({ data: { content } }) =>
    content ? { is: "text", text: content } : [],
  ),
  "tool.execution_start": on(
    data({ toolCallId: z.string(), toolName: z.string(), arguments: z.unknown() }),
    ({ data: call }) => ({
      is: "tool",
      id: call.toolCallId,
      name: call.toolName,
      input: summarizeInput(call.arguments),
    }),
  ),
  "tool.execution_complete": on(
    data({
      toolCallId: z.string(),
      result: maybe(z.object({ content: z.string() })),
      error: maybe(z.object({ message: z.string(), code: maybe(z.string()) })),
    }),
    ({ data: { toolCallId: id, result, error } }) => ({
      is: "toolEnd",
      id,
      output: result?.content ?? error?.message,
      denied: error?.code === "denied" ? "" : undefined,
    }),
  ),
  "session.error": on(
    data({ message: z.string(), errorType: maybe(z.string()), statusCode: maybe(z.number()) }),
    ({ data: error }) => ({
      is: "fault",
      fault: faultFrom(error.message, STATUS_OF.get(error.errorType) ?? error.statusCode),
    }),
  ),
  result: () => [{ is: "final" }],
});

export const copilot: Adapter = {
  program: "copilot",
  can: {
    effort: true,
    readonly: true,
    commands: true,
    pipes: false,
    tools: false,
    network: false,
    ask: true,
    judge: true,
    reports: "tokens",
  },
  signIn: "copilot login",

  // Copilot can also use the login of gh.
  isSignedOut: async (env) =>
    !LOGIN_VARIABLES.some((name) => env[name]) &&
    !findProgram("gh", env) &&
    !["config.json", "settings.json"].some((name) =>
      Object.keys(readTable(join(ownFolder(env), name))).some((key) => /logged|token|provider/i.test(key)),
    ),

  launch(request) {
    const { model, effort, rules, isolated, scratch, access, resume } = request;
    // Copilot names its session only at the end, which one that is stopped never reaches.
    const session = resume ?? randomUUID();
    const args = [
      ...(access === "ask"
        ? ["--acp"]
        : [
            "--output-format=json",
            `--usage-output-file=${usageFile(scratch)}`,
            `${resume ? "--resume" : "--session-id"}=${session}`,
          ]),
      ...["--no-ask-user", "--no-auto-update"],
      ...accessFlags(request),
      ...deniedCommands(rules).map((command) => `--deny-tool=shell(${command}:*)`),
      ...(isolated ? ["--disable-builtin-mcps"] : []),
      ...option("--model", model),
      ...option("--reasoning-effort", effort),
    ];
    const converse = (line: Line): Conversation => new AcpConversation(line, { resume });
    return { args, env: environment(request), ...(access === "ask" ? { converse } : { session }) };
  },

  attach: (request) => ({ args: [`--resume=${request.resume}`, "--no-auto-update"], env: environment(request) }),

  read: anyOf(readAcp("process"), readStream),

  ended({ stderr, scratch }) {
    const models = Object.values(readJson(usageFile(scratch), usageSchema)?.modelMetrics ?? {});
    const usage = models
      .map(({ usage: { inputTokens, cacheReadTokens, outputTokens } }) => ({
        inputTokens: inputTokens - cacheReadTokens,
        cachedTokens: cacheReadTokens,
        outputTokens,
      }))
      .reduce(addTokens, {});
    const login = /^.*(?:No authentication information|Authentication (?:failed|token)).*$/im.exec(stderr)?.[0];
    const faults: AgentEvent[] = login ? [{ is: "fault", fault: { kind: "login", text: login } }] : [];
    return [{ is: "usage", usage, total: "session" }, ...faults];
  },
};
