import { EXIT_CODES, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { clean as removeLeftovers } from "../../operations/runs/clean.ts";
import { proposeFor } from "../../operations/setup/init-checks.ts";
import { check as runChecks } from "../../operations/steps/check.ts";
import type { Handler } from "../input/verb.ts";
import { watchedOnTerminal } from "../input/watch.ts";
import { outcome } from "../render/outcome.ts";
import { renderChecked, renderCleaned, renderProposed } from "../render/work.ts";

export const check: Handler = async ({ args: names, flags: { init, dryRun, mol }, context }) => {
  if (init ? names.length > 0 : dryRun) {
    throw usageError(init ? "--init takes no names." : "--dry-run is for --init.", command("check", "--help"));
  }
  if (init) return outcome(await proposeFor(await context(), dryRun === true), renderProposed);
  const checked = await runChecks(await context(), { names, mol, watch: watchedOnTerminal() });
  return outcome(checked, renderChecked, checked.ok ? 0 : EXIT_CODES.check_failed);
};

export const clean: Handler = async ({ flags, context }) =>
  outcome(await removeLeftovers(await context(), flags), renderCleaned);
