import { fieldsIn } from "../../core/growth/placeholders.ts";
import { inverted } from "../../core/model/graph.ts";
import { blankStep, type PlannedStep } from "../../core/model/plan.ts";
import { mergeSettings } from "../../core/settings/settings.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { unlessEmpty } from "../../core/text/values.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import type { Each } from "../read/draft.ts";
import { within } from "../syntax/problems.ts";
import type { Entry, Outline } from "./outline.ts";
import { inGroup, judgeOf } from "./rounds.ts";

/** Compiles the formula that is run for each item. The first step is a group around the others, with this key. */
export type CopyCompiler = (each: Each, key: string) => PlannedStep[];

const LIST_THE_ISSUES = `List the issues that are to be worked on next, one at a time. They are the open members of the convoy or epic that your inputs or the goal's variables name, or else the tasks that your inputs spell out. Do none of them, and change nothing. If one waits for an open issue that is not on the list, fail this step and name both.

Give each its "id", its "title", and under "needs" an array of the ids on the list that it depends on. If it is in no tracker, give it a short id, and all that it asks for as its "description".`;

/** Adds the steps that `until`, `check`, `drain` and `on_complete` stand for, and ties each `for_each` to its list. */
export function withGrowth(
  steps: PlannedStep[],
  { byName }: Outline,
  compileCopy: CopyCompiler,
  compilation: Compilation,
): PlannedStep[] {
  const childrenOf = inverted(steps, ({ parent }) => [parent]);
  const places = new Map<string, Entry>();
  const withInner = (written: PlannedStep): PlannedStep[] => {
    const entry = written.await ? undefined : byName.get(written.key);
    const { until, ...settings } = written.settings;
    const [step, children] = [{ ...written, settings }, childrenOf(written.key)];
    const inner = children.flatMap(withInner);
    const { check, each } = entry?.draft ?? {};
    if (entry) places.set(step.key, entry);
    if (!entry || !(until ?? check ?? each)) return [step, ...inner];
    if (step.human || (each && children.length > 0)) {
      const what = step.human ? "A gate cannot be repeated, or make a list" : "A group cannot make a list";
      compilation.report.error(entry.draft.place, `${what}, as "${step.key}" would.`);
    }

    const [group, work] = children.length > 0 ? [step, step] : inGroup(step);
    const own = group === work ? inner : [work];
    if (!each) {
      const needs = (group === work ? children : own).map(({ key }) => key);
      return [group, ...own, judgeOf(group, work, needs, until ?? { max: check?.max }, check?.settings)];
    }
    const list = each.path
      ? work
      : {
          ...work,
          key: `${step.key}.list`,
          title: `List the issues: ${excerpt(step.title, 400)}`,
          description: LIST_THE_ISSUES,
        };
    const [copy = { ...blankStep(), key: "", title: "" }, ...parts] = compileCopy(each, `${step.key}.each`);
    const growth = { for_each: list.key, sequential: each.sequential || undefined, max_items: each.most };
    const top = { ...copy, parent: group.key, needs: [list.key], settings: mergeSettings(copy.settings, growth) };
    return [each.path ? group : { ...group, description: step.description }, list, top, ...parts];
  };
  const all = childrenOf(undefined).flatMap(withInner);
  const byKey = new Map(all.map((step) => [step.key, step]));
  for (const step of all) {
    // A gate shows the text of the step that it guards, which is now inside a group.
    const [held, work] = [byKey.get(step.holds ?? ""), `${step.holds}.work`];
    if (held && !held.settings.for_each && byKey.has(work) && !places.has(work)) step.holds = work;
    const entry = byKey.get(step.key) === step ? undefined : places.get(step.key);
    if (entry)
      compilation.report.error(
        entry.draft.place,
        `The key "${step.key}" is taken by a step that convoy adds.`,
        "Give this step another id.",
      );
  }
  return all.some(({ settings }) => settings.for_each) ? withLists(all, places, compilation) : all;
}

function withLists(steps: PlannedStep[], places: Map<string, Entry>, { report }: Compilation): PlannedStep[] {
  const byKey = new Map(steps.map((step) => [step.key, step]));
  const around = (key: string | undefined): string[] => {
    const step = byKey.get(key ?? "");
    return step ? [...(step.settings.for_each ? [step.key] : []), ...around(step.parent)] : [];
  };
  const refuse = (step: PlannedStep, message: string, advice: string): void => {
    const entry = places.get(step.key) ?? places.get(step.holds ?? step.parent ?? "");
    if (entry) report.error(within(entry.draft.place, "convoy"), message, advice);
  };

  const fields = new Map<string | undefined, string[]>();
  for (const step of steps) {
    const { key, title, description, notes, needs, waitsFor, settings, each } = step;
    const inside = around(key);
    const asked = fieldsIn(JSON.stringify([title, description, notes, settings.files, each?.vars]));
    fields.set(inside[0], [...(fields.get(inside[0]) ?? []), ...asked]);
    for (const target of [...needs, waitsFor?.spawner, settings.rework, settings.for_each]) {
      const copied = around(byKey.get(target ?? "")?.parent).find((group) => !inside.includes(group));
      if (copied)
        refuse(step, `"${key}" names "${target}", of which there will be one for each item.`, `Name "${copied}".`);
    }
  }

  const forms = new Map<string, { path: string[]; fields: string[] }>();
  for (const step of steps.filter(({ settings }) => settings.for_each)) {
    const named = step.settings.for_each ?? "";
    // A list that is repeated until it passes is a group by now.
    const list = byKey.get(byKey.get(`${named}.until`)?.settings.rework ?? named);
    if (!list || list.type === "epic" || list.human || list.await || list.settings.for_each) {
      refuse(
        step,
        `"${named}" cannot make the list of "${step.key}".`,
        "Name one agent or command step, which this pour has.",
      );
      continue;
    }
    step.settings.for_each = list.key;
    const asked = [...(forms.get(list.key)?.fields ?? []), ...(fields.get(step.key) ?? [])];
    forms.set(list.key, { path: step.each?.path ?? [], fields: [...new Set(asked)] });
  }
  return steps.map((step) => {
    const form = forms.get(step.key);
    if (!form || step.lists) return step;
    const told = step.settings.run === undefined ? formOfList(form.path, unlessEmpty(form.fields)) : undefined;
    return { ...step, lists: true, description: joinProse(step.description, told) };
  });
}

function formOfList(path: string[], fields: string[] | undefined): string {
  const item = fields ? `{${fields.map((field) => `"${field}": "…"`).join(", ")}}` : '"…"';
  const form = path.reduceRight((inner, key) => `{"${key}": ${inner}}`, `[${item}, ${item}]`);
  return `A program reads your result, and makes new steps for each item in it. So it must be JSON of this form, with no other text: ${form}
With no items, the array is empty. All of it can take ${LIMITS.resultBytes.toLocaleString("en-US")} bytes.`;
}
