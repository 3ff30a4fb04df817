import { isClosed } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { isComplete, type Molecule, stepsInRole } from "../model/molecule.ts";
import type { Frozen, Landing } from "../model/records.ts";
import { isConvoysOwn, isFinished, isOfLanding, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { checkDefinitions, definitionsIn, mergeSettings, type Settings } from "../settings/settings.ts";
import { ConvoyError } from "../text/errors.ts";
import { unlessEmpty } from "../text/values.ts";
import { retry, signature } from "../transitions/finish.ts";
import { requireNotCancelled } from "../transitions/guards.ts";

export interface LandingRequest extends Landing {
  how: NonNullable<Settings["land"]>;
}

export const isLanding = (molecule: Molecule): boolean =>
  !molecule.root.marks.cancelled && molecule.steps.some((step) => isOfLanding(step) && !isFinished(step));

/**
 * Whether only a convoy's landing is left. Gates that the landing has reopened, and its agent's questions, count as
 * part of it.
 */
export function isReadyToLand(molecule: Molecule): boolean {
  const isPartOfIt = (step: Step): boolean => isOfLanding(step) || step.kind === "human" || isConvoysOwn(step);
  const hasComeToIt =
    molecule.root.frozen.landing?.into !== undefined ||
    molecule.steps.every((step) => isFinished(step) || isOfLanding(step));
  return (
    isComplete(molecule) ||
    (isLanding(molecule) && hasComeToIt && molecule.steps.every((step) => isFinished(step) || isPartOfIt(step)))
  );
}

/** The root's record with the landing. It gains the project's checks and `setup`, since all of those hold for the base. */
export function frozenWith(
  { root: { frozen } }: Molecule,
  { how, ...landing }: LandingRequest,
  config: Settings,
): Frozen {
  const checks = definitionsIn(mergeSettings({ checks: config.checks }, frozen.settings));
  const [problem] = checkDefinitions().safeParse(checks).error?.issues ?? [];
  if (problem)
    throw new ConvoyError("too_large", `A convoy can have ${problem.message}.`, "Join some into one command.");
  const { setup, teardown } = frozen.settings?.setup ? frozen.settings : config;
  const settings = mergeSettings({ setup, teardown }, frozen.settings, { checks: unlessEmpty(checks), land: how });
  return { ...frozen, settings, landing };
}

/** Starts a landing, or takes one up again. What has failed is retried, and what is finished is done anew. */
export function requestLanding(molecule: Molecule, frozen: Frozen, caller: Caller, id: string): Write[] {
  requireNotCancelled(molecule);
  const { root } = molecule;
  const [[land], [pullRequest]] = [stepsInRole(molecule, "land"), stepsInRole(molecule, "pull-request")];
  const failed = molecule.index.all("failed").filter(isOfLanding);
  const isAgain = land && isFinished(land);
  const reopening = isAgain
    ? { id, from: land.id, reason: "The landing was asked for again.", ...signature(molecule, caller) }
    : undefined;
  // A pull request that has ended is looked for anew, and opened again if none is open.
  const hasEnded =
    pullRequest && (isFinished(pullRequest) || [land, pullRequest].some((step) => step?.state === "failed"));
  const known = root.marks.pullRequest;
  const kept = hasEnded && known ? { ...known, id: "" } : known;
  const marks = { ...(reopening && { reopening }), pullRequest: frozen.settings?.land === "pr" ? kept : undefined };
  return [
    update(root, { status: isClosed(root) ? "open" : undefined, frozen, marks }),
    ...failed.flatMap((step) => retry(molecule, step, caller)),
  ];
}
