import * as z from "zod/mini";
import { addTokens } from "../../core/policy/usage.ts";
import { type AgentEvent, amount, byType, maybe, on, summarizeInput } from "../port/adapter.ts";
import { type Fault, faultFrom } from "../port/faults.ts";

const FAULTS = new Map<string | undefined, Fault["kind"]>([
  ["authentication_failed", "login"],
  ["oauth_org_not_allowed", "login"],
  ["account_on_hold", "login"],
  ["verification_required", "login"],
  ["cloud_credential_error", "login"],
  ["billing_error", "quota"],
  ["rate_limit", "limit"],
]);

function textOf(content: unknown): string {
  if (typeof content === "string") return content;
  const texts = blocks.parse(content).flatMap(({ text }) => text ?? []);
  return texts.join("\n");
}

const blocks = z.catch(
  z.array(
    z.object({
      type: z.string(),
      text: maybe(z.string()),
      id: maybe(z.string()),
      name: maybe(z.string()),
      tool_use_id: maybe(z.string()),
      input: z.optional(z.unknown()),
      content: z.optional(z.unknown()),
    }),
  ),
  [],
);

const system = z.object({
  subtype: z.string(),
  session_id: maybe(z.string()),
  model: maybe(z.string()),
  apiKeySource: maybe(z.string()),
  attempt: amount,
  error: maybe(z.string()),
  error_status: maybe(z.number()),
});

function readSystem(event: z.infer<typeof system>): AgentEvent[] {
  const { subtype, model, apiKeySource, attempt, error, error_status } = event;
  // A subscription is not billed by the token, so its cost is only what the tokens would have cost.
  if (subtype === "init" && model)
    return [
      { is: "model", model },
      { is: "session", id: event.session_id ?? "" },
      { is: "usage", usage: {}, estimated: apiKeySource === "none" },
    ];
  if (subtype !== "api_retry") return [];
  const kind = FAULTS.get(error) ?? "error";
  // A first login failure may only mean that the token is being renewed.
  const hopeless = kind === "login" && attempt > 1;
  return [{ is: "fault", fault: { kind, text: `API error ${error_status ?? ""} ${error}`, hopeless } }];
}

const tokens = z.object({
  input_tokens: amount,
  output_tokens: amount,
  cache_read_input_tokens: amount,
  cache_creation_input_tokens: amount,
});

const message = z.object({
  error: maybe(z.string()),
  message: z.object({ id: maybe(z.string()), content: blocks, usage: maybe(tokens) }),
});

/** Each block of a message repeats the usage of the whole. */
function readTokens({ message: { id, usage: told } }: z.infer<typeof message>): AgentEvent[] {
  if (!told) return [];
  const { input_tokens, cache_creation_input_tokens, cache_read_input_tokens: cachedTokens, output_tokens } = told;
  const usage = { inputTokens: input_tokens + cache_creation_input_tokens, cachedTokens, outputTokens: output_tokens };
  return [{ is: "usage", usage, message: id }];
}

function readMessage({ error, message: { content } }: z.infer<typeof message>): AgentEvent[] {
  if (error) {
    const fault = faultFrom(textOf(content), error === "rate_limit" ? 429 : undefined);
    return [{ is: "fault", fault: { ...fault, kind: FAULTS.get(error) ?? fault.kind } }];
  }
  return content.flatMap(({ type, text, id = "", name = "", input }): AgentEvent[] => {
    if (type === "tool_use") return [{ is: "tool", id, name, input: summarizeInput(input) }];
    return text ? [{ is: "text", text }] : [];
  });
}

const byModel = maybe(
  z.record(
    z.string(),
    z.object({
      inputTokens: amount,
      outputTokens: amount,
      cacheReadInputTokens: amount,
      cacheCreationInputTokens: amount,
      costUSD: amount,
      costBasis: maybe(z.string()),
    }),
  ),
);

const result = z.object({
  subtype: maybe(z.string()),
  errors: maybe(z.array(z.string())),
  total_cost_usd: maybe(z.number()),
  structured_output: z.optional(z.unknown()),
  permission_denials: maybe(
    z.array(z.object({ tool_name: z.string(), tool_use_id: z.string(), tool_input: z.unknown() })),
  ),
  modelUsage: byModel,
  model_usage_since_last_result: byModel,
});

function readResult(event: z.infer<typeof result>): AgentEvent[] {
  const ofTurn = event.model_usage_since_last_result;
  const models = Object.values(ofTurn ?? event.modelUsage ?? {});
  const costUsd = ofTurn ? models.reduce((sum, { costUSD }) => sum + costUSD, 0) : event.total_cost_usd;
  const usage = models
    .map((each) => ({
      inputTokens: each.inputTokens + each.cacheCreationInputTokens,
      cachedTokens: each.cacheReadInputTokens,
      outputTokens: each.outputTokens,
    }))
    .reduce(addTokens, { costUsd });
  const events: AgentEvent[] = [
    {
      is: "usage",
      usage,
      total: ofTurn ? "turn" : "session",
      estimated: models.some(({ costBasis }) => costBasis === "unknown"),
    },
  ];
  for (const { tool_name, tool_use_id: id, tool_input } of event.permission_denials ?? []) {
    events.push({
      is: "toolEnd",
      id,
      denied: tool_name === "Bash" ? `Bash(${summarizeInput(tool_input)})` : tool_name,
    });
  }
  if (event.subtype?.startsWith("error_")) {
    const kind = event.subtype === "error_max_budget_usd" ? "budget" : "error";
    events.push({ is: "fault", fault: { kind, text: event.errors?.join(" ") || event.subtype } });
  }
  if (event.structured_output) events.push({ is: "structured", value: event.structured_output });
  return [...events, { is: "final" }];
}

export const readClaudeEvent = byType({
  system: on(system, readSystem),
  assistant: on(message, (event) => [...readTokens(event), ...readMessage(event)]),
  user: on(message, ({ message: { content } }) =>
    content.flatMap(({ tool_use_id: id, content: output }): AgentEvent[] =>
      id ? [{ is: "toolEnd", id, output: textOf(output) }] : [],
    ),
  ),
  rate_limit_event: on(
    z.object({ rate_limit_info: z.object({ status: z.literal("rejected"), resetsAt: maybe(z.number()) }) }),
    ({ rate_limit_info: { resetsAt } }) => ({
      is: "fault",
      fault: { kind: "limit", text: "Usage limit reached", until: resetsAt && resetsAt * 1000 },
    }),
  ),
  result: on(result, readResult),
});
