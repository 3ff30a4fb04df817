import { EXIT_CODES, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { clean as removeLeftovers } from "../../operations/runs/clean.ts";
import { proposeFor } from "../../operations/setup/init-checks.ts";
import { check as runChecks } from "../../operations/steps/check.ts";
import type { Handler } from "../input/verb.ts";
import { watchedOnTerminal } from "../input/watch.ts";
import { outcome } from "../render/outcome.ts";
import { renderChecked, renderCleaned, renderProposed } from "../render/work.ts";

export const check: Handler = async ({ args: names, flags: { init, dryRun, mol }, context: open }) => {
  if (init ? names.length > 0 : dryRun) {
    throw usageError(init ? "--init takes no names." : "--dry-run is for --init.", command("check", "--help"));
  }
  const context = await open();
  if (init)
    return outcome(await proposeFor(context, dryRun === true), (proposed) =>
      renderProposed(proposed, context.store.name === "beads"),
    );
  const checked = await runChecks(context, { names, mol, watch: watchedOnTerminal() });
  return outcome(checked, renderChecked, checked.ok ? 0 : EXIT_CODES.check_failed);
};

export const clean: Handler = async ({ flags, context }) =>
  outcome(await removeLeftovers(await context(), flags), renderCleaned);
