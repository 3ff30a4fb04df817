import { mergeSettings } from "../../core/settings/settings.ts";
import { translate } from "../foreign/translate.ts";
import { attemptLoad, type Compilation } from "../read/compilation.ts";
import { type Composition, type Draft, type Formula, isHuman, type Ref } from "../read/draft.ts";
import { nameInPath, readFormula } from "../read/read-formula.ts";
import { documentOf } from "../syntax/document.ts";
import type { SourceFile } from "../syntax/loader.ts";
import { GiveUp } from "../syntax/problems.ts";

/** The formulas of one compilation, each read once and merged with those it extends. */
export class Library {
  readonly #merged = new Map<string, Formula>();
  readonly #named = new Map<string, Formula>();
  readonly #reading: Formula[] = [];

  constructor(private readonly compilation: Compilation) {}

  /** Gives up if the formula cannot be loaded, since each of its steps would otherwise be reported as unknown. */
  named({ name, place }: Ref): Formula {
    const key = `${place.document.file}\0${name}`;
    const known = this.#named.get(key);
    if (known) return known;
    const source = attemptLoad(this.compilation, place, () =>
      this.compilation.loader.formula(name, place.document.file),
    );
    if (!source) throw new GiveUp();

    const circle = this.#reading.findIndex((formula) => formula.place.document.file === source.file);
    if (circle >= 0) {
      const path = [...this.#reading.slice(circle), this.#reading[circle]].map((formula) => formula?.name);
      this.compilation.report.giveUp(place, `These formulas extend each other: ${path.join(" → ")}.`);
    }
    this.compilation.budget.requireDepth(this.#reading.length, place);
    const formula = this.open(source);
    this.#named.set(key, formula);
    return formula;
  }

  open(source: SourceFile): Formula {
    const { file, text, byName } = source;
    const known = this.#merged.get(file);
    if (known) return known;
    const { budget } = this.compilation;
    const top = { document: documentOf(file, ""), path: [] };
    budget.spend("files", 1, top);
    budget.spend("sourceBytes", text.length, top);
    const document = translate(source, this.compilation) ?? documentOf(file, text);
    const own = readFormula(document, this.compilation);
    if (byName && !document.translated && !/\.formula\.\w+$/i.test(file)) {
      const name = `${nameInPath(file)}.formula.${document.syntax}`;
      this.compilation.report.warn(
        own.place,
        'The file has no ".formula" in its name, so bd would not find it.',
        `Call it ${name}.`,
      );
    }

    this.#reading.push(own);
    const parents = [...new Set(own.extends.map((parent) => this.named(parent)))];
    this.#reading.pop();
    for (const { steps, vars } of parents) budget.spend("links", steps.length + vars.size, own.place);
    for (const parent of parents) this.#noteLosses(parent, own);
    const merged = parents.length > 0 ? extend(parents, own) : own;
    this.#merged.set(file, merged);
    return merged;
  }

  /** Warns of what an override loses: a step replaces the inherited one whole, which is easily mistaken for a merge. */
  #noteLosses(parent: Formula, child: Formula): void {
    const inherited = new Map(parent.steps.map((step) => [step.id, step]));
    for (const step of child.steps) {
      const old = inherited.get(step.id);
      const omits = (...keys: string[]): boolean => !keys.some((key) => step.stated?.includes(key));
      const lost = [
        old?.needs.length &&
          omits("needs", "depends_on") &&
          `needs = ${JSON.stringify(old.needs.map(({ name }) => name))}`,
        old && isHuman(old) && !isHuman(step) && omits("type") && 'type = "human"',
        old?.gate && omits("gate") && "its gate",
      ].filter(Boolean);
      if (lost.length === 0) continue;
      const message = `This replaces "${step.id}" of "${parent.name}" whole, so it loses ${lost.join(" and ")}.`;
      const isGate = (draft?: Draft): boolean => draft !== undefined && isHuman(draft);
      const losesGate =
        lost.some((what) => !String(what).startsWith("needs")) ||
        old?.needs.some(({ name }) => isGate(inherited.get(name)));
      this.compilation.report[losesGate ? "error" : "warn"](
        step.place,
        message,
        'Write that again to keep it. needs = [] and type = "task" say that you mean it.',
      );
    }
  }
}

function extend(parents: Formula[], child: Formula): Formula {
  const all = [...parents, child];
  // Rules are deduplicated, since two parents may share an ancestor.
  const rules = <K extends keyof Composition>(kind: K): Composition[K] =>
    [...new Set(all.flatMap(({ composition }): unknown[] => composition[kind]))] as Composition[K];
  const vars = new Map(parents.flatMap((parent) => [...parent.vars]).reverse());
  const merged = (list: "steps" | "template"): Draft[] => {
    const inherited = parents.flatMap((parent) => parent[list]);
    return override(inherited, child[list]);
  };
  return {
    ...child,
    description: child.description || (parents.findLast(({ description }) => description)?.description ?? ""),
    // As in bd, the first parent's variable wins over a later one's, and the child's over both.
    vars: new Map([...[...vars].reverse(), ...child.vars]),
    steps: merged("steps"),
    template: merged("template"),
    composition: {
      expand: rules("expand"),
      map: rules("map"),
      branch: rules("branch"),
      gate: rules("gate"),
      aspects: rules("aspects"),
      advice: rules("advice"),
    },
    settings: mergeSettings(...all.map(({ settings }) => settings)),
  };
}

/** A step with an inherited step's id takes its place, as does a parent's step that replaced a shared ancestor's. */
function override(inherited: Draft[], own: Draft[]): Draft[] {
  const steps: Draft[] = [];
  const positions = new Map<string, number>();
  for (const step of new Set(inherited)) {
    const position = positions.get(step.id) ?? steps.length;
    const existing = steps[position];
    if (existing && replaces(existing, step)) continue;
    // Two unrelated steps with the same id are both kept, so that they are reported as duplicates.
    steps[existing && !replaces(step, existing) ? steps.length : position] = step;
    positions.set(step.id, position);
  }
  for (const step of own) {
    const position = positions.get(step.id) ?? steps.length;
    steps[position] = { ...step, replaces: steps[position] };
    positions.delete(step.id);
  }
  return steps;
}

function replaces(step: Draft, other: Draft): boolean {
  return step.replaces !== undefined && (step.replaces === other || replaces(step.replaces, other));
}
