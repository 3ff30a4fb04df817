import { isAdopted, isFiled, isPouredByConvoy, workId } from "../model/bead.ts";
import { type Input, inputsOf } from "../model/inputs.ts";
import { type Molecule, stepsNamed } from "../model/molecule.ts";
import type { CheckResult, Landed, Marks } from "../model/records.ts";
import { hasForm, isAddedJudge, isConvoysOwn, isWork, type Step } from "../model/step.ts";
import { isReadonly, ownSettings } from "../model/step-settings.ts";
import { type Check, checkNamesIn, definitionsIn } from "../settings/settings.ts";
import { digest } from "../text/digest.ts";
import { formatDuration } from "../text/duration.ts";
import type { Hint } from "../text/hint.ts";
import { alarmClearedBy, type SecretAlarm } from "./alarms.ts";

/** In a step's list, this stands for every check that is not final. */
export const EVERY_CHECK = "*";
/** In a step's list, this also includes the final checks, so that they can run before a gate. */
export const FINAL_CHECKS_TOO = "**";

export type ParkCause = "quota" | "limit" | "login" | "budget" | "merge" | "setup";

/** How an attempt ends through no fault of the work. A limit is that of `agent`, or else of the worker's own. */
export type Setback =
  | { is: "limited"; reason: string; until: number; agent?: string }
  | { is: "parked"; reason: string; cause: ParkCause; hint?: Hint }
  | { is: "stopped"; reason: string };

/** The outcome of checking, reviewing and merging an offered result. */
export type Verification = { checks: CheckResult[] } /** `summary` says where a landing has put the work. */ & (
  | { is: "passed"; landed?: Landed; summary?: string }
  /** `hopeless`: no change to the work could mend it. */
  | { is: "red"; reason: string; hopeless?: boolean; alarm?: SecretAlarm }
  | { is: "conflict"; reason: string }
  /** The result cannot be verified now, but can be later. */
  | { is: "held"; reason: string; hint: Hint; cause?: "setup" }
  /** The review gave no verdict. `ending` is how a run then ends the attempt. */
  | { is: "unreviewed"; reason: string; ending: Setback }
  | { is: "interrupted" }
);

export const isIsolated = ({ root }: Pick<Molecule, "root">): boolean => root.frozen.settings?.isolation === "worktree";

/** Null where the work is done in the user's own checkout. */
export function branchOf(molecule: Pick<Molecule, "id" | "root">): string | null {
  return isIsolated(molecule) ? (molecule.root.frozen.settings?.branch ?? `convoy/${molecule.id}`) : null;
}

/** The git remote through which the convoy's branch reaches other hosts. */
export const remoteOf = ({ root }: Molecule): string | undefined => root.frozen.settings?.remote;

/** The checks that a step or its groups list. */
export function checksOf({ root }: Molecule, step: Step): Check[] {
  // An issue has no list of its own, so the project's checks all hold for it.
  const isIssue = isFiled(step.bead) && (isAdopted(root) || isPouredByConvoy(root));
  const implied = isIssue ? [EVERY_CHECK] : step.id === workId(root.id) ? [FINAL_CHECKS_TOO] : [];
  const names = new Set([...checkNamesIn(ownSettings(step)), ...implied]);
  const isMeant = ({ name, when }: Check): boolean =>
    names.has(name) ||
    names.has(FINAL_CHECKS_TOO) ||
    (when === "final" ? step.bead.frozen.final === true : names.has(EVERY_CHECK));
  const checks = isWork(step) ? definitionsIn(root.frozen.settings).filter(isMeant) : [];
  // The check of an `until` decides its rounds, even if it only advises elsewhere.
  return isAddedJudge(step) ? checks.map((check) => ({ ...check, blocking: true })) : checks;
}

export const needsVerifying = (molecule: Molecule, step: Step): boolean =>
  isIsolated(molecule) || hasForm(step) || checksOf(molecule, step).length > 0;

export const isRed = ({ status, blocking }: CheckResult): boolean => blocking && status !== "passed";

export function describeCheck({ name, status, blocking, ms }: CheckResult): string {
  const words = { passed: "passed", failed: "failed", timeout: "timed out", error: "could not be run" };
  return `${name} ${words[status]} (${formatDuration(ms)}${blocking ? "" : ", not blocking"})`;
}

/** A digest of the instructions and inputs that a result answers. An earlier failure and a false alarm are left out. */
export function offerStamp(molecule: Molecule, step: Step): string {
  const letsItThrough = ({ id }: Input): boolean => stepsNamed(molecule, [id]).some(alarmClearedBy);
  const inputs = inputsOf(molecule, step).filter(
    (input) => input.source !== "failure" && input.source !== "request" && !letsItThrough(input),
  );
  return digest([step.bead.marks.reopened?.id, step.title, step.description, step.bead.frozen.settings?.run, inputs]);
}

/** A result that was offered on the step's current inputs and never verified. */
export function pendingOffer(molecule: Molecule, step: Step): Marks["offer"] {
  const { offer } = step.bead.marks;
  return offer?.stamp !== undefined && offer.stamp === offerStamp(molecule, step) ? offer : undefined;
}

/** For work that is turned down with no check having run. */
export const red = (reason: string): Verification => ({ is: "red", checks: [], reason });

/** With worktrees: the agent steps that could write, and are done with nothing landed. */
export function unchangedSteps(molecule: Molecule): Step[] {
  const hasNothing = ({ kind, state, bead }: Step): boolean =>
    kind === "agent" && state === "done" && !bead.marks.landed;
  return isIsolated(molecule)
    ? molecule.steps.filter((step) => hasNothing(step) && !isReadonly(step) && !isConvoysOwn(step) && !hasForm(step))
    : [];
}
