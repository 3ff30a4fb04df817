import type { AgentEntry } from "../core/settings/settings.ts";
import type { Adapter } from "./port/adapter.ts";
import { resetTimeIn } from "./port/reset-time.ts";

/** A custom agent signals a rate limit by exiting with EX_TEMPFAIL. */
const RATE_LIMIT_EXIT = 75;

/** The adapter for any other program, which gets its restrictions as variables and enforces those in `enforces`. */
export function custom({ enforces = [] }: AgentEntry): Adapter {
  const denies = enforces.includes("deny");
  return {
    program: "",
    can: {
      effort: true,
      readonly: enforces.includes("readonly"),
      commands: denies,
      patterns: denies,
      pipes: denies,
      tools: denies,
      network: false,
      ask: false,
      judge: enforces.includes("readonly"),
      reports: "nothing",
    },
    tiers: { economy: "economy", standard: "standard", premium: "premium" },
    signIn: "",

    launch: ({ model, effort, access, rules }) => ({
      args: [],
      env: {
        CONVOY_MODEL: model,
        CONVOY_EFFORT: effort,
        CONVOY_ACCESS: access === "none" ? "readonly" : access,
        CONVOY_TOOLS: access === "none" ? "[]" : rules.onlyTools && JSON.stringify(rules.onlyTools),
        CONVOY_DENY: JSON.stringify([...rules.builtIn, ...rules.denied, ...rules.deniedTools]),
      },
    }),

    ended({ exit, stderr }) {
      if (!("code" in exit) || exit.code !== RATE_LIMIT_EXIT) return [];
      const text = stderr.slice(-1000).trim() || "It exited with 75, and gave no reset time.";
      return [{ is: "fault", fault: { kind: "limit", text, until: resetTimeIn(stderr, Date.now()) } }];
    },
  };
}
