import type { Task } from "../attempt/worker/agent-selector.ts";
import { convoyStatus } from "../core/answers/convoy-status.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { isClosed } from "../core/model/bead.ts";
import { reachable } from "../core/model/graph.ts";
import { type Molecule, prerequisites } from "../core/model/molecule.ts";
import type { Step } from "../core/model/step.ts";
import { describeRival, type Occupant, occupantsOf, rivalsIn, useOf, whenSwitched } from "../core/policy/checkout.ts";
import { runOn } from "../core/policy/supervision.ts";
import { isOfOneConvoy } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { someOf } from "../core/text/wording.ts";
import { gitFactsIn } from "../git/facts.ts";
import type { Context } from "../transactions/context.ts";
import { look } from "../transactions/look.ts";
import { occupantsElsewhere } from "../transactions/under-way.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import { parked } from "./parking.ts";
import { leftovers, othersEdits } from "./records/checkout-turns.ts";
import { type Worker, writes } from "./workers/worker.ts";

/** Why a ready step does not start now. */
export type Refusal =
  { holdup: Judgement } | { queued: true; wakeAt?: number } | { queued?: undefined; wakeAt: number };

/** No event tells a run that another has a free place, or that files were committed. */
const OTHER_RUNS_POLL_MS = 500;
const EDITS_POLL_MS = 3000;

export const inAMoment = (): Refusal => ({ queued: true, wakeAt: Date.now() + OTHER_RUNS_POLL_MS });

/** Decides whether a step with no worktree may have the checkout: who is in it, and what they left there. */
export class SharedCheckout {
  constructor(
    private readonly context: Context,
    private readonly run: string,
    private readonly convoys: Map<string, ConvoyRun>,
  ) {}

  async refusal(task: Task, workers: Worker[]): Promise<Refusal | undefined> {
    const { molecule, step } = task;
    const { context } = this;
    const switched = whenSwitched(molecule, gitFactsIn(context.workspace, context.env).checkout());
    if (switched) return { holdup: parked(switched) };
    const isCommand = ({ molecule: of, step: each }: Task): boolean =>
      each !== undefined && useOf(of, each, true) === "command";
    if (!writes(task) && !isCommand(task)) return undefined;
    if (workers.some((other) => other.record.writesIn ?? (writes(task) && isCommand(other.task))))
      return { queued: true };
    const rival = step && (await this.#rivalOf(molecule, step));
    if (!rival) return isCommand(task) ? this.refusalForEdits(task) : undefined;
    // A worker or a command ends by itself. Any other claim may stand for good.
    if (rival.step.claim?.record?.exec) return inAMoment();
    const { detail } = describeRival(molecule, rival);
    return { holdup: { verdict: "waiting", detail, hint: command("run", molecule.id, "--follow") } };
  }

  /** What the run has read of its own convoys can show a rival, but may be too old to rule one out. */
  async #rivalOf(molecule: Molecule, step: Step): Promise<Occupant | undefined> {
    const { context } = this;
    const among = (others: Occupant[]): Occupant | undefined => rivalsIn(molecule, context.caller, others)(step);
    const held = [...this.convoys.values()].filter(({ id, state }) => id !== molecule.id && state.is === "held");
    return (
      among(held.flatMap((convoy) => occupantsOf(convoy.molecule, context.caller.checkout))) ??
      among(await occupantsElsewhere(context, molecule, undefined, [step]))
    );
  }

  async refusalForEdits(task: Task): Promise<Refusal | undefined> {
    return (await this.#forOtherConvoy(task.molecule.id)) ?? this.#forOtherStep(task);
  }

  async #forOtherConvoy(mol: string): Promise<Refusal | undefined> {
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
    const hint = advice`Finish ${left.mol}, or commit its edits, then: ${command("run", mol)}`;
    return { holdup: { verdict: "waiting", detail, hint } };
  }

  /** What an unfinished step left would be checked, committed or shipped as the next one's work. */
  async #forOtherStep({ molecule, step }: Task): Promise<Refusal | undefined> {
    if (!step) return undefined;
    const waitsFor = (leaver: Step): boolean => reachable([leaver], (each) => prerequisites(molecule, each)).has(step);
    const all = await leftovers(this.context, molecule, (leaver) => leaver.id === step.id || !waitsFor(leaver));
    // Of several steps that left something, each may go on with its own.
    const [left] = all;
    if (!left || all.some((each) => each.step.id === step.id)) return undefined;
    const detail = `${step.key} waits, since ${left.step.key} is unfinished and has left in the checkout: ${someOf(left.edits, 3)}`;
    if (left.step.state === "failed")
      this.context.warn(`${detail}. Retry or skip it, or commit or put back what it left.`);
    const isGated = left.step.state === "blocked" && molecule.index.any("gate");
    const hint = isGated
      ? command("gates", molecule.id)
      : advice`Finish ${left.step.key}, or commit its edits, then: ${command("run", molecule.id)}`;
    return { holdup: { verdict: isGated ? "gated" : "waiting", detail, hint } };
  }
}
