import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Assignment } from "../../agents/session/enforcement.ts";
import { brief, type Group } from "../../core/answers/views.ts";
import { type Comment, isFiled } from "../../core/model/bead.ts";
import type { HistoryEvent } from "../../core/model/history.ts";
import type { Input } from "../../core/model/inputs.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { hasForm, isAside, isConvoysOwn, isLand, type Step } from "../../core/model/step.ts";
import { branchOf, isIsolated } from "../../core/policy/checks.ts";
import { BUILT_IN_DENIALS } from "../../core/settings/rules.ts";
import { formatDuration, timeoutMsOf } from "../../core/text/duration.ts";
import { fenced, paragraphs } from "../../core/text/markdown.ts";
import { excerpt, shellWord } from "../../core/text/wording.ts";
import { packageFolder } from "../../system/workspace.ts";
import type { Task } from "./agent-selector.ts";

type Part = string | false | undefined;

/** What has led to a step: its inputs, its own history, and what people have said on its issue. */
export interface Past {
  inputs: Input[];
  history: HistoryEvent[];
  comments: Comment[];
}

/** A long variable that the step's instructions already hold is left out, to save tokens. */
export function goal({ root: { title, description, frozen } }: Molecule, step?: Step): string {
  const isRepeated = (value: string): boolean => value.length > 200 && step?.description.includes(value) === true;
  const vars = Object.entries(frozen.vars ?? {}).filter(([, value]) => value !== "" && !isRepeated(value));
  return paragraphs(
    `# The convoy's goal: ${title}`,
    description,
    ...vars.map(([name, value]) => `${name}:\n${fenced(value)}`),
  );
}

/** The step and all that it is part of. `headings` name the two. */
export function stepText(
  molecule: Molecule,
  step: Step,
  comments: Comment[],
  headings: { group: string; step: string },
): string {
  const { groups = [], ...own } = brief(molecule, step);
  const text = ({ description, design, acceptance, notes }: Omit<Group, "key" | "title">): string =>
    paragraphs(
      description,
      design && `## Design\n${design}`,
      acceptance && `## Acceptance criteria\n${acceptance}`,
      notes && (isFiled(molecule.root) ? `## Notes\n${notes}` : notes),
    );
  return paragraphs(
    !isFiled(molecule.root) && goal(molecule, step),
    ...groups.map((group) => paragraphs(`# ${headings.group}: ${group.title}`, text(group))),
    paragraphs(`# ${headings.step}, ${step.key}: ${step.title}`, text(own)),
    comments.length > 0 && "# What people have said on the issue, oldest first",
    ...comments.map(({ author, at, text: said }) => `${excerpt(author, 100)}, ${at}:\n${fenced(said)}`),
  );
}

export function input({ key, title, result, source }: Input): string {
  const headings = {
    gate: `A person's answer to "${title}"`,
    external: `From ${key}`,
    skipped: `${key} was skipped`,
    rework: `Why this work was sent back, at ${key}. Mend what is there, and do not start over`,
    files: title,
    item: `Your item, of the list from ${key}`,
    request: "A person's answer to what you asked to do",
    message: "A message from the user. Where it differs from your instructions, it holds",
    failure: "Why the last attempt at this step failed. Its changes to files are still there",
  };
  return `## ${source ? headings[source] : `From ${key}: ${title}`}\n${fenced(result)}`;
}

function limits({ access, rules }: Assignment): Part {
  if (access === "readonly") return "This step is read-only. Change no file, and run nothing that would.";
  const builtIn = Object.entries(BUILT_IN_DENIALS).flatMap(([name, commands]) => {
    const left = commands.filter((command) => rules.builtIn.includes(command));
    return left.length === commands.length ? name : left;
  });
  const denied = [...new Set([...builtIn, ...rules.denied, ...rules.deniedTools])];
  return paragraphs(
    rules.onlyTools &&
      `Apart from reading and reporting, you have only these tools: ${rules.onlyTools.join(", ") || "none"}.`,
    access === "ask" &&
      `Commands other than those that only read or report${rules.allowed.length > 0 ? `, and ${rules.allowed.join(", ")},` : ""} wait for a person's yes. Keep them few and plain, and edit files with your own tools.`,
    denied.length > 0 &&
      `These are denied to you: ${denied.join(", ")}. If the step needs one, ask. Do not look for a way round.`,
  );
}

function howToReport({ id }: Step, { access, agent }: Assignment): string {
  const heredoc = `For text with quotes or several lines:\n${fenced(`convoy done ${id} --result-file - <<'END'\n...\nEND`)}`;
  const structured = agent.kind === "claude" || agent.kind === "codex";
  return paragraphs(
    "# How to report",
    "End with exactly one of these shell commands, as your last action. Without one the step counts as failed, whatever you say.",
    fenced(
      [`convoy done ${id} --result '<handoff>'`, `convoy fail ${id} --reason '<why>'`, "convoy ask '<question>'"].join(
        "\n",
      ),
    ),
    [
      "- done: only if the step is wholly done and you have checked it. The next agent gets your handoff and nothing else from you. Say what now exists and where, and what you decided and why. Add --open '<point>' for each thing that the user should know of or look at, such as a doubt or something that you left alone.",
      "- fail: if you cannot finish. The next attempt gets your reason.",
      "- ask: if only a person can decide. Say all that they need to know. The step starts again with their answer.",
    ].join("\n"),
    access === "readonly" ? structured && "The same report as your structured output counts too." : heredoc,
  );
}

const MOST_STEPS_LISTED = 30;

/** The steps nearest to this one in the formula, and those that were added, so that none is done or added twice. */
function otherSteps({ steps }: Molecule, step: Step): Part {
  const line = ({ key, title, state, kind, bead }: Step): string => {
    const facts = [kind === "human" && "gate", state.replace("_", " "), bead.frozen.added && "added already"];
    return `- ${key} (${facts.filter(Boolean).join(", ")}): ${excerpt(title, 100)}`;
  };
  const from = Math.max(0, step.position - MOST_STEPS_LISTED / 2);
  const added = steps.slice(-MOST_STEPS_LISTED).filter(({ bead }) => bead.frozen.added);
  const listed = [...new Set([...steps.slice(from, from + MOST_STEPS_LISTED), ...added])].filter(
    (other) => other.id !== step.id && other.kind !== "group" && !isAside(other),
  );
  return (
    listed.length > 0 &&
    `# ${steps.length > MOST_STEPS_LISTED ? "Some of the" : "The"} other steps, which are not yours\n${listed.map(line).join("\n")}`
  );
}

function terms({ attempt, settings }: Task, base: string | undefined): string {
  const timeoutMs = timeoutMsOf(settings.timeout);
  return [
    `This is attempt ${attempt} of ${settings.attempts}.`,
    Number.isFinite(timeoutMs) && `You are stopped after ${formatDuration(timeoutMs)}, so report before then.`,
    base && `Your work starts from the commit ${base}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function earlierHandoff(step: Step, history: HistoryEvent[]): Part {
  // The first try at such a step has no agent, and so no handoff.
  if (isConvoysOwn(step)) return undefined;
  const { bead } = step;
  const { result: offered } = bead.marks.offer ?? {};
  const earlier = offered ?? history.findLast(({ result }) => result)?.result;
  const fate =
    offered && !hasForm(step)
      ? "It is kept, and yours is added to it, so say only what you changed."
      : "Yours takes its place, so repeat what still holds.";
  return earlier && `# What this step handed on before\n${fate}\n${fenced(earlier)}`;
}

function stepPrompt(
  task: Task,
  step: Step,
  assignment: Assignment,
  { history, comments, inputs }: Past,
  base?: string,
): string {
  const { molecule } = task;
  const { checks, files, review } = brief(molecule, step);
  return paragraphs(
    "You are doing one step of a convoy: a plan whose other steps belong to other agents and people. Do this step and no more. Nobody reads this conversation, or can answer in it.",
    task.resume &&
      "You have worked on this step before. Here it is again as it stands now, with what is new under Inputs. Go on from what you have, look at the files before you rely on your memory of them, and report again at the end.",
    stepText(molecule, step, comments, { group: "Your step is part of", step: "Your step" }),
    terms(task, base),
    limits(assignment),
    isIsolated(molecule) &&
      `Your working folder is a git worktree of this step's own, with the earlier steps' work in it.${assignment.access === "readonly" ? "" : ` Stay in it, and do not create or switch branches, whatever the step says: convoy commits your changes and ${isLand(step) ? "lands them" : `merges them into ${branchOf(molecule)}`}. Files that git ignores do not land, and checks do not see them. A server of yours can use the ten ports from $CONVOY_PORT.`}`,
    molecule.steps.some(({ bead }) => bead.marks.landed) &&
      `This lists their commits: git log --stat --grep=${shellWord(`Convoy-Step: ${molecule.id}`)}`,
    files && `Change only these files: ${files.join(", ")}`,
    checks &&
      `Your work must pass these checks, which are run after your report: ${checks.join(", ")}.${assignment.rules.onlyTools ? "" : ` To run them yourself first: convoy check ${checks.map(shellWord).join(" ")}`}`,
    review && "Before your work is merged, another agent may review its diff against these instructions.",
    step.bead.marks.left && "An earlier attempt at this step was cut short. Look at what it left before you start.",
    inputs.length > 0 && paragraphs("# Inputs", ...inputs.map(input)),
    earlierHandoff(step, history),
    otherSteps(molecule, step),
    !isConvoysOwn(step) &&
      !hasForm(step) &&
      assignment.access !== "readonly" &&
      !assignment.rules.onlyTools &&
      `If the convoy's goal needs work that no step has, you may add a step for it: convoy add '<title>' --description '<its instructions>' --needs ${step.id}. --files PATH limits what it may change.`,
    howToReport(step, assignment),
    isFiled(molecule.root) &&
      "convoy keeps the issue's status in the tracker, so leave that alone. For other work that you come across, add --found '<a title, then a blank line and the details>' to done. It is filed as a new issue.",
  );
}

function moleculePrompt({ molecule, attempt }: Task, assignment: Assignment): string {
  const skill = readFileSync(join(packageFolder(), "skills", "convoy", "SKILL.md"), "utf8");
  const sections = skill.split(/^(?=## )/m).filter((section) => /^## The (?:loop|handoff)\n/.test(section));
  const { failure } = molecule.root.marks;
  return paragraphs(
    `Work through the convoy ${molecule.id}, a stored plan of steps, with the convoy command. It is poured already, and is MOL below. Begin with:`,
    fenced(`convoy next ${molecule.id} --claim`),
    ...sections.map((section) => section.trim()),
    "## You are unattended",
    "Nobody reads this conversation, or can answer in it. Once the state is gate, blocked or complete, and you hold no step, end your turn. Do not wait, and never answer a gate: the run tells the user, and starts an agent again. Do not end your turn while a step is ready.",
    limits(assignment),
    goal(molecule),
    attempt > 1 && failure && `# Why the last agent did not finish\n${fenced(failure.reason)}`,
  );
}

export function promptFor(task: Task, past: Past, base?: string): string {
  const { step, assignment } = task;
  if (!assignment) return "";
  return `${step ? stepPrompt(task, step, assignment, past, base) : moleculePrompt(task, assignment)}\n`;
}
