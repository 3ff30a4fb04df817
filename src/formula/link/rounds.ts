import { blankStep, type PlannedStep } from "../../core/model/plan.ts";
import type { Judge } from "../../core/model/records.ts";
import { mergeSettings, ROUNDS, type Settings } from "../../core/settings/settings.ts";
import { headWithin, LIMITS } from "../../core/text/limits.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { excerpt } from "../../core/text/wording.ts";

// `until` and `check` become one more step in a group, its judge.

/** Puts a step that has no children into a group of its key, as KEY.work, so that every edge stays as it is. */
export function inGroup(step: PlannedStep): [group: PlannedStep, work: PlannedStep] {
  const { key, title, priority, parent, needs, waitsFor } = step;
  const { for_each, sequential, max_items, ...settings } = step.settings;
  const own = mergeSettings({ for_each, sequential, max_items });
  return [
    { ...blankStep(), key, title, priority, parent, needs, waitsFor, type: "epic", settings: own },
    { ...step, key: `${key}.work`, parent: key, needs: [], waitsFor: undefined, settings },
  ];
}

const HOW_TO_JUDGE = `Another agent did that work, and it is in your working folder. Its words are claims, so read the work itself. Change nothing. Block it only for a fault that you can point to, and not for taste.

Begin your result with PASS: and what you checked, or with BLOCK: and each finding, with its file and line and what would mend it. After a BLOCK, the work is done again with your findings.`;

/** `work` is the step or group to do again, and `needs` the steps that the judge comes after. */
export function judgeOf(
  group: PlannedStep,
  work: PlannedStep,
  needs: string[],
  { check, run, review, max = ROUNDS }: NonNullable<Settings["until"]>,
  more?: Settings,
): PlannedStep {
  const by: Judge["by"] = review ? "verdict" : "outcome";
  const { agent, model, reviewers, timeout } = work.settings;
  const settings = review
    ? { readonly: true, agent, model, reviewers }
    : check
      ? { run: "echo The check passed.", checks: [check] }
      : { run, timeout };
  const asked = work === group ? "" : work.description;
  const description = joinProse(
    `Review this: ${work.title}`,
    asked && `It was to do this:\n\n${headWithin(asked, LIMITS.instructionBytes / 2)}`,
    typeof review === "string" ? `It passes only if this holds:\n\n${review}` : undefined,
    HOW_TO_JUDGE,
  );
  return {
    ...blankStep(),
    ...{ key: `${group.key}.until`, parent: group.key, priority: group.priority, needs },
    title: `${review ? "Review" : "Check"}: ${excerpt(group.title, 400)}`,
    description: review ? description : "",
    judge: { by, isAdded: true },
    settings: mergeSettings(settings, more, { rework: work.key, max_rework: max - 1 }),
  };
}
