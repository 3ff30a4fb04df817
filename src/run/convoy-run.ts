import { reviewCommands } from "../core/answers/evidence.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { keysOf } from "../core/model/molecule.ts";
import type { Usage } from "../core/model/records.ts";
import { isFinished, isWork, type StepState } from "../core/model/step.ts";
import { branchOf } from "../core/policy/checks.ts";
import { costOf, totalOf } from "../core/policy/usage.ts";
import { someOf } from "../core/text/wording.ts";
import type { CurrentMolecule } from "../core/transitions/pending-writes.ts";
import type { RecordedResult } from "./records/run-record.ts";
import type { Worker } from "./worker.ts";

export interface Undone {
  id: string;
  key: string;
  state: StepState;
  why: string;
}

export interface ConvoyResult extends RecordedResult, Judgement {
  verdict: Judgement["verdict"];
  detail: string;
  hint: string;
  /** The branch that holds its work, where it has one of its own. */
  branch: string | null;
  /** The commands to read and take that work, once there is some. */
  review?: ReturnType<typeof reviewCommands>;
  /** The command that shows its last result, where a complete convoy has no branch to review. */
  show?: string;
  undone: Undone[];
}

/** A convoy in a run's care. */
export class ConvoyRun {
  readonly workers = new Set<Worker>();
  readonly usage: Usage[] = [];
  /** Steps whose own budget ran out or whose merge is held up, by id. */
  readonly parked = new Map<string, Judgement>();
  /** Those that ended in a result or a failure. */
  attempts = 0;
  /** It could not be read, so the run could neither store its workers' outcomes nor give it back. */
  isLost = false;
  /** Set while the run has yet to take it, and another host may. `after` is the run that had it last. */
  inLine: { after?: string; waitsForRoom?: boolean } | undefined;
  /** Why it is being stopped. */
  stopping: string | undefined;
  /** Set when the run lets go of it. */
  judgement: Judgement | undefined;

  constructor(public molecule: CurrentMolecule) {}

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
      attempts: this.attempts,
      costUsd: costOf(total),
      estimated: total.estimated,
    };
  }

  resultAs(judgement: Judgement): ConvoyResult {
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
    const last = molecule.steps.findLast((step) => isWork(step) && step.state === "done" && !step.bead.frozen.final);
    const show = judgement.verdict === "complete" && !review && last ? `convoy show ${last.id}` : undefined;
    return { ...this.recorded, ...judgement, branch: branchOf(molecule), review, show, undone };
  }
}
