const FAILURE_WORD = /\b(?:fail(?:ed|ure|ing)?|errors?|not ok|panic(?:ked)?)\b|Error\b|[✗✖×]/i;

export const namesFailure = (line: string): boolean =>
  FAILURE_WORD.test(line) && !/^\s*(?:ok\b|[✓✔]|# Subtest)/.test(line);

/** Where a check's output first names a failure, or -1. */
export const firstTelling = (lines: string[]): number => lines.findIndex(namesFailure);

/** A failure's opening, and the lines of its output that tell the most: from its first failure, or else its last. */
export function gistOf(reason: string, mostLines: number): { opening: string[]; telling: string[]; isCut: boolean } {
  const lines = reason.split("\n");
  const start =
    Math.max(
      0,
      lines.slice(0, 6).findIndex((line) => line.startsWith("$ ")),
    ) + 1;
  const [opening, output] = [lines.slice(0, start), lines.slice(start)];
  // A test runner ends in counts, which say less than its first failure.
  const first = output.length > mostLines ? firstTelling(output) : 0;
  return {
    opening,
    telling: output.slice(first < 0 ? -mostLines : first).slice(0, mostLines),
    isCut: output.length > mostLines,
  };
}
