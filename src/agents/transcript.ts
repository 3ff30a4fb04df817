import * as z from "zod/mini";
import { addTokens, type Tokens } from "../core/policy/usage.ts";
import { parseJson } from "../system/files.ts";
import type { Adapter, AgentEvent } from "./adapter.ts";
import type { Fault } from "./faults.ts";

const ANYTHING = z.unknown();
const MOST_DENIALS = 5;
/** About what a CLI's own instructions and tools take, with a step's prompt. */
const PROMPT_TOKENS = 15_000;
const CHARACTERS_PER_TOKEN = 3;

/** Parses a line of output into events. Undefined if the line is not JSON, or the agent has no event stream. */
export function eventsIn(line: string, { read }: Pick<Adapter, "read">): AgentEvent[] | undefined {
  const event = read && line.startsWith("{") ? parseJson(line, ANYTHING) : undefined;
  return event === undefined ? undefined : read?.(event);
}

/** The state that an agent's events add up to. The agent's prose is not kept. */
export class Transcript {
  model: string | undefined;
  usage: Tokens & { costUsd?: number } = {};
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

  get inTool(): boolean {
    return this.#openTools.size > 0;
  }

  take(event: AgentEvent): void {
    this.#imply(event);
    switch (event.is) {
      case "model":
        this.model = event.model;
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
        this.usage = event.total ? event.usage : addTokens(this.usage, event.usage);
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
