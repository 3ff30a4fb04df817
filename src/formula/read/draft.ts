import type { StepText } from "../../core/model/plan.ts";
import type { Judge } from "../../core/model/records.ts";
import type { Settings } from "../../core/settings/settings.ts";
import type { Place } from "../syntax/problems.ts";

// A formula as it is written, before variables, conditions and edges are worked out.

export interface Ref {
  name: string;
  place: Place;
}

export interface Draft extends StepText {
  id: string;
  place: Place;
  needs: Ref[];
  waitsFor?: { spawner: Ref; any: boolean };
  condition?: string;
  /** The value that the condition asks about, where a loop or a template has given it. */
  conditionValue?: string;
  gate?: GateTable;
  loop?: Loop;
  expand?: Expansion;
  /** A `check` table: the settings of the step that runs its script, and the most rounds. */
  check?: { settings: Settings; max: number };
  each?: Each;
  /** Set on the step of a loop that its `until` is about. */
  judge?: Judge;
  parent?: Ref;
  children: Draft[];
  settings: Settings;
  /** The keys that were written. */
  stated?: string[];
  /** The drafts that a loop, a round or an expansion became. A draft with members is no step, but edges may name it. */
  members?: Draft[];
  /** True for a child of a fan-out. Its id may recur in other groups, so only its key names it. */
  isCopy?: boolean;
  /** True where one of its members has taken its id. */
  isUnnamed?: boolean;
  /** The inherited step that this one overrides. */
  replaces?: Draft;
}

/** A `drain`, or with `path` an `on_complete`: a formula to run for each item. */
export interface Each {
  formula: Ref;
  path?: string[];
  vars: Record<string, string>;
  sequential: boolean;
  most?: number;
}

export interface GateTable {
  type: string;
  id: string;
  timeout: string;
  question: string;
  place: Place;
}

export interface Loop {
  count?: string;
  range?: string;
  until?: string;
  max?: number;
  variable?: string;
  body: Draft[];
  place: Place;
}

export interface Expansion {
  template: Ref;
  vars: Map<string, string>;
  /** Values from an enclosing loop or template. */
  inherited?: ReadonlyMap<string, string>;
}

export interface Variable {
  description?: string;
  default?: string;
  required?: boolean;
  enum?: string[];
  pattern?: string;
  place: Place;
}

export interface Advice {
  target: Ref;
  before: Draft[];
  after: Draft[];
}

export interface Composition {
  expand: (Expansion & { target: Ref })[];
  map: (Expansion & { target: Ref })[];
  branch: { from: Ref; steps: Ref[]; join: Ref }[];
  gate: { before: Ref; condition: string }[];
  aspects: Ref[];
  advice: Advice[];
}

export interface Formula {
  name: string;
  place: Place;
  description: string;
  extends: Ref[];
  vars: Map<string, Variable>;
  steps: Draft[];
  template: Draft[];
  composition: Composition;
  settings: Settings;
}

export function blankDraft(id: string, place: Place, fields: Partial<Draft> = {}): Draft {
  const blank = { title: "", description: "", notes: "", type: "task", priority: 2, labels: [], metadata: {} };
  return { id, place, ...blank, needs: [], children: [], settings: {}, ...fields };
}

/** Lists drafts depth first, with parents before their contents. */
export function everyDraft(drafts: readonly Draft[], into: Draft[] = []): Draft[] {
  for (const draft of drafts) {
    into.push(draft);
    everyDraft(draft.members ?? draft.children, into);
  }
  return into;
}

/** Keys are normalized, because an accented letter can be typed as one code point or two. */
export function toKey(written: string): string {
  return written.trim().normalize();
}

export function ref(written: string, place: Place): Ref {
  return { name: toKey(written), place };
}

export const isHumanWord = (word: string): boolean => word.normalize("NFKC").trim().toLowerCase() === "human";
export const isHuman = ({ type, labels }: Pick<Draft, "type" | "labels">): boolean =>
  isHumanWord(type) || labels.some(isHumanWord);
