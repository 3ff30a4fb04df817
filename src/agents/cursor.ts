import { join } from "node:path";
import * as z from "zod/mini";
import {
  type Adapter,
  type AgentEvent,
  amount,
  anyOf,
  byType,
  maybe,
  on,
  option,
  summarizeInput,
} from "./port/adapter.ts";
import { faultFrom } from "./port/faults.ts";
import { AcpConversation } from "./protocols/acp-conversation.ts";
import { readAcp } from "./protocols/acp-events.ts";

// This adapter follows Cursor's documentation and has never been run, since Cursor cannot use a scripted model.

const toolCall = z.object({
  subtype: z.string(),
  call_id: z.string(),
  tool_call: z.record(z.string(), z.catch(z.object({ args: z.optional(z.unknown()) }), {})),
});

function readToolCall({ subtype, call_id: id, tool_call }: z.infer<typeof toolCall>): AgentEvent {
  const [name = "", call] = Object.entries(tool_call)[0] ?? [];
  return subtype === "started"
    ? { is: "tool", id, name: name.replace(/ToolCall$/, ""), input: summarizeInput(call?.args) }
    : { is: "toolEnd", id };
}

const tokens = z.object({
  inputTokens: amount,
  outputTokens: amount,
  cacheReadTokens: amount,
  cacheWriteTokens: amount,
});

function readUsage({ inputTokens, outputTokens, ...cache }: z.infer<typeof tokens>): AgentEvent {
  const usage = {
    inputTokens: inputTokens + cache.cacheWriteTokens,
    cachedTokens: cache.cacheReadTokens,
    outputTokens,
  };
  return { is: "usage", usage, total: "process" };
}

const readStream = byType({
  system: on(z.object({ model: z.string(), session_id: maybe(z.string()) }), ({ model, session_id: id = "" }) => [
    { is: "model", model },
    { is: "session", id },
  ]),
  assistant: on(z.object({ message: z.object({ content: z.array(z.object({ text: z.string() })) }) }), ({ message }) =>
    message.content.map(({ text }): AgentEvent => ({ is: "text", text })),
  ),
  tool_call: on(toolCall, readToolCall),
  result: on(z.object({ usage: maybe(tokens) }), ({ usage }) => [
    ...(usage ? [readUsage(usage)] : []),
    { is: "final" },
  ]),
});

export const cursor: Adapter = {
  // Cursor also installs itself as `agent`, a name that too many other programs use.
  program: "cursor-agent",
  can: {
    effort: false,
    readonly: false,
    commands: false,
    pipes: false,
    tools: false,
    network: false,
    ask: true,
    judge: false,
    reports: "tokens",
  },
  promptInFile: true,
  mayNotAsk: true,
  signIn: "cursor-agent login",

  launch({ model, scratch, access, resume }) {
    if (access === "ask")
      return { args: [...option("--model", model), "acp"], converse: (line) => new AcpConversation(line, { resume }) };
    return {
      args: [
        ...["-p", "--output-format=stream-json", "--trust", "--force"],
        ...option("--model", model),
        ...option("--resume", resume),
        `Read ${join(scratch, "prompt.md")}. It is your task. Do as it says.`,
      ],
    };
  },

  attach: ({ resume }) => ({ args: [`--resume=${resume}`] }),

  read: anyOf(readAcp(), readStream),

  ended: ({ exit, stderr }) =>
    "code" in exit && exit.code !== 0 && stderr.trim()
      ? [{ is: "fault", fault: faultFrom(stderr.slice(-1000).trim()) }]
      : [],
};
