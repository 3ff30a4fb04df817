import type { Bead } from "../model/bead.ts";
import type { Marks, Usage } from "../model/records.ts";
import type { Price } from "../settings/settings.ts";

export type Tokens = Pick<Usage, "inputTokens" | "cachedTokens" | "outputTokens">;
export type Totals = Omit<Usage, "run" | "agent" | "model">;

/** The agent's name in the usage of a command step. */
export const COMMAND = "command";
/** The agent's name in the usage of an attempt that only checked and merged a result. */
export const CHECKS = "checks";
export const isFree = (agent: string): boolean => agent === COMMAND || agent === CHECKS;
/** The run's name in the usage of work that was done in the loop. */
export const LOOP = "(loop)";
/** Stands for the run, agent or model of entries that were folded together. */
const SEVERAL = "(several)";
/** A step's record must stay small. The ledger has every attempt. */
const MOST_ENTRIES = 6;

const sum = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined || b === undefined ? (a ?? b) : Math.round((a + b) * 1e9) / 1e9;

export function addTokens(
  a: Tokens & { costUsd?: number },
  b: Tokens & { costUsd?: number },
): Tokens & { costUsd?: number } {
  return {
    inputTokens: sum(a.inputTokens, b.inputTokens),
    cachedTokens: sum(a.cachedTokens, b.cachedTokens),
    outputTokens: sum(a.outputTokens, b.outputTokens),
    costUsd: sum(a.costUsd, b.costUsd),
  };
}

export function totalOf(usage: readonly Totals[]): Totals {
  return usage.reduce(
    (a, b) => ({
      attempts: a.attempts + b.attempts,
      ms: a.ms + b.ms,
      ...addTokens(a, b),
      estimated: a.estimated || b.estimated || undefined,
      unpriced: sum(a.unpriced, b.unpriced),
    }),
    { attempts: 0, ms: 0 },
  );
}

/** The cost is null, not 0, when some attempts are unpriced and the rest cost nothing. */
export function costOf({ costUsd, unpriced }: Totals): number | null {
  return unpriced && !costUsd ? null : (costUsd ?? 0);
}

export const usageOf = (bead: Bead): Usage[] => bead.marks.spent?.usage ?? [];
export const spentOn = (beads: Bead[]): number => totalOf(beads.flatMap(usageOf)).costUsd ?? 0;

export function withUsage(spent: Marks["spent"], token: string, added: Usage[]): Marks["spent"] {
  return spent?.last === token ? spent : { last: token, usage: added.reduce(folded, spent?.usage ?? []) };
}

function folded(earlier: Usage[], added: Usage): Usage[] {
  const fold = (a: Usage, b: Usage): Usage => ({
    run: a.run === b.run ? a.run : SEVERAL,
    agent: a.agent === b.agent ? a.agent : SEVERAL,
    model: a.model === b.model ? a.model : SEVERAL,
    ...totalOf([a, b]),
  });
  const same = earlier.find(
    ({ run, agent, model }) => run === added.run && agent === added.agent && model === added.model,
  );
  const usage = same ? earlier.map((each) => (each === same ? fold(same, added) : each)) : [...earlier, added];
  const [first, second, ...rest] = usage;
  return first && second && usage.length > MOST_ENTRIES ? [fold(first, second), ...rest] : usage;
}

export function priced({ inputTokens, cachedTokens = 0, outputTokens = 0 }: Tokens, price: Price): number | undefined {
  if (inputTokens === undefined) return undefined;
  return (inputTokens * price.input + cachedTokens * (price.cached ?? price.input) + outputTokens * price.output) / 1e6;
}

export function formatUsd(amount: number): string {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2).replace(/(\.\d\d)00$/, "$1")}`;
}
