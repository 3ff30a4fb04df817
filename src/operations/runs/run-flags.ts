import { parseSettings } from "../../core/settings/parse-settings.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { DURATION_HELP, parseDuration } from "../../core/text/duration.ts";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";

/** The flags of `run` and `plan`, as they were typed. */
export interface RunFlags {
  /** A list for `init`, and a single name for `run`. */
  agent?: string[] | string;
  model?: string;
  allow?: string[];
  ask?: boolean;
  smart?: boolean;
  smartModel?: string;
  agentPer?: "step" | "molecule";
  jobs?: string;
  attempts?: string;
  budget?: string;
  retryDelay?: string;
  configIsolation?: boolean;
  follow?: boolean;
  /** The points of `done`, and a switch for the other verbs. */
  open?: boolean | string[];
  every?: string;
  /** A time of day for a run, and a state for `wait`. */
  until?: string;
  for?: string;
  verbose?: boolean;
  quiet?: boolean;
}

export function runOptionsOf(flags: RunFlags, verb = "run"): RunOptions {
  const { agent, model, allow, jobs, attempts, retryDelay, budget, verbose, quiet } = flags;
  if (verbose && quiet) throw usageError("--verbose and --quiet are both given.", "Give one.");
  const { smartModel, smart = smartModel !== undefined, ask = smart || undefined } = flags;
  if (smart && !ask) throw usageError("--smart and --no-ask are both given.", "Give one.");
  if (smartModel?.trim() === "") throw usageError("--smart-model is empty.", "Give a model, an agent, or AGENT:MODEL.");
  const written = {
    agent,
    model,
    allow,
    permission: ask ? "ask" : undefined,
    jobs,
    attempts,
    retry_delay: retryDelay,
    convoy_budget: budget,
  };
  const given = Object.entries(written).filter(([, value]) => value !== undefined);
  const { settings: parsed, problems } = parseSettings(Object.fromEntries(given), "config");
  if (problems[0]) {
    const flag = (_: string, key: string): string => `--${key.replace("convoy_", "").replace("_", "-")}`;
    throw usageError(problems[0].message.replace(/^"(\w+)"/, flag), command(verb, "--help"));
  }
  const { convoy_budget: budgetUsd, ...settings } = parsed;
  return {
    settings,
    budgetUsd,
    agentPer: flags.agentPer ?? "step",
    follow: flags.follow === true,
    open: flags.open === true,
    everyMs: pollingOf(flags),
    isolateConfig: flags.configIsolation !== false,
    untilMs: endOf(flags),
    asks: ask,
    smart: smart ? { model: smartModel } : undefined,
  };
}

/** `--until` means the next time that the local clock shows it. */
function endOf({ until, for: length }: RunFlags): number | undefined {
  if (until !== undefined && length !== undefined) throw usageError("--until and --for are both given.", "Give one.");
  const ms = durationOf("--for", length);
  if (until === undefined) return ms === undefined ? undefined : Date.now() + ms;
  const [, hours, minutes] = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(until.trim()) ?? [];
  if (!hours) throw usageError(`--until ${until} is no time of day.`, "Give one from 00:00 to 23:59, or use --for 6h.");
  const end = new Date();
  end.setHours(Number(hours), Number(minutes), 0, 0);
  return end.getTime() > Date.now() ? end.getTime() : end.setDate(end.getDate() + 1);
}

export function durationOf(flag: string, written: string | undefined): number | undefined {
  const ms = written === undefined ? undefined : parseDuration(written);
  if (ms !== undefined || written === undefined) return ms;
  throw usageError(`${flag} ${written} is not a length of time.`, `Give ${DURATION_HELP}.`);
}

export function pollingOf({ every }: RunFlags): number | undefined {
  const ms = durationOf("--every", every);
  if (ms === 0) throw usageError("--every 0 would never pause.", "Give at least --every 0.1");
  return ms;
}
