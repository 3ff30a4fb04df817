import { parentOf } from "./bead.ts";
import type { Caller } from "./caller.ts";
import { type Input, inputsOf } from "./inputs.ts";
import { isComplete, type Molecule, progressOf } from "./molecule.ts";
import { type BlockedReason, readyGates, readyWork, whyBlocked } from "./standing.ts";
import type { Step } from "./step.ts";
import { brief, type StepBrief, type StepSummary, summarize } from "./views.ts";
import { shellWord } from "./wording.ts";

/** What `next`, `claim`, `done` and `exec` print. */
export interface Answer {
  mol: string;
  state: "step" | "gate" | "blocked" | "complete";
  reason?: BlockedReason;
  detail?: string;
  claimed: boolean;
  token?: string;
  step?: StepBrief;
  inputs: Input[];
  ready: StepSummary[];
  gates: StepSummary[];
  inProgress: StepSummary[];
  failed: StepSummary[];
  progress: { done: number; total: number };
  hint: string;
  /** No convoy was named or open, so the newest finished one answered. */
  fallback?: true;
}

/** `claimed` is the step that this call took. */
export function answerFor(molecule: Molecule, caller: Caller, claimed?: Step): Answer {
  const work = readyWork(molecule);
  const gates = readyGates(molecule);
  const held = molecule.steps.filter((step) => step.claim);
  const step = claimed ?? work[0] ?? gates[0];
  const blockage = step || isComplete(molecule) ? undefined : whyBlocked(molecule);
  const mine = claimed ? undefined : held.find(({ claim }) => claim?.holder === caller.holder);
  const summaries = (steps: Step[]): StepSummary[] => steps.map((each) => summarize(each, caller.holder));

  let hint = blockage?.hint ?? `convoy status ${molecule.id}`;
  if (mine) hint = commandFor("show", molecule, mine, caller);
  else if (step) hint = hintFor(molecule, step, caller);

  return {
    mol: molecule.id,
    state: step ? (step.kind === "human" ? "gate" : "step") : blockage ? "blocked" : "complete",
    reason: blockage?.reason,
    detail: blockage?.detail,
    claimed: claimed !== undefined,
    token: claimed?.claim?.token,
    step: step && brief(step, caller.holder),
    inputs: step ? inputsOf(molecule, step) : [],
    ready: summaries(work),
    gates: summaries(gates),
    inProgress: summaries(held),
    failed: summaries(molecule.steps.filter(({ state }) => state === "failed")),
    progress: progressOf(molecule),
    hint,
  };
}

/** What to type to move this step on. */
export function hintFor(molecule: Molecule, step: Step, caller: Caller): string {
  const command = (verb: string): string => commandFor(verb, molecule, step, caller);
  if (step.state === "failed") return command("retry");
  if (step.state !== "ready" && step.claim?.holder !== caller.holder) return `convoy next ${molecule.id}`;
  if (step.kind === "human") {
    return `Ask the user. With their answer: convoy approve ${step.id}, or convoy reject ${step.id} --reason "<why>"`;
  }
  if (step.kind === "command") return command("exec");
  return step.claim ? `${command("done")} --result "<handoff>"` : command("claim");
}

export function commandFor(verb: string, molecule: Molecule, step: Step, caller: Caller): string {
  // From the step's id alone, an epic inside another would lead to the outer one.
  const scope = parentOf(molecule.root) ? ` --mol ${molecule.id}` : "";
  return `convoy ${verb} ${step.id}${scope}${caller.named ? ` --as ${shellWord(caller.holder)}` : ""}`;
}
