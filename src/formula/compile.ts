import type { Plan, PlannedStep } from "../core/model/plan.ts";
import { commandsIn, definitionsIn, type Settings } from "../core/settings/settings.ts";
import { LIMITS, textProblem, titleProblem, USE_A_FILE } from "../core/text/limits.ts";
import { shellWord } from "../core/text/wording.ts";
import { asCopy, joinSettings } from "./copy-formula.ts";
import { assemble } from "./expand/assemble.ts";
import { Library } from "./expand/library.ts";
import { linkSteps } from "./link/edges.ts";
import { type CopyCompiler, withGrowth } from "./link/growing-steps.ts";
import { type Adjustments, adjust, type Outline, outline } from "./link/outline.ts";
import { plannedSteps } from "./link/planned-steps.ts";
import { asBdPours } from "./link/recognize.ts";
import { attemptLoad, type Compilation } from "./read/compilation.ts";
import type { Formula } from "./read/draft.ts";
import { Budget } from "./syntax/budget.ts";
import { documentOf, type Table } from "./syntax/document.ts";
import type { Loader, SourceFile } from "./syntax/loader.ts";
import { GiveUp, type Problem, ProblemReport, within } from "./syntax/problems.ts";
import { type Purpose, Variables } from "./values/variables.ts";

export interface CompileOptions extends Partial<Adjustments> {
  purpose: Purpose;
  vars?: ReadonlyMap<string, string>;
  title?: string;
  lossy?: boolean;
}

export interface VariableInfo {
  name: string;
  description?: string;
  default?: string;
  /** True if a pour fails when no value is passed. */
  required: boolean;
  enum?: string[];
  pattern?: string;
}

export interface Compiled {
  /** Absent if the formula has any error. */
  plan?: Plan;
  variables: VariableInfo[];
  problems: Problem[];
  /** For another tool's file: the formula that it stands for. */
  translation?: Table;
}

/** Compiles a formula's text into steps. Bad input never throws: each fault is returned as a located problem. */
export function compile(source: SourceFile, loader: Loader, options: CompileOptions): Compiled {
  const report = new ProblemReport();
  const compilation: Compilation = {
    report,
    budget: new Budget(report),
    loader,
    given: options.vars ?? new Map(),
    lossy: options.lossy,
  };
  let translation: Table | undefined;
  let variables: Variables | undefined;
  let plan: Plan | undefined;
  try {
    const top = { document: documentOf(source.file, ""), path: [] };
    compilation.loader = attemptLoad(compilation, top, () => loader.startingAt?.(source.file)) ?? loader;
    const library = new Library(compilation);
    const formula = library.open(source);
    translation = formula.place.document.translated?.formula;
    variables = new Variables(formula.vars, options.purpose, compilation);
    plan = planOf(formula, library, variables, options, compilation);
  } catch (error) {
    if (!(error instanceof GiveUp)) throw error;
  }
  return {
    plan: report.hasErrors ? undefined : plan,
    variables: variables ? describe(variables) : [],
    problems: report.problems(),
    translation,
  };
}

/** Checks a formula as these values would pour it, and then the steps that its conditions left out. */
export function check(source: SourceFile, loader: Loader, vars?: ReadonlyMap<string, string>): Compiled {
  const asPoured = compile(source, loader, { purpose: "check", vars });
  const identity = ({ file, line, message }: Problem): string => `${file}:${line}:${message}`;
  const known = new Set(asPoured.problems.map(identity));
  const more = compile(source, loader, { purpose: "check-all", vars }).problems.filter(
    (problem) => !known.has(identity(problem)),
  );
  const problems = [...asPoured.problems, ...more].sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  return { ...asPoured, plan: more.some(({ severity }) => severity === "error") ? undefined : asPoured.plan, problems };
}

function planOf(
  formula: Formula,
  library: Library,
  variables: Variables,
  options: CompileOptions,
  compilation: Compilation,
): Plan {
  const { report } = compilation;
  const { name, place } = formula;
  const { tree, steps, settings } = stepsOf([formula], formula, library, variables, options, compilation);

  const isAspect = tree.entries.length === 0 && formula.composition.advice.length > 0;
  const isChecksAlone = tree.entries.length === 0 && definitionsIn(settings).length > 0;
  if (isAspect && options.purpose === "pour") {
    report.error(
      place,
      `"${name}" only adds steps to other formulas.`,
      `Use it from one of them: [compose] aspects = ["${name}"]`,
    );
  } else if (isChecksAlone && options.purpose === "pour") {
    report.error(place, "It has checks and no steps.", `To run them: convoy check ${shellWord(place.document.file)}`);
  } else if (steps.length === 0 && !isAspect && !isChecksAlone && !report.hasErrors) {
    report.error(
      place,
      tree.entries.length > 0 ? "Every step is left out of this pour." : "This formula has no steps.",
      tree.entries.length > 0 ? undefined : "Add a [[steps]] table with an id and a title.",
    );
  }

  // As in bd, the variables `title` and `desc` name and describe the convoy.
  const named = (key: string): string | undefined =>
    (variables.declared.has(key) && !variables.isText(key) && variables.lookUp(key)) || undefined;
  const title = options.title ?? named("title") ?? name;
  const description = named("desc") ?? variables.fill(formula.description, within(place, "description"));
  const [inTitle, inDescription] = [titleProblem(title), textProblem(description, LIMITS.instructionBytes)];
  if (inTitle) report.error(place, `The convoy's title ${inTitle}.`);
  if (inDescription) report.error(within(place, "description"), `The description ${inDescription}.`, USE_A_FILE);

  const vars = variables.conclude(place, [
    "",
    ...[settings, ...steps.map((step) => step.settings)].flatMap(commandsIn),
  ]);
  return { formula: name, title, description, vars, settings, steps };
}

/** `chain` has this formula, and those that run it for each item. */
function stepsOf(
  chain: Formula[],
  formula: Formula,
  library: Library,
  variables: Variables,
  { skip = [], human = [] }: Partial<Adjustments>,
  compilation: Compilation,
): { tree: Outline; steps: PlannedStep[]; settings: Settings } {
  let { settings } = formula;
  const compileCopy: CopyCompiler = (each, key) => {
    const { place } = each.formula;
    const inner = library.named(each.formula);
    if (chain.includes(inner)) compilation.report.giveUp(place, `"${inner.name}" would run itself for each item.`);
    const values = Object.entries(each.vars).map(([name, text]) => [name, variables.fill(text, place, true)] as const);
    const own = variables.forCopies(inner.vars, new Map(values));
    const made = stepsOf([...chain, inner], inner, library, own, {}, compilation);
    if (made.steps.length === 0) compilation.report.error(place, `"${inner.name}" has no steps to run for each item.`);
    settings = joinSettings(settings, made.settings, each, compilation);
    const description = own.fill(inner.description, inner.place);
    return asCopy({ ...made, formula: inner.name, description, vars: own.concludeCopy() }, each, key);
  };
  const tree = outline(assemble(formula, library, variables, compilation), variables, compilation);
  adjust(tree, { skip, human }, formula.place, compilation);
  const planned = plannedSteps(tree, linkSteps(tree, compilation), variables, compilation);
  const steps =
    variables.purpose === "recognize" ? asBdPours(planned, tree) : withGrowth(planned, tree, compileCopy, compilation);
  return { tree, steps, settings };
}

function describe({ declared, missing }: Variables): VariableInfo[] {
  return [...new Set([...declared.keys(), ...missing])].map((name) => {
    const variable = declared.get(name);
    const required = missing.has(name) || (variable?.required === true && variable.default === undefined);
    return {
      name,
      description: variable?.description,
      default: variable?.default,
      required,
      enum: variable?.enum,
      pattern: variable?.pattern,
    };
  });
}
