import { mergeSettings, ROUNDS } from "../../core/settings/settings.ts";
import { joinProse } from "../../core/text/markdown.ts";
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
    const { loop, members: children = draft.children } = draft;
    if (loop) {
      checkLoopStep(draft, compilation);
      draft.members = [...rounds(draft, loop, variables, compilation), ...draft.children];
      draft.children = [];
      draft.loop = undefined;
    }
    unrollLoops(children, variables, compilation);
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
    if (loop.until !== undefined) endWithJudge(members, round, loop, compilation);
    // Inner loops are unrolled at once, so that a fault in one is found in the first round.
    unrollLoops(members, variables, compilation);
    return blankDraft(round, place, { members, needs: index > 0 ? [{ name: `${id}.iter${index}`, place }] : [] });
  });
}

const ABOUT_A_STEP =
  /^([\w-]+)\.(?:status\s*==\s*(['"]?)complete\2|output((?:\.[\w-]+)+)\s*(==|!=)\s*(?:'([^']*)'|"([^"]*)"|([\w.-]+)))$/;

/** convoy evaluates a condition on the status or output of the body's last step. A person answers any other. */
function endWithJudge(
  members: Draft[],
  round: string,
  { until = "", max, place }: Loop,
  { report }: Compilation,
): void {
  const [, name, , path, operator, ...values] = ABOUT_A_STEP.exec(until.trim()) ?? [];
  const isNeeded = ({ id }: Draft): boolean => members.some(({ needs }) => needs.some((need) => need.name === id));
  const [last, ...beside] = members.filter((member) => !isNeeded(member));
  const back = { rework: round, ...(max !== undefined && { max_rework: Math.max(0, max - 1) }) };
  members[0]?.labels.push(`loop:${JSON.stringify({ max, until })}`);
  const isPlain = last && !(last.loop ?? last.expand ?? last.condition ?? last.children[0]) && !isHuman(last);
  if (last?.id === `${round}.${name}` && beside.length === 0 && isPlain) {
    const [keys, value = ""] = [path?.slice(1).split("."), values.find((each) => each !== undefined)];
    last.judge = keys ? { by: "output", path: keys, value, isNegated: operator === "!=" } : { by: "outcome" };
    last.settings = { ...last.settings, max_rework: ROUNDS - 1, ...back };
    const told = keys
      ? `A program reads your result, so it must be one JSON object, with no other text. The work is done again until this holds of it: ${until}`
      : "If you report this step as failed, the work up to it is done again, with your reason.";
    if (last.settings.run === undefined) last.description = joinProse(last.description, told);
    return;
  }
  const needs = members.map((member) => ({ name: member.id, place }));
  const title = `Does this hold? ${excerpt(until, 200)}`;
  members.push(blankDraft(`${round}.until`, place, { title, type: "human", needs, settings: back }));
  report.warn(
    within(place, "until"),
    'convoy cannot evaluate this "until", so a person is asked after each round.',
    "It can evaluate LAST.status == 'complete' and LAST.output.KEY == VALUE, of the body's last step.",
  );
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
    report.giveUp(
      where,
      `"${filled}" is not a ${count === undefined ? "range" : "count"}.`,
      count === undefined ? 'Write FIRST..LAST, as in "1..3" or "1..2^{n}".' : "Write a whole number.",
    );
  } else if (last < first - 1) {
    report.giveUp(where, `This loop runs from ${first} down to ${last}.`, "A loop counts upwards.");
  } else return [first, last];
  return ONCE;
}
