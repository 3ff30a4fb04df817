import type * as Acp from "@agentclientprotocol/sdk";
import * as z from "zod/mini";
import { SHELL } from "../../core/talk/requests.ts";
import { excerpt } from "../../core/text/wording.ts";
import { type LaunchRequest, maybe } from "../port/adapter.ts";
import type { Conversation, Line } from "../port/conversation.ts";
import { type Fault, faultFrom } from "../port/faults.ts";
import { asTable } from "../port/user-files.ts";
import { isOver, requestOf, type ToolCall, toolCallSchema, updateOf } from "./acp-events.ts";

// A conversation in the Agent Client Protocol. It has no way into a running turn, and no place for the reason of a refusal.

const AUTHENTICATION_REQUIRED = -32000;
const failureSchema = z.object({ message: z.string(), code: maybe(z.number()), data: z.optional(z.unknown()) });
const toolUpdateSchema = updateOf(toolCallSchema);

function faultOf(thrown: unknown): Fault {
  const { message = String(thrown), code, data } = failureSchema.safeParse(thrown).data ?? {};
  const text = data === undefined ? message : `${message} ${JSON.stringify(data)}`;
  return faultFrom(text, code === AUTHENTICATION_REQUIRED ? 401 : code);
}

export class AcpConversation implements Conversation {
  #incoming: ReadableStreamDefaultController<Acp.AnyMessage> | undefined;
  #isLoading = false;
  /** All that is known of each call that has not ended. A request may name only its id. */
  readonly #calls = new Map<string, ToolCall & { wasAsked?: boolean }>();
  /** The reasons that the agent has yet to be told. Most agents end their turn at a refusal, and these begin the next. */
  readonly #refusals: { text: string; isStored?: boolean }[] = [];

  /** `model` is for an agent that has no flag for one. */
  constructor(
    private readonly line: Line,
    private readonly terms: Pick<LaunchRequest, "resume" | "model">,
  ) {}

  start(prompt: string): void {
    const stream: Acp.Stream = {
      readable: new ReadableStream({
        start: (controller) => {
          this.#incoming = controller;
        },
      }),
      writable: new WritableStream({ write: (message) => this.line.write(message) }),
    };
    this.#converse(stream, prompt).then(this.line.hangUp, (thrown: unknown) => this.line.breakOff(faultOf(thrown)));
  }

  hear(message: unknown): boolean {
    const isUpdate = asTable(message).method === "session/update";
    if (isUpdate && this.#isLoading) return false;
    const update = toolUpdateSchema.safeParse(message).data;
    if (update) this.#note(update);
    // The SDK checks the shape of what it is given.
    if (!isUpdate) this.#incoming?.enqueue(message as Acp.AnyMessage);
    return true;
  }

  #note(update: ToolCall & { wasAsked?: boolean }): ToolCall {
    const { toolCallId: id } = update;
    // Gemini forgets a turn that is cancelled, so one that goes on without a person's reason is ended and resumed.
    if (!this.#calls.has(id) && !isOver(update) && this.#refusals.splice(0).some(({ isStored }) => isStored))
      this.line.interrupt();
    const known = Object.entries(update).filter(([, value]) => value !== undefined);
    const call = { ...update, ...this.#calls.get(id), ...Object.fromEntries(known) };
    this.#calls.set(id, call);
    if (!isOver(call)) return call;
    this.#calls.delete(id);
    const request = requestOf(call);
    if (call.status === "completed" && !call.wasAsked && request.tool === SHELL) this.line.ranUnasked(request);
    return call;
  }

  async #converse(stream: Acp.Stream, prompt: string): Promise<void> {
    const { client, PROTOCOL_VERSION: protocolVersion } = await import("@agentclientprotocol/sdk");
    const app = client({ name: "convoy" }).onRequest("session/request_permission", ({ params }) =>
      this.#answer(params),
    );
    await app.connectWith(stream, async (agent) => {
      const { agentCapabilities = {} } = await agent.request("initialize", { protocolVersion, clientCapabilities: {} });
      const sessionId = await this.#open(agent, agentCapabilities);
      for (
        let text = prompt;
        text !== "";
        text = this.#refusals
          .splice(0)
          .map((each) => each.text)
          .join("\n\n")
      )
        await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
    });
  }

  async #open(agent: Acp.ClientContext, can: Acp.AgentCapabilities): Promise<string> {
    const { resume, model } = this.terms;
    const place = { cwd: this.line.cwd, mcpServers: [] };
    const known = can.sessionCapabilities?.resume || can.loadSession ? resume : undefined;
    this.#isLoading = true;
    const opened: Partial<Acp.NewSessionResponse> = await (!known
      ? agent.request("session/new", place)
      : agent.request<Acp.LoadSessionResponse>(can.sessionCapabilities?.resume ? "session/resume" : "session/load", {
          ...place,
          sessionId: known,
        }));
    this.#isLoading = false;
    const { sessionId = known ?? "", configOptions } = opened ?? {};
    if (!model) return sessionId;
    const configId = configOptions?.find(({ category }) => category === "model")?.id;
    if (!configId) throw new Error("It offers no choice of model. Name the model in its command.");
    await agent.request("session/set_config_option", { sessionId, configId, value: model });
    return sessionId;
  }

  async #answer({ toolCall, options }: Acp.RequestPermissionRequest): Promise<Acp.RequestPermissionResponse> {
    const request = requestOf(this.#note({ ...toolCallSchema.parse(toolCall), wasAsked: true }));
    const permission = await this.line.ask(request);
    // "Always" is never chosen, since the agent's own rule could be wider than convoy's.
    const option = options.find(({ kind }) => kind === (permission.isAllowed ? "allow_once" : "reject_once"));
    if (!permission.isAllowed) {
      const text = `${request.tool}: ${excerpt(request.text, 300)}\n${permission.reason}\nGo on with your step.`;
      this.#refusals.push({ text, isStored: permission.isStored });
    }
    return { outcome: option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" } };
  }
}
