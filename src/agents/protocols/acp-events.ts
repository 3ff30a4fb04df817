import * as z from "zod/mini";
import { SHELL } from "../../core/talk/requests.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { type AgentEvent, amount, anyOf, maybe, on, summarizeInput } from "../port/adapter.ts";
import { inputAsText, type ToolRequest } from "../port/conversation.ts";

// What an agent says in the Agent Client Protocol. A log is read again without its conversation, so each line stands alone.

const text = maybe(z.object({ text: z.string() }));

export const toolCallSchema = z.object({
  toolCallId: z.string(),
  name: maybe(z.string()),
  title: maybe(z.string()),
  kind: maybe(z.string()),
  status: maybe(z.string()),
  rawInput: maybe(z.record(z.string(), z.unknown())),
  locations: maybe(z.array(z.object({ path: z.string() }))),
  content: maybe(z.array(z.object({ content: text, path: maybe(z.string()), newText: maybe(z.string()) }))),
});
export type ToolCall = z.infer<typeof toolCallSchema>;

export const updateOf = <T>(schema: z.ZodMiniType<T>) =>
  z.pipe(
    z.object({ method: z.literal("session/update"), params: z.object({ update: schema }) }),
    z.transform(({ params }) => params.update),
  );

const READS = ["read", "search", "think"];
const EDITS = ["edit", "delete", "move"];

export function requestOf({
  name,
  title = "",
  kind = "other",
  rawInput,
  locations = [],
  content = [],
}: ToolCall): ToolRequest {
  const { command, cwd, workdir } = z
    .object({ command: maybe(z.string()), cwd: maybe(z.string()), workdir: maybe(z.string()) })
    .parse(rawInput ?? {});
  // Gemini gives the command as the title, and the folder in a line of its own.
  const folder = /^\[in (.+?)\]/.exec(content[0]?.content?.text ?? "")?.[1];
  if (kind === "execute" && (command ?? !rawInput))
    return { tool: SHELL, text: command ?? title, cwd: workdir ?? cwd ?? folder };
  const changes = content.flatMap(({ path, newText }) => (path ? { path, newText } : []));
  return {
    tool: name ?? kind,
    text: inputAsText(rawInput ?? { title, changes: unlessEmpty(changes) }),
    does: READS.includes(kind) ? "read" : EDITS.includes(kind) ? "edit" : undefined,
    paths: [...locations, ...changes].map(({ path }) => path),
  };
}

export const isOver = ({ status }: ToolCall): boolean => status === "completed" || status === "failed";

function readToolCall(call: ToolCall & { sessionUpdate: string }): AgentEvent[] {
  const { toolCallId: id, name, kind = "tool", title = "", rawInput, content = [], sessionUpdate } = call;
  const input = rawInput ? summarizeInput(rawInput) : title;
  // opencode announces a call before it has the input, and then repeats the input in each update.
  const hasInput = !rawInput || Object.keys(rawInput).some((key) => key !== "cwd");
  const begun: AgentEvent[] =
    hasInput && (sessionUpdate === "tool_call" || (rawInput && !isOver(call)))
      ? [{ is: "tool", id, name: name ?? kind, input }]
      : [];
  const output = content.flatMap((each) => each.content?.text ?? []).join("\n");
  return isOver(call) ? [...begun, { is: "toolEnd", id, output }] : begun;
}

const turnUsage = z.object({ inputTokens: amount, outputTokens: amount, cachedReadTokens: amount });

/** The protocol leaves open what a turn's tokens cover. `total` is for an agent whose figures include earlier turns. */
export const readAcp = (total?: "process") =>
  anyOf(
    on(updateOf(z.extend(toolCallSchema, { sessionUpdate: z.string() })), readToolCall),
    on(updateOf(z.object({ sessionUpdate: z.literal("agent_message_chunk"), content: text })), ({ content }) =>
      content ? { is: "text", text: content.text, partial: true } : [],
    ),
    on(updateOf(z.object({ cost: z.object({ amount: z.number(), currency: z.literal("USD") }) })), ({ cost }) =>
      cost.amount > 0 ? { is: "usage", usage: { costUsd: cost.amount }, total: "session" } : [],
    ),
    on(z.object({ result: z.object({ sessionId: z.string() }) }), ({ result }) => ({
      is: "session",
      id: result.sessionId,
    })),
    on(z.object({ result: z.object({ usage: turnUsage }) }), ({ result: { usage } }) => {
      const { inputTokens, outputTokens, cachedReadTokens: cachedTokens } = usage;
      return { is: "usage", usage: { inputTokens, cachedTokens, outputTokens }, total };
    }),
  );
