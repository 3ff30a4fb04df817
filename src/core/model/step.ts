import { type Await, type Bead, HUMAN_LABEL, isClosed } from "./bead.ts";
import type { Caller } from "./caller.ts";
import type { Marks, PermissionRequest } from "./records.ts";

export type StepKind = "agent" | "human" | "command" | "external" | "group";
export type StepState = "blocked" | "ready" | "in_progress" | "failed" | "done" | "skipped" | "cancelled";

export interface Step {
  id: string;
  key: string;
  title: string;
  description: string;
  kind: StepKind;
  state: StepState;
  /** The step's place in formula order. */
  position: number;
  bead: Bead;
  parent?: Step;
  children: Step[];
  /** The ids of the step's needs, open or closed, including those of its groups. */
  needs: string[];
  /** The needs that block the step now. */
  blockers: string[];
  /** What the step waits for, where that is not one of the convoy's own steps. */
  waitingFor?: string;
  /** When a timer, timeout or deferral will change the step's state. */
  wakesAt?: number;
  claim?: Claim;
  /** For a gate made from a step's `gate` table: that step. */
  holds?: Step;
}

export interface Claim {
  holder: string;
  /** Absent from a claim made with bd. */
  token?: string;
  since: string;
  outdated: boolean;
  record?: Marks["claim"];
}

export const TOKEN_LENGTH = 10;
const ACTOR = new RegExp(`^(.+)#([0-9a-z]{${TOKEN_LENGTH}})$`, "s");

/** bd lets one actor name claim twice, so every claim has a name of its own. */
export function actorFor(holder: string, token: string): string {
  return `${holder}#${token}`;
}

export function holderIn(assignee: string): string {
  return ACTOR.exec(assignee)?.[1] ?? assignee;
}

export function claimOn(bead: Bead): Claim | undefined {
  if (bead.status !== "in_progress" && bead.status !== "hooked") return undefined;
  const token = ACTOR.exec(bead.assignee)?.[2];
  const record = token !== undefined && bead.marks.claim?.token === token ? bead.marks.claim : undefined;
  return {
    holder: holderIn(bead.assignee) || "(unnamed)",
    token,
    since: record?.at ?? bead.updatedAt,
    outdated: bead.marks.outdated === bead.assignee,
    record,
  };
}

/** Two programs that share a default name are still two holders. */
export function isHeldBy({ claim }: Step, caller: Caller | undefined): boolean {
  if (!claim || claim.holder !== caller?.holder) return false;
  const { programs, oustedPrograms } = claim.record ?? {};
  return caller.programs?.isUnder(programs) !== false && caller.programs?.isUnder(oustedPrograms) !== true;
}

/** The host of the latest claim, if that is on record. */
export function hostOfClaim({ assignee, marks: { claim } }: Bead): string | undefined {
  if (!claim || (assignee !== "" && !assignee.endsWith(claim.token))) return undefined;
  return (claim.process ?? claim.exec)?.host ?? claim.host;
}

/** Holders who were put out of a step, and may not know it. Oldest first. */
export function oustedFrom({ marks: { ousted = [], left } }: Bead): string[] {
  return left && left.why !== "died" && !ousted.includes(left.holder) ? [...ousted, left.holder] : ousted;
}

export function kindOf(bead: Bead, hasChildren: boolean): StepKind {
  if (bead.frozen.pattern) return "group";
  if (bead.frozen.human || bead.type === "human" || bead.labels.includes(HUMAN_LABEL)) return "human";
  if (bead.await) return canEvaluate(bead.await) ? "external" : "human";
  if (bead.type === "gate") return "human";
  if (bead.frozen.settings?.run !== undefined) return "command";
  // A step that gained children while someone worked on it still owes its own result.
  const wasWorkedOn = bead.marks.claim !== undefined || bead.marks.failure !== undefined || claimOn(bead);
  return hasChildren && !wasWorkedOn ? "group" : "agent";
}

/** Whether convoy can tell by itself that a gate is met. Any other is put to a person. */
export function canEvaluate({ type, id, timeoutMs }: Await): boolean {
  if (type === "timer") return timeoutMs > 0;
  if (type === "gh:run" || type === "gh:pr") return id !== "";
  // `rig:id` names an issue of another workspace.
  return type === "bead" && id !== "" && !id.includes(":");
}

export function isWork(step: Step): boolean {
  return step.kind === "agent" || step.kind === "command";
}

export const isQuestion = ({ bead }: Step): boolean => bead.frozen.added?.question === true;

export const requestOn = ({ bead }: Step): PermissionRequest | undefined => bead.frozen.added?.request;

/** A request or a message: something said beside the work, and no part of the plan. */
export const isAside = ({ bead: { frozen } }: Step): boolean =>
  (frozen.added?.request ?? frozen.added?.told) !== undefined;

/** Only convoy's own record of a yes allows a request. A close in bd may be a worker's. */
export const isAllowed = ({ bead }: Step): boolean => endingOf(bead)?.how === "approved";

/** A gate that says yes or no to work, unlike one that `ask` made, or one about a request, a remark or a list. */
export const isApproval = (step: Step): boolean =>
  step.kind === "human" && !isQuestion(step) && !isAside(step) && !isOfLanding(step) && !step.bead.frozen.counts;

/** A formula's own step that waits for a workflow or a pull request. */
export const isGithubGate = (step: Step): boolean =>
  step.kind === "external" && step.bead.await?.type.startsWith("gh:") === true && !isOfLanding(step);

/** Whether a step is part of a copy for an item of an earlier list. */
export function isReplaced({ bead, parent }: Step): boolean {
  const { number = Number.POSITIVE_INFINITY } = bead.frozen.copy ?? {};
  return parent !== undefined && (number < (parent.bead.marks.grown?.first ?? 1) || isReplaced(parent));
}

/** Whether convoy reads the step's result itself, so that it must have the form that was asked for. */
export const hasForm = ({ bead: { frozen } }: Step): boolean => frozen.lists === true || frozen.judge !== undefined;

/** A judge that `until` or `check` has added, and that so has no work of its own. */
export const isAddedJudge = ({ bead: { frozen } }: Pick<Step, "bead">): boolean =>
  frozen.judge?.by !== "output" && frozen.judge?.isAdded === true;

/** The round that a judge is at, and how many there can be. */
export function roundOfJudge({ bead: { frozen, marks } }: Step): { round: number; max: number } | undefined {
  return frozen.judge && { round: (marks.reworks ?? 0) + 1, max: (frozen.settings?.max_rework ?? 0) + 1 };
}

/** The step that lands the convoy's branch. */
export const isLand = ({ bead }: Step): boolean => bead.frozen.role === "land";
export const isOfLanding = ({ bead }: Step): boolean => bead.frozen.role !== undefined;

/** The final checks and the landing are tried with no agent first, and get one only for a repair. */
export const isConvoysOwn = (step: Step): boolean => step.bead.frozen.final === true || isLand(step);

export function isFinished(step: Step): boolean {
  return step.state === "done" || step.state === "skipped";
}

/** How a closed step ended, where the record belongs to this close. */
export function endingOf(bead: Bead): Marks["ended"] {
  const { ended } = bead.marks;
  return ended && isClosed(bead) && bead.closeReason.startsWith(ended.opening) ? ended : undefined;
}

export function cancelText(reason: string): string {
  return `Cancelled: ${reason}`;
}

/** bd takes any close for a success. A cancelled convoy, or a step that is undone or unverified, releases nothing here. */
export const isFulfilled = (bead: Bead): boolean =>
  isClosed(bead) &&
  !bead.marks.cancelled &&
  !bead.marks.unproven &&
  !(bead.frozen.key && bead.closeReason.startsWith(cancelText("")));

/** For messages: the key that people know, and the id that commands take. */
export function nameOf(step: Step): string {
  return step.key === step.id ? step.id : `${step.key} (${step.id})`;
}
