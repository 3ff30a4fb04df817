import { definitionsIn } from "../../core/settings/settings.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { joinProse } from "../../core/text/markdown.ts";
import { closest } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import {
  blankDraft,
  type Composition,
  type Draft,
  everyDraft,
  type Formula,
  isHuman,
  type Ref,
} from "../read/draft.ts";
import type { ProblemReport } from "../syntax/problems.ts";
import { globMatcher } from "../values/glob.ts";
import type { Variables } from "../values/variables.ts";
import { applyAdvice } from "./advice.ts";
import { copyDrafts } from "./copy.ts";
import { Expander } from "./expansions.ts";
import type { Library } from "./library.ts";
import { unrollLoops } from "./loops.ts";

/** A loop takes two levels of the tree: the loop and its round. */
const DEEPEST_TREE = LIMITS.nesting * 2;

/** Builds every step that a formula could have, in bd's order: loops, branches, advice, expansions, aspects. */
export function assemble(formula: Formula, library: Library, variables: Variables, compilation: Compilation): Draft[] {
  const { composition } = formula;
  const expander = new Expander(library, variables, compilation);
  const isTemplateAlone = formula.steps.length === 0 && formula.template.length > 0;
  let drafts = isTemplateAlone
    ? [templateAlone(formula, expander)]
    : copyDrafts(stepsOf(formula), { locals: new Map(), globals: variables.declared }, compilation);

  unrollLoops(drafts, variables, compilation);
  drafts = adoptChildren(drafts, compilation.report);
  applyBranches(drafts, composition, compilation);
  drafts = applyAdvice(drafts, composition.advice, variables, compilation);
  expander.expandInline(drafts);
  applyExpansions(drafts, composition, expander, compilation);
  for (const aspect of composition.aspects) {
    const { advice } = library.named(aspect).composition;
    if (advice.length === 0) {
      compilation.report.error(aspect.place, `"${aspect.name}" has no [[advice]], so it is not an aspect.`);
    }
    drafts = applyAdvice(drafts, advice, variables, compilation);
  }
  expander.expandInline(drafts);
  return adoptChildren(drafts, compilation.report);
}

/** As in bd, a description with no steps is the whole job. */
function stepsOf({ name, place, description, steps, composition, settings }: Formula): Draft[] {
  const isAll = steps.length + composition.advice.length + definitionsIn(settings).length === 0;
  return isAll && description.trim() !== "" ? [blankDraft("main", place, { title: name, description })] : steps;
}

/** As in bd, a template poured by itself stands in for a step called `main`. */
function templateAlone(formula: Formula, expander: Expander): Draft {
  const main = blankDraft("main", formula.place, { title: formula.name, description: formula.description });
  expander.instantiate(main, formula, new Map([...formula.vars.keys()].map((name) => [name, `{{${name}}}`])));
  return main;
}

const byId = (drafts: Draft[]): Map<string, Draft> => new Map(everyDraft(drafts).map((draft) => [draft.id, draft]));

export function lookUp<T>(steps: ReadonlyMap<string, T>, { name, place }: Ref, report: ProblemReport): T | undefined {
  const found = steps.get(name);
  if (found !== undefined || report.hasErrorAt(place)) return found;
  const inLoop = [...steps.keys()].find((key) => /\.iter\d+\./.test(key) && key.endsWith(`.${name}`));
  const meant = inLoop?.split(".iter", 1)[0] ?? closest(name, steps.keys());
  report.error(
    place,
    inLoop ? `"${name}" is inside a loop, once for each round.` : `There is no step "${name}".`,
    meant && `Did you mean "${meant}"?`,
  );
  return undefined;
}

/** Moves each step that names a `parent` into that parent's children. */
function adoptChildren(drafts: Draft[], report: ProblemReport): Draft[] {
  const steps = byId(drafts);
  const all = everyDraft(drafts);
  const moves = new Map(
    all.flatMap((draft) => (draft.parent ? [[draft, lookUp(steps, draft.parent, report)] as const] : [])),
  );
  if (moves.size === 0) return drafts;

  const stays = (draft: Draft): boolean => moves.get(draft) === undefined;
  for (const draft of all) {
    draft.children = draft.children.filter(stays);
    draft.members &&= draft.members.filter(stays);
  }
  for (const [draft, parent] of moves) (parent?.members ?? parent?.children)?.push(draft);

  // The tree is walked level by level, because a long chain of parents would overflow the stack.
  const top = drafts.filter(stays);
  const reached = new Set<Draft>();
  for (let level = top, depth = 1; level[0]; depth++) {
    if (depth > DEEPEST_TREE) report.giveUp(level[0].place, `This is nested over ${LIMITS.nesting} deep.`);
    for (const draft of level) reached.add(draft);
    level = level.flatMap((draft) => draft.members ?? draft.children);
  }
  const lost = [...moves.keys()].find((draft) => !reached.has(draft));
  if (lost?.parent) report.giveUp(lost.parent.place, `"${lost.id}" is, through "parent", inside itself.`);
  for (const draft of moves.keys()) draft.parent = undefined;
  return top;
}

function applyBranches(drafts: Draft[], { branch, gate }: Composition, { report, budget }: Compilation): void {
  const steps = byId(drafts);
  for (const { from, steps: sideBySide, join } of branch) {
    budget.spend("links", sideBySide.length * 2, from.place);
    for (const step of sideBySide) {
      lookUp(steps, step, report)?.needs.push(from);
      lookUp(steps, join, report)?.needs.push(step);
    }
  }
  for (const { before, condition } of gate) {
    const step = lookUp(steps, before, report);
    if (!step) continue;
    step.labels.push(`gate:${JSON.stringify({ condition })}`);
    const { type = "human", question } = step.gate ?? {};
    if (type !== "human")
      report.error(before.place, `"${before.name}" has a gate of its own, and can have no second.`, "Remove one.");
    const asked = joinProse(question, `Does this hold? ${condition}`);
    step.gate = { type, id: "", timeout: "", question: asked, place: before.place };
    report.warn(
      before.place,
      `convoy does not evaluate this condition, so a person will answer it before "${before.name}".`,
    );
  }
}

function applyExpansions(
  drafts: Draft[],
  composition: Composition,
  expander: Expander,
  compilation: Compilation,
): void {
  const steps = byId(drafts);
  for (const rule of composition.expand) {
    const target = lookUp(steps, rule.target, compilation.report);
    if (!target || target.members) continue;
    expander.expand(target, rule);
    for (const made of everyDraft([target])) steps.set(made.id, made);
  }
  for (const rule of composition.map) {
    const matches = globMatcher(rule.target, compilation);
    const targets = everyDraft(drafts).filter((draft) => matches(draft.id) && !draft.members && !isHuman(draft));
    if (targets.length === 0) {
      compilation.report.warn(rule.target.place, `"${rule.target.name}" matches no step that can be expanded.`);
    }
    for (const target of targets) expander.expand(target, rule);
  }
}
