import { dirname, join } from "node:path";
import { parse as parseJsonc } from "jsonc-parser";
import * as z from "zod/mini";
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
  READ_ONLY_COMMANDS,
  summarizeInput,
} from "./adapter.ts";
import { faultFrom } from "./faults.ts";
import { asTable, readTable, type UserTable, writeIn } from "./user-files.ts";

const each = (patterns: string[], action: string): UserTable =>
  Object.fromEntries(patterns.map((pattern) => [pattern, action]));

/** The last rule that matches decides. A rule that asks would end the run, since nobody is there to answer. */
function permissions({ access, rules }: LaunchRequest): UserTable {
  const denied = each(deniedPatterns(rules), "deny");
  const common = { external_directory: "allow", doom_loop: "deny", question: "deny" };
  if (access !== "readonly") return { ...common, bash: denied };
  const reads = each(
    READ_ONLY_COMMANDS.map((command) => `${command} *`),
    "allow",
  );
  return {
    ...common,
    edit: "deny",
    bash: { "*": "deny", ...reads, ...each(["* >*", "git *>*", "git * --output*"], "deny"), ...denied },
  };
}

function isolate({ env, scratch }: LaunchRequest): NodeJS.ProcessEnv {
  const folder = join(env.XDG_CONFIG_HOME || join(homeIn(env), ".config"), "opencode");
  const files = [
    ...["config.json", "opencode.json", "opencode.jsonc"].map((name) => join(folder, name)),
    env.OPENCODE_CONFIG ?? "",
  ];
  const given = asTable(parseJsonc(env.OPENCODE_CONFIG_CONTENT ?? ""));
  const servers = [...files.map(readTable), given].flatMap(({ mcp }) => Object.keys(asTable(mcp)));
  return {
    OPENCODE_CONFIG_CONTENT: JSON.stringify({
      ...given,
      mcp: Object.fromEntries(servers.map((name) => [name, { enabled: false }])),
    }),
    // opencode reads only the first personal AGENTS.md that it finds, so an empty one here hides the user's.
    OPENCODE_CONFIG_DIR: env.OPENCODE_CONFIG_DIR || dirname(writeIn(join(scratch, "opencode"), "AGENTS.md", "")),
  };
}

const toolPart = z.object({
  tool: z.string(),
  callID: z.string(),
  state: z.object({ input: z.unknown(), output: maybe(z.string()), error: maybe(z.string()) }),
});

function readTool({ tool, callID: id, state: { input, output, error } }: z.infer<typeof toolPart>): AgentEvent[] {
  const denied = /^The user (?:has specified a rule|rejected)/.test(error ?? "")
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

function readFailure({
  name,
  data: { message, statusCode, responseBody, responseHeaders },
}: z.infer<typeof failure>): AgentEvent {
  const seconds = responseHeaders?.["retry-after"];
  const text = [name, message, responseBody, seconds && `Retry after ${seconds}s`].filter(Boolean).join(". ");
  return { is: "fault", fault: faultFrom(text, name === "ProviderAuthError" ? 401 : statusCode) };
}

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
    reports: "cost",
  },
  signIn: "opencode auth login",

  launch(request) {
    const { model, effort, isolated } = request;
    return {
      args: [
        "run",
        "--format=json",
        ...(isolated ? ["--pure"] : []),
        ...option("--model", model),
        ...option("--variant", effort),
      ],
      env: { OPENCODE_PERMISSION: JSON.stringify(permissions(request)), ...(isolated && isolate(request)) },
    };
  },

  read: byType({
    // opencode reports a tool call only after it ends, so the whole model step counts as busy.
    step_start: on(z.object({ part: z.object({ messageID: z.string() }) }), ({ part }) => ({
      is: "busy",
      id: part.messageID,
    })),
    step_finish: on(z.object({ part: finishPart }), ({ part }) => readFinish(part)),
    tool_use: on(z.object({ part: toolPart }), ({ part }) => readTool(part)),
    text: on(z.object({ part: z.object({ text: z.string() }) }), ({ part }) => ({ is: "text", text: part.text })),
    error: on(z.object({ error: failure }), ({ error }) => readFailure(error)),
  }),
};
