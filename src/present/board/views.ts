import { readyGates } from "../../core/answers/conditions.ts";
import { type ConvoyStatus, convoyStatus } from "../../core/answers/convoy-status.ts";
import { reviewCommands } from "../../core/answers/evidence.ts";
import { type GateView, gateView, summarize } from "../../core/answers/views.ts";
import { landingResult } from "../../core/landing/description.ts";
import { reachable } from "../../core/model/graph.ts";
import { type CurrentMolecule, type Molecule, prerequisites } from "../../core/model/molecule.ts";
import { pullRequestStep } from "../../core/model/readiness.ts";
import { isQuestion, type Step, type StepState } from "../../core/model/step.ts";
import { isReadonly, settingsFor } from "../../core/model/step-settings.ts";
import { pauseEnd } from "../../core/policy/attempts.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { commandToGoOn, leftByRun, runOn } from "../../core/policy/supervision.ts";
import { costOf, totalOf, usageOf } from "../../core/policy/usage.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { isoTime } from "../../core/text/duration.ts";
import { command } from "../../core/text/hint.ts";
import { type ConvoySummary, summaryOf } from "../../operations/convoys/inspect.ts";
import { lastRunOf } from "../../operations/runs/resume.ts";
import type { RunRecord } from "../../run/records/run-record.ts";

// What the dashboard and the terminal view both show of a convoy.

export interface Question extends GateView {
  /** True for a gate made by `ask`, whose note is the answer. */
  wantsAnswer: boolean;
  /** The keys of the steps that a rejection may send the work back to, nearest first. */
  reworkable: string[];
  reworksLeft: number;
  /** The nearest step whose agent could mend the work. */
  mender?: string;
  state: "ready" | "failed";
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

export interface Halt extends Pick<ConvoyStatus, "detail" | "hint"> {
  title: string;
}

export interface UsageLimit {
  agent: string;
  until: string;
}

export interface ConvoyView extends ConvoySummary {
  counts: Partial<Record<StepState, number>>;
  /** Null where nobody has told convoy what the work cost. */
  costUsd: number | null;
  /** Some of the cost is estimated or left out. */
  isCostPartial: boolean;
  branch?: string;
  reviewCommand?: string;
  /** Where its landing has put the work. */
  landed?: string;
  questions: Question[];
  failures: Failure[];
  /** Why nothing moves, apart from gates and failed steps. */
  halt?: Halt;
  isHalted: boolean;
  /** A run of this machine has left the convoy, and its flags are on record. */
  canResume: boolean;
  /** The agents whose usage limit it waits out. */
  limits: UsageLimit[];
}

const MOST_REWORKABLE = 200;

export function convoyView(read: CurrentMolecule, config: Settings, runs: RunRecord[]): ConvoyView {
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
  const halt = isCancelled ? undefined : haltOf(molecule, failures.length > 0);
  return {
    ...summary,
    counts,
    costUsd: costOf({ ...total, unpriced }),
    isCostPartial: total.estimated === true || unpriced > 0,
    branch: branchOf(molecule) ?? undefined,
    reviewCommand: reviewCommands(molecule)?.diff,
    landed: landingResult(molecule),
    questions: readyGates(molecule).map((gate) => questionOf(molecule, gate, config)),
    failures,
    halt,
    isHalted: halt !== undefined,
    canResume:
      !summary.run &&
      !root.closedAt &&
      lastRunOf(runs, molecule.id) !== undefined &&
      (halt !== undefined || failures.some((each) => !each.question)),
    limits: limitsIn(molecule),
  };
}

const HALTS: Partial<Record<ConvoyStatus["reason"], string>> = {
  parked: "Its run was parked",
  stopped: "Its run was stopped",
  abandoned: "Whoever worked on it has died",
};

function haltOf(molecule: CurrentMolecule, hasFailures: boolean): Halt | undefined {
  const { verdict, reason, detail, hint } = convoyStatus(molecule, { isSeen: () => true });
  const ended = molecule.root.marks.run?.ended;
  if (verdict === "complete") return undefined;
  if (ended?.verdict === "died" && leftByRun(molecule))
    return { title: "Run died", detail: ended.detail, hint: commandToGoOn(molecule) };
  if (verdict === "stuck")
    return reason === "failed" && hasFailures ? undefined : { title: HALTS[reason] ?? "It is stuck", detail, hint };
  if (pullRequestStep(molecule) && !runOn(molecule.root))
    return { title: "Nobody follows its pull request", detail, hint: command("run", molecule.id, "--follow") };
  return reason === "ready" ? { title: "Nobody is at work", detail, hint } : undefined;
}

function limitsIn({ root, snapshot, now }: Molecule): UsageLimit[] {
  return [root, ...snapshot.steps].flatMap(({ status, marks: { attempts } }) => {
    const until = pauseEnd(attempts, now);
    return attempts?.limit && status !== "closed" && until > now
      ? { agent: attempts.limit.agent, until: isoTime(until) }
      : [];
  });
}

/** The latest reset of each agent. */
export function limitsAmong(convoys: ConvoyView[]): UsageLimit[] {
  const all = convoys.flatMap(({ limits }) => limits).sort((a, b) => Date.parse(a.until) - Date.parse(b.until));
  return [...new Map(all.map((limit) => [limit.agent, limit])).values()];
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
    .slice(0, MOST_REWORKABLE);
  return {
    ...view,
    wantsAnswer: isQuestion(gate),
    reworkable: [...new Set([...(view.rework ? [view.rework] : []), ...nearest.map(({ key }) => key)])],
    mender: view.rework ?? (nearest.find((step) => step.kind === "agent" && !isReadonly(step)) ?? nearest[0])?.key,
    state: gate.state === "failed" ? "failed" : "ready",
    reworksLeft: Math.max(0, max_rework - (gate.bead.marks.reworks ?? 0)),
    verbatim: verbatimAmong(molecule, view.inputs),
  };
}

export function verbatimAmong({ index }: Molecule, inputs: GateView["inputs"]): string[] {
  return inputs
    .filter(({ id, source }) => source === "failure" || index.get(id)?.kind === "command")
    .map(({ id }) => id);
}
