import type { Caller, GitFacts } from "../model/caller.ts";
import { type Molecule, perGraph, stepsNamed } from "../model/molecule.ts";
import { isAskedAgain } from "../model/readiness.ts";
import type { Checkout } from "../model/records.ts";
import { isAside, isWork, type Step } from "../model/step.ts";
import { isReadonly } from "../model/step-settings.ts";
import { digest } from "../text/digest.ts";
import { advice, command, type Hint } from "../text/hint.ts";
import { shellWord } from "../text/wording.ts";
import { isIsolated } from "./checks.ts";
import { isHeldByRun } from "./supervision.ts";

// Without worktrees, a convoy's steps share one checkout with each other and with other convoys.

/** How a step uses the checkout. Two uses of different kinds never overlap, and a run starts one `worker` at a time. */
export const USES = ["session", "worker", "command"] as const;
export type Use = (typeof USES)[number];

export interface Occupant {
  mol: string;
  step: Step;
  use: Use;
}

export const checkoutId = ({ host, path }: Pick<Checkout, "host" | "path">): string => digest([host, path]);

export const isOfRun = ({ via, worker }: Caller): boolean => via === "run" || worker !== undefined;

export function useOf(molecule: Molecule, step: Step, isByRun: boolean): Use | undefined {
  if (isIsolated(molecule) || !isWork(step)) return undefined;
  if (step.kind === "command") return "command";
  return isReadonly(step) ? undefined : isByRun ? "worker" : "session";
}

/** A holder that waits for a request, or for a gate that is asked again, goes on the moment it is answered. */
const isOnlyAnAnswer = (blocker: Step): boolean => isAside(blocker) || isAskedAgain(blocker);

/** The held steps that use a checkout. One that waits for another step has made way for it. */
export function occupantsOf(molecule: Molecule, checkout?: string): Occupant[] {
  return molecule.index.all("held").flatMap((step) => {
    const use = useOf(molecule, step, isHeldByRun(molecule, step));
    const isHere = checkout === undefined || (step.claim?.record?.checkout ?? checkout) === checkout;
    const hasMadeWay =
      step.blockers.some((id) => !stepsNamed(molecule, [id]).some(isOnlyAnAnswer)) && !step.claim?.outdated;
    return use && isHere && !hasMadeWay ? { mol: molecule.id, step, use } : [];
  });
}

/** Gives a function that tells who keeps a step from starting in the caller's checkout. */
export function rivalsIn(
  molecule: Molecule,
  caller: Caller,
  elsewhere: Occupant[] = [],
): (step: Step) => Occupant | undefined {
  const occupants = [...occupantsOf(molecule, caller.checkout), ...elsewhere];
  return (step) => {
    const use = occupants.length > 0 ? useOf(molecule, step, isOfRun(caller)) : undefined;
    return use && occupants.find((other) => other.use !== use && other.step.id !== step.id);
  };
}

export function describeRival({ id }: Molecule, { mol, step }: Occupant): { detail: string; hint: Hint } {
  return {
    detail: `${step.claim?.holder} is at ${step.key}${mol === id ? "" : ` of ${mol}`} in the same checkout`,
    hint: command("wait", id, "--until", "ready"),
  };
}

const onlyReads = perGraph(({ steps }) => steps.some(isWork) && steps.filter(isWork).every(isReadonly));

/** The caller's checkout, as a convoy records it at its start. What a read-only convoy reports is about one commit. */
export function startingCheckout(molecule: Molecule, git: GitFacts): Checkout | undefined {
  const here = git.checkout();
  const headIf = (isWanted: boolean): string | undefined => (isWanted ? git.commitOf("HEAD") : undefined);
  return here && { ...here, commit: headIf(onlyReads(molecule)), base: headIf(isIsolated(molecule)) };
}

/** Why a convoy cannot go on in this checkout, if its work so far is on another branch. */
export function whenSwitched(
  molecule: Molecule,
  here: Checkout | undefined,
): { detail: string; hint: Hint } | undefined {
  const { id, root } = molecule;
  const known = root.marks.checkout;
  if (isIsolated(molecule) || !here || known?.host !== here.host || known.branch === here.branch) return undefined;
  const isBehindMerge =
    known.path === here.path && molecule.steps.some(({ bead }) => bead.marks.shown?.base === here.branch);
  if (isBehindMerge)
    return {
      detail: `${id} was merged into ${here.branch}, and this checkout does not have that yet`,
      hint: advice`git pull && ${command("run", id)}`,
    };
  const back = known.path === here.path ? switchTo(known) : `cd ${shellWord(known.path)}`;
  return {
    detail: `${id} was begun on ${branchName(known)}, and this checkout is on ${branchName(here)}`,
    hint: advice`${back} && ${command("run", id)}, or to go on here: ${command("set", id, `branch=${here.branch}`)}`,
  };
}

export const branchName = ({ branch }: Checkout): string => (branch === "HEAD" ? "a detached HEAD" : branch);

export const switchTo = ({ branch, commit = "COMMIT" }: Checkout): string =>
  branch === "HEAD" ? `git switch --detach ${commit}` : `git switch ${shellWord(branch)}`;
