import { isDeepStrictEqual } from "node:util";
import { brief } from "../core/answers/views.ts";
import { inputsOf } from "../core/model/inputs.ts";
import { commandFor, type Molecule } from "../core/model/molecule.ts";
import { type Claim, nameOf, type Step } from "../core/model/step.ts";
import { isIsolated, isRed } from "../core/policy/checks.ts";
import { shellWord } from "../core/text/wording.ts";
import { worktreeName, worktreePlace } from "../git/worktree-places.ts";
import { holdersOfSession } from "../system/processes/identity.ts";
import { currentFacts } from "../system/processes/liveness.ts";
import type { Context } from "../transactions/context.ts";
import type { HookEvent } from "./dialects.ts";
import type { Conversation } from "./transcript.ts";

export interface HeldStep {
  molecule: Molecule;
  step: Step;
  /** The `--as` flag that commands need, if the step is not held under the agent's default name. */
  as: string;
}

/** Claude Code puts more than 10,000 characters in a file, and shows the model only its start. */
const MOST_CHARACTERS = 9000;

export const subagentHolder = (id: string): string => `subagent-${id.replace(/\W/g, "").slice(-10)}`;

/** The steps that the agent holds under one of its names, or whose claim's token is in its own transcript. */
export function stepsHeldBy(
  { env, caller }: Context,
  molecules: Molecule[],
  event: HookEvent,
  transcript: Conversation,
): HeldStep[] {
  const defaults = holdersOfSession(event.session, env);
  const names = event.subagent ? [subagentHolder(event.subagent.id)] : defaults;
  // Claude Code has one conversation at a time, and gives it a new id at /clear. Its claims outlive that.
  const isFromBeforeClear = ({ holder, record }: Claim): boolean =>
    !event.subagent &&
    holder.startsWith("claude:") &&
    caller.process !== undefined &&
    isDeepStrictEqual(record?.process, caller.process);
  const isOwn = (claim: Claim): boolean =>
    names.includes(claim.holder) ||
    isFromBeforeClear(claim) ||
    (claim.token !== undefined && transcript.hasClaim(claim.token));
  return molecules.flatMap((molecule) =>
    molecule.index.all("held").flatMap((step) => {
      if (!step.claim || !isOwn(step.claim)) return [];
      const as = defaults.includes(step.claim.holder) ? "" : ` --as ${shellWord(step.claim.holder)}`;
      return { molecule, step, as };
    }),
  );
}

/** False while the step waits for a gate or another step, or while its command or checks run in the background. */
export function canGoOn({ step: { blockers, claim } }: HeldStep): boolean {
  const exec = claim?.record?.exec;
  return blockers.length === 0 && !(exec && currentFacts().isAlive(exec, claim.since));
}

/** Messages about the steps that the agent held when its process ended, as happens before a resume. */
export function lostBy(molecules: Molecule[], event: HookEvent, env: NodeJS.ProcessEnv): string[] {
  const names = holdersOfSession(event.session, env);
  const wasLost = ({ bead: { marks } }: Step): boolean =>
    marks.left?.why === "died" && names.includes(marks.left.holder);
  return molecules.flatMap((molecule) =>
    molecule.index
      .all("work")
      .filter(wasLost)
      .map(
        (step) =>
          `You held ${nameOf(step)} until your process ended. Before you go on with it: ${commandFor("claim", molecule, step)}`,
      ),
  );
}

function nextCommands({ molecule, step, as }: HeldStep): string {
  const command = (verb: string): string => commandFor(verb, molecule, step) + as;
  if (step.claim?.outdated)
    return `Its inputs have been reopened, so a result would be refused. Give it back: ${command("unclaim")}`;
  if (step.blockers.length > 0) return "It waits for another step or a gate. Only the user answers a gate.";
  const finish =
    step.kind === "command"
      ? `Run it: ${command("exec")}`
      : `When it is really finished: ${command("done")} --result "<handoff>"`;
  return [
    finish,
    `If you need the user's decision: convoy ask "<question>" --step ${step.id}${as}`,
    `If it cannot be done: ${command("fail")} --reason "<why>"`,
    `To leave it to someone else: ${command("unclaim")}`,
  ].join("\n");
}

const quoted = (text: string): string => text.trimEnd().replace(/^/gm, "> ");

/** All that an agent needs to go on, with what matters most first, since the end may be cut. */
export function briefOf({ workspace, env }: Context, heldSteps: HeldStep[]): string {
  const one = (held: HeldStep): string => {
    const { molecule, step, as } = held;
    const { description, groups = [], files, checks } = brief(molecule, step);
    const inputs = inputsOf(molecule, step);
    const failure = inputs.find(({ source }) => source === "failure");
    const isCheckRed = step.bead.marks.checked?.some(isRed);
    const text = [
      `You hold the step ${nameOf(step)} of the convoy ${molecule.id}: ${step.title}`,
      nextCommands(held),
      isIsolated(molecule) && `Do all of it in ${worktreePlace(workspace, env, worktreeName(step)).cwd}`,
      files && `It may change only: ${files.join(", ")}`,
      checks && `It must pass the checks: ${checks.join(", ")}`,
      failure &&
        `${isCheckRed ? "A blocking check is red. Mend the work, and never weaken the check" : "The last attempt failed"}:\n${quoted(failure.result)}`,
      description.trim() && `Its instructions:\n${quoted(description)}`,
      ...groups.map((group) => `It is part of ${group.title}:\n${quoted(group.description)}`),
      ...inputs
        .filter((input) => input !== failure)
        .map(
          ({ key, result, source }) =>
            `${source === "rework" ? "Why it was sent back at" : "Its input from"} ${key}:\n${quoted(result)}`,
        ),
    ]
      .filter(Boolean)
      .join("\n\n");
    const room = Math.max(400, Math.floor(MOST_CHARACTERS / heldSteps.length) - 150);
    const rest = `\n\nThat is cut short. Read all of it: ${commandFor("show", molecule, step)}${as}`;
    return text.length > room ? text.slice(0, room).toWellFormed() + rest : text;
  };
  return heldSteps.map(one).join("\n\n");
}
