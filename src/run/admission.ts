import { type Allowance, allowanceFor, type Spending, tightestBudget } from "../agents/session/budget.ts";
import { hasBudget } from "../agents/session/enforcement.ts";
import { AgentSelector, type Task } from "../attempt/worker/agent-selector.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { isClosed } from "../core/model/bead.ts";
import { type Molecule, perGraph, stepsInRole } from "../core/model/molecule.ts";
import { isLand, type Step } from "../core/model/step.ts";
import { filesOverlap, isReadonly, settingsFor, startsWithoutAgent } from "../core/model/step-settings.ts";
import { pauseEnd } from "../core/policy/attempts.ts";
import { isIsolated } from "../core/policy/checks.ts";
import { inStartingOrder } from "../core/policy/schedule.ts";
import { totalOf } from "../core/policy/usage.ts";
import { isRunningUnclaimed } from "../core/policy/workers.ts";
import type { RunOptions } from "../core/settings/run-options.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { count, excerpt } from "../core/text/wording.ts";
import { requireNobodyAttached } from "../core/transitions/guards.ts";
import { requireVariables } from "../project/secret-variables.ts";
import { requireTrusted } from "../project/trust.ts";
import { currentFacts } from "../system/processes/liveness.ts";
import type { Context } from "../transactions/context.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import { Parking, parked } from "./parking.ts";
import { activeAttempts, lifeOfRun, withActiveAttempts } from "./records/active-attempts.ts";
import { takeTurn } from "./records/checkout-turns.ts";
import { inAMoment, type Refusal, SharedCheckout } from "./shared-checkout.ts";
import { Worker, writes } from "./workers/worker.ts";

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

/** What no earlier convoy of the run is busy with: the checkout, and merging into a base. */
export interface Turn {
  toWrite: boolean;
  toLand: boolean;
  /** How many more workers the run may have. */
  places: number;
}

const mergesItself = ({ root }: Molecule): boolean => root.frozen.settings?.land === "merge";

const SPENT_BELOW_USD = 1e-6;

const writersOf = perGraph(({ steps }) =>
  steps.flatMap((step) => (step.kind === "agent" && !isReadonly(step) ? step.id : [])),
);

/** Decides which ready steps may start, within every limit, and prepares their workers. */
export class Admission {
  readonly #selector: AgentSelector;
  readonly parking: Parking;
  readonly #checkout: SharedCheckout;
  #prepared = 0;

  constructor(
    private readonly context: Context,
    private readonly options: RunOptions,
    private readonly run: string,
    private readonly convoys: Map<string, ConvoyRun>,
  ) {
    this.#selector = new AgentSelector(context, options);
    this.parking = new Parking(options, () => this.#spending());
    this.#checkout = new SharedCheckout(context, run, convoys);
  }

  newTurn(): Turn {
    return { toWrite: true, toLand: true, places: this.#mostJobs() - this.#workers().length };
  }

  async admit(convoy: ConvoyRun, turn: Turn): Promise<Outlook> {
    const outlook: Outlook = { prepared: [], exhausted: [], holdups: [], queued: false };
    try {
      return await this.#fill(outlook, convoy, turn);
    } catch (error) {
      for (const worker of outlook.prepared) convoy.dismiss(worker);
      throw error;
    }
  }

  async #fill(outlook: Outlook, convoy: ConvoyRun, turn: Turn): Promise<Outlook> {
    const { molecule } = convoy;
    if (!molecule.index.any("work")) return outlook;
    const { jobs, on_failure } = settingsFor(molecule, undefined, this.context.config, this.options.settings);
    if (convoy.stopReason || (on_failure === "stop" && molecule.index.any("failed"))) return outlook;

    const whole = convoy.workers.size === 0 ? [undefined] : [];
    const candidates = this.options.agentPer === "molecule" ? whole : inStartingOrder(molecule);
    for (const [index, step] of candidates.entries()) {
      const room = Math.min(jobs - convoy.workers.size, turn.places);
      if (room <= 0) return { ...outlook, queued: true };
      const answer = await this.#consider(convoy, step, turn, () =>
        this.#sideBySide(convoy, candidates.slice(index, index + room)),
      );
      if (answer instanceof Worker) {
        convoy.workers.add(answer);
        turn.places--;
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

  /** Takes from the turn what a busy convoy needs, so that later convoys wait for it. */
  keepTurn(convoy: ConvoyRun, turn: Turn): void {
    const { molecule } = convoy;
    if (this.#hasWritersLeft(convoy)) turn.toWrite = false;
    const [land] = mergesItself(molecule) ? stepsInRole(molecule, "land") : [];
    if (land?.state === "ready" || land?.state === "in_progress") turn.toLand = false;
  }

  /** Whether a convoy will want the checkout again. */
  #hasWritersLeft({ molecule }: ConvoyRun): boolean {
    if (this.options.agentPer === "molecule") return true;
    return (
      !isIsolated(molecule) &&
      writersOf(molecule).some((id) => !isClosed(molecule.index.get(id)?.bead ?? molecule.root))
    );
  }

  async #consider(
    convoy: ConvoyRun,
    step: Step | undefined,
    turn: Turn,
    together: () => number,
  ): Promise<Worker | Refusal | "exhausted"> {
    const { molecule, id } = convoy;
    let task: Task;
    try {
      requireTrusted(this.context.workspace, molecule, step ? [step] : molecule.steps);
      requireVariables(this.context, molecule);
      // Such a step would ship the work without a person's edits, or in one checkout with them unchecked.
      if (step && (isLand(step) || (step.kind === "command" && !isIsolated(molecule)))) requireNobodyAttached(molecule);
      task = this.#selector.task(molecule, step);
    } catch (error) {
      if (!(error instanceof ConvoyError)) throw error;
      // The final checks or the landing are red, and there is nobody to repair them.
      if (step && startsWithoutAgent(molecule, step) && error.code === "agent_unavailable") return "exhausted";
      return { holdup: { verdict: "parked", detail: error.message, hint: error.hint } };
    }

    const { attempts, failure } = (step?.bead ?? molecule.root).marks;
    if (task.attempt > task.settings.attempts) {
      const detail = `${count(attempts?.used ?? 0, "attempt")} failed. The last: ${excerpt(failure?.reason ?? "", 300)}`;
      const hint = advice`${command("retry", id)} && ${command("run", id, "--agent-per", "molecule")}`;
      return step ? "exhausted" : { holdup: { verdict: "failed", detail, hint } };
    }
    const agent = task.assignment?.agent.name ?? "";
    const ofAgent = this.parking.ofAgent(agent, id);
    if (ofAgent) return { holdup: ofAgent };
    // A result that only awaits its review needs the reviewers, and no worker.
    const agents = task.assignment ? [task.assignment] : (task.reviewers ?? []);
    const budget = agents.length > 0 && tightestBudget(task, this.options, this.#spending());
    const spent = convoy.parked.get(step?.id ?? id) ?? (budget && budget.left < SPENT_BELOW_USD ? budget : undefined);
    if (spent) return { holdup: parked(spent) };

    // A pause for one agent's limit does not hold for another agent.
    const ownPause = attempts?.limit ? 0 : pauseEnd(attempts, Date.now());
    const wakeAt = Math.max(ownPause, ...agents.map((each) => this.parking.limitedUntil(each.agent.name)));
    if (wakeAt > Date.now()) return { wakeAt };
    // A worker that has lost its claim may take a while to end.
    const isLingering = step && [...convoy.workers].some(({ record }) => record.step?.id === step.id);
    const isMerge = step && isLand(step) && mergesItself(molecule);
    if (isLingering || (writes(task) && !turn.toWrite) || (isMerge && !turn.toLand)) return { queued: true };
    if (step && isRunningUnclaimed(step, currentFacts())) return inAMoment();
    const refusal = await this.#checkout.refusal(task, this.#workers());
    if (refusal) return refusal;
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
      return inAMoment();
    }
    if (writes(task)) {
      // Another run's writer may have left edits since they were last looked for.
      const refusal = await this.#checkout.refusalForEdits(task);
      if (refusal) return refusal;
      await takeTurn(this.context, task.molecule.id);
    }
    return this.#prepare(task, allowance);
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
