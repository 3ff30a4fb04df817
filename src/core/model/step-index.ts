import type { Step } from "./step.ts";

/**
 * `work` and `gate` are ready. A `waiting` step is blocked, but by no step of its own convoy: by a clock, by outside
 * work, or as a group by its children.
 */
const SITUATIONS = ["work", "gate", "held", "failed", "waiting", "blocked", "cancelled", "finished"] as const;
export type Situation = (typeof SITUATIONS)[number];

function situationOf({ state, kind, blockers, waitingFor }: Step): Situation {
  if (state === "blocked") return blockers.length === 0 || waitingFor !== undefined ? "waiting" : "blocked";
  if (state === "ready") return kind === "human" ? "gate" : "work";
  return state === "in_progress" ? "held" : state === "done" || state === "skipped" ? "finished" : state;
}

const codeOf = (step: Step): number => SITUATIONS.indexOf(situationOf(step));

/** Finds steps by id or situation without visiting the rest, which a run of thousands of steps cannot afford. */
export class StepIndex {
  constructor(
    private readonly steps: Step[],
    /** Positions by id. Indexes share it for as long as their steps have the same edges and settings. */
    readonly graph: ReadonlyMap<string, number> = new Map(steps.map(({ id, position }) => [id, position])),
    private readonly codes: Uint8Array = new Uint8Array(steps.length),
  ) {}

  /** A copy of this index over a copy of the step list, in which changed steps are then replaced. */
  copyFor(steps: Step[]): StepIndex {
    return new StepIndex(steps, this.graph, this.codes.slice());
  }

  /** Records a step and its situation. Call this once the step's state is known. */
  put(step: Step): void {
    this.steps[step.position] = step;
    this.codes[step.position] = codeOf(step);
  }

  get(id: string): Step | undefined {
    const position = this.graph.get(id);
    return position === undefined ? undefined : this.steps[position];
  }

  has(id: string): boolean {
    return this.graph.has(id);
  }

  /** The steps in a situation, in formula order or in the order of `positions`. */
  all(situation: Situation, positions?: readonly number[]): Step[] {
    const { steps, codes } = this;
    const code = SITUATIONS.indexOf(situation);
    const found: Step[] = [];
    if (positions) {
      for (const at of positions) if (codes[at] === code) found.push(steps[at] as Step);
      return found;
    }
    for (let at = codes.indexOf(code); at >= 0; at = codes.indexOf(code, at + 1)) found.push(steps[at] as Step);
    return found;
  }

  count(situation: Situation): number {
    const code = SITUATIONS.indexOf(situation);
    let count = 0;
    for (let at = 0; at < this.codes.length; at++) if (this.codes[at] === code) count++;
    return count;
  }

  any(situation: Situation): boolean {
    return this.codes.includes(SITUATIONS.indexOf(situation));
  }

  get hasUnfinished(): boolean {
    return SITUATIONS.some((situation) => situation !== "finished" && this.any(situation));
  }
}
