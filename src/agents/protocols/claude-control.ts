import { randomUUID } from "node:crypto";
import * as z from "zod/mini";
import { SHELL } from "../../core/talk/requests.ts";
import { maybe } from "../port/adapter.ts";
import { type Conversation, inputAsText, type Line, type ToolRequest } from "../port/conversation.ts";

// Claude Code's own protocol: user messages and control responses go in as JSON lines.

export const CONVERSATION_FLAGS = ["--input-format=stream-json", "--replay-user-messages"];

const messageSchema = z.object({
  type: z.string(),
  uuid: maybe(z.string()),
  request_id: maybe(z.string()),
  request: maybe(z.object({ subtype: z.literal("can_use_tool"), tool_name: z.string(), input: z.unknown() })),
});

function requestFor(tool: string, input: unknown): ToolRequest {
  const { command } = z.object({ command: z.string() }).safeParse(input).data ?? {};
  return tool === "Bash" && command ? { tool: SHELL, text: command } : { tool, text: inputAsText(input) };
}

export function claudeConversation(line: Line): Conversation {
  /** Claude Code repeats a message when it takes it in. */
  const unread = new Map<string | undefined, () => void>();
  const say = (content: string, uuid = randomUUID()): void =>
    line.write({ type: "user", uuid, message: { role: "user", content } });

  async function answer({ request_id, request }: z.infer<typeof messageSchema>): Promise<void> {
    const respond = (response: object): void =>
      line.write({ type: "control_response", response: { request_id, ...response } });
    if (!request) return respond({ subtype: "error", error: "convoy does not answer this." });
    const permission = await line.ask(requestFor(request.tool_name, request.input));
    const response = permission.isAllowed
      ? { behavior: "allow", updatedInput: request.input }
      : { behavior: "deny", message: permission.reason };
    respond({ subtype: "success", response });
  }

  return {
    start: say,
    send(text, onRead) {
      const uuid = randomUUID();
      unread.set(uuid, onRead);
      say(text, uuid);
    },
    hear(raw) {
      const message = messageSchema.safeParse(raw).data;
      if (message?.type === "control_request") void answer(message);
      if (message?.type === "user") unread.get(message.uuid)?.();
      if (message?.type === "user") unread.delete(message.uuid);
      if (message?.type === "result" && unread.size === 0) line.hangUp();
      return true;
    },
  };
}
