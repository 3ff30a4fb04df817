import { copyDrafts } from "./copy.ts";
import { type Draft, type Expansion, everyDraft, type Formula, isHuman } from "./draft.ts";
import type { Library } from "./library.ts";
import { unrollLoops } from "./loops.ts";
import type { Variables } from "./variables.ts";
import type { Workshop } from "./workshop.ts";

/** Replaces steps by the templates of expansion formulas. */
export class Expander {
  constructor(
    private readonly library: Library,
    private readonly variables: Variables,
    private readonly workshop: Workshop,
  ) {}

  /** Carries out each step's own `expand`. `chain` holds the templates that these drafts came from. */
  expandInline(drafts: Draft[], chain: Formula[] = []): void {
    for (const draft of everyDraft(drafts)) if (draft.expand) this.expand(draft, draft.expand, chain);
  }

  expand(target: Draft, { template: named, vars }: Expansion, chain: Formula[] = []): void {
    const { report, budget } = this.workshop;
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

    const locals = new Map<string, string>();
    for (const [name, variable] of formula.vars) {
      // One that has no value here becomes a variable of the pour.
      if (variable.default === undefined && !vars.has(name)) this.variables.declare(name, variable);
      locals.set(name, variable.default ?? `{{${name}}}`);
    }
    this.instantiate(target, formula, new Map([...locals, ...vars]), chain);
  }

  instantiate(target: Draft, formula: Formula, vars: Map<string, string>, chain: Formula[] = []): void {
    const { id, title, description, settings, place } = target;
    const locals = new Map([
      ...vars,
      ["target", id],
      ["target.id", id],
      ["target.title", title],
      ["target.description", description],
    ]);
    const members = copyDrafts(formula.template, { locals, globals: this.variables.declared }, this.workshop);
    unrollLoops(members, this.variables, this.workshop);
    // Expanding a gate must not hand it to an agent.
    if (isHuman(target))
      for (const member of everyDraft(members)) if (member.children.length === 0) member.labels.push("human");
    if (settings.run !== undefined)
      this.workshop.report.warn(
        place,
        `"${id}" is replaced by the template of "${formula.name}", so its command is not run.`,
      );

    target.members = [...members, ...target.children];
    target.children = [];
    target.expand = undefined;
    this.expandInline(members, [...chain, formula]);
  }
}
