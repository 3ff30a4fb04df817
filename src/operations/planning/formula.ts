import { EVERY_CHECK, FINAL_CHECKS_TOO } from "../../core/policy/checks.ts";
import { type Check, definitionsIn, type Settings } from "../../core/settings/settings.ts";
import { fenced, paragraphs } from "../../core/text/markdown.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import type { Table } from "../../formula/syntax/document.ts";
import { keptAsText } from "../../formula/values/variables.ts";
import { isIrreversible, type Proposal, type ProposedStep, specOf } from "./proposal.ts";

/** The request and the project's own settings, which a planner can add to but not remove. */
export interface Given {
  request: string;
  config: Settings;
  /** The checks that the project's files suggest, if its config has none. */
  found: Check[];
  /** Set if nobody will read the plan before it runs, with the `setup` that the project's files suggest. */
  unread?: { setup?: string };
}

const STRICTER = ["auto", "fast", "panel"];

export const specFileOf = (name: string): string => `${name}.spec.md`;

export function formulaOf(proposal: Proposal, name: string, { request, config, found }: Given): Table {
  const { summary = "", setup = "", checks = [], steps } = proposal;
  const spec = specOf(proposal);
  const isNew = (check: Check): boolean => !found.some((known) => known.name === check.name || known.run === check.run);
  const own = config.checks?.length ? [] : [...found, ...checks.filter(isNew)];
  const hasChecks = own.length + definitionsIn(config).length > 0;
  const made = steps.flatMap((step) => {
    const table = stepOf(step, steps, config, hasChecks ? [EVERY_CHECK] : undefined);
    const guards =
      step.kind === "gate" && steps.some((other) => isIrreversible(other) && other.needs?.includes(step.id));
    if (!guards || !definitionsIn(config).some(({ when }) => when === "final")) return table;
    // The final checks run before this gate, since the convoy's end would be after the irreversible step.
    const id = `${step.id}-checks`;
    const convoy = { run: "echo The checks passed.", checks: [FINAL_CHECKS_TOO] };
    return [
      { id, title: "Pass every check", needs: table.needs, convoy },
      { ...table, needs: [...(step.needs ?? []), id] },
    ];
  });
  const description = `${summary.trim()}\n\nThe request:\n\n${request}`.trim();
  return {
    formula: name,
    description,
    description_file: spec && specFileOf(name),
    vars: keptAsText(JSON.stringify([description, spec, made])),
    convoy: {
      isolation: "worktree",
      review: config.review ? undefined : "auto",
      setup: (!config.setup && setup.trim()) || undefined,
      checks: own.length > 0 ? own : undefined,
    },
    steps: made,
  };
}

function stepOf(
  step: ProposedStep,
  all: ProposedStep[],
  { review: usual = "auto" }: Settings,
  checks: string[] | undefined,
): Table {
  const {
    id,
    title,
    kind = "agent",
    instructions = "",
    needs = [],
    files = [],
    tier: model = "standard",
    review = "auto",
  } = step;
  const isRaised = usual !== "none" && STRICTER.indexOf(review) > STRICTER.indexOf(usual);
  const only = needs.length === 1 ? all.find((other) => other.id === needs[0]) : undefined;
  const guarded = all.filter((other) => other.kind === "command" && other.needs?.includes(id));
  const commands =
    kind === "gate" ? guarded.map(({ command = "" }) => `Approving runs this command:\n${fenced(command)}`) : [];
  const settings = {
    agent: { model, files: unlessEmpty(files), checks, review: isRaised ? review : undefined },
    study: { model, readonly: true },
    command: { run: step.command, files: files.length > 0 ? files : undefined, checks },
    // A gate gets a rework target only if it has one need. With several, only the person can say which is at fault.
    gate: { rework: only?.kind === "gate" || only?.kind === "command" ? undefined : only?.id },
  };
  return {
    ...{ id, title, type: kind === "gate" ? "human" : undefined, needs: needs.length > 0 ? needs : undefined },
    convoy: {
      ...settings[kind],
      for_each: step.for_each || undefined,
      until: step.until?.trim() ? { review: step.until } : undefined,
    },
    description: paragraphs(instructions.trim(), ...commands) || undefined,
  };
}
