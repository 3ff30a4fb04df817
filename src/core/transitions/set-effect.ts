import type { Facts } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import { nameOf, type Step } from "../model/step.ts";
import { lineageOf } from "../model/step-settings.ts";
import { isIsolated } from "../policy/checks.ts";
import { isHeldByRun } from "../policy/supervision.ts";
import { ConvoyError, usageError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { requireOpen } from "./guards.ts";

// A setting that `set` accepts must take effect. These refuse one that could not.

const OF_ANY_WORK = ["run", "readonly", "files", "checks", "timeout", "attempts", "inputs", "may_fail"];
const OF_GATES = ["rework", "max_rework", "inputs"];
/** What a result is judged by. Once a step is closed, these would be listed on work that they never held for. */
const JUDGING = ["checks", "files", "readonly", "review"];
/** What work that is under way could get around. A convoy's other settings count from each step's next attempt. */
const BINDING = [...JUDGING, "reviewers", "deny", "tools", "permission"];

function appliesTo(step: Step, key: string): boolean {
  if (key === "sequential" || key === "max_items")
    return step.bead.frozen.pattern !== undefined && step.bead.marks.grown?.list === undefined;
  if (step.kind === "group" || (key === "max_rework" && step.bead.frozen.judge)) return true;
  if (step.kind === "agent") return !OF_GATES.includes(key) || key === "inputs";
  return (step.kind === "command" ? OF_ANY_WORK : step.kind === "human" ? OF_GATES : ["inputs"]).includes(key);
}

export function requireEffect(
  molecule: Molecule,
  step: Step | undefined,
  changes: Map<string, string>,
  facts: Facts,
): void {
  const keys = [...changes.keys()];
  for (const key of keys.filter((each) => changes.get(each) !== "")) {
    if (["files", "setup", "teardown"].includes(key) && !isIsolated(molecule))
      throw usageError(`${key} needs worktrees, and ${molecule.id} was poured without.`, command("set", "--help"));
    if (step && !appliesTo(step, key))
      throw new ConvoyError(
        "wrong_kind",
        `${key} does nothing on ${nameOf(step)}, whose kind is ${step.kind}.`,
        command("show", step.id),
      );
    if (step && JUDGING.includes(key)) requireOpen(molecule, step);
  }
  if (!step && !keys.some((key) => BINDING.includes(key))) return;
  const isRunning = (held: Step): boolean => {
    const { since = "", record: { exec } = {} } = held.claim ?? {};
    return isHeldByRun(molecule, held) || (exec !== undefined && !facts.isDead(exec, since));
  };
  const running = molecule.index
    .all("held")
    .find((held) => isRunning(held) && (!step || lineageOf(held).includes(step)));
  if (!running) return;
  throw new ConvoyError(
    "held",
    `${nameOf(running)} is under way with its old settings, so nothing was set.`,
    isHeldByRun(molecule, running)
      ? advice`${command("stop", molecule.id)}, which costs no attempt. Then repeat the command, and: ${command("run", molecule.id)}`
      : "Repeat the command once it has ended.",
  );
}
