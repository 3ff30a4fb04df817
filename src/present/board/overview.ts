import type { Bead } from "../../core/model/bead.ts";
import { inverted } from "../../core/model/graph.ts";
import { isComplete, type Molecule } from "../../core/model/molecule.ts";
import type { Usage } from "../../core/model/records.ts";
import { isConvoysOwn, isWork } from "../../core/model/step.ts";
import { LOOP, usageOf } from "../../core/policy/usage.ts";
import { type Figures, figuresOf, isCounted, usageOfStep } from "../../operations/reports/report.ts";
import type { Feed } from "./feed.ts";

export interface Overview {
  /** Newest first, and only those on which something happened. `convoys` and `steps` count those that were finished. */
  days: (Figures & Passing & { day: string; convoys: number; steps: number })[];
  models: (Figures & Passing & { agent: string; model?: string })[];
  total: Figures & Passing & { convoys: number; steps: number };
  /** How many convoys of these days are still being read. */
  unread: number;
}

/** Of the agent steps that are done or have failed, how many were done with no failure, conflict or rework. */
interface Passing {
  judged: number;
  firstTime: number;
}

/** A step, or a convoy's root, on the day of its last change. */
interface Item {
  day: string;
  usage: Usage[];
  isConvoy?: boolean;
  isStep?: boolean;
  passed?: boolean;
}

const OVERVIEW_DAYS = 30;
const dayOf = ({ closedAt, updatedAt }: Bead): string => new Date(closedAt ?? updatedAt).toLocaleDateString("sv-SE");

function itemsOf(molecule: Molecule): Item[] {
  const { root, steps } = molecule;
  const ofSteps = steps.filter(isWork).map((step): Item => {
    const { kind, state, bead } = step;
    const usage = usageOfStep(step).filter(isCounted).map(underProgramsName);
    const isJudged = kind === "agent" && !isConvoysOwn(step) && (state === "done" || state === "failed");
    const passed = isJudged ? state === "done" && !bead.marks.failure && !bead.marks.undone : undefined;
    return { day: dayOf(bead), usage, isStep: state === "done", passed };
  });
  return [...ofSteps, { day: dayOf(root), usage: usageOf(root), isConvoy: isComplete(molecule) }];
}

/** In the loop, each session is a holder of its own. */
const underProgramsName = (usage: Usage): Usage =>
  usage.run === LOOP ? { ...usage, agent: `${usage.agent.split("@", 1)} ${LOOP}` } : usage;

function sumOf(items: readonly Item[]): Overview["total"] {
  const counted = (fits: (item: Item) => unknown): number => items.filter(fits).length;
  return {
    ...figuresOf(items.flatMap(({ usage }) => usage)),
    convoys: counted(({ isConvoy }) => isConvoy),
    steps: counted(({ isStep }) => isStep),
    judged: counted(({ passed }) => passed !== undefined),
    firstTime: counted(({ passed }) => passed),
  };
}

function grouped(items: Item[], keyOf: (item: Item) => string): (readonly Item[])[] {
  return [...new Set(items.map(keyOf))].sort().map(inverted(items, (item) => [keyOf(item)]));
}

/** The last days, from the store, so that it has what every host and the loop have done. */
export async function overviewOf(feed: Feed): Promise<Overview> {
  const start = new Date();
  start.setDate(start.getDate() - OVERVIEW_DAYS + 1);
  const { molecules, unread } = await feed.since(start.setHours(0, 0, 0, 0));
  const isNotable = ({ day, usage, isConvoy, isStep, passed }: Item): boolean =>
    day >= start.toLocaleDateString("sv-SE") && Boolean(usage.length > 0 || isConvoy || isStep || passed !== undefined);
  const items = molecules.flatMap(itemsOf).filter(isNotable);
  // A step's first entry is that of the agent who made its first attempt.
  const byAgent = items.flatMap(({ usage, day, passed }) =>
    usage.map((each, index) => ({ day, usage: [each], passed: index === 0 ? passed : undefined })),
  );
  const agentOf = ({ usage: [first] }: Item) => ({ agent: first?.agent ?? "", model: first?.model });
  return {
    days: grouped(items, ({ day }) => day)
      .reverse()
      .map((group) => ({ day: group[0]?.day ?? "", ...sumOf(group) })),
    models: grouped(byAgent, (item) => JSON.stringify(agentOf(item))).flatMap((group) =>
      group[0] ? { ...agentOf(group[0]), ...sumOf(group) } : [],
    ),
    total: sumOf(items),
    unread,
  };
}
