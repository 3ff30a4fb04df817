import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import type { RequestHandlerExtra } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type {
  CallToolResult,
  ServerNotification,
  ServerRequest,
  ToolAnnotations,
} from "@modelcontextprotocol/sdk/types.js";
import * as z from "zod/mini";
import { sessionHolder } from "../system/processes/identity.ts";
import { type CallRequest, perform, performInChild, TOOLS } from "./calls.ts";
import type { Call, Effect } from "./tool.ts";

declare const CONVOY_VERSION: string;

const INSTRUCTIONS = `convoy decides which step of a stored workflow is ready, and remembers every result. Loop: next with claim, do that step and no more, done with claim. exec a command step. At a gate, answer_gate. When blocked by others' work, wait. A hint or an error names a command: call the tool of that name, with its flags as inputs, and if there is none, the decision is the user's. Each subagent passes its own name in "as", on every call.`;

const ANNOTATIONS: Record<Effect, ToolAnnotations> = {
  reads: { readOnlyHint: true, openWorldHint: false },
  writes: { readOnlyHint: false, destructiveHint: false, openWorldHint: false },
  overrides: { readOnlyHint: false, destructiveHint: true, openWorldHint: false },
  runs: { readOnlyHint: false, destructiveHint: true, openWorldHint: true },
};

const HEARTBEAT_MS = 10_000;
const USER_TIMEOUT_MS = 24 * 3_600_000;

type Extra = RequestHandlerExtra<ServerRequest, ServerNotification>;

/** Resolves when the client has gone, or `interrupted` fires, and every call has ended. */
export async function serve(cwd: string, as: string | undefined, interrupted: AbortSignal): Promise<void> {
  const server = new McpServer({ name: "convoy", version: CONVOY_VERSION }, { instructions: INSTRUCTIONS });
  const running = new Set<Promise<object>>();

  const call = async (
    name: CallRequest["name"],
    input: CallRequest["input"],
    extra: Extra,
  ): Promise<CallToolResult> => {
    const request = { name, input, cwd, as: typeof input.as === "string" ? input.as : (as ?? holderIn(extra)) };
    const { signal } = extra;
    const work = TOOLS[name].needsOwnProcess
      ? performInChild(request, signal)
      : perform(request, signal, askerFor(server, extra));
    running.add(work);
    const heartbeat = startHeartbeat(extra);
    const data = await work.finally(() => {
      clearInterval(heartbeat);
      running.delete(work);
    });
    const text = JSON.stringify(data);
    const content = [{ type: "text" as const, text }];
    return "error" in data ? { content, isError: true } : { content, structuredContent: JSON.parse(text) };
  };

  for (const [name, { description, effect, input, output }] of Object.entries(TOOLS)) {
    const schemas = { inputSchema: z.strictObject(input), outputSchema: z.looseObject(output) };
    server.registerTool(name, { description, ...schemas, annotations: ANNOTATIONS[effect] }, (given, extra) =>
      call(name as CallRequest["name"], given, extra),
    );
  }
  const ended = new Promise((resolve) => {
    process.stdin.once("end", resolve).once("close", resolve);
    interrupted.addEventListener("abort", resolve);
  });
  await server.connect(new StdioServerTransport());
  await ended;
  // Closing the server cancels the calls that are under way.
  await server.close();
  await Promise.all(running);
}

/** Codex tells its shell the conversation in a variable, and its MCP servers with each call. Both are one holder. */
function holderIn({ _meta }: Extra): string | undefined {
  const thread = process.env.CONVOY_ACTOR ? undefined : _meta?.threadId;
  return typeof thread === "string" ? sessionHolder("codex", thread) : undefined;
}

function askerFor({ server }: McpServer, { signal, requestId }: Extra): Call["askUser"] {
  if (!server.getClientCapabilities()?.elicitation?.form) return undefined;
  return async (message, requestedSchema) => {
    const options = { signal, relatedRequestId: requestId, timeout: USER_TIMEOUT_MS };
    const reply = await server.elicitInput({ message, requestedSchema }, options).catch(() => undefined);
    return reply?.action === "accept" ? reply.content : undefined;
  };
}

/** Some clients give up on a call that is silent for long. */
function startHeartbeat({ _meta, sendNotification }: Extra): NodeJS.Timeout | undefined {
  const progressToken = _meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  const beat = () =>
    sendNotification({ method: "notifications/progress", params: { progressToken, progress: ++progress } });
  return setInterval(() => beat().catch(() => {}), HEARTBEAT_MS);
}
