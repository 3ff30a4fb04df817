import type { Molecule } from "../../core/model/molecule.ts";
import { isFinished } from "../../core/model/step.ts";
import { lineageOf } from "../../core/model/step-settings.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { reviewOf } from "../../core/policy/review.ts";
import { FAR_REACHING, isFarReaching, NETWORK, PIPE_TO_SHELL, type Rules } from "../../core/settings/rules.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import type { Price, Resolved, SettingKey } from "../../core/settings/settings.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import type { LaunchRequest } from "../port/adapter.ts";
import type { Agent } from "../registry.ts";

// A limit that the user set and an agent cannot enforce stops the run. An unenforceable default only gets a warning.

export interface Assignment extends Pick<LaunchRequest, "model" | "effort" | "rules" | "access"> {
  agent: Agent;
  price?: Price;
}

type Warn = (message: string) => void;

export function hasBudget(
  { step_budget, attempt_budget, convoy_budget }: Resolved,
  { budgetUsd }: RunOptions,
): boolean {
  return (step_budget ?? attempt_budget ?? convoy_budget ?? budgetUsd) !== undefined;
}

/** `isInspected` means that the agent works in a worktree, where convoy itself refuses a read-only step's changes. */
export function checkEnforceable(
  assignment: Assignment & { isInspected: boolean },
  settings: Resolved,
  options: RunOptions,
  subject: string,
  warn: Warn,
): void {
  const { agent, rules, access, model, price } = assignment;
  const { name, kind } = agent;
  const { can } = agent.adapter;
  const refuse = (what: string, fix = "Give it to an agent that can, or remove that setting."): ConvoyError =>
    new ConvoyError("unenforceable", `${name} cannot enforce ${what}, which applies to ${subject}.`, fix);
  const declare = (ability: string) =>
    kind ? undefined : `If its program sees to that, add enforces = ["${ability}"] to [agents.${name}].`;

  if (access === "readonly" && !can.readonly && !assignment.isInspected) throw refuse("readonly", declare("readonly"));
  if (access === "ask" && !can.ask)
    throw refuse(
      'permission "ask"',
      kind ? undefined : `If it speaks the Agent Client Protocol, add kind = "acp" to [agents.${name}].`,
    );
  if (access === "ask" && options.agentPer === "molecule")
    throw new ConvoyError(
      "unenforceable",
      "A request is a gate before a step, and one agent for a whole convoy has no step of its own.",
      "Leave out --agent-per molecule.",
    );
  if (access === "none" && !can.judge)
    throw refuse("a session with no tools", "Name another with --smart-model AGENT:MODEL.");
  const shared = options.isolateConfig && agent.adapter.cannotIsolate?.(agent.env, access);
  if (shared) throw new ConvoyError("unenforceable", shared, "Mend that, or pass --no-config-isolation.");
  const [undeniable] = [
    ...rules.denied.filter((rule) => !canDeny(assignment, rule)),
    ...(can.tools ? [] : rules.deniedTools),
  ];
  if (undeniable) throw refuse(`deny "${undeniable}"`, declare("deny"));
  if (rules.onlyTools && !can.tools && access !== "readonly") throw refuse("a list of tools", declare("deny"));

  if (hasBudget(settings, options) && can.reports !== "cost" && !(can.reports === "tokens" && price)) {
    const fix = `It reports tokens and no cost. Put its price in the config, as [prices.${JSON.stringify(model ?? name)}] with input and output in dollars per million tokens.`;
    throw refuse(
      "a budget",
      can.reports === "tokens" ? fix : "It reports no cost. Use another agent, or remove the budget.",
    );
  }

  const open =
    (access === "readonly" && can.readonly) || access === "none"
      ? []
      : namesOf(rules.builtIn.filter((rule) => isFarReaching(rule) && !canDeny(assignment, rule)));
  if (open.length > 0) {
    const fix = `${kind ? "Use another agent, or allow" : "Allow"} what you accept, with one --allow for each. permission = "full" allows all.`;
    if (settings.permission === "restricted") throw refuse(`permission "restricted" (${open.join(", ")})`, fix);
    warn(`${name} cannot be kept from: ${open.join(", ")}. Its workers are only told not to.`);
  }
  for (const rule of rules.ineffective)
    warn(`allow "${rule}" has no effect. It lifts only a whole built-in denial, and never a deny of yours.`);
  if (assignment.effort && !can.effort) warn(`${name} has no setting for effort, so that is ignored.`);
}

function canDeny({ agent, rules, access }: Assignment, rule: string): boolean {
  const { can } = agent.adapter;
  if (access === "ask") return rule !== NETWORK;
  const isSandboxed = can.network && access !== "full";
  const isOffline = isSandboxed && (access === "readonly" || !rules.network);
  if (rule === NETWORK) return isOffline;
  if (rule.includes("*")) return can.patterns === true;
  if (rule === PIPE_TO_SHELL) return can.pipes || isOffline;
  if (FAR_REACHING.sudo?.includes(rule)) return can.commands || isSandboxed;
  return can.commands || (isOffline && isFarReaching(rule));
}

/** `gh pr merge` is left out, since an agent that may push can merge without it. */
function namesOf(rules: Rules["builtIn"]): string[] {
  return Object.entries(FAR_REACHING).flatMap(([name, commands]) =>
    name !== "gh pr merge" && commands.some((command) => rules.includes(command)) ? name : [],
  );
}

const RESTRICTING: SettingKey[] = ["readonly", "deny", "tools", "permission", "step_budget", "attempt_budget"];
const CHOOSING: SettingKey[] = ["agent", "model", "effort", "allow", "attempts", "escalate_to"];

/** Refuses per-step restrictions and reviews, since one agent for a whole convoy has one set of rights. */
export function checkFitsOneAgent(molecule: Molecule, warn: Warn): void {
  const isInspected = isIsolated(molecule);
  for (const step of molecule.steps.filter((each) => each.kind === "agent" && !isFinished(each))) {
    if (reviewOf(molecule, step)) {
      const message = `${step.key} has a review, which one agent for the whole convoy would have to start from its own sandbox.`;
      throw new ConvoyError("unenforceable", message, "Leave out --agent-per molecule.");
    }
    for (const at of lineageOf(step)) {
      const own = at.bead.frozen.settings ?? {};
      const restriction = RESTRICTING.find(
        (key) => own[key] && own[key] !== "full" && !(key === "readonly" && isInspected),
      );
      if (restriction) {
        const message = `${at.key} sets ${restriction}, which one agent for the whole convoy cannot keep to.`;
        throw new ConvoyError("unenforceable", message, "Leave out --agent-per molecule.");
      }
      const choice = CHOOSING.find((key) => own[key] !== undefined);
      if (choice) warn(`A step's own ${choice} is ignored under --agent-per molecule.`);
    }
  }
}
