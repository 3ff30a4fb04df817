import * as z from "zod/mini";
import { addTokens, type Tokens } from "../core/policy/usage.ts";
import { parseJson } from "../system/files.ts";
import type { Adapter, AgentEvent } from "./adapter.ts";
import type { Fault } from "./faults.ts";

const ANYTHING = z.unknown();
const MOST_DENIALS = 5;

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
  /** True once the model has answered, which means that the session has cost something. */
  hasWorked = false;
  readonly denials = new Set<string>();
  readonly #openTools = new Map<string, string>();

  get inTool(): boolean {
    return this.#openTools.size > 0;
  }

  take(event: AgentEvent): void {
    this.hasWorked ||= event.is === "text" || event.is === "tool";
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
