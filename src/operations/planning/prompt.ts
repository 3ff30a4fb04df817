import { definitionsIn } from "../../core/settings/settings.ts";
import { fenced, paragraphs } from "../../core/text/markdown.ts";
import { printFormula } from "../../formula/syntax/print.ts";
import type { DraftPlan } from "./draft.ts";
import type { Given } from "./formula.ts";
import { MOST_STEPS } from "./proposal.ts";

const EXAMPLE = {
  name: "export-csv",
  summary: "Reports can be exported as CSV.",
  question: "",
  size: "small",
  spec: "",
  acceptance: [],
  setup: "npm ci",
  checks: [],
  steps: [
    {
      ...{ id: "csv", title: "Write reports as CSV", kind: "agent", instructions: "…", needs: [] },
      files: ["src/csv.js", "test/csv.test.js"],
      tier: "standard",
      review: "auto",
      command: "",
      irreversible: false,
      for_each: "",
      until: "",
    },
  ],
};

const HOW_IT_RUNS = `# How the plan will run
Each step goes to a fresh agent in a git worktree of its own, which starts from the last commit and all that the steps before it made. The agent sees the request, its own instructions and the results of the steps that it needs. It sees nothing of what you have read, and nothing that \`git status\` shows as uncommitted. Steps run side by side unless one needs the other or their files overlap. A step is merged only once every check passes and a review has not blocked it, so each must leave the project working. All work lands on one branch, which the user merges.`;

const HOW_TO_PLAN = `# How to plan
First read the project's own instructions, and the code and tests that the request touches. Then make as few steps as do it well: one for a small request, and never over ${MOST_STEPS}. Split only where parts can be done side by side, or one is too large for a sitting. Keep code and its tests in one step. Plan no step that only runs checks, reviews, commits or merges, and nothing that the request does not ask for.

- name: two to four words with dashes. summary: one sentence on what will be true afterwards.
- question: empty, unless no sensible plan can be made without the user's answer. Then ask it here, and give no steps.
- size: "large" if it takes over three steps, or leaves open what a user would see or what its parts must agree on. Otherwise "small", with no spec and no acceptance.
- spec: for a large request, write this before the steps, in under 600 words of Markdown: the behaviour that is wanted, the decisions and names that all steps share, and what is left out. Every agent and reviewer gets it, so do not repeat it in instructions.
- acceptance: for a large request, each thing that must be true at the end, in a sentence that can be checked. Some step must see to each.
- setup: the command that makes a fresh checkout ready for the checks, such as installing dependencies. Empty if none is needed.
- kind: "agent" changes files. "study" only reads, and hands on what it found. "command" runs its command with no agent. "gate" asks a person the question in its instructions, and holds all that needs it.
- instructions: all that a capable stranger needs. What to build and where, the existing code to follow, the names and shapes that other steps rely on, the awkward cases, and how to tell that it is done.
- needs: the ids of the steps whose work or results it uses.
- files: every path, folder or glob pattern that it may change, from the project's root, with tests, docs and lock files. A change outside them fails the step.
- tier: "economy" for mechanical work, "standard" for most, and "premium" for hard design or high stakes.
- review: "auto" for most, "fast" to have even a small change read, and "panel" where a fault would cost data, money or security.
- for_each: empty for most. For the same work on many things that have yet to be found, it is the id of a study or command that lists them, and which this step needs. The step is then done once for each, with {{item}} in its title, instructions and files, or $CONVOY_ITEM in its command.
- until: empty for most. For work that takes several rounds to get right, it says what must hold. A reviewer sends the step back until it does, three rounds at most.
- irreversible: true for whatever reaches outside the branch, such as a push, a release, a message or a change to real data. Such a step must have a gate among its needs, and the gate must come after every agent step that does not itself follow that step. Agents cannot push or publish, so that takes a command.`;

/** The plan that the planner is to go on from, and what is wrong with it. */
export interface RejectedPlan {
  answer: string;
  problems: string[];
  /** The user has read it, and `answer` is its formula and spec as they now stand. */
  isByUser?: boolean;
}

export function planningPrompt(
  request: string,
  { config, found }: Given,
  rejected: RejectedPlan | undefined,
  hasEvents: boolean,
): string {
  const known = [...definitionsIn(config), ...found].map(({ name, run }) => `${name}: ${run}`);
  const more = config.checks?.length
    ? "The user has settled those, so leave checks empty."
    : "Under checks, give the name and command of any other that the project itself uses to test or lint, and that ends by itself.";
  return `${paragraphs(
    "You are planning a piece of work on the project in your working folder. Other agents will carry it out. Change nothing. Nobody reads this conversation, or can answer in it.",
    `# The request\n${fenced(request)}`,
    HOW_IT_RUNS,
    HOW_TO_PLAN,
    "# Checks",
    known.length > 0
      ? `Every step that changes files will have to pass these:\n${fenced(known.join("\n"))}`
      : "None is known yet.",
    more,
    rejected &&
      paragraphs(
        rejected.isByUser
          ? "# The user wants changes to your last plan. This is what was saved of it, with any edits of theirs"
          : "# Your last plan was refused",
        rejected.answer && fenced(rejected.answer),
        `Mend these, keep the rest, and give the whole plan again:\n${rejected.problems.map((problem) => `- ${problem}`).join("\n")}`,
      ),
    "# How to answer",
    `Give one JSON object of this shape:\n${fenced(JSON.stringify(EXAMPLE))}`,
    hasEvents
      ? "Give it as your structured output if you have that. Otherwise make it your whole last message, or end with:"
      : "Nothing that you print is read. End with this shell command:",
    fenced("convoy done --result-file - <<'END'\n{ ... }\nEND"),
  )}\n`;
}

/** For a plan that is about to run with no person having read it. */
export function planReviewPrompt(request: string, { formula, spec }: DraftPlan): string {
  return `${paragraphs(
    "You are checking a plan that another agent has made for the project in your working folder. It will run with no person reading it first. Change nothing. Nobody reads this conversation, or can answer in it.",
    `# The request\n${fenced(request)}`,
    spec && `# Its spec\n${fenced(spec)}`,
    `# The plan\n${fenced(printFormula({ ...formula, description: undefined, description_file: undefined }))}`,
    HOW_IT_RUNS,
    "# What to look for",
    "Read the code that it names. Block it only if it leaves out part of the request, does something that was not asked for, rests on something untrue of this project, lacks a need or a file without which a step must fail, or would do what cannot be undone with no gate before it. Another way of splitting the work is no reason.",
    "# How to answer",
    "End with one of these shell commands, or give the same as your structured output, with the outcome done:",
    fenced(
      "convoy done --result 'PASS: <what you checked>'\nconvoy done --result 'BLOCK: <each fault, and how to mend it>'",
    ),
  )}\n`;
}
