import type { RunFlags } from "../../operations/runs/run-flags.ts";
import type { Context, Surroundings } from "../../transactions/context.ts";

/** Every flag of every verb, as commander hands them over. */
export interface Flags extends RunFlags {
  C?: string;
  json?: boolean;
  as?: string;
  mol?: string;
  token?: string;
  claim?: boolean;
  result?: string;
  resultFile?: string;
  reason?: string;
  note?: string;
  always?: boolean;
  rework?: string | false;
  force?: boolean;
  all?: boolean;
  any?: boolean;
  yes?: boolean;
  strict?: boolean;
  dryRun?: boolean;
  format?: "mermaid" | "dot";
  title?: string;
  key?: string;
  description?: string;
  var?: string[];
  varFile?: string[];
  file?: string;
  lossy?: boolean;
  skip?: string[];
  /** Keys for `pour`, a switch for `add`. */
  human?: string[] | boolean;
  needs?: string[];
  files?: string[];
  blocks?: string[];
  new?: boolean;
  detach?: boolean;
  raw?: boolean;
  csv?: boolean;
  step?: string;
  init?: boolean;
  isolation?: "none" | "worktree";
  seen?: string[];
  timeout?: string;
  idle?: string;
  port?: string;
  skillOnly?: boolean;
  land?: boolean;
  pr?: boolean;
  into?: string;
  squash?: boolean;
  draft?: boolean;
  merge?: boolean;
  since?: string;
  markdown?: boolean;
  found?: string[];
  ready?: boolean;
  label?: string[];
  excludeLabel?: string[];
  parent?: string;
  type?: string[];
  priority?: string[];
  limit?: string;
  discovered?: boolean;
  formula?: string;
  drain?: boolean;
  global?: boolean;
  agents?: boolean;
}

export interface Invocation {
  args: string[];
  flags: Flags;
  surroundings: Surroundings;
  /** Opens the store, which some verbs never need. */
  context(): Promise<Context>;
}

export interface VerbResult {
  data: object;
  /** Absent where the verb only prints JSON. */
  text?: () => string;
  exitCode?: number;
  /** Called once the answer is printed. It gives the command lines to run next, each only if the last has succeeded. */
  followUp?(): Promise<string[][]>;
}

export type Handler = (invocation: Invocation) => Promise<VerbResult>;

export interface Flag {
  flags: string;
  help: string;
  repeats?: boolean;
  required?: boolean;
  choices?: string[];
}

export interface Verb {
  /** The verb's name and arguments. */
  usage: string;
  summary: string;
  details?: string;
  flags?: Flag[];
  examples: string[];
  /** True for the verbs of the agents' loop, which print JSON on a terminal too. */
  alwaysJson?: boolean;
  /** True for a verb that starts a convoy, whose failure a later `wait` must not hide. */
  starts?: boolean;
  /** A verb loads only the code that it uses. */
  load(): Promise<Handler>;
}
