import type { Compilation } from "../read/compilation.ts";
import { type Draft, everyDraft, type Ref } from "../read/draft.ts";
import { isTable } from "../syntax/document.ts";
import type { Place } from "../syntax/problems.ts";
import { subjectOf } from "../values/condition.ts";

/** How one copy of a loop's body, a template or a piece of advice differs from the original. */
export interface Variation {
  /** Values for `{name}`. A value may hold `{{variables}}`, which are filled in last. */
  locals: ReadonlyMap<string, string>;
  /** The formula's own variables. A local of the same name does not fill their `{{name}}`. */
  globals: { has(name: string): boolean };
  /** The prefix for the drafts' ids, and for edges to those drafts. */
  prefix?: string;
}

const PLACEHOLDER = /\{\{([\p{L}\p{N}_.-]{1,100})\}\}|\{([\p{L}\p{N}_.-]{1,100})\}/gu;
const SAFE_IN_SHELL = /^[\p{L}\p{N}_.:@/+-]*$/u;

export function copyDrafts(drafts: Draft[], variation: Variation, compilation: Compilation): Draft[] {
  const renamed = new Set(variation.prefix ? everyDraft(drafts).map(({ id }) => id) : []);
  return drafts.map((draft) => copy(draft, { ...variation, renamed, renamesIds: true }, compilation));
}

interface Copying extends Variation {
  renamed: ReadonlySet<string>;
  /** False inside a nested loop's body, whose ids get their prefix when that loop is unrolled. */
  renamesIds: boolean;
}

function copy(draft: Draft, copying: Copying, compilation: Compilation): Draft {
  const { place, gate, loop, expand, waitsFor, settings } = draft;
  const { budget } = compilation;
  budget.spend("drafts", 1, place);
  budget.spend(
    "links",
    draft.needs.length + draft.labels.length + (expand ? expand.vars.size + copying.locals.size : 0),
    place,
  );
  const text = (written: string): string => fillLocals(written, copying, place, compilation);
  const maybe = (written: string | undefined): string | undefined => written && text(written);
  const name = (written: string): string => rename(text(written), copying);
  const edge = (to: Ref): Ref => ({ ...to, name: name(to.name) });

  return {
    ...draft,
    id: (copying.renamesIds ? (copying.prefix ?? "") : "") + text(draft.id),
    title: text(draft.title),
    description: text(draft.description),
    notes: text(draft.notes),
    labels: draft.labels.map(text),
    assignee: maybe(draft.assignee),
    metadata: mapText(draft.metadata, text, () => budget.spend("links", 1, place)),
    needs: draft.needs.map(edge),
    waitsFor: waitsFor && { ...waitsFor, spawner: edge(waitsFor.spawner) },
    parent: draft.parent && edge(draft.parent),
    ...fillCondition(draft, copying, text),
    gate: gate && {
      ...gate,
      type: text(gate.type),
      id: text(gate.id),
      timeout: text(gate.timeout),
      question: text(gate.question),
    },
    loop: loop && {
      ...loop,
      count: maybe(loop.count),
      range: maybe(loop.range),
      body: copyBody(draft, copying, compilation),
    },
    // A template inside a loop may use the loop's number.
    expand: expand && {
      ...expand,
      vars: new Map([...expand.vars].map(([key, value]) => [key, text(value)])),
      inherited: new Map([...(expand.inherited ?? []), ...copying.locals]),
    },
    children: draft.children.map((child) => copy(child, copying, compilation)),
    settings: {
      ...settings,
      ...(settings.run !== undefined && { run: fillCommand(settings.run, copying, place, compilation) }),
      ...(settings.rework !== undefined && { rework: name(settings.rework) }),
      ...(settings.for_each !== undefined && { for_each: name(settings.for_each) }),
      ...(settings.until?.run && {
        until: { ...settings.until, run: fillCommand(settings.until.run, copying, place, compilation) },
      }),
      ...(typeof settings.until?.review === "string" && {
        until: { ...settings.until, review: text(settings.until.review) },
      }),
    },
  };
}

/** The tested value is stored apart from the condition's text, so that no value can change the condition's form. */
function fillCondition(
  { condition, conditionValue }: Draft,
  { locals }: Variation,
  text: (written: string) => string,
): Pick<Draft, "condition" | "conditionValue"> {
  const subject = condition === undefined ? undefined : subjectOf(condition);
  if (!subject) return {};
  const filled = text(subject.placeholder);
  const isLocal = conditionValue === undefined && locals.has(subject.name) && filled !== subject.placeholder;
  return { condition: subject.start + text(subject.rest), conditionValue: isLocal ? filled : conditionValue };
}

/** An inner loop's own ids and number hide the outer one's. */
function copyBody({ loop, place }: Draft, copying: Copying, compilation: Compilation): Draft[] {
  const body = loop?.body ?? [];
  compilation.budget.spend("links", copying.renamed.size + copying.locals.size, place);
  const inner = new Set(everyDraft(body).map(({ id }) => id));
  const renamed = new Set([...copying.renamed].filter((id) => !inner.has(id)));
  const locals = new Map([...copying.locals].filter(([name]) => name !== loop?.variable));
  return body.map((draft) => copy(draft, { ...copying, locals, renamed, renamesIds: false }, compilation));
}

/** Prefixes a name that points into the copy: both `build` and `build.iter2.test`, if `build` is copied. */
function rename(name: string, { prefix = "", renamed }: Copying): string {
  return renamed.has(name) || renamed.has(name.split(".", 1)[0] ?? "") ? prefix + name : name;
}

function fillLocals(text: string, { locals, globals }: Variation, place: Place, { budget }: Compilation): string {
  if (!text.includes("{")) return text;
  budget.spend("characters", text.length, place);
  return text.replace(PLACEHOLDER, (whole, doubled?: string, single?: string) => {
    const value = doubled !== undefined && globals.has(doubled) ? undefined : locals.get(doubled ?? single ?? "");
    budget.spend("characters", value?.length ?? 0, place);
    return value ?? whole;
  });
}

/** `${name}` is the shell's own, and only a value that no shell could misread may enter a command. */
function fillCommand(command: string, { locals }: Variation, place: Place, { budget, report }: Compilation): string {
  budget.spend("characters", command.length, place);
  return command.replace(/(?<![${])\{([\w.-]{1,100})\}/g, (whole, name: string) => {
    const value = locals.get(name);
    if (value === undefined) return whole;
    budget.spend("characters", value.length, place);
    if (SAFE_IN_SHELL.test(value)) return value;
    report.error(
      place,
      `${whole} cannot go into a command, because the shell could misread its value.`,
      "Pass it as a variable of the formula, and write $CONVOY_VAR_NAME.",
    );
    return whole;
  });
}

/** Copies a table, applying `change` to every string in it at any depth. */
export function mapText(
  table: Record<string, unknown>,
  change: (text: string) => string,
  onItem: () => void,
): Record<string, unknown> {
  const map = (value: unknown): unknown => {
    onItem();
    if (typeof value === "string") return change(value);
    if (value instanceof Date) return value.toISOString();
    if (Array.isArray(value)) return value.map(map);
    return isTable(value) ? mapText(value, change, onItem) : value;
  };
  return Object.fromEntries(Object.entries(table).map(([key, value]) => [key, map(value)]));
}
