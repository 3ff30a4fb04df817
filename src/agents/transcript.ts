import * as z from "zod/mini";
import { isSessionId, type Spent } from "../core/model/records.ts";
import { addTokens, type Tokens } from "../core/policy/usage.ts";
import { parseJson } from "../system/files.ts";
import type { Adapter, AgentEvent } from "./port/adapter.ts";
import type { Fault } from "./port/faults.ts";

const ANYTHING = z.unknown();
const MOST_DENIALS = 5;
/** About what a CLI's own instructions and tools take, with a step's prompt. */
const PROMPT_TOKENS = 15_000;
const CHARACTERS_PER_TOKEN = 3;

export const messageIn = (line: string): unknown => (line.startsWith("{") ? parseJson(line, ANYTHING) : undefined);

/** Parses a line of output into events. Undefined if the line is not JSON, or the agent has no event stream. */
export function eventsIn(line: string, { read }: Pick<Adapter, "read">): AgentEvent[] | undefined {
  const event = read && messageIn(line);
  return event === undefined ? undefined : read?.(event);
}

/** The state that an agent's events add up to. The agent's prose is not kept. */
export class Transcript {
  model: string | undefined;
  session: string | undefined;
  usage: Spent = {};
  /** The usage of the turns that have ended. */
  #settled: Spent = {};
  estimated = false;
  /** The last thing that went wrong, unless the agent has gone on since. */
  fault: Fault | undefined;
  structured: unknown;
  isOver = false;
  /** The tokens that the session's texts and tool calls imply, for a CLI that ends without telling any. */
  implied: Tokens | undefined;
  #context = PROMPT_TOKENS;
  #unread = PROMPT_TOKENS;
  readonly #counted = new Set<string>();
  readonly denials = new Set<string>();
  readonly #openTools = new Map<string, string>();

  /** `charged` is what a resumed session had been charged before. */
  constructor(private readonly charged: Spent = {}) {}

  get inTool(): boolean {
    return this.#openTools.size > 0;
  }

  take(event: AgentEvent): void {
    this.#imply(event);
    switch (event.is) {
      case "model":
        this.model = event.model;
        return;
      case "session":
        if (isSessionId(event.id)) this.session = event.id;
        return;
      case "text":
        this.fault = undefined;
        return;
      case "tool":
        this.#openTools.set(event.id, `${event.name}(${event.input.slice(0, 200)})`);
        this.fault = undefined;
        this.structured = undefined;
        this.isOver = false;
        return;
      case "busy":
        this.#openTools.set(event.id, "");
        return;
      case "toolEnd":
        if (event.denied !== undefined && this.denials.size < MOST_DENIALS) {
          this.denials.add(event.denied.slice(0, 200) || this.#openTools.get(event.id) || "a tool");
        }
        this.#openTools.delete(event.id);
        return;
      case "usage":
        if (event.message !== undefined && this.#counted.has(event.message)) return;
        if (event.message !== undefined) this.#counted.add(event.message);
        this.usage = this.#usageAfter(event);
        if (event.total === "turn") this.#settled = this.usage;
        this.estimated ||= event.estimated === true;
        return;
      case "fault":
        this.fault = mergeFaults(this.fault, event.fault);
        return;
      case "structured":
        this.structured = event.value;
        return;
      case "final":
        this.isOver = true;
    }
  }

  #usageAfter({ usage, total }: Extract<AgentEvent, { is: "usage" }>): Spent {
    if (total !== "session") return total === "process" ? usage : addTokens(total ? this.#settled : this.usage, usage);
    const since = (key: keyof Spent): number | undefined =>
      usage[key] === undefined ? this.usage[key] : Math.max(0, usage[key] - (this.charged[key] ?? 0));
    return {
      inputTokens: since("inputTokens"),
      cachedTokens: since("cachedTokens"),
      outputTokens: since("outputTokens"),
      costUsd: since("costUsd"),
    };
  }

  /** Each tool call is one call of the model, which reads all that came before it. */
  #imply(event: AgentEvent): void {
    const text =
      event.is === "text" ? event.text : event.is === "tool" ? event.input : event.is === "toolEnd" && event.output;
    if (typeof text !== "string") return;
    const tokens = Math.ceil(text.length / CHARACTERS_PER_TOKEN);
    if (event.is === "tool" || (event.is === "text" && !this.implied)) {
      this.implied = addTokens(this.implied ?? {}, {
        inputTokens: this.#unread,
        cachedTokens: this.#context - this.#unread,
      });
      this.#unread = 0;
    }
    if (event.is !== "toolEnd") this.implied = addTokens(this.implied ?? {}, { outputTokens: tokens });
    this.#context += tokens;
    this.#unread += tokens;
  }
}

/** Merges two faults. A CLI reports one fault in several events, and the last is often the vaguest. */
function mergeFaults(earlier: Fault | undefined, later: Fault): Fault {
  if (!earlier) return later;
  if (later.kind === "error" && (earlier.hopeless || earlier.kind === "quota" || earlier.until)) return earlier;
  if (earlier.kind === "quota" && later.kind === "limit") return earlier;
  return earlier.kind === later.kind
    ? { ...later, until: earlier.until ?? later.until, hopeless: earlier.hopeless || later.hopeless }
    : later;
}
