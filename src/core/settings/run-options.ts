import type { Settings } from "./settings.ts";

/** These options must stay plain data, because they are sent to a detached run. */
export interface RunOptions {
  /** The settings from flags, which override a formula's but not a step's. */
  settings: Settings;
  agentPer: "step" | "molecule";
  /** The budget of this run, over all its convoys. */
  budgetUsd?: number;
  follow: boolean;
  open: boolean;
  everyMs?: number;
  /** Keep the user's own hooks, memory and MCP servers away from workers. */
  isolateConfig: boolean;
  /** True for `--ask`, and false for `--no-ask`. */
  asks?: boolean;
  /** With `--smart`: a judge sees each request before a person does. `model` is a choice. */
  smart?: { model?: string };
  /** For a resumed run: the first of the runs that share its budget. */
  origin?: string;
  /** The time after which nothing new is started. */
  untilMs?: number;
  /** With `--ready`. */
  backlog?: BacklogOptions;
}

export interface BacklogFilter {
  labels?: string[];
  withoutLabels?: string[];
  parent?: string;
  types?: string[];
  priorities?: number[];
  /** Work that was discovered after this time is left for a later run. */
  foundBefore?: number;
}

/** What the flags say of the issues that a command adopts. */
export interface IssueOptions {
  isolation?: Settings["isolation"];
  land?: Settings["land"];
  formula?: string;
  vars?: [string, string][];
  skip?: string[];
  human?: string[];
  /** The checkout as the command found it. The user may switch branches before an issue's turn comes. */
  checkout?: { host: string; path: string; branch: string; base?: string };
}

export interface BacklogOptions extends BacklogFilter, IssueOptions {
  limit?: number;
}

/** The ids of the convoys that a run starts with. */
export interface Lineup {
  named: string[];
  /** The convoys that only `--open` brought in. */
  open: string[];
}
