import { isClosed } from "../../core/model/bead.ts";
import { inverted } from "../../core/model/graph.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Usage } from "../../core/model/records.ts";
import { endingOf, holderIn, isWork, type Step } from "../../core/model/step.ts";
import { isWorkerOf } from "../../core/policy/supervision.ts";
import { costOf, LOOP, totalOf, usageOf } from "../../core/policy/usage.ts";
import { endedAttempts } from "../../run/records/ledger.ts";
import { isRunId, requireRun } from "../../run/records/run-record.ts";
import type { Context } from "../../transactions/context.ts";
import { look, lookAtAll } from "../../transactions/look.ts";

/** An unknown figure is null. */
export interface Figures {
  attempts: number;
  seconds: number | null;
  inputTokens: number | null;
  cachedTokens: number | null;
  outputTokens: number | null;
  costUsd: number | null;
  estimated: boolean;
  /** How many of the attempts have no cost in `costUsd`. */
  unpriced: number;
}

export interface CostReport {
  /** These two are given for a report on one convoy. */
  mol?: string;
  title?: string;
  steps: (Figures & { mol: string; id: string; key: string; title: string; state?: string; by: string[] })[];
  models: (Figures & { agent: string; model: string | null })[];
  runs: (Figures & { run: string })[];
  total: Figures;
}

export interface Row extends Omit<CostReport["steps"][number], keyof Figures | "by"> {
  usage: Usage[];
}

const WHOLE_CONVOY = "(whole convoy)";
export const PLANNING = "(planning)";

export async function report(context: Context, { name, open }: { name?: string; open?: boolean }): Promise<CostReport> {
  if (name !== undefined && isRunId(name)) return reportOn(rowsOfRun(context, name));
  if (open) return reportOn((await lookAtAll(context, "unfinished")).molecules.flatMap(rowsOfConvoy));
  const { molecule } = await look(context, { mol: name });
  return { mol: molecule.id, title: molecule.root.title, ...reportOn(rowsOfConvoy(molecule)) };
}

function rowsOfRun({ workspace }: Context, run: string): Row[] {
  const rows = new Map<string, Row>();
  const ended = endedAttempts(workspace, requireRun(workspace, run).id);
  for (const { mol, step = { id: mol, key: WHOLE_CONVOY, title: "" }, usage, reviews = [] } of ended) {
    rows.set(step.id, { mol, ...step, usage: [...(rows.get(step.id)?.usage ?? []), usage, ...reviews] });
  }
  return [...rows.values()];
}

export function rowsOfConvoy({ id: mol, root, steps }: Molecule): Row[] {
  const rows = steps.filter(isWork).map((step): Row => {
    const { id, key, title, state } = step;
    return { mol, id, key, title, state, usage: usageOfStep(step) };
  });
  const ofRoot = (key: string, usage: Usage[] = []): Row[] =>
    usage.length > 0 ? [{ mol, id: mol, key, title: root.title, usage }] : [];
  return [...ofRoot(PLANNING, root.marks.planned), ...rows, ...ofRoot(WHOLE_CONVOY, usageOf(root))];
}

export const usageOfStep = (step: Step): Usage[] => [...usageOf(step.bead), ...inTheLoop(step)];

/** An agent that had a whole convoy did its steps in the loop. That time must not count twice. */
export const isCounted = ({ run, agent }: Usage): boolean => run !== LOOP || !/@run-[0-9a-z]{6}$/.test(agent);

/** The time of a step done in the loop, from its claim to its close. Its cost is not known. */
function inTheLoop({ bead, kind }: Step): Usage[] {
  const { claim, spent } = bead.marks;
  if (!isClosed(bead) || !claim || !bead.assignee.endsWith(claim.token)) return [];
  // A run has already recorded this attempt. `last` alone cannot tell, since a late attempt may have replaced it.
  if (spent?.last === claim.token || spent?.usage.some(({ run }) => isWorkerOf(run, holderIn(bead.assignee))))
    return [];
  const ms = Math.max(0, Date.parse(endingOf(bead)?.at ?? bead.closedAt ?? claim.at) - Date.parse(claim.at));
  const cost = kind === "command" ? { costUsd: 0 } : { unpriced: 1 };
  return [{ run: LOOP, agent: holderIn(bead.assignee), attempts: 1, ms, ...cost }];
}

export function figuresOf(usage: Usage[]): Figures {
  const total = totalOf(usage);
  const isKnown = usage.length > 0;
  return {
    attempts: total.attempts,
    seconds: isKnown ? total.ms / 1000 : null,
    inputTokens: total.inputTokens ?? null,
    cachedTokens: total.cachedTokens ?? null,
    outputTokens: total.outputTokens ?? null,
    costUsd: isKnown ? costOf(total) : null,
    estimated: total.estimated ?? false,
    unpriced: total.unpriced ?? 0,
  };
}

export function reportOn(rows: Row[]): CostReport {
  const all = rows.flatMap(({ usage }) => usage).filter(isCounted);
  const groups = (keyOf: (usage: Usage) => string): [Usage, Figures][] => {
    const members = inverted(all, (usage) => [keyOf(usage)]);
    return all.flatMap((usage) =>
      members(keyOf(usage))[0] === usage ? [[usage, figuresOf([...members(keyOf(usage))])]] : [],
    );
  };
  return {
    steps: rows.map(({ usage, ...row }) => ({
      ...row,
      by: [...new Set(usage.map(({ agent, model }) => (model ? `${agent} ${model}` : agent)))],
      ...figuresOf(usage),
    })),
    models: groups(({ agent, model }) => `${agent} ${model}`).map(([{ agent, model = null }, figures]) => ({
      agent,
      model,
      ...figures,
    })),
    runs: groups(({ run }) => run).map(([{ run }, figures]) => ({ run, ...figures })),
    total: figuresOf(all),
  };
}
