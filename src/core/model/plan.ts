import { mergeSettings, type Settings } from "../settings/settings.ts";
import { ConvoyError } from "../text/errors.ts";
import { LIMITS, storedBytes, USE_A_FILE } from "../text/limits.ts";
import { unlessEmpty } from "../text/values.ts";
import { type Await, type Bead, type Edge, HUMAN_LABEL, moleculeLabel, newBead, PARENT_EDGE } from "./bead.ts";
import { FORMAT, type Judge, type Pattern } from "./records.ts";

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
  lists?: boolean;
  judge?: Judge;
  /** Goes with `for_each`. */
  each?: Pick<Pattern, "path" | "vars">;
  /** Set by `folded`, where its `list` is still a key. */
  pattern?: Pattern;
  settings: Settings;
}

/** The defaults of a step that no author has written. */
export const blankStep = (): Omit<PlannedStep, "key" | "title"> => ({
  description: "",
  notes: "",
  type: "task",
  priority: 2,
  labels: [],
  metadata: {},
  human: false,
  needs: [],
  settings: {},
});

/** Gives the steps other keys. Those of the steps that they name outside stay. */
export function withKeys(steps: PlannedStep[], keyFor: (key: string) => string): PlannedStep[] {
  const inside = new Set(steps.map(({ key }) => key));
  const name = (key: string): string => (inside.has(key) ? keyFor(key) : key);
  return steps.map(({ key, parent, needs, holds, waitsFor, settings, ...rest }) => ({
    ...rest,
    key: name(key),
    parent: parent && name(parent),
    needs: needs.map(name),
    holds: holds && name(holds),
    waitsFor: waitsFor && { ...waitsFor, spawner: name(waitsFor.spawner) },
    settings: {
      ...settings,
      ...(settings.rework && { rework: name(settings.rework) }),
      ...(settings.for_each && { for_each: name(settings.for_each) }),
    },
  }));
}

/** Moves each step with `for_each`, and all inside it, into the pattern of a group that has no steps yet. */
export function folded(steps: PlannedStep[]): PlannedStep[] {
  const patterns = new Map<string | undefined, Pattern>();
  return steps.flatMap((step) => {
    const around = patterns.get(step.parent);
    if (around) {
      patterns.set(step.key, around);
      around.steps.push(step);
      return [];
    }
    const { for_each, sequential, max_items, ...settings } = step.settings;
    if (for_each === undefined) return step;
    const { key, title, priority, parent, needs, waitsFor, each, ...rest } = step;
    const pattern = { list: for_each, ...each, steps: [{ ...rest, key, title, priority, needs: [], settings }] };
    patterns.set(key, pattern);
    const blank = { description: "", notes: "", type: "epic", labels: [], metadata: {}, human: false };
    const own = mergeSettings({ for_each, sequential, max_items });
    return { ...blank, key, title, priority, parent, needs, waitsFor, pattern, settings: own };
  });
}

/** The root comes first in the result. */
export function beadsFor(plan: Plan, rootId: string, at: string): Bead[] {
  const poured = folded(plan.steps);
  const ids = new Map(poured.map(({ key }, index) => [key, `${rootId}.${index + 1}`]));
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
  const steps = poured.map((step, order) => {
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
      lists: step.lists,
      judge: step.judge,
      pattern: step.pattern && { ...step.pattern, list: idOf(step.pattern.list) },
      assignee: step.assignee,
      holds: step.holds === undefined ? undefined : idOf(step.holds),
      waitsFor,
      settings: unlessEmpty(step.settings),
    },
  });
  checkFits(bead, `The instructions, notes and settings of "${step.key}"${step.pattern ? " and its steps" : ""}`);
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
