import type { Allowance } from "../../agents/session/budget.ts";
import { finalUsage, sessionUsage } from "../../agents/session/cost.ts";
import type { Speaker } from "../../agents/session/ending.ts";
import type { Session } from "../../agents/session/session.ts";
import { Transcript } from "../../agents/transcript.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Usage } from "../../core/model/records.ts";
import type { Step } from "../../core/model/step.ts";
import type { AttemptPolicy, Ending } from "../../core/policy/attempts.ts";
import { totalOf } from "../../core/policy/usage.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import type { Job } from "../../system/processes/job.ts";
import type { Context } from "../../transactions/context.ts";
import type { Task } from "../worker/agent-selector.ts";
import type { Watch } from "../workspace/command.ts";
import { StepWorkspace } from "../workspace/step-workspace.ts";

/** Who does the work of an attempt. */
export type Doer =
  /** The step's holder, who did it in the loop before reporting. */
  | { is: "holder"; result: string }
  | { is: "command"; job: Job; timeoutMs: number }
  | { is: "agent"; session: Session; run(): Promise<Ending> };

/** What a run adds to an attempt. */
export interface Supervision {
  task: Task;
  options: RunOptions;
  speaker: Speaker;
  /** The folder for the attempt's logs and outcome. */
  folder: string;
  allowance?: Allowance;
}

interface AttemptTerms {
  /** The context's caller is the step's holder. */
  context: Context;
  molecule: Molecule;
  step: Step;
  token: string | undefined;
  policy: AttemptPolicy;
  doer: Doer;
  watch: Watch;
  supervision?: Supervision;
}

/** One attempt at a step that has been claimed. `pipeline.ts` carries it out. */
export interface Attempt extends AttemptTerms {
  place: StepWorkspace;
  /** The current stage, for a run's live rows. */
  activity: "setup" | "work" | "checks" | "review";
  startedAt: number;
  /** What the judges and the reviewers have spent so far. */
  reviews: Usage[];
}

/** An attempt's work in a worktree, on its way to the convoy's branch. */
export interface Candidate {
  attempt: Attempt;
  worktree: Worktree;
  branch: string;
  result: string;
}

export function newAttempt(terms: AttemptTerms): Attempt {
  const place = new StepWorkspace(terms.context, terms.molecule, terms.step, terms.watch);
  return { ...terms, place, activity: "setup", startedAt: performance.now(), reviews: [] };
}

/** What a run's worker has spent. The reviewers' time is left out, since their own entries have it. */
export function workerUsage(
  speaker: Speaker,
  session: Session | undefined,
  startedAt: number,
  reviews: Usage[] = [],
): Usage {
  const ms = Math.max(0, performance.now() - startedAt - totalOf(reviews).ms);
  return (session?.hasExited ? finalUsage : sessionUsage)(speaker, session?.transcript ?? new Transcript(), ms);
}
