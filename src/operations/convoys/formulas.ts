import { checkPlanFits } from "../../core/model/plan.ts";
import { frozenPlan } from "../../core/policy/freezing.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { check as checkSource, type VariableInfo } from "../../formula/compile.ts";
import { pipelinesIn } from "../../formula/foreign/translate.ts";
import type { Problem } from "../../formula/syntax/problems.ts";
import { loadConfig } from "../../project/config/config.ts";
import { type FormulaFile, FormulaFiles, type Origin } from "../../project/formulas/formula-files.ts";
import type { Surroundings } from "../../transactions/context.ts";

export interface CheckedFormula {
  name: string;
  file: string;
  description: string;
  /** The number of steps with the default values. Absent if there is an error. */
  steps?: number;
  variables: VariableInfo[];
  problems: Problem[];
}

function check(
  files: FormulaFiles,
  find: () => FormulaFile,
  typed: string,
  config: Settings,
  vars?: Map<string, string>,
): CheckedFormula {
  const checked: CheckedFormula = { name: typed, file: typed, description: "", variables: [], problems: [] };
  const ofWholeFile = (severity: Problem["severity"], message: string): Problem => ({
    severity,
    file: checked.file,
    line: 1,
    column: 1,
    source: "",
    message,
  });
  try {
    const file = find();
    Object.assign(checked, { name: file.name, file: `${files.shown(file.path)}${file.part ? `:${file.part}` : ""}` });
    const { plan, variables, problems } = checkSource(files.read(file), files, vars);
    Object.assign(checked, { variables, problems });
    const warn = (message: string): number => problems.push(ofWholeFile("warning", message));
    if (plan) checkPlanFits(frozenPlan(plan, config, undefined, warn));
    return { ...checked, description: plan?.description ?? "", steps: plan?.steps.length };
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    const problem = { ...ofWholeFile("error", error.message), suggestion: String(error.hint) };
    return { ...checked, problems: [...checked.problems, problem] };
  }
}

export interface Validation {
  ok: boolean;
  formulas: (CheckedFormula & { ok: boolean })[];
}

/** Expands a file of several pipelines into a `FILE:PIPELINE` name for each. */
function eachPipeline(files: FormulaFiles, typed: string): string[] {
  try {
    const names = /\.ya?ml$/i.test(typed) ? pipelinesIn(files.read(files.find(typed))) : [];
    return names.length > 1 ? names.map((name) => `${typed}:${name}`) : [typed];
  } catch (error) {
    if (error instanceof ConvoyError) return [typed];
    throw error;
  }
}

/** Validation needs no store, and no values for the variables. */
export async function validate(
  surroundings: Surroundings,
  request: { names: string[]; vars: Map<string, string>; strict?: boolean },
): Promise<Validation> {
  const { config } = await loadConfig(surroundings.workspace, surroundings.env);
  const files = new FormulaFiles(surroundings);
  const formulas = request.names
    .flatMap((name) => eachPipeline(files, name))
    .map((name) => {
      const checked = check(files, () => files.find(name), name, config, request.vars);
      return { ok: checked.problems.every(({ severity }) => severity === "warning" && !request.strict), ...checked };
    });
  return { ok: formulas.every(({ ok }) => ok), formulas };
}

export interface ListedFormula extends Omit<CheckedFormula, "problems"> {
  origin: Origin;
  errors: number;
  /** Files of the same name that this one hides. */
  shadows: string[];
}

export async function formulas(surroundings: Surroundings): Promise<{ formulas: ListedFormula[] }> {
  const { config } = await loadConfig(surroundings.workspace, surroundings.env);
  const files = new FormulaFiles(surroundings);
  const all = files.all();
  const listed = all.flatMap((file): ListedFormula[] => {
    const [first, ...hidden] = all.filter(({ name }) => name === file.name);
    if (first !== file) return [];
    const { problems, ...checked } = check(files, () => file, file.name, config);
    const errors = problems.filter(({ severity }) => severity === "error").length;
    return [{ ...checked, origin: file.origin, errors, shadows: hidden.map(({ path }) => files.shown(path)) }];
  });
  return { formulas: listed.sort((a, b) => (a.name < b.name ? -1 : 1)) };
}
