import type { Settings } from "./settings.ts";

/** How a run goes about its work. It is plain data, which a detached run is sent. */
export interface RunOptions {
  /** What the flags set. They win over a formula, and lose to a step. */
  settings: Settings;
  agentPer: "step" | "molecule";
  /** For this run, over all its convoys. */
  budgetUsd?: number;
  follow: boolean;
  open: boolean;
  everyMs?: number;
  /** Keep the user's own hooks, memory and MCP servers away from workers. */
  isolateConfig: boolean;
}

/** The ids of the convoys that a run starts with. */
export interface Lineup {
  named: string[];
  /** Those that only `--open` brought in. */
  open: string[];
}
