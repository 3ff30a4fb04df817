import * as catalogue from "../../operations/formulas.ts";
import { importFile } from "../../operations/import.ts";
import * as pouring from "../../operations/pour.ts";
import { outcome } from "../outcome.ts";
import { pouringOf, varsOf } from "../pouring.ts";
import { renderFormulas, renderPreview, renderValidation } from "../render/formulas.ts";
import type { Handler } from "../verb.ts";

export const pour: Handler = async (call) => {
  const {
    args: [formula = ""],
    flags,
    surroundings,
    context,
  } = call;
  const request = { formula, ...(await pouringOf(call)) };
  if (flags.dryRun) return outcome(await pouring.dryRun(surroundings, request), renderPreview);
  const poured = await pouring.pour(await context(), request);
  // Standard output is the id alone, for scripts.
  if (process.stdout.isTTY && !flags.json) {
    process.stderr.write(`Poured ${poured.steps.length} steps. Next: convoy status ${poured.mol}\n`);
  }
  return outcome(poured, ({ mol }) => mol);
};

export const validate: Handler = async (call) => {
  const request = { names: call.args, vars: await varsOf(call), strict: call.flags.strict };
  const validation = await catalogue.validate(call.surroundings, request);
  return outcome(validation, renderValidation, validation.ok ? 0 : 1);
};

export const formulas: Handler = async ({ surroundings }) =>
  outcome(await catalogue.formulas(surroundings), renderFormulas);

export const importing: Handler = async ({ args: [file = ""], flags, surroundings }) =>
  outcome(importFile(surroundings, file, flags.lossy === true), ({ toml }) => toml.trimEnd());
