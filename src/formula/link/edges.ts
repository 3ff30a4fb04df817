import { dependencyOrder } from "../../core/model/graph.ts";
import { lookUp } from "../expand/assemble.ts";
import type { Compilation } from "../read/compilation.ts";
import type { Draft, Ref } from "../read/draft.ts";
import type { Place } from "../syntax/problems.ts";
import { type Entry, isStep, type Outline } from "./outline.ts";

/** A moment in the convoy. Edges to one that is no step pass through it, to the steps before it. */
interface Moment {
  entry: Entry;
  /** The key of the step whose closing it is. */
  step?: string;
  after: Moment[];
  /** Also comes after these, by the rules of groups and with no edge. */
  follows: Moment[];
  steps?: string[];
}

/** Its needs are closed; its gate is open too; it is closed itself. */
type Moments = Record<"needsMet" | "mayStart" | "closed", Moment>;

export interface Edges {
  /** The keys that a step needs, and those that its gate does. */
  needs(entry: Entry): string[];
  gateNeeds(entry: Entry): string[];
  waitsFor(entry: Entry): { spawner: string; any: boolean } | undefined;
  comesAfter(entry: Entry, other: Entry): boolean;
}

/** Works out every edge, bridging loops, expansions and removed steps alike. Reports unknown needs and cycles. */
export function linkSteps({ entries, byName }: Outline, compilation: Compilation): Edges {
  const { report, budget } = compilation;
  const moments = new Map<Entry, Moments>();
  const of = (entry: Entry): Moments => {
    const known = moments.get(entry);
    if (known) return known;
    const moment = (after: Moment[], step?: string): Moment => ({ entry, step, after, follows: [] });
    const needsMet = moment([]);
    const mayStart = entry.gate ? moment([needsMet, moment([needsMet], entry.gate.key)]) : needsMet;
    const made = { needsMet, mayStart, closed: moment([], isStep(entry) ? entry.key : undefined) };
    moments.set(entry, made);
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
    // What is no step cannot wait for children, so the steps that stand in for it do.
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
    // A step waits with its group by itself. For one that is gone, those after it must.
    if (group) (entry.removed ? needsMet.after : needsMet.follows).push(of(group).mayStart);
  }
  for (const entry of entries) {
    const { mayStart, closed } = of(entry);
    const last = entry.inner.filter((part) => !neededBySibling.has(part)).map((part) => of(part).closed);
    if (isStep(entry)) closed.follows = [mayStart, ...entry.inner.map((part) => of(part).closed)];
    else closed.after = entry.draft.members && last.length > 0 ? last : [mayStart, ...last];
  }

  const before = (moment: Moment): Moment[] => [...moment.after, ...moment.follows];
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
  const stepsIn = ({ step, steps = [] }: Moment): string[] => (step === undefined ? steps : [step]);
  for (const moment of order.filter(({ step }) => step === undefined)) {
    for (const earlier of moment.after) budget.spend("links", stepsIn(earlier).length, moment.entry.draft.place);
    moment.steps = [...new Set(moment.after.flatMap(stepsIn))];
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
      for (const moment of seen) {
        if (moment === of(other).closed) return true;
        budget.spend("searches", 1, entry.draft.place);
        for (const earlier of before(moment)) seen.add(earlier);
      }
      return false;
    },
  };
}

function isInside(entry: Entry, other: Entry): boolean {
  for (let outer = entry.outer; outer; outer = outer.outer) if (outer === other) return true;
  return false;
}
