import { unlessEmpty } from "../settings/schemas.ts";
import type { Settings } from "../settings/settings.ts";
import { ConvoyError } from "../text/errors.ts";
import { LIMITS, storedBytes, USE_A_FILE } from "../text/limits.ts";
import { type Await, type Bead, type Edge, HUMAN_LABEL, moleculeLabel, newBead, PARENT_EDGE } from "./bead.ts";
import { FORMAT } from "./records.ts";

/** A compiled formula, ready to pour. Steps name each other by key. */
export interface Plan {
  formula: string;
  title: string;
  description: string;
  vars: Record<string, string>;
  /** The real values of the variables that `vars` has masked, by their names in the environment. */
  secrets?: Record<string, string>;
  settings: Settings;
  steps: PlannedStep[];
}

/** A step's own fields, apart from its place in the graph. */
export interface StepText {
  title: string;
  description: string;
  notes: string;
  type: string;
  priority: number;
  labels: string[];
  assignee?: string;
  metadata: Record<string, unknown>;
}

export interface PlannedStep extends StepText {
  key: string;
  human: boolean;
  parent?: string;
  needs: string[];
  waitsFor?: { spawner: string; any: boolean };
  await?: Await;
  holds?: string;
  final?: boolean;
  settings: Settings;
}

/** The root comes first in the result. */
export function beadsFor(plan: Plan, rootId: string, at: string): Bead[] {
  const ids = new Map(plan.steps.map(({ key }, index) => [key, `${rootId}.${index + 1}`]));
  const idOf = (key: string): string => {
    const id = ids.get(key);
    if (id === undefined) throw new Error(`the plan names the unknown step ${key}`);
    return id;
  };
  const root = newBead(rootId, plan.title, at, {
    type: "molecule",
    description: plan.description,
    labels: [moleculeLabel(rootId)],
    frozen: {
      v: FORMAT,
      formula: plan.formula,
      vars: plan.vars,
      secrets: plan.secrets && Object.keys(plan.secrets),
      settings: unlessEmpty(plan.settings),
      steps: ids.size,
    },
  });
  const steps = plan.steps.map((step, order) => {
    const bead = stepBead(step, idOf(step.key), rootId, at, idOf);
    return { ...bead, frozen: { ...bead.frozen, order } };
  });
  checkFits(root, "The convoy's description and variables");
  return [root, ...steps];
}

/** Throws if an issue of the plan would be too large to store. No store is needed. */
export function checkPlanFits(plan: Plan): void {
  beadsFor(plan, "a-typical-prefix-mol-00000", "");
}

export function stepBead(
  step: PlannedStep,
  id: string,
  rootId: string,
  at: string,
  idOf: (key: string) => string,
): Bead {
  const waitsFor = step.waitsFor && {
    spawner: idOf(step.waitsFor.spawner),
    any: step.waitsFor.any,
    alsoBlocks: step.needs.includes(step.waitsFor.spawner),
  };
  // bd allows one edge between two issues.
  const edges: Edge[] = [
    { to: step.parent === undefined ? rootId : idOf(step.parent), type: PARENT_EDGE },
    ...step.needs
      .map(idOf)
      .filter((to) => to !== waitsFor?.spawner)
      .map((to) => ({ to, type: "blocks" })),
    ...(waitsFor
      ? [{ to: waitsFor.spawner, type: "waits-for", any: waitsFor.any, alsoBlocks: waitsFor.alsoBlocks }]
      : []),
  ];
  const awaited = step.await ?? (step.human ? { type: "human", id: "", timeoutMs: 0 } : undefined);
  const bead = newBead(id, step.title, at, {
    description: step.description,
    notes: step.notes,
    type: awaited ? "gate" : step.type,
    priority: step.priority,
    labels: [...new Set([moleculeLabel(rootId), ...step.labels, ...(step.human ? [HUMAN_LABEL] : [])])],
    edges,
    await: awaited,
    metadata: step.metadata,
    frozen: {
      v: FORMAT,
      key: step.key,
      human: step.human || undefined,
      final: step.final,
      assignee: step.assignee,
      holds: step.holds === undefined ? undefined : idOf(step.holds),
      waitsFor,
      settings: unlessEmpty(step.settings),
    },
  });
  checkFits(bead, `The instructions, notes and settings of "${step.key}"`);
  return bead;
}

/** An issue that starts too large could be stored, and then never claimed or reopened. */
export function checkFits(bead: Bead, what: string): void {
  const { title, description, notes, labels, metadata, frozen } = bead;
  const bytes = storedBytes([title, description, notes, labels, metadata, frozen, bead.await]);
  if (bytes <= LIMITS.freshStepBytes) return;
  const [size, limit] = [bytes, LIMITS.freshStepBytes].map((amount) => amount.toLocaleString("en-US"));
  throw new ConvoyError("too_large", `${what} take ${size} bytes together, and the limit is ${limit}.`, USE_A_FILE);
}
