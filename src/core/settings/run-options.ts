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
  /** For a resumed run: the first of the runs that share its budget. */
  origin?: string;
}

/** The ids of the convoys that a run starts with. */
export interface Lineup {
  named: string[];
  /** The convoys that only `--open` brought in. */
  open: string[];
}
