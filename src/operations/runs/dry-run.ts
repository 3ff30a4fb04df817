import { AgentSelector } from "../../attempt/worker/agent-selector.ts";
import { stagesOf } from "../../core/answers/preview.ts";
import { withSampleCopies } from "../../core/growth/copies.ts";
import { isFinished, isWork, roundOfJudge, type Step, type StepKind } from "../../core/model/step.ts";
import { ownSettings } from "../../core/model/step-settings.ts";
import { type ReviewKind, reviewOf } from "../../core/policy/review.ts";
import { runOn } from "../../core/policy/supervision.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { ConvoyError, type ErrorCode } from "../../core/text/errors.ts";
import type { Hint } from "../../core/text/hint.ts";
import { requireTrusted, requireTrustedConfig } from "../../project/trust.ts";
import type { Context } from "../../transactions/context.ts";
import { type BacklogPreview, previewBacklog } from "../backlog/preview.ts";
import { sampleIssue } from "../backlog/targets.ts";
import { findTargets, isPassedOver, landingOf, type RunRequest, type RunTarget } from "./preflight.ts";
import { warnBeforeRun } from "./warnings.ts";

export interface PlannedAttempt {
  key: string;
  title: string;
  kind: StepKind;
  state: Step["state"];
  stage: number;
  run?: string;
  /** For a step that stands for copies that are yet to be made: the key of their list. */
  forEach?: string;
  rounds?: number;
  agent?: string;
  model?: string;
  access?: string;
  attempts?: number;
  review?: ReviewKind;
  reviewers?: { agent: string; model?: string }[];
  /** Under `--smart`. */
  judge?: { agent: string; model?: string };
}

export interface RunPlan extends Partial<BacklogPreview> {
  dryRun: true;
  molecules: {
    /** Null for a convoy that has yet to be poured. */
    mol: string | null;
    title: string;
    occupiedBy?: string;
    land?: Settings["land"];
    /** The steps that are not finished. */
    steps: PlannedAttempt[];
  }[];
  /** With `--ready`: what is done with each issue. */
  each?: RunPlan["molecules"][number];
  /** What would stop the run. Sign-in is not checked, since that would start the agent. */
  problems: { code: ErrorCode; message: string; hint: Hint }[];
}

export async function dryRun(context: Context, request: RunRequest): Promise<RunPlan> {
  const selector = new AgentSelector(context, request.options);
  const problems = new Map<string, RunPlan["problems"][number]>();
  const noting = <T>(check: () => T, target?: RunTarget): T | undefined => {
    try {
      return check();
    } catch (error) {
      if (target && isPassedOver(context, target, error)) return undefined;
      if (!(error instanceof ConvoyError)) throw error;
      const { code, message, hint } = error;
      if (!problems.has(String(hint))) problems.set(String(hint), { code, message, hint });
      return undefined;
    }
  };

  const describe = (target: RunTarget): RunPlan["molecules"][number] => {
    const { plan, adoption } = target;
    const molecule = withSampleCopies(target.molecule);
    const open = molecule.steps.filter((step) => !isFinished(step) && step.kind !== "group");
    if (!plan && !adoption) noting(() => requireTrusted(context.workspace, molecule, open), target);
    noting(() => selector.tasksIn(molecule), target);
    warnBeforeRun(context, target);
    const listOf = (step: Step): string | undefined =>
      target.molecule.index.has(step.id) ? undefined : ownSettings(step).for_each;
    const stages = stagesOf(molecule);
    const steps = open.map((step): PlannedAttempt => {
      const { key, title, kind, state, bead } = step;
      const task = isWork(step)
        ? noting(() => selector.task(molecule, request.options.agentPer === "step" ? step : undefined), target)
        : undefined;
      const { agent, model, access } = task?.assignment ?? {};
      return {
        key,
        title,
        kind,
        state,
        stage: stages.get(step) ?? 1,
        run: bead.frozen.settings?.run,
        forEach: listOf(step),
        rounds: roundOfJudge(step)?.max,
        agent: agent?.name,
        model,
        access,
        attempts: task?.settings.attempts,
        review: reviewOf(molecule, step),
        judge: task?.judge && { agent: task.judge.agent.name, model: task.judge.model },
        reviewers: task?.reviewers?.map((each) => ({ agent: each.agent.name, model: each.model })),
      };
    });
    return {
      mol: plan ? null : molecule.id,
      title: molecule.root.title,
      land: landingOf(target, request),
      occupiedBy: runOn(molecule.root)?.id,
      steps: steps.sort((a, b) => a.stage - b.stage),
    };
  };

  noting(() => requireTrustedConfig(context.workspace, context.projectConfig));
  const molecules = (await findTargets(context, request)).targets.map(describe);
  const { backlog } = request.options;
  const each = backlog && describe(sampleIssue(context, backlog));
  const issues = backlog && { ...(await previewBacklog(context, backlog)), each };
  return { dryRun: true, molecules, ...issues, problems: [...problems.values()] };
}
