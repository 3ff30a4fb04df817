import { type Allowance, allowanceFor, type Spending, tightestBudget } from "../agents/session/budget.ts";
import { hasBudget } from "../agents/session/enforcement.ts";
import type { RunOutcome } from "../attempt/outcome.ts";
import { AgentSelector, type Task } from "../attempt/worker/agent-selector.ts";
import { convoyStatus } from "../core/answers/convoy-status.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { isClosed } from "../core/model/bead.ts";
import { perGraph } from "../core/model/molecule.ts";
import type { Marks } from "../core/model/records.ts";
import type { Step } from "../core/model/step.ts";
import { filesOverlap, isReadonly, settingsFor } from "../core/model/step-settings.ts";
import type { Ending } from "../core/policy/attempts.ts";
import { isIsolated } from "../core/policy/checks.ts";
import { inStartingOrder } from "../core/policy/schedule.ts";
import { runOn } from "../core/policy/supervision.ts";
import { totalOf } from "../core/policy/usage.ts";
import type { RunOptions } from "../core/settings/run-options.ts";
import { once } from "../core/settings/schemas.ts";
import { ConvoyError, isOfOneConvoy } from "../core/text/errors.ts";
import { advice, command, type Hint } from "../core/text/hint.ts";
import { count, excerpt, someOf } from "../core/text/wording.ts";
import { requireTrusted } from "../project/trust.ts";
import type { Context } from "../transactions/context.ts";
import { look } from "../transactions/look.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import { activeAttempts, lifeOfRun, withActiveAttempts } from "./records/active-attempts.ts";
import { othersEdits, takeTurn } from "./records/checkout-turns.ts";
import { Worker, writes } from "./worker.ts";

/** What a run can do about a convoy's ready steps right now. */
export interface Outlook {
  prepared: Worker[];
  /** Steps that have no attempt left. */
  exhausted: Step[];
  /** Why some ready steps cannot start in this run, unless something changes. */
  holdups: Judgement[];
  /** Some ready steps are only waiting for their turn. */
  queued: boolean;
  /** When to look again, on the wall clock. */
  wakeAt?: number;
}

type Refusal = { holdup: Judgement } | { queued: true; wakeAt?: number } | { queued?: undefined; wakeAt: number };

/** No event tells a run that another has a free place, or that files were committed. */
const OTHER_RUNS_POLL_MS = 500;
const EDITS_POLL_MS = 3000;
const SPENT_BELOW_USD = 1e-6;

const runAfter = (first: Hint | undefined, mol: string): Hint =>
  first?.andThen(command("run", mol)) ?? command("run", mol);

const writersOf = perGraph(({ steps }) =>
  steps.flatMap((step) => (step.kind === "agent" && !isReadonly(step) ? step.id : [])),
);

/** Decides which ready steps may start, within every limit, and prepares their workers. */
export class Admission {
  readonly #selector: AgentSelector;
  /** Keyed by agent, because a failed login or a spent quota affects every convoy. */
  readonly #parked = new Map<string, { detail: string; first?: Hint }>();
  #limits = (): NonNullable<Marks["attempts"]>[] => [];
  #prepared = 0;

  constructor(
    private readonly context: Context,
    private readonly options: RunOptions,
    private readonly run: string,
    private readonly convoys: Map<string, ConvoyRun>,
  ) {
    this.#selector = new AgentSelector(context, options);
  }

  /** Rate limits are read from the store, so that they outlast a run and `retry` can lift them. */
  noteLimits(molecules: ConvoyRun["molecule"][]): void {
    this.#limits = once(() =>
      molecules
        .flatMap(({ root, snapshot }) => [root, ...snapshot.steps])
        .flatMap(({ marks: { attempts } }) => (attempts?.limit ? attempts : [])),
    );
  }

  #limitedUntil(agent: string): number {
    const ends = this.#limits().map(
      ({ limit, notBefore = "" }) => (limit?.agent === agent && Date.parse(notBefore)) || 0,
    );
    return Math.max(0, ...ends);
  }

  noteEnding(
    convoy: ConvoyRun,
    { supervision: { task, allowance }, session }: Worker,
    { usage, reviews = [], verification }: RunOutcome,
    ending: Ending,
  ): void {
    const park = (why: Judgement) => convoy.parked.set(task.step?.id ?? convoy.id, why);
    // A reviewer's failure parks only this step, since it says nothing about the worker's agent.
    const isUnreviewed = verification?.is === "unreviewed";
    if (ending.is === "parked" && (ending.cause === "merge" || (isUnreviewed && ending.cause !== "budget"))) {
      park({ verdict: "parked", detail: ending.reason, hint: runAfter(ending.hint, convoy.id) });
      return;
    }
    const { agent } = task.assignment ?? task.reviewers?.[0] ?? {};
    if (!agent) return;
    if (allowance && usage.unpriced && usage.inputTokens) {
      const detail = `${agent.name} reported no cost, so a budget cannot be kept`;
      this.#parked.set(agent.name, { detail, first: advice`Put its price in the config, as [prices.${agent.name}]` });
    }
    if (allowance && usage.unpriced && !usage.inputTokens && session?.transcript.hasWorked) {
      const detail = `An attempt at ${task.step?.key ?? convoy.id} ended without telling its cost, which the budget therefore leaves out`;
      this.context.warn(`${detail}.`);
      if (ending.is === "failed") park({ verdict: "parked", detail, hint: command("run", convoy.id) });
    }
    if (ending.is !== "parked") return;
    const spent =
      ending.cause === "budget" &&
      tightestBudget(
        { ...task, molecule: convoy.molecule, step: convoy.molecule.index.get(task.step?.id ?? "") },
        this.options,
        this.#spending(),
        totalOf([usage, ...reviews]).costUsd,
      );
    if (spent) park(spent);
    else {
      const first = ending.cause === "login" && agent.adapter.signIn ? advice`${agent.adapter.signIn}` : undefined;
      this.#parked.set(agent.name, { detail: excerpt(ending.reason.replace(/\s+/g, " "), 400), first });
    }
  }

  /** Called when new work arrives, because the cause of the parking may be gone by then. */
  forgetParking(): void {
    this.#parked.clear();
  }

  /** `mayWrite` is false while an earlier convoy has the checkout. */
  async admit(convoy: ConvoyRun, mayWrite: boolean): Promise<Outlook> {
    const outlook: Outlook = { prepared: [], exhausted: [], holdups: [], queued: false };
    try {
      return await this.#fill(outlook, convoy, mayWrite);
    } catch (error) {
      for (const worker of outlook.prepared) convoy.dismiss(worker);
      throw error;
    }
  }

  async #fill(outlook: Outlook, convoy: ConvoyRun, mayWrite: boolean): Promise<Outlook> {
    const { molecule } = convoy;
    const { jobs, on_failure } = settingsFor(molecule, undefined, this.context.config, this.options.settings);
    if (convoy.stopReason || (on_failure === "stop" && molecule.index.any("failed"))) return outlook;

    const whole = molecule.index.any("work") && convoy.workers.size === 0 ? [undefined] : [];
    const candidates = this.options.agentPer === "molecule" ? whole : inStartingOrder(molecule);
    for (const [index, step] of candidates.entries()) {
      const room = Math.min(jobs - convoy.workers.size, this.#mostJobs() - this.#workers().length);
      if (room <= 0) return { ...outlook, queued: true };
      const answer = await this.#consider(convoy, step, mayWrite, () =>
        this.#sideBySide(convoy, candidates.slice(index, index + room)),
      );
      if (answer instanceof Worker) {
        convoy.workers.add(answer);
        outlook.prepared.push(answer);
      } else if (answer === "exhausted") outlook.exhausted.push(...(step ? [step] : []));
      else if ("holdup" in answer) outlook.holdups.push(answer.holdup);
      else {
        outlook.queued ||= answer.queued === true;
        if (answer.wakeAt) outlook.wakeAt = Math.min(answer.wakeAt, outlook.wakeAt ?? answer.wakeAt);
      }
    }
    return outlook;
  }

  /** Whether a convoy will want the checkout again. */
  hasWritersLeft({ molecule }: ConvoyRun): boolean {
    if (this.options.agentPer === "molecule") return true;
    return (
      !isIsolated(molecule) &&
      writersOf(molecule).some((id) => !isClosed(molecule.index.get(id)?.bead ?? molecule.root))
    );
  }

  async #consider(
    convoy: ConvoyRun,
    step: Step | undefined,
    mayWrite: boolean,
    together: () => number,
  ): Promise<Worker | Refusal | "exhausted"> {
    const { molecule, id } = convoy;
    let task: Task;
    try {
      requireTrusted(this.context.workspace, molecule, step ? [step] : molecule.steps);
      task = this.#selector.task(molecule, step);
    } catch (error) {
      if (!(error instanceof ConvoyError)) throw error;
      // The final checks are red, and there is nobody to repair them.
      if (step?.bead.frozen.final && error.code === "agent_unavailable") return "exhausted";
      return { holdup: { verdict: "parked", detail: error.message, hint: error.hint } };
    }

    const { attempts, failure } = (step?.bead ?? molecule.root).marks;
    if (task.attempt > task.settings.attempts) {
      const detail = `${count(attempts?.used ?? 0, "attempt")} failed. The last: ${excerpt(failure?.reason ?? "", 300)}`;
      const hint = advice`${command("retry", id)} && ${command("run", id, "--agent-per", "molecule")}`;
      return step ? "exhausted" : { holdup: { verdict: "failed", detail, hint } };
    }
    const agent = task.assignment?.agent.name ?? "";
    const parked = this.#parked.get(agent);
    if (parked) return { holdup: { verdict: "parked", detail: parked.detail, hint: runAfter(parked.first, id) } };
    // A result that only awaits its review needs the reviewers, and no worker.
    const agents = task.assignment ? [task.assignment] : (task.reviewers ?? []);
    const budget = agents.length > 0 && tightestBudget(task, this.options, this.#spending());
    const spent = convoy.parked.get(step?.id ?? id) ?? (budget && budget.left < SPENT_BELOW_USD ? budget : undefined);
    if (spent) return { holdup: { verdict: "parked", detail: spent.detail, hint: spent.hint } };

    // A pause for one agent's limit does not hold for another agent.
    const ownPause = attempts?.limit ? 0 : Date.parse(attempts?.notBefore ?? "") || 0;
    const wakeAt = Math.max(ownPause, ...agents.map((each) => this.#limitedUntil(each.agent.name)));
    if (wakeAt > Date.now()) return { wakeAt };
    if (writes(task) && (!mayWrite || this.#workers().some(({ record }) => record.writesIn))) return { queued: true };

    if (
      step &&
      isIsolated(molecule) &&
      [...convoy.workers].some(({ task: { step: other } }) => other && filesOverlap(step, other))
    )
      return { queued: true };

    const isCapped = agents.length > 0 && hasBudget(task.settings, this.options);
    const allowance = isCapped ? allowanceFor(task, this.options, this.#spending(), together()) : undefined;
    if (isCapped && !allowance) return { queued: true };
    const isShared = writes(task) || this.context.config.max_concurrent !== undefined;
    return isShared
      ? withActiveAttempts(this.context, () => this.#takePlace(task, allowance))
      : this.#prepare(task, allowance);
  }

  /** Applies the limits that all runs of the workspace share, and prepares the worker if they allow it. */
  async #takePlace(task: Task, allowance: Allowance | undefined): Promise<Worker | Refusal> {
    const { workspace, config } = this.context;
    // A run that cannot be seen from here is ignored, or it could hold its place for ever.
    const others = activeAttempts(workspace, this.run).filter((record) => lifeOfRun(record) !== "unknown");
    const isFull = others.length + this.#workers().length >= (config.max_concurrent ?? Number.POSITIVE_INFINITY);
    if (isFull || (writes(task) && others.some(({ writesIn }) => writesIn === workspace.checkout))) {
      return { queued: true, wakeAt: Date.now() + OTHER_RUNS_POLL_MS };
    }
    if (writes(task)) {
      const refusal = await this.#refusalForEdits(task.molecule.id);
      if (refusal) return refusal;
      await takeTurn(this.context, task.molecule.id);
    }
    return this.#prepare(task, allowance);
  }

  async #refusalForEdits(mol: string): Promise<Refusal | undefined> {
    const left = await othersEdits(this.context, mol);
    if (!left) return undefined;
    const other = await look(this.context, { mol: left.mol }).then(
      ({ molecule }) => molecule,
      (error: unknown) => (isOfOneConvoy(error) ? undefined : Promise.reject(error)),
    );
    if (!other || isClosed(other.root)) return undefined;
    const run = runOn(other.root);
    if (run && run.id !== this.run && convoyStatus(other).verdict === "unsettled")
      return { queued: true, wakeAt: Date.now() + EDITS_POLL_MS };
    const detail = `${left.mol} is unfinished, and has uncommitted edits in the checkout: ${someOf(left.edits, 3)}`;
    return {
      holdup: {
        verdict: "waiting",
        detail,
        hint: advice`Finish ${left.mol}, or commit its edits, then: ${command("run", mol)}`,
      },
    };
  }

  #prepare(task: Task, allowance: Allowance | undefined): Promise<Worker> {
    return Worker.prepare(this.context, this.options, { run: this.run, number: ++this.#prepared }, task, allowance);
  }

  /** How many of these steps' agents can work at once: all that only read or have a worktree, and one that writes. */
  #sideBySide({ molecule }: ConvoyRun, steps: (Step | undefined)[]): number {
    const agents = steps.filter((step) => step?.kind !== "command");
    const readers = agents.filter((step) => step && (isIsolated(molecule) || isReadonly(step))).length;
    return Math.max(1, readers + Math.min(1, agents.length - readers));
  }

  #workers(): Worker[] {
    return [...this.convoys.values()].flatMap(({ workers, ended, state }) =>
      [...workers].filter((worker) => state.is !== "unreadable" || !ended.has(worker)),
    );
  }

  #mostJobs(): number {
    const held = [...this.convoys.values()].filter(({ judgement }) => !judgement);
    return Math.max(
      ...held.map(({ molecule }) => settingsFor(molecule, undefined, this.context.config, this.options.settings).jobs),
    );
  }

  #spending(): Spending {
    return {
      byRun: totalOf([...this.convoys.values()].flatMap(({ usage }) => usage)).costUsd ?? 0,
      promised: this.#workers().flatMap(({ record: { mol }, supervision: { allowance } }) =>
        allowance ? { mol, usd: allowance.usd } : [],
      ),
    };
  }
}
