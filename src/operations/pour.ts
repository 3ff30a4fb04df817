import { isoTime } from "../core/duration.ts";
import { beadsFor, checkPlanFits, type Plan } from "../core/plan.ts";
import { type Preview, previewOf } from "../core/preview.ts";

import { type CompileOptions, compile } from "../formula/compile.ts";
import { formatProblem, ProblemsError } from "../formula/problems.ts";
import type { StoreName, StoreWriter } from "../store/port.ts";
import { FormulaFiles } from "../work/formula-files.ts";
import { pin } from "../work/trust.ts";
import type { Context, Surroundings } from "./context.ts";

export interface PourRequest extends Omit<CompileOptions, "purpose"> {
  formula: string;
}

export interface Poured {
  mol: string;
  title: string;
  formula: string;
  store: StoreName;
  steps: { id: string; key: string }[];
  hint: string;
}

export function planFor(surroundings: Surroundings, request: PourRequest): Plan {
  const files = new FormulaFiles(surroundings);
  const source = files.read(files.find(request.formula));
  const { plan, problems, variables } = compile(source, files, { ...request, purpose: "pour" });
  if (!plan) {
    const missing = variables.filter(({ name, required }) => required && !request.vars?.has(name));
    const flags = missing.map(({ name }) => ` --var ${name}=VALUE`).join("");
    const hint = `Nothing was poured. ${flags ? `Repeat the command with${flags}` : "Mend that, then repeat the command. --dry-run tries it and writes nothing."}`;
    throw new ProblemsError("bad_formula", problems, hint);
  }
  for (const problem of problems) surroundings.warn(formatProblem(problem).replace(": warning: ", ": "));
  checkPlanFits(plan);
  return plan;
}

export function pour(context: Context, request: PourRequest): Promise<Poured> {
  const plan = planFor(context, request);
  return context.store.writing((writer) => pourPlan(context, writer, plan));
}

export async function pourPlan(
  { store, workspace, caller }: Context,
  writer: StoreWriter,
  plan: Plan,
): Promise<Poured> {
  const mol = await writer.newRootId();
  const beads = beadsFor(plan, mol, isoTime(Date.now()));
  const [root, ...steps] = beads;
  // First, so that a crash cannot leave a convoy whose own commands may not run.
  if (root && !caller.worker) pin(workspace, root, beads);
  await writer.create(beads);
  const keys = steps.map(({ id, frozen }) => ({ id, key: frozen.key ?? id }));
  return {
    mol,
    title: plan.title,
    formula: plan.formula,
    store: store.name,
    steps: keys,
    hint: `convoy next ${mol}`,
  };
}

export function dryRun(surroundings: Surroundings, request: PourRequest): Preview {
  return previewOf(planFor(surroundings, request));
}
