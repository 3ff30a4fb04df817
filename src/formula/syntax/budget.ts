import { LIMITS } from "../../core/text/limits.ts";
import type { Place, ProblemReport } from "./problems.ts";

const ALLOWANCES = {
  steps: [LIMITS.steps, `more than ${LIMITS.steps.toLocaleString("en-US")} steps`],
  // Drafts include loop rounds and copies that never become steps, so their limit is higher.
  drafts: [LIMITS.steps * 6, `more than ${LIMITS.steps.toLocaleString("en-US")} steps`],
  characters: [24_000_000, "too much text"],
  links: [1_000_000, "too many edges"],
  edges: [LIMITS.edges, `more than ${LIMITS.edges.toLocaleString("en-US")} edges`],
  matches: [1_000_000, "too many steps to match against its patterns"],
  searches: [10_000_000, "too many gates that send work far back"],
  sourceBytes: [LIMITS.formulaBytes, "over 5 MB, with the files that it names"],
  files: [1000, "more than 1,000 files"],
} as const;

/** Bounds a compilation's work, since a short formula can expand enormously. Callers spend before they allocate. */
export class Budget {
  readonly #spent = new Map<keyof typeof ALLOWANCES, number>();

  constructor(private readonly report: ProblemReport) {}

  spend(kind: keyof typeof ALLOWANCES, amount: number, place: Place): void {
    this.require(kind, amount, place);
    this.#spent.set(kind, (this.#spent.get(kind) ?? 0) + amount);
  }

  /** Gives up if `amount` would exceed the limit, without spending it. */
  require(kind: keyof typeof ALLOWANCES, amount: number, place: Place): void {
    const [most, excess] = ALLOWANCES[kind];
    if ((this.#spent.get(kind) ?? 0) + amount > most) {
      this.report.giveUp(place, `This formula comes to ${excess}.`, "Split it into several convoys.");
    }
  }

  requireDepth(depth: number, place: Place): void {
    if (depth > LIMITS.nesting) this.report.giveUp(place, `This is nested over ${LIMITS.nesting} deep.`);
  }
}
