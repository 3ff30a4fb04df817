import { closest } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import { type Advice, type Draft, everyDraft, isHuman } from "../read/draft.ts";
import { globMatcher } from "../values/glob.ts";
import type { Variables } from "../values/variables.ts";
import { copyDrafts } from "./copy.ts";
import { unrollLoops } from "./loops.ts";

/** Inserts steps before and after each step that a rule matches. Inserted steps get no advice themselves. */
export function applyAdvice(drafts: Draft[], rules: Advice[], variables: Variables, compilation: Compilation): Draft[] {
  if (rules.length === 0 || drafts.length === 0) return drafts;
  const matchers = rules.map((rule) => ({ rule, matches: globMatcher(rule.target, compilation) }));

  const used = new Set<Advice>();
  const advise = (draft: Draft): Draft[] => {
    if (draft.members) {
      draft.members = draft.members.flatMap(advise);
      return [draft];
    }
    draft.children = draft.children.flatMap(advise);
    const matching = matchers.filter(({ matches }) => matches(draft.id)).map(({ rule }) => rule);
    for (const rule of matching) used.add(rule);
    const locals = new Map([
      ["step.id", draft.id],
      ["step.title", draft.title],
      ["step.description", draft.description],
    ]);
    const copies = (side: "before" | "after"): Draft[] => {
      const made = copyDrafts(
        matching.flatMap((rule) => rule[side]),
        { locals, globals: variables.declared },
        compilation,
      );
      unrollLoops(made, variables, compilation);
      return made;
    };
    const chain = [...copies("before"), draft, ...copies("after")];
    for (const [position, step] of chain.entries()) {
      const previous = chain[position - 1];
      if (previous) step.needs.push({ name: previous.id, place: step.place });
    }
    return chain;
  };
  const advised = drafts.flatMap(advise);
  for (const rule of rules.filter((each) => !used.has(each))) reportUnused(rule, drafts, compilation);
  return advised;
}

function reportUnused({ target, before, after }: Advice, drafts: Draft[], { report, budget }: Compilation): void {
  const ids = everyDraft(drafts).flatMap(({ id, members }) => (members ? [] : id));
  budget.spend("matches", ids.length, target.place);
  const last = target.name.split(".").at(-1);
  const meant = closest(target.name, ids) ?? ids.find((id) => id.split(".").includes(last ?? ""));
  // A glob may well match nothing in some formulas. A gate for one named step must not go missing.
  const losesGate = !/[*?[]/.test(target.name) && [...before, ...after].some((draft) => isHuman(draft) || draft.gate);
  report[losesGate ? "error" : "warn"](
    target.place,
    `"${target.name}" matches no step's id, so this advice adds nothing.`,
    meant && `Did you mean "${meant}"?`,
  );
}
