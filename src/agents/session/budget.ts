import type { Judgement } from "../../core/answers/verdict.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Step } from "../../core/model/step.ts";
import { formatUsd, spentOn } from "../../core/policy/usage.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import type { Resolved } from "../../core/settings/settings.ts";
import { advice, command, type Hint } from "../../core/text/hint.ts";

/** The attempt whose budgets are computed. With no step, one agent has the whole convoy. */
export interface Spender {
  molecule: Molecule;
  step?: Step;
  settings: Resolved;
  /** The attempt's number, from 1. Only earlier attempts that failed are counted. */
  attempt: number;
}

export interface Allowance {
  usd: number;
  /** True if the amount is only part of what is left, with the rest reserved for other workers. */
  isShare: boolean;
}

export interface Spending {
  /** What this run's finished attempts have spent. */
  byRun: number;
  /** What the running workers may still spend. */
  promised: { mol: string; usd: number }[];
}

/** A smaller share would be used up by the first call of a model. */
export const LEAST_SHARE_USD = 0.01;

interface Budget {
  name: string;
  cap: number;
  spent: number;
  /** Absent for a budget that no other worker draws on. */
  promised?: number;
  raise: Hint;
}

function budgetsOf(
  { molecule, step, settings, attempt }: Spender,
  { budgetUsd }: RunOptions,
  { byRun, promised }: Spending,
  byAttempt = 0,
): Budget[] {
  const { id, root, snapshot } = molecule;
  const sum = (some: Spending["promised"]): number => some.reduce((total, { usd }) => total + usd, 0);
  const budgets: Budget[] = [];
  const [bead, name] = step ? [step.bead, step.key] : [root, id];
  const own = [
    { key: "attempt_budget", cap: settings.attempt_budget?.slice(0, attempt).at(-1), spent: byAttempt },
    { key: "step_budget", cap: settings.step_budget, spent: spentOn([bead]) },
  ];
  for (const { key, cap, spent } of own) {
    const raise = command("set", bead.id, `${key}=AMOUNT`);
    if (cap !== undefined) budgets.push({ name: `the ${key} of ${name}`, cap, spent, raise });
  }
  if (settings.convoy_budget !== undefined) {
    const [spent, ours] = [spentOn([root, ...snapshot.steps]), promised.filter(({ mol }) => mol === id)];
    const raise = command("set", id, "convoy_budget=AMOUNT");
    budgets.push({ name: "the convoy_budget", cap: settings.convoy_budget, spent, promised: sum(ours), raise });
  }
  if (budgetUsd !== undefined) {
    const raise = command("run", id, "--budget", "AMOUNT");
    budgets.push({ name: "the run's budget", cap: budgetUsd, spent: byRun, promised: sum(promised), raise });
  }
  return budgets;
}

/** The budget with the least left, described as the reason to park if it is spent. */
export function tightestBudget(
  task: Spender,
  options: RunOptions,
  spending: Spending,
  byAttempt?: number,
): (Judgement & { left: number; raise: Hint }) | undefined {
  const [budget] = budgetsOf(task, options, spending, byAttempt).sort((a, b) => a.cap - a.spent - (b.cap - b.spent));
  if (!budget) return undefined;
  const { name, cap, spent, raise } = budget;
  return {
    verdict: "parked",
    detail: `${name} is spent: ${formatUsd(spent)} of ${formatUsd(cap)}`,
    hint: raise.verb === "run" ? raise : advice`${raise} && ${command("run", task.molecule.id)}`,
    raise,
    left: cap - spent,
  };
}

/** Splits what is left among workers that start together. Undefined if running workers have reserved all of it. */
export function allowanceFor(
  task: Spender,
  options: RunOptions,
  spending: Spending,
  startingTogether: number,
): Allowance | undefined {
  const budgets = budgetsOf(task, options, spending);
  const whole = Math.min(...budgets.map(({ cap, spent }) => cap - spent));
  const free = Math.min(...budgets.map(({ cap, spent, promised = 0 }) => cap - spent - promised));
  const shared = budgets.filter(({ promised }) => promised !== undefined);
  const share = Math.min(
    free,
    ...shared.map(({ cap, spent, promised = 0 }) => (cap - spent - promised) / startingTogether),
  );
  const usd = share >= LEAST_SHARE_USD ? share : free;
  return usd < whole && usd < LEAST_SHARE_USD ? undefined : { usd, isShare: usd < whole };
}
