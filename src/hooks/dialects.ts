import * as z from "zod/mini";

// What each agent sends a hook, and what it takes back.

export type Moment = "start" | "stop" | "subagentStart" | "subagentStop" | "subagentReturned";

export interface HookEvent {
  moment: Moment;
  /** The agent's own name for the event. */
  name: string;
  session: string;
  cwd?: string;
  subagent?: { id: string; type?: string };
  /** The path of the transcript of the agent or subagent that the event is about. */
  transcript?: string;
  /** True if a hook has already sent the agent back in this turn. */
  wasSentBack: boolean;
}

export interface Reply {
  /** Text for the model to read. */
  context?: string;
  /** Text that keeps the model from stopping. */
  sendBack?: string;
  /** Text for the user. */
  notice?: string;
}

/** Keyed by the event's name in lower case. */
const MOMENTS = new Map<string, Moment>([
  ["sessionstart", "start"],
  ["stop", "stop"],
  ["agentstop", "stop"],
  ["afteragent", "stop"],
  ["subagentstart", "subagentStart"],
  ["subagentstop", "subagentStop"],
  ["posttooluse", "subagentReturned"],
]);

const maybeText = z.nullish(z.string());
export const payloadSchema = z.object({
  hook_event_name: z.string(),
  session_id: maybeText,
  conversation_id: maybeText,
  cwd: maybeText,
  workspace_roots: z.nullish(z.array(z.string())),
  transcript_path: maybeText,
  agent_transcript_path: maybeText,
  agent_id: maybeText,
  agent_type: maybeText,
  stop_hook_active: z.nullish(z.boolean()),
  loop_count: z.nullish(z.number()),
  status: maybeText,
});

/** Undefined for an event that convoy ignores. */
export function eventOf(payload: z.infer<typeof payloadSchema>): HookEvent | undefined {
  const { hook_event_name: name, agent_id: id, status } = payload;
  const moment = MOMENTS.get(name.toLowerCase());
  const isOfSubagent = moment === "subagentStart" || moment === "subagentStop";
  // Cursor calls its stop hook when the user interrupts, too.
  if (!moment || (isOfSubagent && !id) || status === "aborted" || status === "error") return undefined;
  return {
    moment,
    name,
    session: payload.session_id ?? payload.conversation_id ?? "",
    cwd: payload.cwd || payload.workspace_roots?.[0],
    subagent: isOfSubagent && id ? { id, type: payload.agent_type ?? undefined } : undefined,
    transcript: (isOfSubagent ? payload.agent_transcript_path : payload.transcript_path) ?? undefined,
    wasSentBack: payload.stop_hook_active === true || (payload.loop_count ?? 0) > 0,
  };
}

export function replyFor(agent: string, { name }: HookEvent, { context, sendBack, notice }: Reply): object {
  if (agent === "cursor") return { additional_context: context, followup_message: sendBack };
  const decision = sendBack && { decision: agent === "gemini" ? "deny" : "block", reason: sendBack };
  if (agent === "copilot") return { additionalContext: context, ...decision };
  const hookSpecificOutput = context && { hookEventName: name, additionalContext: context };
  return { hookSpecificOutput, ...decision, systemMessage: notice };
}
