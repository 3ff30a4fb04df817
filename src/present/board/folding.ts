import type { StepKind, StepState } from "../../core/model/step.ts";

// The page uses this too, so it imports only types.

export interface Foldable {
  key: string;
  kind: StepKind;
  state: StepState;
  parent?: string;
  /** Set on a copy. */
  item?: string;
}

export interface Folding {
  /** The keys of the steps that are not shown. */
  hidden: Set<string>;
  /** For each step whose copies are folded, how they stand. */
  summaries: Map<string, string>;
}

const MOST_UNFOLDED = 5;
const STATES: StepState[] = ["done", "in_progress", "ready", "blocked", "failed", "skipped", "cancelled"];

/** Folds many copies into their group's row. A step that is worked on or needs a person stays in view. */
export function foldCopies(steps: Foldable[]): Folding {
  const byKey = new Map(steps.map((step) => [step.key, step]));
  const copies = new Map<string, StepState[]>();
  for (const { item, parent = "", state } of steps)
    if (item !== undefined) (copies.get(parent) ?? copies.set(parent, []).get(parent))?.push(state);
  const summaries = new Map<string, string>();
  for (const [key, states] of copies) {
    const counts = STATES.flatMap((state) => {
      const { length } = states.filter((each) => each === state);
      return length > 0 ? `${length} ${state === "blocked" ? "waiting" : state.replace("_", " ")}` : [];
    });
    if (states.length > MOST_UNFOLDED) summaries.set(key, `${states.length} copies: ${counts.join(", ")}`);
  }
  const above = ({ parent }: Foldable): Foldable[] => {
    const group = byKey.get(parent ?? "");
    return group ? [group, ...above(group)] : [];
  };
  const isInView = ({ state, kind }: Foldable): boolean =>
    state === "in_progress" || state === "failed" || (state === "ready" && kind === "human");
  const kept = new Set(summaries.size > 0 ? steps.filter(isInView).flatMap((step) => [step, ...above(step)]) : []);
  const isFolded = (step: Foldable): boolean => !kept.has(step) && above(step).some(({ key }) => summaries.has(key));
  return { hidden: new Set(summaries.size > 0 ? steps.filter(isFolded).map(({ key }) => key) : []), summaries };
}
