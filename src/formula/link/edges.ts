import { dependencyOrder } from "../../core/model/graph.ts";
import { lookUp } from "../expand/assemble.ts";
import type { Compilation } from "../read/compilation.ts";
import type { Draft, Ref } from "../read/draft.ts";
import type { Place } from "../syntax/problems.ts";
import { type Entry, isStep, type Outline } from "./outline.ts";

/** A point in a convoy's progress. An edge to a milestone that is not a step passes through to the steps before it. */
interface Milestone {
  entry: Entry;
  /** The key of the step that closes at this milestone. */
  step?: string;
  after: Milestone[];
  /** Milestones that come earlier by the rules of groups, without a stored edge. */
  follows: Milestone[];
  steps?: string[];
}

/** An entry's three milestones: its needs are closed, its gate is open too, and it is closed itself. */
type Milestones = Record<"needsMet" | "mayStart" | "closed", Milestone>;

export interface Edges {
  /** The keys of the steps that an entry needs. `gateNeeds` gives those that its gate needs. */
  needs(entry: Entry): string[];
  gateNeeds(entry: Entry): string[];
  waitsFor(entry: Entry): { spawner: string; any: boolean } | undefined;
  comesAfter(entry: Entry, other: Entry): boolean;
}

/** Works out every edge, bridging loops, expansions and removed steps alike. Reports unknown needs and cycles. */
export function linkSteps({ entries, byName }: Outline, compilation: Compilation): Edges {
  const { report, budget } = compilation;
  const milestones = new Map<Entry, Milestones>();
  const of = (entry: Entry): Milestones => {
    const known = milestones.get(entry);
    if (known) return known;
    const milestone = (after: Milestone[], step?: string): Milestone => ({ entry, step, after, follows: [] });
    const needsMet = milestone([]);
    const mayStart = entry.gate ? milestone([needsMet, milestone([needsMet], entry.gate.key)]) : needsMet;
    const made = { needsMet, mayStart, closed: milestone([], isStep(entry) ? entry.key : undefined) };
    milestones.set(entry, made);
    return made;
  };

  const waits = new Map<Entry, NonNullable<Draft["waitsFor"]>>();
  const spawners = new Map<Entry, Entry>();
  const neededBySibling = new Set<Entry>();
  const places = new Map<string, Place>();
  for (const entry of entries) {
    const { draft, outer, group } = entry;
    const { needsMet } = of(entry);
    const resolve = (ref: Ref): Entry | undefined => {
      const target = lookUp(byName, ref, report);
      if (target) places.set(`${entry.key}\0${target.key}`, ref.place);
      if (!target || !(isInside(entry, target) || isInside(target, entry))) return target;
      report.warn(ref.place, `"${entry.key}" and "${target.key}" lie one inside the other, so this edge is dropped.`);
      return undefined;
    };
    let needed = draft.needs.flatMap((ref) => resolve(ref) ?? []);
    // A loop, an expansion or a removed step cannot wait for children, so the steps that replace it inherit the wait.
    const isFirstMember = outer?.draft.members !== undefined && needed.every((need) => need.outer !== outer);
    const standsInFor = [...(isFirstMember ? [outer] : []), ...needed.filter((need) => need.removed)];
    const waitsFor = [draft.waitsFor, ...standsInFor.map((other) => waits.get(other) ?? other.draft.waitsFor)].find(
      Boolean,
    );
    if (waitsFor) waits.set(entry, waitsFor);
    const spawner = waitsFor && resolve(waitsFor.spawner);
    if (spawner && isStep(spawner) && isStep(entry)) {
      spawners.set(entry, spawner);
      const anyWillDo = waitsFor?.any && spawner.inner.length > 0;
      if (anyWillDo) needed = needed.filter((need) => need !== spawner);
      else for (const child of spawner.inner) needsMet.follows.push(of(child).closed);
    } else if (spawner && (!isStep(spawner) || entry.removed)) needed.push(spawner);

    for (const need of needed) needsMet.after.push(of(need).closed);
    const siblings = needed.filter((need) => need.outer === outer);
    for (const sibling of siblings) neededBySibling.add(sibling);
    if (outer?.draft.members && siblings.length === 0) needsMet.after.push(of(outer).mayStart);
    // A step waits for its group implicitly. A removed step must pass that wait on to the steps after it.
    if (group) (entry.removed ? needsMet.after : needsMet.follows).push(of(group).mayStart);
  }
  for (const entry of entries) {
    const { mayStart, closed } = of(entry);
    const last = entry.inner.filter((part) => !neededBySibling.has(part)).map((part) => of(part).closed);
    if (isStep(entry)) closed.follows = [mayStart, ...entry.inner.map((part) => of(part).closed)];
    else closed.after = entry.draft.members && last.length > 0 ? last : [mayStart, ...last];
  }

  const before = (milestone: Milestone): Milestone[] => [...milestone.after, ...milestone.follows];
  const { order, cycles } = dependencyOrder(
    entries.map((entry) => of(entry).closed),
    before,
  );
  for (const cycle of cycles) {
    const path = cycle.map(({ entry }) => entry).filter((entry, index, all) => entry !== all[index - 1]);
    const [first, second = first] = path;
    if (!first) continue;
    const keys = [...path, ...(path.length === 1 ? path : [])].map(({ key }) => key);
    const shown = keys.length > 30 ? [...keys.slice(0, 25), "…", first.key] : keys;
    report.error(
      places.get(`${first.key}\0${second?.key}`) ?? first.draft.place,
      `These steps form a cycle, each needing the next: ${shown.join(" → ")}.`,
      "Remove one of those needs.",
    );
  }
  const stepsIn = ({ step, steps = [] }: Milestone): string[] => (step === undefined ? steps : [step]);
  for (const milestone of order.filter(({ step }) => step === undefined)) {
    for (const earlier of milestone.after) budget.spend("links", stepsIn(earlier).length, milestone.entry.draft.place);
    milestone.steps = [...new Set(milestone.after.flatMap(stepsIn))];
  }

  return {
    needs: (entry) => stepsIn(of(entry).mayStart),
    gateNeeds: (entry) => stepsIn(of(entry).needsMet),
    waitsFor: (entry) => {
      const spawner = spawners.get(entry);
      return spawner && { spawner: spawner.key, any: waits.get(entry)?.any === true };
    },
    comesAfter: (entry, other) => {
      const seen = new Set([of(entry).needsMet]);
      for (const milestone of seen) {
        if (milestone === of(other).closed) return true;
        budget.spend("searches", 1, entry.draft.place);
        for (const earlier of before(milestone)) seen.add(earlier);
      }
      return false;
    },
  };
}

function isInside(entry: Entry, other: Entry): boolean {
  for (let outer = entry.outer; outer; outer = outer.outer) if (outer === other) return true;
  return false;
}
