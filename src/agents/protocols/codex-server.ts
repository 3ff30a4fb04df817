import * as z from "zod/mini";
import { SHELL } from "../../core/talk/requests.ts";
import { randomId } from "../../system/random.ts";
import { type AgentEvent, amount, type LaunchRequest, maybe, on } from "../port/adapter.ts";
import type { Conversation, Line, ToolRequest } from "../port/conversation.ts";
import { faultFrom } from "../port/faults.ts";

// The protocol of `codex app-server`, which alone can ask before a command. Each call of convoy's has a name for its id.

declare const CONVOY_VERSION: string;

const itemSchema = z.object({
  id: z.string(),
  type: z.string(),
  clientId: maybe(z.string()),
  text: maybe(z.string()),
  command: maybe(z.string()),
  tool: maybe(z.string()),
  aggregatedOutput: maybe(z.string()),
  changes: maybe(
    z.array(
      z.object({ path: z.string(), kind: maybe(z.object({ move_path: maybe(z.string()) })), diff: maybe(z.string()) }),
    ),
  ),
});
type Item = z.infer<typeof itemSchema>;

const failure = maybe(z.object({ message: z.string(), additionalDetails: maybe(z.string()) }));
const tokens = z.object({ inputTokens: amount, cachedInputTokens: amount, outputTokens: amount });
const named = maybe(z.object({ id: z.string() }));

const messageSchema = z.object({
  id: maybe(z.union([z.string(), z.number()])),
  method: maybe(z.string()),
  error: failure,
  result: maybe(z.object({ thread: named, turn: named, model: maybe(z.string()) })),
  params: z.catch(
    z.object({
      threadId: maybe(z.string()),
      itemId: maybe(z.string()),
      item: maybe(itemSchema),
      kind: maybe(z.string()),
      command: maybe(z.string()),
      cwd: maybe(z.string()),
      grantRoot: maybe(z.string()),
      error: failure,
      turn: maybe(z.object({ error: failure })),
      tokenUsage: maybe(z.object({ total: tokens, last: tokens })),
    }),
    {},
  ),
});
type Message = z.infer<typeof messageSchema>;

const STEER = "steer";
const TOOLS = new Map([
  ["commandExecution", "shell"],
  ["fileChange", "edit"],
  ["mcpToolCall", "mcp"],
  ["collabAgentToolCall", "agent"],
  ["webSearch", "search"],
]);

function readItem(
  { id, type, text = "", command, tool, changes, aggregatedOutput }: Item,
  isOver: boolean,
): AgentEvent[] {
  const name = TOOLS.get(type);
  if (!name) return isOver && type === "agentMessage" ? [{ is: "text", text }] : [];
  const input = command ?? tool ?? changes?.map(({ path }) => path).join(", ") ?? "";
  return [isOver ? { is: "toolEnd", id, output: aggregatedOutput } : { is: "tool", id, name, input }];
}

export const readServer = on(messageSchema, ({ id, method, result, params }): AgentEvent[] => {
  const { item, tokenUsage, threadId, error } = params;
  if (id === "thread" && result?.thread)
    return [
      { is: "session", id: result.thread.id },
      ...(result.model ? [{ is: "model", model: result.model } as const] : []),
    ];
  if (item) return readItem(item, method === "item/completed");
  if (tokenUsage) {
    const { inputTokens, cachedInputTokens: cachedTokens, outputTokens } = tokenUsage.last;
    const usage = { inputTokens: inputTokens - cachedTokens, cachedTokens, outputTokens };
    return [{ is: "usage", usage, message: `${threadId} ${JSON.stringify(tokenUsage.total)}` }];
  }
  if (method !== "error" || !error) return [];
  const fault = faultFrom([error.message, error.additionalDetails].filter(Boolean).join(" "));
  return [{ is: "fault", fault: { ...fault, hopeless: fault.kind === "login" } }];
});

function requestIn({ method, params }: Message, item: Item | undefined): ToolRequest | undefined {
  const { command, cwd, kind = "command", grantRoot } = params;
  if (method === "item/commandExecution/requestApproval" && command)
    return kind === "command" ? { tool: SHELL, text: command, cwd } : { tool: kind, text: command };
  if (method !== "item/fileChange/requestApproval" || !item?.changes) return undefined;
  const paths = item.changes.flatMap((change) => [change.path, change.kind?.move_path ?? []].flat());
  const text = item.changes
    .map(({ path, kind: how, diff }) => [path, how?.move_path, diff].filter(Boolean).join("\n"))
    .join("\n");
  return { tool: "edit", text, does: "edit", paths: [...paths, ...(grantRoot ? [grantRoot] : [])] };
}

export function codexConversation(line: Line, { resume, model, writable }: LaunchRequest): Conversation {
  const items = new Map<string | undefined, Item>();
  const unread = new Map<string | undefined, () => void>();
  /** Messages that came before the turn had begun. */
  const early: (() => void)[] = [];
  let [prompt, threadId, turnId] = ["", "", ""];
  const call = (id: string, method: string, params: object): void => line.write({ id, method, params });
  const input = (text: string) => [{ type: "text", text }];

  function send(text: string, onRead?: () => void): void {
    if (!turnId) return void early.push(() => send(text, onRead));
    const clientUserMessageId = randomId(8);
    if (onRead) unread.set(clientUserMessageId, onRead);
    call(`${STEER} ${clientUserMessageId}`, "turn/steer", {
      threadId,
      expectedTurnId: turnId,
      clientUserMessageId,
      input: input(text),
    });
  }

  async function answer(message: Message): Promise<void> {
    const { id, params } = message;
    const request = requestIn(message, items.get(params.itemId));
    if (!request) return line.write({ id, error: { code: -32601, message: "convoy does not answer this." } });
    const permission = await line.ask(request);
    // A refusal has no place for a reason, so that goes into the turn first.
    if (!permission.isAllowed) send(permission.reason);
    line.write({ id, result: { decision: permission.isAllowed ? "accept" : "decline" } });
  }

  function takeResponse({ id, result, error }: Message): void {
    if (error && !String(id).startsWith(STEER)) line.breakOff(faultFrom(error.message));
    else if (id === "initialize") {
      line.write({ method: "initialized" });
      const terms = {
        cwd: line.cwd,
        model,
        approvalPolicy: "untrusted",
        approvalsReviewer: "user",
        sandbox: "workspace-write",
      };
      if (resume) call("thread", "thread/resume", { ...terms, threadId: resume, excludeTurns: true });
      else call("thread", "thread/start", terms);
    } else if (id === "thread") {
      threadId = result?.thread?.id ?? "";
      // A command that a person allows must be able to work, and convoy sees to the denials.
      const sandboxPolicy = { type: "workspaceWrite", writableRoots: writable, networkAccess: true };
      call("turn", "turn/start", { threadId, input: input(prompt), sandboxPolicy });
    } else if (id === "turn") {
      turnId = result?.turn?.id ?? "";
      for (const sendNow of early.splice(0)) sendNow();
    }
  }

  return {
    start(text) {
      prompt = text;
      call("initialize", "initialize", { clientInfo: { name: "convoy", version: CONVOY_VERSION } });
    },
    send,
    hear(raw) {
      const message = messageSchema.safeParse(raw).data;
      if (!message) return true;
      const { id, method, params } = message;
      const { item, turn, tokenUsage } = params;
      if (id !== undefined) void (method ? answer(message) : takeResponse(message));
      if (item?.changes) items.set(item.id, item);
      if (item && method === "item/completed") unread.get(item.clientId)?.();
      if (method === "turn/completed" && params.threadId === threadId) {
        if (turn?.error) line.breakOff(faultFrom(turn.error.message));
        else line.hangUp();
      }
      return !tokenUsage || turnId !== "";
    },
  };
}
