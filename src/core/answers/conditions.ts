import { isClosed } from "../model/bead.ts";
import { dependencyOrder } from "../model/graph.ts";
import { isComplete, listedSteps, type Molecule, prerequisites, stepsNamed } from "../model/molecule.ts";
import { pullRequestStep } from "../model/readiness.ts";
import { isFulfilled, type Step } from "../model/step.ts";
import { branchOf } from "../policy/checks.ts";
import { isLeftToVerify, runOn } from "../policy/supervision.ts";
import { formatDuration } from "../text/duration.ts";
import { advice, command, type Hint } from "../text/hint.ts";
import { count, excerpt, someOf } from "../text/wording.ts";

// The conditions that a convoy can be in, with their messages. `wait` and `run` each rank them differently.

export type BlockedReason = "working" | "waiting" | "failed" | "cycle" | "cancelled" | "incomplete";

export interface Condition<Reason = BlockedReason> {
  reason: Reason;
  detail: string;
  hint: Hint;
}

/** The sort is stable, so steps of one priority stay in formula order. */
const byPriority = (steps: Step[]): Step[] => steps.sort((a, b) => a.bead.priority - b.bead.priority);

export const readyWork = ({ index }: Molecule): Step[] => byPriority(index.all("work"));
export const readyGates = ({ index }: Molecule): Step[] => byPriority(index.all("gate"));
export const listKeys = (steps: Step[]): string => someOf(steps.map(({ key }) => key));

export function whenComplete(molecule: Molecule): Condition<"complete"> | undefined {
  if (!isComplete(molecule)) return undefined;
  const [{ id }, steps] = [molecule, listedSteps(molecule)];
  const skipped = steps.filter(({ state }) => state === "skipped").length;
  const detail = `${count(steps.length - skipped, "step")} done${skipped > 0 ? `, and ${skipped} skipped` : ""}`;
  return { reason: "complete", detail, hint: command("status", id) };
}

export function whenGated({ id }: Molecule, gates: Step[]): Condition<"gate"> | undefined {
  if (gates.length === 0) return undefined;
  return { reason: "gate", detail: `waiting for a person: ${listKeys(gates)}`, hint: command("gates", id) };
}

/** A convoy that was cancelled or has lost steps can never go on. */
export function whenBroken(molecule: Molecule): Condition | undefined {
  const { id, root, steps, missing, lost = [] } = molecule;
  const { cancelled } = root.marks;
  if (cancelled) {
    const detail = `cancelled by ${cancelled.by}: ${excerpt(cancelled.reason)}`;
    return { reason: "cancelled", detail, hint: command("status", id) };
  }
  if (missing.length === 0 && steps.length > 0) return whenLost(molecule, lost);
  const detail = missing.length > 0 ? `missing from the store: ${someOf(missing)}` : "it has no steps";
  return { reason: "incomplete", detail, hint: command("cancel", id, "--reason", "steps are missing") };
}

export function whenLost(molecule: Molecule, lost: string[]): Condition | undefined {
  const steps = stepsNamed(molecule, lost).sort((a, b) => a.position - b.position);
  if (!steps[0]) return undefined;
  const commits = steps.map(({ bead }) => bead.marks.landed?.commit.slice(0, 10)).join(" ");
  const branch = branchOf(molecule);
  return {
    reason: "incomplete",
    detail: `the work of ${listKeys(steps)} is no longer on ${branch}`,
    hint: advice`Put it back on ${branch ?? ""} with git cherry-pick ${commits}, or to do it again or skip it: ${command("reopen", steps[0].id, "--reason", "<why>")}`,
  };
}

/** A retry would only look at the same pull request again. */
export const commandToReopen = ({ id }: Molecule, step: Step): Hint | undefined =>
  step.bead.frozen.role === "pull-request" ? command("land", id, "--pr") : undefined;

export function whenFailed(molecule: Molecule): Condition | undefined {
  const { id, index } = molecule;
  const failed = index.all("failed");
  if (!failed[0]) return undefined;
  const reasons = failed.map(
    ({ key, bead }) => `${key} (${excerpt(bead.marks.failure?.reason ?? "set to blocked in bd", 60)})`,
  );
  const target = failed.every((step) => step.kind === "human") ? failed[0].id : id;
  return {
    reason: "failed",
    detail: `failed: ${someOf(reasons, 3)}`,
    hint: commandToReopen(molecule, failed[0]) ?? command("retry", target),
  };
}

function whenUnverified(molecule: Molecule): Condition | undefined {
  const steps = molecule.index.all("held").filter((step) => isLeftToVerify(molecule, step));
  if (!steps[0]) return undefined;
  const hint = advice`${command("done", steps[0].id)}, or to waive that: ${command("skip", steps[0].id, "--reason", "<why>")}`;
  return { reason: "working", detail: `closed in bd, and not verified: ${listKeys(steps)}`, hint };
}

function whenBusy(molecule: Molecule): Condition | undefined {
  const { id, root, steps, now } = molecule;
  const isUnfollowed = pullRequestStep(molecule) && !runOn(root);
  const hint = isUnfollowed ? command("run", id, "--follow") : command("wait", id, "--until", "ready");
  const claims = steps.flatMap(({ key, claim }) =>
    claim ? `${key} (${claim.holder}, ${formatDuration(now - Date.parse(claim.since))})` : [],
  );
  if (claims.length > 0) return { reason: "working", detail: `in progress: ${someOf(claims)}`, hint };
  const waits = steps.flatMap(({ key, waitingFor }) => (waitingFor ? `${key} waits for ${waitingFor}` : []));
  if (waits.length === 0) return undefined;
  return { reason: "waiting", detail: someOf(waits, 3), hint: wayPastCancelled(molecule) ?? hint };
}

/** No wait ends for a step behind cancelled work of another convoy. */
function wayPastCancelled({ index, outside }: Molecule): Hint | undefined {
  const isCancelled = (id: string): boolean => {
    const need = outside.get(id);
    return need !== undefined && isClosed(need) && !isFulfilled(need) && !need.marks.unproven;
  };
  for (const step of index.all("waiting")) {
    const edge = step.bead.edges.find(({ to }) => step.blockers.includes(to) && isCancelled(to));
    if (edge) return advice`To go on without it: bd dep remove ${step.id} ${edge.to}`;
  }
  return undefined;
}

function cycleIn(molecule: Molecule): Condition {
  const isBlocked = ({ state }: Step): boolean => state === "blocked";
  const open = molecule.steps.filter(isBlocked);
  const [cycle = open] = dependencyOrder(open, (step) => prerequisites(molecule, step).filter(isBlocked)).cycles;
  const keys = cycle.slice(0, 20).map(({ key }) => key);
  const detail = `these wait for each other: ${keys.join(" → ")}`;
  return { reason: "cycle", detail, hint: command("status", molecule.id) };
}

export function whyBlocked(molecule: Molecule): Condition {
  return (
    whenBroken(molecule) ?? whenUnverified(molecule) ?? whenBusy(molecule) ?? whenFailed(molecule) ?? cycleIn(molecule)
  );
}
