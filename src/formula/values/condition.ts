import type { Draft } from "../read/draft.ts";
import { type ProblemReport, suggestionFor, within } from "../syntax/problems.ts";
import { FALSE_WORDS } from "./sections.ts";
import type { Variables } from "./variables.ts";

const SUBJECT = /^(?:!\s*)?(\{\{([^{}]+)\}\}|\{([^{}]+)\})/;
const COMPARISON = /^\s*(==|!=)\s*([^\s=].*)$/s;

/** A condition, split after the variable that it asks about. */
export function subjectOf(
  condition: string,
): { start: string; placeholder: string; name: string; rest: string } | undefined {
  const [start, placeholder = "", doubled, single = ""] = SUBJECT.exec(condition) ?? [];
  if (start === undefined) return undefined;
  return { start, placeholder, name: (doubled ?? single).trim().normalize(), rest: condition.slice(start.length) };
}

/** A condition whose value is not known keeps its step, so that the step is still checked. */
export function holds(draft: Draft, variables: Variables, report: ProblemReport): boolean {
  const { condition, conditionValue } = draft;
  if (condition === undefined) return true;
  const place = within(draft.place, "condition");
  const subject = subjectOf(condition);
  const negated = condition.startsWith("!");
  const [, operator, written = ""] = COMPARISON.exec(subject?.rest ?? "") ?? [];
  const isWellFormed =
    subject &&
    (conditionValue !== undefined || subject.placeholder.startsWith("{{")) &&
    (operator ? !negated && !/\{\{|&&|\|\|/.test(written) : subject.rest === "");
  if (!isWellFormed) {
    report.error(
      place,
      `"${condition}" is not a condition.`,
      "Write {{name}}, !{{name}}, {{name}} == value or {{name}} != value.",
    );
    return true;
  }

  const expected = written.replace(/^(["'])(.*)\1$/s, "$2");
  const allowed = conditionValue === undefined ? variables.declared.get(subject.name)?.enum : undefined;
  if (operator && expected !== "" && allowed?.length && !allowed.includes(expected)) {
    report.error(
      place,
      `"${subject.name}" can never be "${expected}". It is one of ${allowed.join(", ")}.`,
      suggestionFor(expected, allowed),
    );
  }

  const value =
    conditionValue === undefined
      ? variables.forCondition(subject.name, place)
      : variables.fillIfKnown(conditionValue, place);
  if (value === undefined) return true;
  if (operator) return (value === expected) === (operator === "==");
  return FALSE_WORDS.includes(value.toLowerCase()) === negated;
}
