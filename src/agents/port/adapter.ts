import * as z from "zod/mini";
import type { Spent } from "../../core/model/records.ts";
import type { Tier } from "../../core/settings/choice.ts";
import { deniedCommands, deniesPipes, type Rules } from "../../core/settings/rules.ts";
import type { Price, Settings } from "../../core/settings/settings.ts";
import type { Exit, JobLaunch } from "../../system/processes/job.ts";
import type { ProgramResult } from "../../system/processes/program.ts";
import type { Conversation, Line } from "./conversation.ts";
import type { Fault } from "./faults.ts";

/** What an adapter needs to build an agent's command line. */
export interface LaunchRequest {
  model?: string;
  effort?: Settings["effort"];
  rules: Rules;
  /** `readonly` wins over the step's `permission`. `none` is for an agent that may use no tool at all. */
  access: "none" | "readonly" | "restricted" | "ask" | "full";
  /** Keep the user's own hooks, memory and MCP servers out. */
  isolated: boolean;
  budgetUsd?: number;
  env: NodeJS.ProcessEnv;
  /** A private folder that lasts as long as the attempt. */
  scratch: string;
  /** Folders, apart from the checkout, that the agent must be able to write to. */
  writable: string[];
  /** For an agent with a whole convoy: the folder of the worktrees that it will work in. */
  worktrees?: string;
  /** For a read-only agent: the JSON Schema of its final answer, if that is not a report. */
  answerSchema?: string;
  /** For a step's worker, which can be spoken to: a lasting folder, for a CLI whose sessions would go with `scratch`. */
  sessions?: string;
  /** The id of the session to go on with. */
  resume?: string;
  /** The CLI's major version, if its adapter has `versions`. */
  major?: number;
}

export interface Launch {
  args: string[];
  /** These come after the `args` of the agent's entry, which a subcommand would not take. */
  lastArgs?: string[];
  env?: NodeJS.ProcessEnv;
  /** The id of a new session, where convoy chooses it. */
  session?: string;
  /** Absent if the CLI reads one prompt, to the end of its input. */
  converse?(line: Line): Conversation;
}

/** The parts of an agent's stream that convoy acts on. */
export type AgentEvent =
  | { is: "model"; model: string }
  | { is: "session"; id: string }
  | { is: "text"; text: string; partial?: boolean }
  | { is: "tool"; id: string; name: string; input: string }
  | { is: "toolEnd"; id: string; output?: string; denied?: string }
  /** A period in which a tool may be running without an event. A `toolEnd` with the same id ends it. */
  | { is: "busy"; id: string }
  /** A total replaces the earlier figures of its span. Any other usage is added to them, once for each `message`. */
  | { is: "usage"; usage: Spent; total?: "turn" | "process" | "session"; estimated?: boolean; message?: string }
  | { is: "fault"; fault: Fault }
  | { is: "structured"; value: unknown }
  | { is: "final" };

export interface AgentAbilities {
  effort: boolean;
  readonly: boolean;
  /** Whether the CLI can deny commands that the user names. The next fields say the same of other denials. */
  commands: boolean;
  /** Whether a denied command may contain a `*`. */
  patterns?: boolean;
  pipes: boolean;
  tools: boolean;
  network: boolean;
  /** Whether it can put its requests to convoy, which then sees to every denial of a command. */
  ask: boolean;
  /** Whether it can be started with no tools, as a judge must. */
  judge: boolean;
  /** What the CLI reports of its spending. Tokens can be priced through `[prices]`. */
  reports: "cost" | "tokens" | "nothing";
}

export interface Adapter {
  /** The program to look for on PATH. Empty for a custom agent, whose entry names its command. */
  program: string;
  can: AgentAbilities;
  tiers?: Record<Tier, string>;
  stopWith?: JobLaunch["stopWith"];
  /** The CLI gets the prompt as `prompt.md` in the scratch folder, and not on standard input. */
  promptInFile?: boolean;
  /** Nothing is known of what it asks for, so under `ask` it is stopped if it runs a command unasked. */
  mayNotAsk?: boolean;
  /** The hint that tells a user how to sign in. */
  signIn: string;
  /** True only if the CLI is certainly signed out. The check must not call a model. */
  isSignedOut?(env: NodeJS.ProcessEnv, ask: (...args: string[]) => Promise<ProgramResult>): Promise<boolean>;
  /** Why the user's own instructions cannot be kept from a worker, if they cannot. */
  cannotIsolate?(env: NodeJS.ProcessEnv, access: LaunchRequest["access"]): string | undefined;
  /** The major versions on which convoy's limits are known to hold, for a CLI whose next one may ignore them. */
  versions?: number[];
  /** For a CLI that tells its cost only at the end: the price at which an attempt that is cut short is charged. */
  highestPrice?: Price;
  launch(request: LaunchRequest): Launch;
  /** Opens a session in the CLI's own interactive program. */
  attach?(request: LaunchRequest & { resume: string }): Launch;
  /** Parses one JSON line of standard output, ignoring unknown events. Absent if the CLI has no event stream. */
  read?(event: unknown): AgentEvent[];
  /** The events that can only be told from the exit status, standard error or files. */
  ended?(end: { exit: Exit; stderr: string; scratch: string }): AgentEvent[];
}

/** Makes a reader for events of one shape, which ignores all others. */
export function on<T>(
  schema: z.ZodMiniType<T>,
  read: (event: T) => AgentEvent | AgentEvent[],
): (event: unknown) => AgentEvent[] {
  return (event) => {
    const parsed = schema.safeParse(event);
    return parsed.success ? [read(parsed.data)].flat() : [];
  };
}

export function byType(readers: Record<string, (event: unknown) => AgentEvent[]>): (event: unknown) => AgentEvent[] {
  const table = new Map(Object.entries(readers));
  return on(z.looseObject({ type: z.string() }), (event) => table.get(event.type)?.(event) ?? []);
}

/** Makes one reader of several, for a CLI that speaks more than one protocol. */
export const anyOf =
  (...readers: ((event: unknown) => AgentEvent[])[]) =>
  (event: unknown): AgentEvent[] =>
    readers.flatMap((read) => read(event));

/** A field that may be missing, or whose shape a later version of the CLI may change. */
export const maybe = <T>(schema: z.ZodMiniType<T>) => z.catch(z.optional(schema), undefined);
export const amount = z.catch(z.number(), 0);

const SUMMARY_FIELDS = ["command", "file_path", "filePath", "path", "pattern", "url", "query"];

/** The part of a tool's input that says what it was asked to do. */
export function summarizeInput(input: unknown): string {
  const fields = z.record(z.string(), z.unknown()).safeParse(input).data ?? {};
  const summary = SUMMARY_FIELDS.map((name) => fields[name]).find((value) => typeof value === "string");
  return summary ?? JSON.stringify(input ?? {});
}

/** A report as structured output, for a worker whose shell may be too narrow for `convoy done`. */
export const REPORT_SCHEMA = JSON.stringify({
  type: "object",
  properties: {
    outcome: { type: "string", enum: ["done", "fail", "ask"] },
    text: { type: "string", description: "The result, the reason or the question" },
  },
  required: ["outcome", "text"],
  additionalProperties: false,
});

/** What every worker may run, however narrow its rights. */
export const REPORTING_COMMANDS = ["done", "fail", "ask", "show", "status"].map((verb) => `convoy ${verb}`);

/** The only commands that a read-only worker may run, on a CLI that cannot tell harmless commands itself. */
export const READ_ONLY_COMMANDS = [
  ...REPORTING_COMMANDS,
  ...["diff", "log", "show", "status"].map((verb) => `git ${verb}`),
];

/** Commands that start a shell with no script, as wildcard patterns. */
const BARE_SHELLS = ["sh", "bash", "zsh"].flatMap((shell) => [shell, `${shell} -`, `${shell} -s`, `${shell} -s *`]);

/** A denied command as wildcard patterns, also with git's own options before its verb. */
function wildcards(command: string): string[] {
  const forms = [
    command,
    ...(command.startsWith("git ") ? ["-C", "-c"].map((flag) => `git ${flag} * ${command.slice(4)}`) : []),
  ];
  return forms.flatMap((form) => [form, `${form} *`]);
}

export function deniedPatterns(rules: Rules): string[] {
  return [...deniedCommands(rules).flatMap(wildcards), ...(deniesPipes(rules) ? BARE_SHELLS : [])];
}

/** `--name=value` as a list of arguments, which is empty if there is no value. */
export const option = (name: string, value: string | undefined): string[] => (value ? [`${name}=${value}`] : []);
