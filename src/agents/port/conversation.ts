import type { PermissionRequest } from "../../core/model/records.ts";
import type { Fault } from "./faults.ts";
import { asTable, only } from "./user-files.ts";
// The port for an agent whose standard input stays open. It is started with a prompt, its requests are answered, and
// it may be sent more. Its events are read line by line, as those of any other, by `Adapter.read`.

export interface ToolRequest extends PermissionRequest {
  /** For a command: where it would run, if the agent says so. */
  cwd?: string;
  /** For a tool that does nothing but read, or nothing but change the files in `paths`. */
  does?: "read" | "edit";
  paths?: string[];
}

/** `isStored`: the reason is among the step's inputs, so a resumed session is told it. */
export type Permission = { isAllowed: true } | { isAllowed: false; reason: string; isStored?: boolean };

/** convoy's end of a conversation. */
export interface Line {
  cwd: string;
  write(message: object): void;
  /** Closes the agent's input, after its last turn. */
  hangUp(): void;
  /** This never fails, and may never resolve: the agent is ended if nobody answers. */
  ask(request: ToolRequest): Promise<Permission>;
  /** The agent has run this command, and did not ask. */
  ranUnasked(request: ToolRequest): void;
  /** Ends the agent at no cost, so that its session is resumed with the step's inputs. */
  interrupt(): void;
  /** Ends an agent with which the conversation cannot go on. */
  breakOff(fault: Fault): void;
}

export interface Conversation {
  start(prompt: string): void;
  /** Takes one line of output. False if that only repeats the past of a resumed session. */
  hear(message: unknown): boolean;
  /** Puts text into the running turn. `onRead` is called when the model's next call is sure to have it. */
  send?(text: string, onRead: () => void): void;
}

/** An agent's own words for why it wants something are no part of what it would do. */
const PLEAS = ["description", "justification", "reason"];

/** A tool's input as a person and a judge are shown it. */
export function inputAsText(input: unknown): string {
  return JSON.stringify(
    only(asTable(input), (key) => !PLEAS.includes(key)),
    undefined,
    2,
  );
}
