import type { RunOutcome } from "../attempt/stages/outcome.ts";
import { reviewCommands } from "../core/answers/evidence.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { landingResult, openPointsOf } from "../core/landing/description.ts";
import { buildMolecule } from "../core/model/build.ts";
import { type CurrentMolecule, keysOf } from "../core/model/molecule.ts";
import type { Usage } from "../core/model/records.ts";
import { isConvoysOwn, isFinished, isWork, type StepState } from "../core/model/step.ts";
import { branchOf, unchangedSteps } from "../core/policy/checks.ts";
import { keepingFlags } from "../core/policy/supervision.ts";
import { costOf, totalOf } from "../core/policy/usage.ts";
import { advice, command, type Hint } from "../core/text/hint.ts";
import { unlessEmpty } from "../core/text/values.ts";
import { someOf } from "../core/text/wording.ts";
import type { RecordedResult } from "./records/run-record.ts";
import type { Worker } from "./workers/worker.ts";

export interface Undone {
  id: string;
  key: string;
  state: StepState;
  why: string;
}

export interface ConvoyResult extends Omit<RecordedResult, keyof Judgement>, Judgement {
  /** The branch that holds the convoy's work, or null without isolation. */
  branch: string | null;
  /** The commands to read and take that work, once there is some. */
  review?: ReturnType<typeof reviewCommands>;
  /** The command that shows the last result, for a complete convoy with no branch to review. */
  show?: Hint;
  undone: Undone[];
  /** What its landing has done. */
  landed?: string;
  /** What its workers left for a person to look at. */
  open?: { key: string; text: string }[];
  /** With worktrees: the keys of the agent steps that could write, and are done with no change. */
  unchanged?: string[];
}

/** A convoy's state in a run. Only `ConvoyRuns` changes it, from what the convoy's root says. */
export type ConvoyRunState =
  /** The run has not taken the convoy yet, and another host may. `after` is the run that had it last. */
  | { is: "queued"; after: string | undefined; waitsForRoom?: boolean; stopReason?: string }
  | { is: "held"; stopReason?: string }
  /** The convoy could not be read, so the run could neither store its workers' outcomes nor give it back. */
  | { is: "unreadable"; judgement: Judgement }
  | { is: "left"; judgement: Judgement };

/** One convoy's part in a run. */
export class ConvoyRun {
  /** A worker is listed from before its claim until its outcome is stored. */
  readonly workers = new Set<Worker>();
  /** The outcomes that are yet to be stored. */
  readonly ended = new Map<Worker, RunOutcome>();
  readonly usage: Usage[] = [];
  /** Steps whose own budget ran out or whose merge is held up, by id. */
  readonly parked = new Map<string, Judgement>();
  /** How many attempts ended in a result or a failure. */
  attempts = 0;
  state: ConvoyRunState = { is: "held" };

  #result: ConvoyResult | undefined;

  constructor(public molecule: CurrentMolecule) {}

  /** Set once the run has released the convoy. */
  get judgement(): Judgement | undefined {
    return "judgement" in this.state ? this.state.judgement : undefined;
  }

  get stopReason(): string | undefined {
    return "judgement" in this.state ? undefined : this.state.stopReason;
  }

  /** For a worker that was prepared and will not be started. */
  dismiss(worker: Worker): void {
    worker.discard();
    this.workers.delete(worker);
  }

  get id(): string {
    return this.molecule.id;
  }

  get recorded(): RecordedResult {
    const total = totalOf(this.usage);
    const { id: mol, root } = this.molecule;
    return {
      mol,
      title: root.title,
      ...this.judgement,
      hint: this.judgement?.hint.toString(),
      attempts: this.attempts,
      costUsd: costOf(total),
      estimated: total.estimated,
    };
  }

  /** Keeps only what the run's summary needs of a complete convoy, since a following run may see thousands. */
  forgetSteps(judgement: Judgement): void {
    const { root, now } = this.molecule;
    this.#result = this.resultAs(judgement);
    const bare = buildMolecule({ root: { ...root }, steps: [], outside: [] }, now);
    this.molecule = { ...bare, pending: [], overdue: false, abandoned: [] };
  }

  resultAs(judgement: Judgement): ConvoyResult {
    if (this.#result && this.molecule.steps.length === 0) return this.#result;
    const { molecule } = this;
    const open = molecule.steps.filter((step) => !isFinished(step) && step.kind !== "group");
    const undone = open.map(({ id, key, kind, state, bead, claim, waitingFor, blockers, title }): Undone => {
      const whys: Partial<Record<StepState, string>> = {
        failed: bead.marks.failure?.reason ?? "Its status was set to blocked in bd.",
        in_progress: `held by ${claim?.holder}`,
        ready: kind === "human" ? `waits for a person: ${title}` : "ready",
        blocked: `waits for ${waitingFor ?? (someOf(keysOf(molecule, [...new Set(blockers)])) || "missing steps")}`,
      };
      return { id, key, state, why: whys[state] ?? state };
    });
    const review = reviewCommands(molecule);
    const last = molecule.steps.findLast((step) => isWork(step) && step.state === "done" && !isConvoysOwn(step));
    const show = judgement.verdict === "complete" && !review && last ? command("show", last.id) : undefined;
    return {
      ...this.recorded,
      ...judgement,
      hint: keepingFlags(molecule, judgement.hint),
      branch: branchOf(molecule),
      review,
      show,
      undone,
      landed: landingResult(molecule),
      open: unlessEmpty(openPointsOf(molecule).map(({ step: { key }, text }) => ({ key, text }))),
      unchanged: unlessEmpty(unchangedSteps(molecule).map(({ key }) => key)),
    };
  }
}

/** The one command that retries every failed convoy, where there are several. */
export function commandToRetryAll(results: ConvoyResult[], tookAllOpen: boolean): Hint | undefined {
  const failed = results.flatMap(({ mol, verdict }) => (verdict === "failed" ? mol : []));
  const run = command("run", ...(tookAllOpen ? ["--open"] : failed));
  return failed.length > 1 ? advice`${command("retry", "--open")} && ${run}` : undefined;
}
