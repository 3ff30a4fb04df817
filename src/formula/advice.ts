import { copyDrafts } from "./copy.ts";
import type { Advice, Draft } from "./draft.ts";
import { globMatcher } from "./glob.ts";
import { unrollLoops } from "./loops.ts";
import type { Variables } from "./variables.ts";
import type { Workshop } from "./workshop.ts";

/** Puts steps before and after each step that a rule matches. Those are not advised in turn. */
export function applyAdvice(drafts: Draft[], rules: Advice[], variables: Variables, workshop: Workshop): Draft[] {
  if (rules.length === 0) return drafts;
  const matchers = rules.map((rule) => ({ rule, matches: globMatcher(rule.target, workshop) }));

  const advise = (draft: Draft): Draft[] => {
    if (draft.members) {
      draft.members = draft.members.flatMap(advise);
      return [draft];
    }
    draft.children = draft.children.flatMap(advise);
    const matching = matchers.filter(({ matches }) => matches(draft.id)).map(({ rule }) => rule);
    const locals = new Map([
      ["step.id", draft.id],
      ["step.title", draft.title],
    ]);
    const copies = (side: "before" | "after"): Draft[] => {
      const made = copyDrafts(
        matching.flatMap((rule) => rule[side]),
        { locals, globals: variables.declared },
        workshop,
      );
      unrollLoops(made, variables, workshop);
      return made;
    };
    const chain = [...copies("before"), draft, ...copies("after")];
    for (const [position, step] of chain.entries()) {
      const previous = chain[position - 1];
      if (previous) step.needs.push({ name: previous.id, place: step.place });
    }
    return chain;
  };
  return drafts.flatMap(advise);
}
