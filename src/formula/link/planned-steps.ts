import type { PlannedStep } from "../../core/model/plan.ts";
import { commandsIn, type Settings } from "../../core/settings/settings.ts";
import { LIMITS, textProblem, titleProblem, USE_A_FILE } from "../../core/text/limits.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { excerpt } from "../../core/text/wording.ts";
import { lookUp } from "../expand/assemble.ts";
import { mapText } from "../expand/copy.ts";
import type { Compilation } from "../read/compilation.ts";
import { isHumanWord, ref, toKey } from "../read/draft.ts";
import { type Place, type ProblemReport, within } from "../syntax/problems.ts";
import type { Variables } from "../values/variables.ts";
import type { Edges } from "./edges.ts";
import { type Entry, firstStepOf, isStep, type Outline } from "./outline.ts";

const ISSUE_TYPES = ["task", "bug", "feature", "chore"];

/** The steps as they will be poured, each gate just before its step. */
export function plannedSteps(
  outline: Outline,
  edges: Edges,
  variables: Variables,
  compilation: Compilation,
): PlannedStep[] {
  const { report, budget } = compilation;
  return outline.entries.flatMap((entry) => {
    if (!isStep(entry) && !entry.gate) return [];
    const { draft, gate } = entry;
    const fill = (key: string, text: string): string => variables.fill(text, within(draft.place, key), entry.isCopied);
    const { rework: _, max_rework, ...ownSettings } = draft.settings;
    const mostReworks = max_rework !== undefined && { max_rework };
    const forGate = { ...reworkOf(entry, outline, edges, report), ...mostReworks };
    const common = {
      priority: draft.priority,
      parent: entry.group?.key,
      waitsFor: edges.waitsFor(entry),
    };

    const { for_each: list, until } = ownSettings;
    if (list !== undefined) ownSettings.for_each = outline.byName.get(toKey(list))?.key ?? list;
    if (typeof until?.review === "string") ownSettings.until = { ...until, review: fill("convoy", until.review) };

    const steps: PlannedStep[] = [];
    if (gate) {
      const { type, id } = gate.awaited;
      // A gate before a loop or an emptied group has no step to show, so it carries the title and description itself.
      const [ownTitle, subject] = isStep(entry)
        ? []
        : [excerpt(fill("title", draft.title), 400), fill("description", draft.description)];
      steps.push({
        key: gate.key,
        title: `Gate: ${ownTitle || `${type} ${id}`}`.trim(),
        description: joinProse(fill("gate", draft.gate?.question ?? ""), subject),
        type: "gate",
        labels: [],
        human: gate.human,
        needs: edges.gateNeeds(entry),
        await: gate.awaited,
        holds: isStep(entry) ? entry.key : undefined,
        settings: gate.human ? forGate : {},
        notes: "",
        metadata: {},
        ...common,
      });
    }
    if (isStep(entry)) {
      const type = draft.type.trim().toLowerCase();
      steps.push({
        key: entry.key,
        title: fill("title", draft.title),
        description: fill("description", draft.description),
        notes: fill("notes", draft.notes),
        type: entry.inner.length > 0 ? "epic" : ISSUE_TYPES.includes(type) ? type : "task",
        labels: [...new Set(entry.labels.filter((label) => !isHumanWord(label)))],
        assignee: fill("assignee", draft.assignee ?? "") || undefined,
        metadata: mapText(
          draft.metadata,
          (text) => fill("metadata", text),
          () => budget.spend("links", 1, draft.place),
        ),
        human: entry.human,
        needs: edges.needs(entry),
        // A group's max_rework holds for the gates in it.
        judge: draft.judge,
        settings: { ...ownSettings, ...(entry.human || draft.judge ? forGate : entry.inner.length > 0 && mostReworks) },
        ...common,
      });
      checkKind(entry, report);
      variables.checkCommand(commandsIn(draft.settings).join("\n"), within(draft.place, "convoy", "run"));
    }
    for (const step of steps) {
      budget.spend("steps", 1, draft.place);
      budget.spend("edges", step.needs.length, draft.place);
      const stored = JSON.stringify([step.key, step.settings, step.metadata, step.labels]);
      budget.spend("characters", stored.length, draft.place);
      checkSizes(step, draft.place, report);
    }
    return steps;
  });
}

function reworkOf(entry: Entry, { byName }: Outline, edges: Edges, report: ProblemReport): Settings {
  const { settings, place } = entry.draft;
  if (settings.rework === undefined) return {};
  const where = within(place, "convoy", "rework");
  const named = lookUp(byName, ref(settings.rework, where), report);
  if (!named) return {};
  // A loop or an expansion is done again from its first step.
  const target = firstStepOf(named);

  if (!entry.human && !entry.gate?.human && !entry.draft.judge) {
    report.error(where, `"${entry.key}" is not a gate, so it cannot send work back.`, 'Add type = "human".');
  } else if (!target || target.removed) {
    report.warn(where, `"${named.key}" is left out of this pour, so a rejection here sends no work back.`);
  } else if (!(entry.draft.judge && entry === target) && !edges.comesAfter(entry, target)) {
    report.error(
      where,
      `"${named.key}" does not come before "${entry.key}", so doing it again would not lead back here.`,
    );
  } else {
    const beside =
      target === named ? [] : (target.outer?.inner ?? []).filter((part) => part !== target && !part.removed);
    const missed = beside.find((part) => !edges.comesAfter(part, target));
    if (missed) {
      report.warn(
        where,
        `A rejection goes back to "${target.key}", so "${missed.key}", beside it, is not done again.`,
        "Put them in a group, and name that.",
      );
    }
    return { rework: target.key };
  }
  return {};
}

function checkKind({ draft, key, human, inner }: Entry, report: ProblemReport): void {
  const hasCommand = draft.settings.run !== undefined;
  if (human && hasCommand) {
    report.error(
      draft.place,
      `"${key}" cannot be both a gate and a command.`,
      "To ask before the command runs, give it a [steps.gate].",
    );
  }
  if (inner.length > 0 && (human || hasCommand)) {
    const advice = human ? "To ask before they start, give it a [steps.gate]." : "Put the command on a child.";
    report.error(
      draft.place,
      `"${key}" closes with its children, so it cannot be a ${human ? "gate" : "command"} itself.`,
      advice,
    );
  }
}

function checkSizes(
  { key, title, description, notes, labels, metadata, settings }: PlannedStep,
  place: Place,
  report: ProblemReport,
): void {
  const inTitle = titleProblem(title);
  if (inTitle) {
    report.error(within(place, "title"), title === "" ? `"${key}" has no title.` : `The title of "${key}" ${inTitle}.`);
  }
  for (const [name, text] of Object.entries({ description, notes, command: settings.run ?? "" })) {
    const problem = textProblem(text, LIMITS.instructionBytes);
    if (problem) report.error(within(place, name), `The ${name} of "${key}" ${problem}.`, USE_A_FILE);
  }
  if (labels.some((label) => label.length > LIMITS.labelCharacters || /^convoy:|\p{Cc}/u.test(label))) {
    report.error(
      within(place, "labels"),
      `A label is one line of up to ${LIMITS.labelCharacters} characters, and those that begin with "convoy:" are convoy's own.`,
    );
  }
  const reserved = Object.keys(metadata).find((name) => /^convoy(?:_state|_rev)?$/.test(name));
  if (reserved) {
    report.error(
      within(place, "metadata", reserved),
      `The metadata key "${reserved}" is convoy's own.`,
      "Settings go on the step itself, as in convoy.run.",
    );
  }
}
