import * as z from "zod/mini";
import type { Tokens } from "../core/policy/usage.ts";
import type { Tier } from "../core/settings/choice.ts";
import type { Rules } from "../core/settings/rules.ts";
import type { Settings } from "../core/settings/settings.ts";
import type { Exit, JobLaunch } from "../system/processes/job.ts";
import type { ProgramResult } from "../system/processes/program.ts";
import type { Fault } from "./faults.ts";

/** What a worker is to be like. */
export interface Brief {
  model?: string;
  effort?: Settings["effort"];
  rules: Rules;
  /** `readonly` wins over `full`. */
  access: "readonly" | "restricted" | "full";
  /** Keep the user's own hooks, memory and MCP servers out. */
  isolated: boolean;
  budgetUsd?: number;
  env: NodeJS.ProcessEnv;
  /** A private folder that lasts as long as the attempt. */
  scratch: string;
  /** Folders, apart from the checkout, that it must be able to write to. */
  writable: string[];
  /** For an agent with a whole convoy: the folder of the worktrees that it will work in. */
  worktrees?: string;
  /** For a read-only agent: the JSON Schema of its last word, if that is not a report. */
  answerSchema?: string;
}

export interface Launch {
  args: string[];
  env?: NodeJS.ProcessEnv;
}

/** The parts of an agent's stream that convoy acts on. */
export type AgentEvent =
  | { is: "model"; model: string }
  | { is: "text"; text: string; partial?: boolean }
  | { is: "tool"; id: string; name: string; input: string }
  | { is: "toolEnd"; id: string; output?: string; denied?: string }
  /** A stretch in which a tool may be running unannounced. A `toolEnd` with its id ends it. */
  | { is: "busy"; id: string }
  /** `total` replaces what came before. Otherwise it adds. */
  | { is: "usage"; usage: Tokens & { costUsd?: number }; total?: boolean; estimated?: boolean }
  | { is: "fault"; fault: Fault }
  | { is: "structured"; value: unknown }
  | { is: "final" };

export interface AgentAbilities {
  effort: boolean;
  readonly: boolean;
  /** Whether it can deny commands of the user's choice, a pipe into a shell, tools by name, and the network. */
  commands: boolean;
  /** Also those with a star inside. */
  patterns?: boolean;
  pipes: boolean;
  tools: boolean;
  network: boolean;
  /** What it tells of its spending. Tokens can be priced through `[prices]`. */
  reports: "cost" | "tokens" | "nothing";
}

export interface Adapter {
  /** The names that its program goes by. */
  programs: string[];
  can: AgentAbilities;
  tiers?: Record<Tier, string>;
  stopWith?: JobLaunch["stopWith"];
  /** It takes the path of the prompt, `prompt.md` in the scratch folder, and not the text. */
  promptInFile?: boolean;
  /** How to sign in. */
  signIn: string;
  /** True only where that is certain, and can be told without a model. */
  isSignedOut?(env: NodeJS.ProcessEnv, ask: (...args: string[]) => Promise<ProgramResult>): Promise<boolean>;
  launch(brief: Brief): Launch;
  /** One JSON line of its standard output. Absent if it has no such stream. What is not understood gives nothing. */
  read?(event: unknown): AgentEvent[];
  /** What only its exit, its standard error or its files tell. */
  ended?(end: { exit: Exit; stderr: string; scratch: string }): AgentEvent[];
}

/** Reads events of one shape, and passes over all others. */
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

/** A field that may be missing, or of a shape that a later version chose. */
export const maybe = <T>(schema: z.ZodMiniType<T>) => z.catch(z.optional(schema), undefined);
export const amount = z.catch(z.number(), 0);

const TELLING_INPUTS = ["command", "file_path", "filePath", "path", "pattern", "url", "query"];

/** The part of a tool's input that says what it was asked to do. */
export function gistOf(input: unknown): string {
  const fields = z.record(z.string(), z.unknown()).safeParse(input).data ?? {};
  const telling = TELLING_INPUTS.map((name) => fields[name]).find((value) => typeof value === "string");
  return telling ?? JSON.stringify(input ?? {});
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

/** All that a read-only worker may run, where its CLI has no notion of a harmless command. */
export const READ_ONLY_COMMANDS = [
  ...REPORTING_COMMANDS,
  ...["diff", "log", "show", "status"].map((verb) => `git ${verb}`),
];

/** Commands that start a shell with no script, as wildcard patterns. */
export const BARE_SHELLS = ["sh", "bash", "zsh"].flatMap((shell) => [
  shell,
  `${shell} -`,
  `${shell} -s`,
  `${shell} -s *`,
]);

/** A denied command as wildcard patterns, also with git's own options before its verb. */
export function wildcards(command: string): string[] {
  const forms = [
    command,
    ...(command.startsWith("git ") ? ["-C", "-c"].map((flag) => `git ${flag} * ${command.slice(4)}`) : []),
  ];
  return forms.flatMap((form) => [form, `${form} *`]);
}
