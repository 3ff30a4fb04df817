import type { Caller } from "../model/caller.ts";
import { type Input, inputsOf } from "../model/inputs.ts";
import { commandFor, isComplete, type Molecule, progressOf } from "../model/molecule.ts";
import type { CheckResult } from "../model/records.ts";
import { isHeldBy, type Step } from "../model/step.ts";
import { describeRival, type Occupant, rivalsIn } from "../policy/checkout.ts";
import { pendingOffer } from "../policy/checks.ts";
import { gateCommands } from "../policy/gate-token.ts";
import { isLeftToVerify } from "../policy/supervision.ts";
import { advice, command, type Hint } from "../text/hint.ts";
import { type BlockedReason, type Condition, readyGates, readyWork, whyBlocked } from "./conditions.ts";
import { type Evidence, evidenceFor } from "./evidence.ts";
import { brief, type StepBrief, type StepSummary, summarize } from "./views.ts";

/** What `next`, `claim`, `done` and `exec` print. */
export interface Answer {
  mol: string;
  state: "step" | "gate" | "blocked" | "complete";
  reason?: BlockedReason;
  detail?: string;
  claimed: boolean;
  token?: string;
  /** Where the claimed step is to be done, if not in the checkout. */
  worktree?: string;
  /** The first of that worktree's ten ports. */
  port?: number;
  step?: StepBrief;
  /** For a gate: the checks and changes that it approves. */
  work?: Evidence;
  inputs: Input[];
  ready: StepSummary[];
  gates: StepSummary[];
  inProgress: StepSummary[];
  failed: StepSummary[];
  /** After a `done`: the checks that the step passed, and the commit that landed. */
  checks?: CheckResult[];
  commit?: string;
  progress: { done: number; total: number };
  hint: Hint;
  /** Set when no convoy was named or open, so the answer is about the newest finished one. */
  fallback?: true;
}

/** `claimed` is the step that this call took, and `elsewhere` those of other convoys that use the checkout. */
export function answerFor(molecule: Molecule, caller: Caller, claimed?: Step, elsewhere?: Occupant[]): Answer {
  const work = readyWork(molecule);
  const gates = readyGates(molecule);
  const held = molecule.index.all("held");
  const rivalOf = rivalsIn(molecule, caller, elsewhere);
  const step = claimed ?? work.find((each) => !rivalOf(each)) ?? gates[0];
  const rival = work[0] && rivalOf(work[0]);
  const whyNone = (): Condition =>
    rival ? { reason: "working", ...describeRival(molecule, rival) } : whyBlocked(molecule);
  const blockage = step || isComplete(molecule) ? undefined : whyNone();
  // A held step that waits for another, as after `add --blocks`, is not the one to go back to.
  const canGoOn = (each: Step): boolean => isHeldBy(each, caller) && (each.blockers.length === 0 || !step);
  const mine = claimed ? undefined : held.find(canGoOn);
  const summaries = (steps: Step[]): StepSummary[] => steps.map((each) => summarize(each, caller));

  let hint = blockage?.hint ?? command("status", molecule.id);
  if (mine) hint = mine.bead.marks.reported ? hintFor(molecule, mine, caller) : commandFor("show", molecule, mine);
  else if (step) hint = hintFor(molecule, step, caller);

  return {
    mol: molecule.id,
    state: step ? (step.kind === "human" ? "gate" : "step") : blockage ? "blocked" : "complete",
    reason: blockage?.reason,
    detail: blockage && (mine ? `you hold ${mine.key}; ${blockage.detail}` : blockage.detail),
    claimed: claimed !== undefined,
    token: claimed?.claim?.token,
    step: step && brief(molecule, step, caller),
    work: step?.kind === "human" ? evidenceFor(molecule, step) : undefined,
    inputs: step ? inputsOf(molecule, step) : [],
    ready: summaries(work),
    gates: summaries(gates),
    inProgress: summaries(held),
    failed: summaries(molecule.index.all("failed")),
    progress: progressOf(molecule),
    hint,
  };
}

export function hintFor(molecule: Molecule, step: Step, caller: Caller): Hint {
  const onStep = (verb: string, ...args: string[]): Hint => commandFor(verb, molecule, step, ...args);
  if (step.state === "failed") return onStep("retry");
  if (isLeftToVerify(molecule, step)) return advice`A close in bd does not verify it: ${onStep("done")}`;
  if (step.state !== "ready" && !isHeldBy(step, caller)) return command("next", molecule.id);
  if (step.claim?.outdated) return onStep("unclaim");
  if (step.blockers.length > 0) return command("next", molecule.id, "--claim");
  if (step.kind === "human") {
    const { approve, reject } = gateCommands(molecule, step);
    return advice`Ask the user. With their answer: ${approve}, or ${reject}`;
  }
  if (step.kind === "command") return onStep("exec");
  if (step.claim && pendingOffer(molecule, step)) return advice`Its result is kept, and needs only: ${onStep("done")}`;
  return step.claim ? onStep("done", "--result", "<handoff>") : onStep("claim");
}
