import { join } from "node:path";
import * as z from "zod/mini";
import { type Adapter, type AgentEvent, amount, byType, gistOf, maybe, on } from "./adapter.ts";
import { faultFrom } from "./faults.ts";

// Written from Cursor's documentation, and never run: it cannot be pointed at a scripted model.

const toolCall = z.object({
  subtype: z.string(),
  call_id: z.string(),
  tool_call: z.record(z.string(), z.catch(z.object({ args: z.optional(z.unknown()) }), {})),
});

function readToolCall({ subtype, call_id: id, tool_call }: z.infer<typeof toolCall>): AgentEvent {
  const [name = "", call] = Object.entries(tool_call)[0] ?? [];
  return subtype === "started"
    ? { is: "tool", id, name: name.replace(/ToolCall$/, ""), input: gistOf(call?.args) }
    : { is: "toolEnd", id };
}

const tokens = z.object({
  inputTokens: amount,
  outputTokens: amount,
  cacheReadTokens: amount,
  cacheWriteTokens: amount,
});

function readUsage({
  inputTokens,
  outputTokens,
  cacheReadTokens,
  cacheWriteTokens,
}: z.infer<typeof tokens>): AgentEvent {
  return {
    is: "usage",
    usage: { inputTokens: inputTokens + cacheWriteTokens, cachedTokens: cacheReadTokens, outputTokens },
    total: true,
  };
}

export const cursor: Adapter = {
  // It also goes by `agent`, which too many other programs do.
  programs: ["cursor-agent"],
  can: {
    effort: false,
    readonly: false,
    commands: false,
    pipes: false,
    tools: false,
    network: false,
    reports: "tokens",
  },
  promptInFile: true,
  signIn: "cursor-agent login",

  launch: ({ model, scratch }) => ({
    args: [
      ...["-p", "--output-format=stream-json", "--trust", "--force"],
      ...(model ? [`--model=${model}`] : []),
      `Read ${join(scratch, "prompt.md")}. It is your task. Do as it says.`,
    ],
  }),

  read: byType({
    system: on(z.object({ model: z.string() }), ({ model }) => ({ is: "model", model })),
    assistant: on(
      z.object({ message: z.object({ content: z.array(z.object({ text: z.string() })) }) }),
      ({ message }) => message.content.map(({ text }): AgentEvent => ({ is: "text", text })),
    ),
    tool_call: on(toolCall, readToolCall),
    result: on(z.object({ usage: maybe(tokens) }), ({ usage }) => [
      ...(usage ? [readUsage(usage)] : []),
      { is: "final" },
    ]),
  }),

  ended: ({ exit, stderr }) =>
    "code" in exit && exit.code !== 0 && stderr.trim()
      ? [{ is: "fault", fault: faultFrom(stderr.slice(-1000).trim()) }]
      : [],
};
