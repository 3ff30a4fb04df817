import { LEAST_SHARE_USD, type Spending, tightestBudget } from "../agents/session/budget.ts";
import type { RunOutcome } from "../attempt/stages/outcome.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import type { Molecule } from "../core/model/molecule.ts";
import type { Marks } from "../core/model/records.ts";
import { type Ending, pauseEnd } from "../core/policy/attempts.ts";
import { totalOf } from "../core/policy/usage.ts";
import type { RunOptions } from "../core/settings/run-options.ts";
import { advice, command, type Hint } from "../core/text/hint.ts";
import { once } from "../core/text/values.ts";
import { excerpt } from "../core/text/wording.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import type { Worker } from "./workers/worker.ts";

/** A judgement that keeps a step from starting in this run. */
export const parked = ({ detail, hint }: Omit<Judgement, "verdict">): Judgement => ({
  verdict: "parked",
  detail,
  hint,
});

const runAfter = (first: Hint | undefined, mol: string): Hint =>
  first?.andThen(command("run", mol)) ?? command("run", mol);

/** What earlier attempts have shown cannot go on for now: a step, an agent's login or quota, or a rate limit. */
export class Parking {
  /** Keyed by agent, because a failed login or a spent quota affects every convoy. */
  readonly #agents = new Map<string, { detail: string; first?: Hint }>();
  #lacksMeans = false;
  #limits = (): NonNullable<Marks["attempts"]>[] => [];

  constructor(
    private readonly options: RunOptions,
    private readonly spending: () => Spending,
  ) {}

  /** Rate limits are read from the store, so that they outlast a run and `retry` can lift them. */
  noteLimits(molecules: Molecule[]): void {
    this.#limits = once(() =>
      molecules
        .flatMap(({ root, snapshot }) => [root, ...snapshot.steps])
        .flatMap(({ marks: { attempts } }) => (attempts?.limit ? attempts : [])),
    );
  }

  limitedUntil(agent: string): number {
    const own = this.#limits().filter(({ limit }) => limit?.agent === agent);
    return Math.max(0, ...own.map((attempts) => pauseEnd(attempts, Date.now())));
  }

  /** Whether another issue would be parked too: the run's budget is spent, or an agent, a reviewer or `setup` cannot work. */
  get holdsUpAll(): boolean {
    const { budgetUsd = Number.POSITIVE_INFINITY } = this.options;
    return this.#agents.size > 0 || this.#lacksMeans || budgetUsd - this.spending().byRun < LEAST_SHARE_USD;
  }

  ofAgent(agent: string, mol: string): Judgement | undefined {
    const known = this.#agents.get(agent);
    return known && parked({ detail: known.detail, hint: runAfter(known.first, mol) });
  }

  noteEnding(
    convoy: ConvoyRun,
    { supervision: { task, allowance } }: Worker,
    { usage, reviews = [], verification }: RunOutcome,
    ending: Ending,
  ): void {
    const park = (why: Judgement) => convoy.parked.set(task.step?.id ?? convoy.id, why);
    // A reviewer's failure parks only this step, since it says nothing about the worker's agent.
    const isUnreviewed = verification?.is === "unreviewed";
    if (
      ending.is === "parked" &&
      (["merge", "setup"].includes(ending.cause) || (isUnreviewed && ending.cause !== "budget"))
    ) {
      this.#lacksMeans ||= ending.cause !== "merge";
      park({ verdict: "parked", detail: ending.reason, hint: runAfter(ending.hint, convoy.id) });
      return;
    }
    const { agent } = task.assignment ?? task.reviewers?.[0] ?? {};
    if (!agent) return;
    if (allowance && usage.unpriced && usage.inputTokens) {
      const detail = `${agent.name} reported no cost, so a budget cannot be kept`;
      this.#agents.set(agent.name, { detail, first: advice`Put its price in the config, as [prices.${agent.name}]` });
    }
    if (ending.is !== "parked") return;
    const spent =
      ending.cause === "budget" &&
      tightestBudget(
        { ...task, molecule: convoy.molecule, step: convoy.molecule.index.get(task.step?.id ?? "") },
        this.options,
        this.spending(),
        totalOf([usage, ...reviews]).costUsd,
      );
    if (spent) park(spent);
    else {
      const first = ending.cause === "login" && agent.adapter.signIn ? advice`${agent.adapter.signIn}` : undefined;
      this.#agents.set(agent.name, { detail: excerpt(ending.reason.replace(/\s+/g, " "), 400), first });
    }
  }

  /** Called when new work arrives, because the cause of the parking may be gone by then. */
  forget(): void {
    this.#agents.clear();
  }
}
