import { LIMITS } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Compilation } from "../read/compilation.ts";
import type { Variable } from "../read/draft.ts";
import { type Place, suggestionFor, within } from "../syntax/problems.ts";
import { compilePattern } from "./glob.ts";

const LONGEST_PATTERN = 1000;

/** Checks a value against its variable's `enum` and `pattern`. `givenAt` is where it was written, if in a formula. */
export function checkValue(
  name: string,
  variable: Variable,
  value: string | undefined,
  { report, budget }: Compilation,
  givenAt?: Place,
): void {
  const { pattern, enum: allowed, place } = variable;
  if (pattern) budget.spend("searches", LONGEST_PATTERN + pattern.length * 10, place);
  const compiled = pattern && pattern.length <= LONGEST_PATTERN ? compilePattern(pattern) : undefined;
  if (pattern && !compiled) {
    report.error(within(place, "pattern"), `The pattern of "${name}" is not a regular expression in RE2's syntax.`);
  }

  if (!value || value.length > LIMITS.instructionBytes) return;
  const subject = `The ${value === variable.default ? "default" : "value"} of "${name}", "${excerpt(value)}",`;
  if (allowed?.length && !allowed.includes(value)) {
    const message = `${subject} is not one of ${allowed.join(", ")}.`;
    report.error(givenAt ?? within(place, "enum"), message, suggestionFor(value, allowed));
  }
  if (compiled && !compiled.matcher(value).find()) {
    report.error(givenAt ?? within(place, "pattern"), `${subject} does not match ${pattern}.`);
  }
}
