import { hasPlaceholder } from "../../core/growth/placeholders.ts";
import type { Await } from "../../core/model/bead.ts";
import { canEvaluate } from "../../core/model/step.ts";
import { fannedOut } from "../expand/fan-out.ts";
import { readAwait } from "../expand/gate.ts";
import type { Compilation } from "../read/compilation.ts";
import { type Draft, isHuman } from "../read/draft.ts";
import { type Place, suggestionFor, within } from "../syntax/problems.ts";
import { holds } from "../values/condition.ts";
import type { Variables } from "../values/variables.ts";

/** A draft in its place in the tree, with its key and whether it stays. */
export interface Entry {
  draft: Draft;
  key: string;
  /** The group, loop, round or expansion that directly contains this entry. */
  outer?: Entry;
  /** The nearest enclosing entry that is a real step. */
  group?: Entry;
  inner: Entry[];
  labels: string[];
  human: boolean;
  removed: boolean;
  /** True in and under a step with `for_each`. */
  isCopied: boolean;
  /** Absent where the step has none, or was left out with it. */
  gate?: { key: string; awaited: Await; human: boolean };
}

export interface Outline {
  /** Parents come before their contents. */
  entries: Entry[];
  /** Entries under both their id and their key. */
  byName: Map<string, Entry>;
}

export const isStep = (entry: Entry): boolean => !entry.removed && !entry.draft.members;

/** The step itself, or the first of a loop or an expansion. */
export function firstStepOf(entry: Entry): Entry | undefined {
  const first = entry.draft.members ? entry.inner.find((part) => !part.removed) : entry;
  return first?.draft.members ? firstStepOf(first) : first;
}

const LONGEST_KEY = 1000;

export function outline(drafts: Draft[], variables: Variables, compilation: Compilation): Outline {
  const { report, budget } = compilation;
  const entries: Entry[] = [];
  const byName = new Map<string, Entry>();
  const keys = new Map<string, Draft>();
  const reserve = (key: string, draft: Draft): void => {
    const first = keys.get(key);
    if (first && first !== draft) {
      const elsewhere = first.place.document === draft.place.document ? "" : ` (${first.place.document.file})`;
      report.error(
        within(draft.place, "id"),
        `The key "${key}" is used twice${elsewhere}.`,
        "Give each step an id that no other has, in any group.",
      );
    }
    keys.set(key, draft);
  };

  const add = (written: Draft, outer: Entry | undefined, depth: number): void => {
    const draft = written.isCopy ? written : fannedOut(written, variables, compilation);
    const { id, place } = draft;
    budget.requireDepth(depth, place);
    const group = outer?.draft.members ? outer.group : outer;
    const keyFor = (name: string): string => (group ? `${group.key}.${name}` : name);
    if (keyFor(id).length > LONGEST_KEY) report.giveUp(place, `This step's key is over ${LONGEST_KEY} characters.`);
    if (/^-|\p{Cc}|\{\{/u.test(id)) {
      report.error(
        within(place, "id"),
        `${JSON.stringify(id)} cannot be an id.`,
        "An id holds no variable or control character, and does not begin with a dash.",
      );
    }

    const isCopied = outer?.isCopied === true || draft.settings.for_each !== undefined;
    const { condition, labels: tags, gate } = draft;
    const isOfItem = isCopied && hasPlaceholder(JSON.stringify([condition, tags, gate?.type, gate?.id, gate?.timeout]));
    if (isOfItem)
      report.giveUp(
        place,
        `The condition, labels and gate of "${id}" are decided at the pour, when no item is known.`,
        "Make two lists instead.",
      );
    const removed = outer?.removed === true || !holds(draft, variables, report);
    const labels = removed
      ? []
      : draft.labels.map((label) => variables.fill(label, within(place, "labels")).trim()).filter(Boolean);
    const entry: Entry = {
      draft,
      key: keyFor(id),
      outer,
      group,
      inner: [],
      labels,
      human: isHuman({ type: draft.type, labels }),
      removed,
      isCopied,
    };
    if (!removed) checkGrowth(draft, compilation);
    if (draft.gate && !removed) {
      const awaited = readAwait(draft.gate, variables, report);
      entry.gate = { key: keyFor(`gate-${id}`), awaited, human: !canEvaluate(awaited) };
      reserve(entry.gate.key, draft);
    }
    for (const name of draft.isUnnamed ? [] : draft.isCopy ? [entry.key] : [id, entry.key]) {
      reserve(name, draft);
      byName.set(name, entry);
    }
    entries.push(entry);
    outer?.inner.push(entry);
    for (const part of draft.members ?? draft.children) add(part, entry, draft.members ? depth : depth + 1);
  };
  for (const draft of drafts) add(draft, undefined, 1);
  return { entries, byName };
}

function checkGrowth({ id, place, members, settings, check, each }: Draft, { report }: Compilation): void {
  const { for_each, until, sequential, max_items } = settings;
  if (members && (for_each ?? until ?? check ?? each))
    report.error(
      place,
      `"${id}" becomes other steps, so it cannot be copied, repeated or checked itself.`,
      "Put it in a group that is.",
    );
  if (for_each === undefined && (sequential ?? max_items) !== undefined)
    report.error(within(place, "convoy"), `sequential and max_items go with for_each, which "${id}" lacks.`);
}

export interface Adjustments {
  /** Keys or labels. */
  skip: string[];
  human: string[];
}

/** Applies --human and --skip, then drops each group that is left with no steps. */
export function adjust(
  { entries, byName }: Outline,
  { skip, human }: Adjustments,
  top: Place,
  { report }: Compilation,
): void {
  const unknown = (flag: string, name: string, more: string[]): void => {
    const message = `${flag} ${name} names no step${more.length > 0 ? " or label" : ""} of this formula.`;
    report.error(top, message, suggestionFor(name, [...byName.keys(), ...more]));
  };
  for (const name of human) {
    const entry = byName.get(name.normalize());
    if (entry?.draft.members) {
      report.error(
        entry.draft.place,
        `--human ${name} names several steps.`,
        `Name one, such as ${firstStepOf(entry)?.key}.`,
      );
    } else if (entry) entry.human = true;
    else unknown("--human", name, []);
  }

  const remove = (entry: Entry, name: string): void => {
    if (!entry.removed && (entry.human || entry.gate?.human)) {
      report.error(
        entry.draft.place,
        `--skip ${name} would remove "${entry.human ? entry.key : entry.gate?.key}", which a person must answer.`,
        "Nothing skips a gate.",
      );
    }
    if (!entry.removed && entry.draft.settings.skippable === false)
      report.error(
        entry.draft.place,
        `--skip ${name} would remove "${entry.key}", which this formula cannot do without.`,
      );
    entry.removed = true;
    entry.gate = undefined;
    for (const part of entry.inner) remove(part, name);
  };
  for (const name of skip.map((each) => each.normalize())) {
    const named = entries.filter(
      (entry) => entry === byName.get(name) || entry.labels.includes(name) || entry.draft.labels.includes(name),
    );
    const gated = entries.find(({ gate }) => gate?.key === name);
    for (const entry of named) remove(entry, name);
    if (gated?.gate?.human) {
      report.error(
        gated.draft.place,
        `--skip ${name} would remove a gate that a person must answer.`,
        "Nothing skips a gate.",
      );
    } else if (gated) gated.gate = undefined;
    else if (named.length === 0) {
      const labels = entries.flatMap((entry) => entry.labels);
      unknown("--skip", name, labels);
    }
  }

  for (const entry of entries.toReversed()) {
    const isContainer = entry.inner.length > 0 || entry.draft.members !== undefined;
    // An emptied group keeps its own gate, since later steps may rely on that answer.
    if (isContainer && entry.inner.every((part) => part.removed && !part.gate)) entry.removed = true;
  }
}
