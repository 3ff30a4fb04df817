import { formatUsd, spentOn } from "../core/usage.ts";
import type { Judgement } from "../core/verdict.ts";
import type { RunOptions } from "./options.ts";
import type { Task } from "./staff.ts";

/** What one attempt may spend. */
export interface Allowance {
  usd: number;
  /** It is a part of what is left, and the rest is set aside for other workers. */
  isShare: boolean;
}

export interface Spending {
  /** By this run's attempts that have ended. */
  byRun: number;
  /** What the workers under way may still come to. */
  promised: { mol: string; usd: number }[];
}

/** A share that is smaller would be gone with the first call of a model. */
const LEAST_SHARE_USD = 0.01;

interface Budget {
  name: string;
  cap: number;
  spent: number;
  promised: number;
  raise: string;
}

function budgetsOf(
  { molecule, step, settings }: Task,
  { budgetUsd }: RunOptions,
  { byRun, promised }: Spending,
): Budget[] {
  const { id, root, snapshot } = molecule;
  const sum = (some: Spending["promised"]): number => some.reduce((total, { usd }) => total + usd, 0);
  const budgets: Budget[] = [];
  const again = ` && convoy run ${id}`;
  if (settings.step_budget !== undefined) {
    const [bead, name] = step ? [step.bead, step.key] : [root, id];
    const raise = `convoy set ${bead.id} step_budget=AMOUNT${again}`;
    budgets.push({
      name: `the step_budget of ${name}`,
      cap: settings.step_budget,
      spent: spentOn([bead]),
      promised: 0,
      raise,
    });
  }
  if (settings.convoy_budget !== undefined) {
    const [spent, own] = [spentOn([root, ...snapshot.steps]), promised.filter(({ mol }) => mol === id)];
    const raise = `convoy set ${id} convoy_budget=AMOUNT${again}`;
    budgets.push({ name: "the convoy_budget", cap: settings.convoy_budget, spent, promised: sum(own), raise });
  }
  if (budgetUsd !== undefined) {
    const raise = `convoy run ${id} --budget AMOUNT`;
    budgets.push({ name: "the run's --budget", cap: budgetUsd, spent: byRun, promised: sum(promised), raise });
  }
  return budgets;
}

/** The budget with the least left, as a reason to park. */
export function tightestBudget(
  task: Task,
  options: RunOptions,
  spending: Spending,
): (Judgement & { left: number }) | undefined {
  const [budget] = budgetsOf(task, options, spending).sort((a, b) => a.cap - a.spent - (b.cap - b.spent));
  if (!budget) return undefined;
  const { name, cap, spent, raise } = budget;
  return {
    verdict: "parked",
    detail: `${name} is spent: ${formatUsd(spent)} of ${formatUsd(cap)}`,
    hint: raise,
    left: cap - spent,
  };
}

/**
 * Workers side by side must not each be promised all that is left, so those that start together share it.
 * Undefined if the others have it all for now.
 */
export function allowanceFor(
  task: Task,
  options: RunOptions,
  spending: Spending,
  startingTogether: number,
): Allowance | undefined {
  const budgets = budgetsOf(task, options, spending);
  const whole = Math.min(...budgets.map(({ cap, spent }) => cap - spent));
  const free = Math.min(...budgets.map(({ cap, spent, promised }) => cap - spent - promised));
  const shared = budgets.slice(task.settings.step_budget === undefined ? 0 : 1);
  const share = Math.min(
    free,
    ...shared.map(({ cap, spent, promised }) => (cap - spent - promised) / startingTogether),
  );
  const usd = share >= LEAST_SHARE_USD ? share : free;
  return usd < whole && usd < LEAST_SHARE_USD ? undefined : { usd, isShare: usd < whole };
}
