import { ancestorsOf } from "../issues/issue.ts";
import { type Bead, type Comment, isFiled, workId } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { type Input, inputsOf } from "../model/inputs.ts";
import { keysOf, type Molecule, stepsNamed } from "../model/molecule.ts";
import { readySince } from "../model/readiness.ts";
import type { Marks, PermissionRequest } from "../model/records.ts";
import {
  holderIn,
  hostOfClaim,
  isAside,
  isFinished,
  isHeldBy,
  isQuestion,
  requestOn,
  roundOfJudge,
  type Step,
  type StepKind,
  type StepState,
} from "../model/step.ts";
import { filesOf, isReadonly, lineageOf } from "../model/step-settings.ts";
import { checksOf } from "../policy/checks.ts";
import { gateCommands, gateToken } from "../policy/gate-token.ts";
import { type ReviewKind, reviewOf } from "../policy/review.ts";
import { isoTime } from "../text/duration.ts";
import { fenced } from "../text/markdown.ts";
import { unlessEmpty } from "../text/values.ts";
import { type Evidence, evidenceFor } from "./evidence.ts";

// How a step appears in JSON. Keys may be added, and never removed or renamed.

export interface StepSummary {
  id: string;
  key: string;
  title: string;
  kind: StepKind;
  state: StepState;
  /** The formula's advice on who should do it. */
  assignee?: string;
  holder?: string;
  mine?: boolean;
  since?: string;
  /** The step's inputs were reopened after it was claimed. */
  outdated?: boolean;
  /** The last holder, if that holder did not give the step back. */
  left?: Marks["left"];
  /** Why the step failed. */
  reason?: string;
}

export interface StepBrief extends StepSummary {
  description: string;
  notes?: string;
  design?: string;
  acceptance?: string;
  /** What people have said on the issue. */
  comments?: Comment[];
  run?: string;
  checks?: string[];
  review?: ReviewKind;
  files?: string[];
  readonly?: boolean;
  /** For a gate made from a step's `gate` table: the key of that step. */
  holds?: string;
  /** The text of the enclosing groups, outermost first. A group is never offered, so its steps carry its text. */
  groups?: Group[];
}

export type Group = { key: string } & Pick<Bead, "title" | "description" | "design" | "acceptance"> & {
    notes?: string;
  };

export interface StepNode extends StepSummary {
  parent?: string;
  needs: string[];
  blockedBy: string[];
  waitingFor?: string;
  result?: string;
  /** What its agent left for a person to look at. */
  open?: string[];
  /** For a step with `for_each`: the key of its list. */
  forEach?: string;
  /** For a copy: its item. */
  item?: string;
  /** For the judge of an `until`. */
  round?: number;
  rounds?: number;
  /** The host on which the claim was made. */
  host?: string;
}

export interface GateView {
  mol: string;
  id: string;
  key: string;
  title: string;
  description: string;
  holds?: string;
  /** The gate was made by `ask`, and needs an answer in words. */
  question?: true;
  /** What a worker asks to do. */
  request?: PermissionRequest;
  inputs: Input[];
  /** The checks and changes that the gate approves. */
  work?: Evidence;
  since: string;
  ageSeconds: number;
  /** The step that a rejection sends the work back to. */
  rework?: string;
  /** An answer that carries this token is refused if the work has changed since. */
  token: string;
  commands: ReturnType<typeof gateCommands>;
}

export function summarize(step: Step, caller?: Caller): StepSummary {
  const { id, key, title, kind, state, claim, bead } = step;
  const summary: StepSummary = { id, key, title, kind, state };
  if (claim) {
    const outdated = claim.outdated || undefined;
    return {
      ...summary,
      holder: claim.holder,
      mine: isHeldBy(step, caller),
      since: claim.since,
      outdated,
      left: bead.marks.left,
    };
  }
  if (state === "failed") {
    return { ...summary, reason: bead.marks.failure?.reason ?? "Its status was set to blocked in bd." };
  }
  if (state !== "ready" && state !== "blocked") return summary;
  // bd's reopen leaves the old claim in the assignee field.
  const advised = holderIn(bead.assignee) === bead.assignee ? bead.assignee : "";
  return { ...summary, assignee: bead.frozen.assignee ?? (advised || undefined), left: bead.marks.left };
}

/** An issue is also part of its parents, and the steps of its formula are part of it. */
function groupsOf({ root, outside }: Molecule, step: Step): Group[] {
  const issues = !isFiled(root) ? [] : [...ancestorsOf(root, outside), ...(step.id === workId(root.id) ? [] : [root])];
  const groups = lineageOf(step).filter(
    (group) => group !== step && (isFiled(root) || group.description.trim() !== ""),
  );
  return [...issues.map((bead) => ({ key: bead.id, bead })), ...groups].map(({ key, bead }) => {
    const { title, description, design, acceptance, notes } = bead;
    return { key, title, description, design, acceptance, notes: (bead === root && notes) || undefined };
  });
}

/** `comments` are those of the step's issue. */
export function brief(molecule: Molecule, step: Step, caller?: Caller, comments: Comment[] = []): StepBrief {
  return {
    ...summarize(step, caller),
    description: step.description,
    notes: step.bead.notes || undefined,
    design: step.bead.design,
    acceptance: step.bead.acceptance,
    comments: unlessEmpty(comments),
    run: step.bead.frozen.settings?.run,
    checks: unlessEmpty(checksOf(molecule, step).map(({ name }) => name)),
    review: reviewOf(molecule, step),
    files: unlessEmpty(filesOf(step)),
    readonly: isReadonly(step) || undefined,
    holds: step.holds?.key,
    groups: unlessEmpty(groupsOf(molecule, step)),
  };
}

export function node(molecule: Molecule, step: Step, caller?: Caller): StepNode {
  const isAnswered = (id: string): boolean =>
    stepsNamed(molecule, [id]).some((need) => isAside(need) && isFinished(need));
  const isOpen = !isFinished(step) && step.state !== "cancelled";
  return {
    ...summarize(step, caller),
    parent: step.parent?.key,
    needs: keysOf(
      molecule,
      [...new Set(step.needs)].filter((id) => !step.parent?.needs.includes(id) && !isAnswered(id)),
    ).sort(),
    blockedBy: isOpen ? keysOf(molecule, [...new Set(step.blockers)]).sort() : [],
    host: step.claim && hostOfClaim(step.bead),
    waitingFor: step.waitingFor,
    result: isFinished(step) ? step.bead.closeReason : undefined,
    open: step.bead.marks.open,
    forEach: step.bead.frozen.settings?.for_each,
    item: step.bead.frozen.copy?.item,
    round: roundOfJudge(step)?.round,
    rounds: roundOfJudge(step)?.max,
  };
}

export function gateView(molecule: Molecule, gate: Step): GateView {
  const { id, key, title, description } = gate;
  const request = requestOn(gate);
  const quoted = gate.bead.frozen.remark ?? request;
  const since = Math.min(readySince(molecule, gate), molecule.now);
  return {
    mol: molecule.id,
    id,
    key,
    title,
    description: quoted ? `${description}\n\n${fenced(quoted.text)}` : description,
    holds: gate.holds?.key,
    question: isQuestion(gate) || undefined,
    request,
    inputs: inputsOf(molecule, gate),
    work: request ? undefined : evidenceFor(molecule, gate),
    since: isoTime(since),
    ageSeconds: Math.floor((molecule.now - since) / 1000),
    rework: gate.bead.frozen.settings?.rework,
    token: gateToken(molecule, gate),
    commands: gateCommands(molecule, gate),
  };
}
