import type { Caller, Facts } from "../model/caller.ts";
import { record } from "../model/history.ts";
import type { Molecule } from "../model/molecule.ts";
import { checkFits } from "../model/plan.ts";
import type { Checkout } from "../model/records.ts";
import { isConvoysOwn, isWork, nameOf, type Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { isIsolated } from "../policy/checks.ts";
import { requireDefined } from "../policy/freezing.ts";
import { parseSettings, unknownSetting } from "../settings/parse-settings.ts";
import { definitionsIn, type Settings } from "../settings/settings.ts";
import { ConvoyError, usageError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { checkText, LIMITS } from "../text/limits.ts";
import { shellWord } from "../text/wording.ts";
import { signature } from "./finish.ts";
import { reworkTarget } from "./gates.ts";
import { requireNotCancelled } from "./guards.ts";
import { requireEffect } from "./set-effect.ts";

/** Mends the frozen settings of a step, or with no step the convoy's. An empty value removes a setting. */
export function set(
  molecule: Molecule,
  step: Step | undefined,
  caller: Caller,
  changes: Map<string, string>,
  facts: Facts,
): Write[] {
  requireNotCancelled(molecule);
  const bead = step?.bead ?? molecule.root;
  const before: Record<string, unknown> = bead.frozen.settings ?? {};
  const scope = step ? "step" : "formula";
  const refuse = (message: string) => usageError(message, command("set", "--help"));

  const written = { ...before };
  for (const [key, value] of changes) {
    const unknown = unknownSetting(key, scope);
    if (unknown) throw refuse(unknown);
    if (["isolation", "branch", "base", "remote"].includes(key))
      throw refuse(`${key} is fixed at the pour, since work may stand on it.`);
    if (key === "land") throw refuse("convoy land starts a landing, and convoy skip calls one off.");
    if (key === "fan_out") throw refuse("fan_out makes steps at the pour. Set the agent or model of one of those.");
    if (key === "for_each" || key === "until") throw refuse(`${key} makes steps, so only a formula can have it.`);
    if (key === "skippable") throw refuse("skippable counts only at the pour. convoy skip passes over a step.");
    checkText(`value of ${key}`, value, LIMITS.resultBytes);
    if (value === "") delete written[key];
    else written[key] = value;
  }
  const { settings, problems } = parseSettings(written, scope);
  if (problems[0]) throw refuse(problems[0].message);
  if (!isIsolated(molecule) && (settings.review ?? "none") !== "none")
    throw refuse(`A review needs worktrees, and ${molecule.id} was poured without.`);
  if (step) fitToStep(molecule, step, settings);
  requireEffect(molecule, step, changes, facts);
  const defined = definitionsIn(step ? molecule.root.frozen.settings : settings);
  for (const each of molecule.steps)
    requireDefined(each.key, each === step ? settings : (each.bead.frozen.settings ?? {}), defined);
  if (defined.some(({ when }) => when === "final") && !molecule.steps.some(isConvoysOwn)) {
    throw refuse(`${molecule.id} was poured with no final check, so it has no step to run one.`);
  }
  checkFits({ ...bead, frozen: { ...bead.frozen, settings } }, `The instructions and settings of ${bead.id}`);

  const shown = (value: unknown): string => (value === undefined ? "unset" : JSON.stringify(value));
  const after: Record<string, unknown> = settings;
  const lines = [...changes.keys()].map((key) => `${key}: ${shown(before[key])} → ${shown(after[key])}`);
  return [
    // The history is written first, so that no change goes unrecorded.
    record(bead.id, { event: "set", ...signature(molecule, caller), reason: lines.join("\n") }),
    update(bead, { frozen: { settings } }),
  ];
}

/** Without worktrees, `branch` names the one that the checkout is on, and on which the convoy is to go on. */
export function moveToBranch(molecule: Molecule, caller: Caller, branch: string, here: Checkout | undefined): Write[] {
  requireNotCancelled(molecule);
  if (branch !== here?.branch)
    throw usageError(
      `This checkout is not on ${branch}.`,
      `Run git switch ${shellWord(branch)}, then repeat the command.`,
    );
  const reason = `branch: ${molecule.root.marks.checkout?.branch ?? "unset"} → ${branch}`;
  return [
    record(molecule.id, { event: "set", ...signature(molecule, caller), reason }),
    update(molecule.root, { marks: { checkout: here } }),
  ];
}

function fitToStep(molecule: Molecule, step: Step, settings: Settings): void {
  const refuse = (what: string) => new ConvoyError("wrong_kind", `${nameOf(step)} ${what}.`, command("show", step.id));
  if (settings.run !== undefined && !isWork(step)) {
    throw refuse("is not an agent or command step, so it cannot have a command");
  }
  if (step.bead.frozen.judge && (settings.rework === undefined || (step.kind === "command" && !settings.run)))
    throw refuse("judges each round, so it keeps its rework and its command");
  if (settings.rework === undefined) return;
  if (step.bead.frozen.judge && settings.rework === step.bead.frozen.settings?.rework) return;
  if (step.kind !== "human") throw refuse("is not a gate, so it cannot send work back");
  settings.rework = reworkTarget(molecule, step, settings.rework).key;
}
