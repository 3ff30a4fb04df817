import { type Await, toSnapshot } from "../model/bead.ts";
import { buildMolecule } from "../model/build.ts";
import { dependencyOrder } from "../model/graph.ts";
import { type Molecule, prerequisites } from "../model/molecule.ts";
import { beadsFor, type Plan, type PlannedStep } from "../model/plan.ts";
import { isFinished, roundOfJudge, type Step, type StepKind } from "../model/step.ts";
import type { ReviewKind } from "../policy/review.ts";
import { type Rights, rightsIn } from "../settings/settings.ts";
import { isoTime } from "../text/duration.ts";
import { brief } from "./views.ts";

export interface PreviewStep
  extends Pick<PlannedStep, "key" | "description" | "priority" | "labels" | "parent" | "needs" | "waitsFor">,
    Rights {
  title: string;
  kind: StepKind;
  /** Steps of one stage can be worked on side by side. A group is in the stage of its last step. */
  stage: number;
  run?: string;
  await?: Await;
  rework?: string;
  /** The key of the step for each of whose items this one is copied. */
  forEach?: string;
  /** For the judge of an `until`: the most rounds. */
  rounds?: number;
  checks?: string[];
  review?: ReviewKind;
  files?: string[];
  readonly?: boolean;
  /** The step's own setting, as the formula wrote it. */
  agent?: string;
  model?: string;
}

/** What a pour would make. */
export interface Preview extends Pick<Plan, "formula" | "title" | "description" | "vars" | "settings"> {
  dryRun: true;
  steps: PreviewStep[];
}

export function unpouredMolecule(plan: Plan): Molecule {
  const [root, ...beads] = beadsFor(plan, "dry-mol-run", isoTime(0));
  if (!root) throw new Error("a plan has a root");
  return buildMolecule(toSnapshot(root, beads), 0);
}

/** Numbers the stages of the unfinished steps, starting at 1. */
export function stagesOf(molecule: Molecule): Map<Step, number> {
  const before = (step: Step): Step[] => prerequisites(molecule, step);
  const stages = new Map<Step, number>();
  for (const step of dependencyOrder(molecule.steps, before).order.filter((each) => !isFinished(each))) {
    const latest = before(step).reduce((stage, need) => Math.max(stage, stages.get(need) ?? 0), 0);
    stages.set(step, step.kind === "group" ? latest : latest + 1);
  }
  return stages;
}

/** The preview builds a molecule in memory, so that it follows the same rules as a real convoy. */
export function previewOf(plan: Plan): Preview {
  // A step that will grow is shown as one of its copies.
  const unfolded = plan.steps.map((step) => ({ ...step, settings: { ...step.settings, for_each: undefined } }));
  const molecule = unpouredMolecule({ ...plan, steps: unfolded });
  const lists = new Map<string | undefined, string | undefined>();
  for (const { key, parent, settings } of plan.steps) lists.set(key, settings.for_each ?? lists.get(parent));
  const stages = stagesOf(molecule);
  const steps = molecule.steps.flatMap((step): PreviewStep[] => {
    const planned = plan.steps[step.position];
    if (!planned) return [];
    const { key, description, priority, labels, parent, needs, waitsFor, settings } = planned;
    const { title, kind, checks, review, files, readonly } = brief(molecule, step);
    return [
      {
        key,
        title,
        kind,
        stage: stages.get(step) ?? 1,
        description,
        priority,
        labels,
        parent,
        needs,
        waitsFor,
        run: settings.run,
        await: planned.await,
        rework: settings.rework,
        forEach: lists.get(key),
        rounds: roundOfJudge(step)?.max,
        ...{ checks, review, files, readonly },
        agent: settings.agent,
        model: settings.model,
        ...rightsIn(settings),
      },
    ];
  });
  const { secrets: _, ...shown } = plan;
  return { dryRun: true, ...shown, steps };
}
