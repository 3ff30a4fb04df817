import * as operations from "../../operations/convoys/formulas.ts";
import { importFile } from "../../operations/convoys/import.ts";
import * as pouring from "../../operations/convoys/pour.ts";
import { pouringOf, varsOf } from "../input/pouring.ts";
import type { Handler } from "../input/verb.ts";
import { renderFormulas, renderPreview, renderValidation } from "../render/formulas.ts";
import { noteBesideId, outcome } from "../render/outcome.ts";

export const pour: Handler = async (call) => {
  const { args, flags, surroundings, context } = call;
  const request = { formula: args[0] ?? "", ...(await pouringOf(call)) };
  if (flags.dryRun) return outcome(await pouring.dryRun(surroundings, request), renderPreview);
  const poured = await pouring.pour(await context(), request);
  noteBesideId(flags, `Poured ${poured.steps.length} steps. Next: convoy status ${poured.mol}`);
  return outcome(poured, ({ mol }) => mol);
};

export const validate: Handler = async (call) => {
  const request = { names: call.args, vars: await varsOf(call), strict: call.flags.strict };
  const validation = await operations.validate(call.surroundings, request);
  return outcome(validation, renderValidation, validation.ok ? 0 : 1);
};

export const formulas: Handler = async ({ surroundings }) =>
  outcome(await operations.formulas(surroundings), renderFormulas);

export const importing: Handler = async ({ args: [file = ""], flags, surroundings }) =>
  outcome(importFile(surroundings, file, flags.lossy === true), ({ toml }) => toml.trimEnd());
