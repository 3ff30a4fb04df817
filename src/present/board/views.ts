import { readyGates } from "../../core/answers/conditions.ts";
import { reviewCommands } from "../../core/answers/evidence.ts";
import { type GateView, gateView, summarize } from "../../core/answers/views.ts";
import { reachable } from "../../core/model/graph.ts";
import { type CurrentMolecule, type Molecule, prerequisites } from "../../core/model/molecule.ts";
import type { Step, StepState } from "../../core/model/step.ts";
import { isQuestion } from "../../core/model/step.ts";
import { settingsFor } from "../../core/model/step-settings.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { costOf, totalOf, usageOf } from "../../core/policy/usage.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { type ConvoySummary, summaryOf } from "../../operations/convoys/inspect.ts";

// What the dashboard and the terminal view both show of a convoy.

export interface Question extends GateView {
  /** True for a gate made by `ask`, whose note is the answer. */
  wantsAnswer: boolean;
  /** The keys of the steps that a rejection may send the work back to, nearest first. */
  reworkable: string[];
  reworksLeft: number;
  /** The ids of the inputs that are a command's output, and so not Markdown. */
  verbatim: string[];
}

export interface Failure {
  id: string;
  key: string;
  title: string;
  reason: string;
  /** Present for a rejected gate, which can still send the work back. */
  question?: Question;
}

export interface ConvoyView extends ConvoySummary {
  counts: Partial<Record<StepState, number>>;
  /** Null where nobody has told convoy what the work cost. */
  costUsd: number | null;
  /** Some of the cost is estimated or left out. */
  isCostPartial: boolean;
  branch?: string;
  reviewCommand?: string;
  questions: Question[];
  failures: Failure[];
  /** True if the convoy waits for a person for a reason other than a gate or a failed step. */
  isHalted: boolean;
}

const MOST_REWORKABLE = 200;

export function convoyView(read: CurrentMolecule, config: Settings): ConvoyView {
  // The ages in messages are measured from now, however long ago the convoy was read.
  const molecule = { ...read, now: Math.max(read.now, Date.now()) };
  const { root, steps, index } = molecule;
  const summary = summaryOf(molecule);
  const counts: ConvoyView["counts"] = {};
  for (const { state } of steps) counts[state] = (counts[state] ?? 0) + 1;
  const total = totalOf([root, ...steps.map(({ bead }) => bead)].flatMap(usageOf));
  const isInLoop = ({ kind, state, bead }: Step): boolean => kind === "agent" && state === "done" && !bead.marks.spent;
  const unpriced = (total.unpriced ?? 0) + (root.marks.spent ? 0 : steps.filter(isInLoop).length);
  const isCancelled = summary.reason === "cancelled";
  const failures = isCancelled ? [] : index.all("failed").map((step) => failureOf(molecule, step, config));
  return {
    ...summary,
    counts,
    costUsd: costOf({ ...total, unpriced }),
    isCostPartial: total.estimated === true || unpriced > 0,
    branch: branchOf(molecule) ?? undefined,
    reviewCommand: reviewCommands(molecule)?.diff,
    questions: readyGates(molecule).map((gate) => questionOf(molecule, gate, config)),
    failures,
    isHalted: summary.verdict === "stuck" && !isCancelled && (summary.reason !== "failed" || failures.length === 0),
  };
}

function failureOf(molecule: Molecule, step: Step, config: Settings): Failure {
  const { id, key, title, reason = "" } = summarize(step);
  return { id, key, title, reason, question: step.kind === "human" ? questionOf(molecule, step, config) : undefined };
}

export function questionOf(molecule: Molecule, gate: Step, config: Settings): Question {
  const { max_rework } = settingsFor(molecule, gate, config);
  const view = gateView(molecule, gate);
  const before = [...reachable(prerequisites(molecule, gate), (step) => prerequisites(molecule, step))];
  const nearest = before
    .filter(({ kind }) => kind !== "human" && kind !== "external")
    .sort((a, b) => b.position - a.position)
    .slice(0, MOST_REWORKABLE)
    .map(({ key }) => key);
  return {
    ...view,
    wantsAnswer: isQuestion(gate),
    reworkable: [...new Set([...(view.rework ? [view.rework] : []), ...nearest])],
    reworksLeft: Math.max(0, max_rework - (gate.bead.marks.reworks ?? 0)),
    verbatim: verbatimAmong(molecule, view.inputs),
  };
}

export function verbatimAmong({ index }: Molecule, inputs: GateView["inputs"]): string[] {
  return inputs
    .filter(({ id, source }) => source === "failure" || index.get(id)?.kind === "command")
    .map(({ id }) => id);
}
