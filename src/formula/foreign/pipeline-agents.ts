import { documentOf, isTable, parseDocument, type Table } from "../syntax/document.ts";
import type { Loader } from "../syntax/loader.ts";

// The agents that a pipeline can name without defining them. Most take the instructions of a built-in formula's step.

interface BuiltInAgent {
  title: string;
  instructions: string;
  reads: boolean;
  /** True for an agent that builds from a spec, and so needs one. */
  builds?: boolean;
}

const VALIDATE = `Look at this: {{scope}}

Your inputs say what was found and what was done. Take none of it on trust. Check each claim against the code and its tests, and look for what the fixes broke.

Hand on: whether it is fit to merge in the first line, then each claim that does not hold, with its file and line.`;
const SCOPE = `Look at this: {{scope}}

Judge nothing yet. Work out what it is meant to do, which files it touches, what calls them, and which of the project's rules and tests bear on it.

Hand on that map, with the places that most need a close reading.`;
const SYNC = `Merge the project's main branch into this one. Settle each conflict so that both sides' intent survives, and ask where they cannot both.

Hand on: each conflict and how you settled it, and the outcome of the project's tests.`;

/** Each row has the agent's names, its instructions (or a `FORMULA.STEP`), and the source to use when read-only. */
const AGENTS: [names: string, source: string, whenReading?: string][] = [
  ["implementer fixer-implementer", "implement.build"],
  ["patterns pattern-auditor", "implement.align", "audits.upkeep"],
  ["security security-auditor", "implement.security", "audits.security"],
  ["design design-polisher", "implement.polish"],
  ["tests test-engineer fixer-test-author", "implement.tests"],
  ["adversarial adversarial-reviewer", "implement.adversarial", "audits.bugs"],
  [
    "bugs bug-auditor quality-scorer hunter-correctness hunter-memory hunter-performance hunter-reliability",
    "audits.bugs",
  ],
  ["security-reviewer hunter-security hunter-supply-chain", "audits.security"],
  ["clean-code clean-code-auditor", "audits.upkeep"],
  ["review-adversary implementation-triage", "refine.triage"],
  ["review-fixer implementation-fixer goal-fixer", "refine.fix"],
  ["review-report hunter-report hunter-max-report quality-score-report", "review.report"],
  ["review-validator implementation-validator fixer-validator implementation-final-review", VALIDATE],
  ["review-scope", SCOPE],
  ["sync-with-base", SYNC],
];

export const BUILT_IN_AGENTS = AGENTS.flatMap(([names]) => names.split(" "));

const SHORT_NAMES = {
  patterns: "pattern-auditor",
  security: "security-auditor",
  design: "design-polisher",
  tests: "test-engineer",
  adversarial: "adversarial-reviewer",
  bugs: "bug-auditor",
  "clean-code": "clean-code-auditor",
};

/** Both the short and the long name of an agent, since a project may configure it under either. */
export const namesOf = (name: string): string[] =>
  Object.entries(SHORT_NAMES).find((pair) => pair.includes(name)) ?? [name];

const stepsByFormula = new Map<string, Table[]>();

function stepsOf(formula: string, loader: Loader): Table[] {
  const known = stepsByFormula.get(formula);
  if (known) return known;
  const { file, text } = loader.builtIn(formula);
  const steps = [parseDocument(documentOf(file, text)).steps].flat().filter(isTable);
  stepsByFormula.set(formula, steps);
  return steps;
}

export function builtInAgent(name: string, mustRead: boolean, loader: Loader): BuiltInAgent | undefined {
  const [, own, whenReading] = AGENTS.find(([names]) => names.split(" ").includes(name)) ?? [];
  const source = (mustRead && whenReading) || own;
  if (source === undefined) return undefined;
  const [, formula, id] = /^(\w+)\.(\w+)$/.exec(source) ?? [];
  if (!formula) return { title: name, instructions: source, reads: source !== SYNC };

  const step = stepsOf(formula, loader).find((each) => each.id === id);
  const focus = /^hunter-(memory|performance|reliability|supply-chain)$/.exec(name)?.[1];
  return {
    title: String(step?.title),
    instructions: `${step?.description}${focus ? `\n\nKeep to faults of this kind: ${focus}.` : ""}`,
    reads: formula !== "implement" && id !== "fix",
    builds: id === "build",
  };
}
