import { mergeSettings } from "../../core/settings/settings.ts";
import type { Compilation } from "../read/compilation.ts";
import { type Draft, type Expansion, everyDraft, type Formula, isHuman } from "../read/draft.ts";
import { suggestionFor } from "../syntax/problems.ts";
import { checkValue } from "../values/value-rules.ts";
import type { Variables } from "../values/variables.ts";
import { copyDrafts } from "./copy.ts";
import type { Library } from "./library.ts";
import { unrollLoops } from "./loops.ts";

export class Expander {
  constructor(
    private readonly library: Library,
    private readonly variables: Variables,
    private readonly compilation: Compilation,
  ) {}

  /** Carries out each step's own `expand`. `chain` holds the templates that these drafts came from. */
  expandInline(drafts: Draft[], chain: Formula[] = []): void {
    for (const draft of everyDraft(drafts)) if (draft.expand) this.expand(draft, draft.expand, chain);
  }

  expand(target: Draft, expansion: Expansion, chain: Formula[] = []): void {
    const { template: named, inherited = [] } = expansion;
    const vars = new Map([...inherited, ...expansion.vars]);
    const { report, budget } = this.compilation;
    const formula = this.library.named(named);
    if (formula.template.length === 0) {
      report.giveUp(named.place, `"${named.name}" has no [[template]] steps, so it cannot take a step's place.`);
    }
    if (chain.includes(formula)) {
      report.giveUp(
        named.place,
        `These templates expand each other: ${[...chain, formula].map(({ name }) => name).join(" → ")}.`,
      );
    }
    budget.requireDepth(chain.length + 1, named.place);
    budget.spend("links", formula.vars.size + vars.size, named.place);

    this.#checkValues(expansion, formula);
    this.instantiate(target, formula, vars, chain);
  }

  instantiate(target: Draft, formula: Formula, vars: Map<string, string>, chain: Formula[] = []): void {
    const { id, title, description, settings } = target;
    const { declared } = this.variables;
    const locals = new Map([
      ...vars,
      ["target", id],
      ["target.id", id],
      ["target.title", title],
      ["target.description", description],
    ]);
    for (const [name, variable] of formula.vars) {
      if (vars.has(name)) continue;
      // A template variable with no value or default becomes a variable of the pour.
      if (variable.default === undefined) this.variables.declare(name, variable);
      locals.set(name, variable.default ?? `{{${name}}}`);
    }
    const globals = { has: (name: string): boolean => declared.has(name) && !vars.has(name) };
    const members = copyDrafts(formula.template, { locals, globals }, this.compilation);
    unrollLoops(members, this.variables, this.compilation);
    // Expanding a gate must not hand it to an agent.
    for (const member of isHuman(target) ? everyDraft(members) : []) {
      if (member.children.length > 0 || member.members) continue;
      member.labels.push("human");
      member.settings = mergeSettings(settings, member.settings);
    }
    this.#noteLosses(target, formula);

    // A step with the id "{target}" takes the replaced step's place for every edge, and keeps its check.
    const heir = members.find((member) => member.id === id);
    target.isUnnamed = heir !== undefined;
    if (heir && !heir.check) [heir.check, target.check] = [target.check, undefined];
    target.members = [...members, ...target.children];
    target.children = [];
    target.expand = undefined;
    this.expandInline(members, [...chain, formula]);
  }

  #checkValues({ template, vars }: Expansion, formula: Formula): void {
    for (const [name, value] of vars) {
      const variable = formula.vars.get(name);
      if (variable && !value.includes("{{")) checkValue(name, variable, value, this.compilation, template.place);
      if (variable || this.#mentions(formula, `{${name}}`)) continue;
      const advice = suggestionFor(name, formula.vars.keys());
      const message = `The template "${formula.name}" has no variable "${name}".`;
      this.compilation.report[advice ? "error" : "warn"](template.place, message, advice);
    }
  }

  #noteLosses({ id, description, settings, place }: Draft, formula: Formula): void {
    const lose = (what: string): void =>
      this.compilation.report.warn(place, `"${id}" is replaced by the template of "${formula.name}", ${what}.`);
    if (settings.run !== undefined) lose("so its command is not run");
    if (place !== formula.place && description.trim() !== "" && !this.#mentions(formula, "{target.description}")) {
      lose("which has no {target.description}, so nobody gets its instructions");
    }
  }

  #mentions({ template, place }: Formula, placeholder: string): boolean {
    const documents = new Set(template.map((draft) => draft.place.document));
    for (const { text } of documents) this.compilation.budget.spend("searches", Math.ceil(text.length / 1000), place);
    return [...documents].some(({ text }) => text.includes(placeholder));
  }
}
