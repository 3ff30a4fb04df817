import { mergeSettings } from "../../core/settings/settings.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import { blankDraft, type Draft, everyDraft, isHuman, type Loop } from "../read/draft.ts";
import { within } from "../syntax/problems.ts";
import { evaluate } from "../values/arithmetic.ts";
import type { Variables } from "../values/variables.ts";
import { copyDrafts } from "./copy.ts";

/** Turns each loop into its rounds, `LOOP.iterN`, each of which needs the one before. */
export function unrollLoops(drafts: Draft[], variables: Variables, compilation: Compilation): void {
  for (const draft of drafts) {
    const { loop } = draft;
    if (loop) {
      checkLoopStep(draft, compilation);
      draft.members = [...rounds(draft, loop, variables, compilation), ...draft.children];
      draft.children = [];
      draft.loop = undefined;
    }
    unrollLoops(draft.members ?? draft.children, variables, compilation);
  }
}

/** A loop's own entry is not poured as a step, so a gate type, a command or a description on it would be lost. */
function checkLoopStep(draft: Draft, { report }: Compilation): void {
  const { id, place, settings, description, gate } = draft;
  if (isHuman(draft)) {
    report.error(
      place,
      `"${id}" is a loop, so it cannot be a gate itself.`,
      "To ask before it starts, give it a [steps.gate]. To ask in each round, add a human step to its body.",
    );
  }
  if (settings.run !== undefined) {
    report.error(place, `"${id}" is a loop, so it cannot have a command.`, "Put the command on a step of its body.");
  }
  if (description.trim() !== "" && !gate) {
    report.warn(
      within(place, "description"),
      `"${id}" is a loop, so nobody gets its description.`,
      "Put instructions on the steps of its body.",
    );
  }
}

function rounds({ id, place, settings }: Draft, loop: Loop, variables: Variables, compilation: Compilation): Draft[] {
  const [first, last] = bounds(loop, variables, compilation);
  const length = Math.max(0, last - first + 1);
  const steps = everyDraft(loop.body).filter((draft) => !draft.loop).length;
  compilation.budget.require("steps", length * Math.max(1, steps), loop.place);
  compilation.budget.spend("drafts", length, loop.place);

  // `rework` and `max_rework` belong to the gate before the loop, so the body does not inherit them.
  const forBody = { ...settings, rework: undefined, max_rework: undefined };
  return Array.from({ length }, (_, index) => {
    const round = `${id}.iter${index + 1}`;
    const locals = new Map(loop.variable ? [[loop.variable, String(first + index)]] : []);
    const members = copyDrafts(loop.body, { locals, globals: variables.declared, prefix: `${round}.` }, compilation);
    for (const member of members) member.settings = mergeSettings(forBody, member.settings);
    if (loop.until !== undefined) {
      members[0]?.labels.push(`loop:${JSON.stringify({ max: loop.max, until: loop.until })}`);
      const needs = members.map((member) => ({ name: member.id, place }));
      const title = `Does this hold? ${excerpt(loop.until, 200)}`;
      members.push(blankDraft(`${round}.until`, place, { title, type: "human", needs }));
    }
    return blankDraft(round, place, { members, needs: index > 0 ? [{ name: `${id}.iter${index}`, place }] : [] });
  });
}

const ONCE: [number, number] = [1, 1];

function bounds(
  { count, range, place }: Loop,
  variables: Variables,
  { report }: Compilation,
): [first: number, last: number] {
  const written = count ?? range;
  if (written === undefined) return ONCE;
  const where = within(place, count === undefined ? "range" : "count");
  // bd writes a variable in a range with single braces.
  const filled = variables.fillIfKnown(written.replace(/(?<!\{)\{(\w+)\}/g, "{{$1}}"), where);
  if (filled === undefined) return ONCE;

  const ends = count === undefined ? filled.split("..") : ["1", filled];
  const [first, last] = ends.map(evaluate);
  if (first === undefined || last === undefined || ends.length !== 2) {
    report.error(
      where,
      `"${filled}" is not a ${count === undefined ? "range" : "count"}.`,
      count === undefined ? 'Write FIRST..LAST, as in "1..3" or "1..2^{n}".' : "Write a whole number.",
    );
  } else if (last < first - 1) {
    report.error(where, `This loop runs from ${first} down to ${last}.`, "A loop counts upwards.");
  } else return [first, last];
  return ONCE;
}
