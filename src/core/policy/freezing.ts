import type { Molecule } from "../model/molecule.ts";
import type { Plan, PlannedStep } from "../model/plan.ts";
import { agentNames, choiceOf } from "../settings/choice.ts";
import {
  type Check,
  checkDefinitions,
  checkNamesIn,
  definitionsIn,
  FIXED_AT_POUR,
  mergeSettings,
  type Settings,
} from "../settings/settings.ts";
import { digest } from "../text/digest.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { inKeyOrder } from "../text/values.ts";
import { didYouMean } from "../text/wording.ts";
import { EVERY_CHECK, FINAL_CHECKS_TOO } from "./checks.ts";

export const FINAL_KEY = "final-checks";

/** Copies the config's checks and worktree settings into the plan, so that a later edit cannot weaken them. */
export function frozenPlan(
  plan: Plan,
  config: Settings,
  isolation: Settings["isolation"],
  warn: (message: string) => void,
): Plan {
  const fixed = Object.fromEntries(FIXED_AT_POUR.map((key) => [key, config[key]]));
  const {
    checks: _,
    branch,
    base,
    remote,
    setup,
    teardown,
    review,
    land,
    ...settings
  } = mergeSettings(fixed, plan.settings, { isolation });
  // The project's final checks come with a repair, which is no part of a convoy that only reads.
  const inherited = definitionsIn(config).filter(({ when }) => when !== "final" || !onlyReads(plan));
  const defined = definitionsIn(mergeSettings({ checks: inherited }, plan.settings));
  for (const step of plan.steps) requireDefined(step.key, step.settings, defined);

  const named = new Set(plan.steps.flatMap((step) => checkNamesIn(step.settings)));
  const own = definitionsIn(plan.settings).map(({ name }) => name);
  const isIsolated = settings.isolation === "worktree";
  const lands = isIsolated && !onlyReads(plan) ? land : undefined;
  const isUsed = ({ name, when }: Check): boolean =>
    lands !== undefined || when === "final" || named.has(name) || named.has(EVERY_CHECK) || named.has(FINAL_CHECKS_TOO);
  const checks = defined.filter((check) => isUsed(check) || own.includes(check.name));
  const [problem] = checkDefinitions().safeParse(checks).error?.issues ?? [];
  if (problem)
    throw new ConvoyError("too_large", `A convoy can have ${problem.message}.`, "Join some into one command.");
  for (const { name } of checks.filter((check) => !isUsed(check) && plan.steps.length > 0)) {
    warn(
      `No step lists the check "${name}", so it decides nothing. Add convoy.checks = ["${name}"] to a step, or when = "final".`,
    );
  }

  if (!isIsolated && plan.steps.some((step) => step.settings.files))
    warn('A step\'s files are enforced only with isolation = "worktree".');
  if (!isIsolated && plan.settings.remote) warn('Work goes to a remote only with isolation = "worktree".');
  if (!isIsolated && land && !onlyReads(plan)) warn('Only a convoy with isolation = "worktree" has a branch to land.');
  if (!isIsolated) requireNoReview([plan, ...plan.steps].map((each) => each.settings));
  if (!isIsolated && isReview(review) && !onlyReads(plan))
    warn('The config\'s review is made only with isolation = "worktree", so this convoy has none.');
  const steps = plan.steps.map((step) => withChoice(step, mergeSettings(config, plan.settings)));
  const filled = (text: string | undefined) =>
    text?.replace(/\{\{\s*([\w-]+)\s*\}\}/g, (whole, name: string) => plan.vars[name] ?? whole);
  const forWorktrees = isIsolated
    ? { branch: filled(branch), base: filled(base), remote, setup, teardown, review, land: lands }
    : {};
  const finals = checks.filter(({ when }) => when === "final");
  return {
    ...plan,
    settings: mergeSettings(settings, forWorktrees, { checks: checks.length > 0 ? checks : undefined }),
    steps: finals.length > 0 ? [...steps, finalStep(plan, finals)] : steps,
  };
}

function onlyReads({ steps }: Plan): boolean {
  const groups = new Set(steps.map(({ parent }) => parent));
  const readers = new Set<string | undefined>();
  // A group comes before its children.
  for (const { key, parent, settings } of steps) if (settings.readonly ?? readers.has(parent)) readers.add(key);
  return (
    readers.size > 0 && steps.every((step) => readers.has(step.key) || groups.has(step.key) || step.human || step.await)
  );
}

const isReview = (review: Settings["review"]): boolean => review !== undefined && review !== "none";

/** Without worktrees, a step has no diff of its own to review and no merge to hold back. */
function requireNoReview(all: Settings[]): void {
  const { review } = all.find((settings) => isReview(settings.review)) ?? {};
  if (!review) return;
  throw new ConvoyError(
    "bad_formula",
    `review = "${review}" judges a step's work before it is merged, so it needs worktrees.`,
    'Add isolation = "worktree" under [convoy], or pour with --isolation worktree.',
  );
}

/** Only the config can tell whether a word of `fan_out` is an agent or a model. */
function withChoice(step: PlannedStep, around: Settings): PlannedStep {
  const { fan_out: [written] = [], ...settings } = step.settings;
  if (written === undefined) return step;
  const choice = choiceOf(written, mergeSettings(around, settings));
  const meant = choice.agent ? "" : didYouMean(written.split(":", 1)[0] ?? "", agentNames(around));
  if (meant)
    throw new ConvoyError(
      "bad_formula",
      `The fan_out of ${step.parent} has "${written}".${meant}`,
      "Write a model as AGENT:MODEL.",
    );
  // The step's result is labelled with this choice, so its last attempt must not escalate to another.
  return { ...step, settings: { ...settings, ...choice, escalate_to: written } };
}

export function requireDefined(key: string, settings: Settings, defined: Check[]): void {
  const names = defined.map(({ name }) => name);
  const unknown = checkNamesIn(settings).find((name) => ![EVERY_CHECK, FINAL_CHECKS_TOO, ...names].includes(name));
  if (unknown === undefined) return;
  throw new ConvoyError(
    "bad_formula",
    `${key} lists the check "${unknown}", which is not defined.${didYouMean(unknown, names)}`,
    advice`Define it under [[convoy.checks]] in the formula, or [[checks]] in the config. ${command("check", "--init")} proposes some.`,
  );
}

/** The final checks are an ordinary step, so that they are claimed, repaired, retried and shown like any other. */
function finalStep({ steps }: Plan, finals: Check[]): PlannedStep {
  if (steps.some(({ key }) => key === FINAL_KEY)) {
    throw new ConvoyError(
      "bad_formula",
      `The key "${FINAL_KEY}" is taken by the step that runs the final checks.`,
      "Give that step another id.",
    );
  }
  const needed = new Set(steps.filter(({ parent }) => parent === undefined).flatMap(({ needs }) => needs));
  return {
    key: FINAL_KEY,
    title: "Pass the final checks",
    description: `All other steps are done. Their work, taken together, must pass these checks: ${finals.map(({ name }) => name).join(", ")}.

Reporting this step as done runs them. If one is red, mend the cause in the work, and report again. Never weaken a check or a test to make it pass.`,
    ...{ notes: "", type: "task", priority: 2, labels: [], metadata: {}, human: false, settings: {} },
    needs: steps.filter(({ key, parent }) => parent === undefined && !needed.has(key)).map(({ key }) => key),
    final: true,
  };
}

/** A digest of all that a formula decides: each step's text, edges and settings, and the convoy's own settings. */
export function pouredDigest(molecule: Molecule): string {
  const poured = molecule.steps.filter(({ bead }) => bead.frozen.order !== undefined);
  const keys = new Map(poured.map(({ id, key }) => [id, key]));
  const steps = poured.map(({ key, bead: { title, description, notes, edges, frozen, await: awaited } }) => [
    [
      key,
      title,
      description.trim(),
      notes.trim(),
      frozen.human,
      awaited,
      frozen.settings,
      ...(frozen.pattern?.steps ?? []),
    ],
    edges.flatMap(({ to, type }) => (keys.has(to) ? `${type} ${keys.get(to)}` : [])).sort(),
  ]);
  const { description, frozen } = molecule.root;
  return digest(JSON.stringify([description.trim(), frozen.settings, steps], inKeyOrder));
}
