import { type Molecule, stepsInRole } from "../model/molecule.ts";
import type { CheckResult } from "../model/records.ts";
import { isConvoysOwn, isFinished, isWork, type Step } from "../model/step.ts";
import { describeCheck } from "../policy/checks.ts";
import { headWithin } from "../text/limits.ts";
import { asMarkdown, asQuote, fenced, paragraphs } from "../text/markdown.ts";
import { count, excerpt } from "../text/wording.ts";

// How a convoy's work is described where it lands.

const BEGIN = "<!-- convoy: begin -->";
const END = "<!-- convoy: end -->";
/** GitHub limits a pull request's body to 65,536 characters. */
const MOST_CHARACTERS = 40_000;
const MOST_STEPS = 100;

/** The start of the longest variable's value, which tells two convoys of one formula apart. */
export function subjectOfConvoy({ root }: Molecule, most = 60): string | undefined {
  const words = (text: string): number => Number(/\s/.test(text));
  const [longest] = Object.values(root.frozen.vars ?? {}).sort(
    (a, b) => words(b) - words(a) || b.length - a.length || (a < b ? -1 : 1),
  );
  return longest ? excerpt(longest, most) : undefined;
}

/** A convoy's title, or the start of its longest variable if the title is only the formula's name. */
export function headlineOf(molecule: Molecule): string {
  const { title, frozen } = molecule.root;
  return (title === frozen.formula && subjectOfConvoy(molecule, 100)) || excerpt(title, 100);
}

export const openPointsOf = ({ steps }: Molecule): { step: Step; text: string }[] =>
  steps.flatMap((step) => (step.bead.marks.open ?? []).map((text) => ({ step, text })));

/** Where a landing has put the work, once it has. */
export function landingResult(molecule: Molecule): string | undefined {
  const steps = [...stepsInRole(molecule, "land"), ...stepsInRole(molecule, "pull-request")];
  return steps.findLast(({ state }) => state === "done")?.bead.closeReason.split("\n", 1)[0];
}

const listOf = (checks: CheckResult[] = []): string => asMarkdown(checks.map(describeCheck).join(", "));

/** `checks` are those of the commit that is pushed. */
export function pullRequestBody(molecule: Molecule, checks: CheckResult[], mask: (text: string) => string): string {
  const done = molecule.steps.filter((step) => isWork(step) && isFinished(step) && !isConvoysOwn(step));
  const share = Math.floor(MOST_CHARACTERS / 2 / Math.min(MOST_STEPS, done.length || 1));
  const steps = done.slice(0, MOST_STEPS).map(({ title, kind, bead }) => {
    const result = headWithin(mask(bead.closeReason), share);
    return [
      `### ${asMarkdown(excerpt(title, 100))}`,
      kind === "command" ? fenced(result) : asQuote(result),
      listOf(bead.marks.checked),
    ];
  });
  const open = openPointsOf(molecule)
    .slice(0, 20)
    .map(({ text }) => `- ${asMarkdown(text.replace(/\s+/g, " "))}`);
  return paragraphs(
    asQuote(headWithin(mask(molecule.root.description || headlineOf(molecule)), 2000)),
    `**Checks on this commit:** ${listOf(checks) || "none are defined"}`,
    ...(open.length > 0 ? ["## Left open", open.join("\n")] : []),
    "## Steps",
    ...steps.flat(),
    done.length > MOST_STEPS && `And ${count(done.length - MOST_STEPS, "more step")}.`,
    `Made by the convoy \`${molecule.id}\`.`,
  );
}

/** Replaces convoy's part of a body, and keeps what people have written around it. */
export function withOwnPart(body: string, own: string): string {
  const [from, to] = [body.indexOf(BEGIN), body.lastIndexOf(END)];
  const [before, after] =
    from >= 0 && to > from ? [body.slice(0, from), body.slice(to + END.length)] : [body && `${body}\n\n`, ""];
  return `${before}${BEGIN}\n${own}\n${END}${after}`;
}
