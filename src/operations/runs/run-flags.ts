import { pollingOf } from "../../cli/input/arguments.ts";
import type { Flags } from "../../cli/input/verb.ts";
import { parseSettings } from "../../core/settings/parse-settings.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { ConvoyError } from "../../core/text/errors.ts";

export function runOptionsOf(flags: Flags, verb = "run"): RunOptions {
  const { agent, model, allow, jobs, attempts, retryDelay, budget, verbose, quiet } = flags;
  if (verbose && quiet) throw new ConvoyError("usage", "--verbose and --quiet are both given.", "Give one.");
  const written = Object.entries({
    agent,
    model,
    allow,
    jobs,
    attempts,
    retry_delay: retryDelay,
    convoy_budget: budget,
  });
  const { settings: parsed, problems } = parseSettings(
    Object.fromEntries(written.filter(([, value]) => value !== undefined)),
    "config",
  );
  if (problems[0]) {
    const flag = (_: string, key: string): string => `--${key.replace("convoy_", "").replace("_", "-")}`;
    throw new ConvoyError("usage", problems[0].message.replace(/^"(\w+)"/, flag), `convoy ${verb} --help`);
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
  };
}
