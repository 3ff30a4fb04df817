import type { Tier } from "../../core/settings/choice.ts";

// The roles of a Markdown convoy, in their usual order. Those that plan or audit only read.

export interface Role {
  id: string;
  stage: "plan" | "audit" | "release";
  /** The entry of `skip` that leaves this role out. */
  flag: string;
  tier: Tier;
  title: string;
  instructions: string;
  /** An extra role takes part only if the file names it. */
  isExtra?: boolean;
}

const FINDINGS = "Hand on each finding, worst first, with its file and line and its fix. None is a fine answer.";

export const ROLES: Role[] = [
  {
    ...{ id: "ia-architect", stage: "plan", flag: "ia", tier: "standard", title: "Place it in the product" },
    instructions:
      "Work out where this belongs among the product's existing screens and routes, how a user gets there, and what content it needs. Hand that on.",
  },
  {
    id: "ui-designer",
    stage: "plan",
    flag: "ui-design",
    tier: "standard",
    title: "Design its screens",
    isExtra: true,
    instructions: "Describe each screen's layout and states, in the product's own visual language. Hand that on.",
  },
  {
    ...{ id: "ux-reviewer", stage: "plan", flag: "ux", tier: "standard", title: "Review the experience" },
    instructions:
      "Name the existing components to use, the empty, loading and error states to build, and what the keyboard and a screen reader need. Hand that on.",
  },
  {
    ...{ id: "architect", stage: "plan", flag: "arch", tier: "premium", title: "Plan the code" },
    instructions:
      "Work out the files to change, the changes to data and interfaces, their order, the tests and the risks. Hand that on, with each question that only the user can settle.",
  },
  {
    ...{ id: "reviewer", stage: "audit", flag: "review", tier: "standard", title: "Review the change" },
    instructions: `Read the change against its plan and its measure of success. Look for what is missing, wrong, untested or out of scope. ${FINDINGS}`,
  },
  {
    id: "security-auditor",
    stage: "audit",
    flag: "security",
    tier: "premium",
    title: "Audit its security",
    isExtra: true,
    instructions: `Follow outside data through the change, and find the line that enforces who may do each new thing. ${FINDINGS}`,
  },
  {
    id: "design-system-auditor",
    stage: "audit",
    flag: "design",
    tier: "economy",
    title: "Audit its use of the design system",
    instructions: `Look in the change for raw values where the project has tokens, and for components that it already has. ${FINDINGS}`,
  },
  {
    ...{ id: "a11y-auditor", stage: "audit", flag: "a11y", tier: "economy", title: "Audit its accessibility" },
    instructions: `Look in the change at names and labels, the keyboard, focus, contrast and the meaning of its markup. ${FINDINGS}`,
  },
  {
    ...{ id: "doc-writer", stage: "release", flag: "docs", tier: "economy", title: "Bring the docs up to date" },
    instructions:
      "Rewrite whatever the change made untrue, and the changelog if the project keeps one. Hand on the files that you changed.",
  },
];

/** A role that is not built in is treated as an audit. */
function otherRole(id: string): Role {
  const instructions = `Look at the change as the project's ${id} would. If the project describes that role, as in .cursor/agents, go by that. ${FINDINGS}`;
  return { id, stage: "audit", flag: id, tier: "standard", title: `Review it as the ${id}`, instructions };
}

/** These roles get no step from `ROLES`: the conductor wrote the file, and the implementer does the briefs. */
const ALWAYS = ["conductor", "implementer"];
export const ROLE_NAMES = [...ROLES.map(({ id }) => id), ...ALWAYS];
export const bare = (role: string): string => role.toLowerCase().replace(/^role-/, "");

/** The roles of a line, as `role-reviewer` or, if it is an item of a list, as its first words. */
function namedIn(line: string): string[] {
  const words = `${line
    .replace(/^\s*(?:\d+[.)]|[-*+])/, "")
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^-/, "")}-`;
  return line.match(/(?<=\brole-)[a-z0-9]+(?:-[a-z0-9]+)*/g) ?? ROLE_NAMES.filter((id) => words.startsWith(`${id}-`));
}

/**
 * If the section "Roles invoked" is a plain list with one role per item, it decides which roles take part and in what
 * order. Prose is ambiguous, so it leaves no role out.
 */
export function rolesIn(body: string, skip: Set<string>, warn: (message: string) => void): Role[] {
  const section = body.split(/^(?=#{1,2}\s)/m).find((part) => /^##\s+roles\b/i.test(part)) ?? "";
  const lines = section
    .toLowerCase()
    .replace(/<!--[\s\S]{0,2000}?-->/g, "")
    .split("\n")
    .slice(1)
    .filter((line) => line.trim() !== "");
  const isStruck = (line: string): boolean => /~~|(?<!not |never )\bskipped\b/.test(line);
  const kept = lines.filter((line) => !isStruck(line));
  const isItem = (line: string): boolean =>
    /^\s*(?:\d+[.)]|[-*+])\s/.test(line) && namedIn(line).length === 1 && !/ \+ |→|->| \/ /.test(line);
  const isList = kept.length > 0 && kept.every(isItem);
  const named = [...new Set(kept.flatMap(namedIn))].filter((id) => !ALWAYS.includes(id)).slice(0, 100);
  const listed = named.map((id) => ROLES.find((role) => role.id === id) ?? otherRole(id));
  const usual = ROLES.filter(({ id, isExtra }) => !isExtra || named.includes(id));
  const roles = isList ? listed : [...new Set([...usual, ...listed])];

  const missing = usual.filter((role) => !roles.includes(role) && !skip.has(role.flag)).map(({ id }) => id);
  if (missing.length > 0)
    warn(`"Roles invoked" leaves out ${missing.join(", ")}, though skip does not. They do not take part.`);
  if (kept.length > 0 && !isList)
    warn('"Roles invoked" is no plain list with a role to an item, so only skip leaves roles out.');
  return roles.filter(({ flag }) => !skip.has(flag));
}

/** The manual tasks before each gate, keyed by the entry of `skip` that leaves the task out. */
export const BY_HAND = {
  "pr-merge": { visual: "a visual diff" },
  "prod-promote": { smoke: "a smoke test on staging", qa: "manual QA", flag: "the rollout of its flag" },
};
