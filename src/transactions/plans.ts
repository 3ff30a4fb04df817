import { checkPlanFits, type Plan } from "../core/model/plan.ts";
import { frozenPlan } from "../core/policy/freezing.ts";
import { FIXED_AT_POUR, type Settings } from "../core/settings/settings.ts";
import { type Compiled, type CompileOptions, compile } from "../formula/compile.ts";
import { formatProblem, ProblemsError } from "../formula/syntax/problems.ts";
import type { Configs } from "../project/config/config.ts";
import { FormulaFiles } from "../project/formulas/formula-files.ts";
import { withoutSecrets } from "../project/secret-variables.ts";
import { configIsPinned, powersIn } from "../project/trust.ts";
import { type Context, environmentsOf, type Surroundings } from "./context.ts";

export interface PourRequest extends Omit<CompileOptions, "purpose"> {
  formula: string;
  isolation?: Settings["isolation"];
}

/** Compiles a formula by name or path, and prints its warnings. `hint` is given the variables that are missing. */
export function compiled(
  surroundings: Surroundings,
  typed: string,
  options: CompileOptions,
  hint = (_missing: string[]): string => "Mend that, then repeat the command.",
): Compiled & { plan: Plan; file: string } {
  const files = new FormulaFiles(surroundings);
  const source = files.read(files.find(typed));
  const { plan, ...rest } = compile(source, files, options);
  if (!plan) {
    const missing = rest.variables.filter(({ name, required }) => required && !options.vars?.has(name));
    throw new ProblemsError("bad_formula", rest.problems, hint(missing.map(({ name }) => name)));
  }
  for (const problem of rest.problems) surroundings.warn(formatProblem(problem).replace(": warning: ", ": "));
  return { ...rest, plan, file: source.file };
}

export function planFor(surroundings: Surroundings & Pick<Configs, "config">, request: PourRequest): Plan {
  const { plan } = compiled(surroundings, request.formula, { ...request, purpose: "pour" }, (missing) => {
    const flags = missing.map((name) => ` --var ${name}=VALUE`).join("");
    return `Nothing was poured. ${flags ? `Repeat the command with${flags}` : "Mend that, then repeat the command. --dry-run tries it and writes nothing."}`;
  });
  const frozen = withoutSecrets(
    frozenPlan(plan, surroundings.config, request.isolation, surroundings.warn),
    environmentsOf(surroundings),
  );
  checkPlanFits(frozen);
  return frozen;
}

/** Commands from a cloned config are not trusted by a pour or an adoption, since the user did not type them. */
export function isFromUnreadConfig(
  { workspace, projectConfig, warn }: Context,
  mol: string,
  settings: Settings,
): boolean {
  const cloned = powersIn(projectConfig);
  const isUnread =
    FIXED_AT_POUR.some((key) => cloned[key] && settings[key]) && !configIsPinned(workspace, projectConfig);
  if (isUnread)
    warn(
      `The checks, setup, remote or landing from .convoy/config.toml will not be used until you have read them: convoy trust ${mol}`,
    );
  return isUnread;
}
