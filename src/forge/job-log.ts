import { stripVTControlCharacters } from "node:util";
import { firstTelling } from "../core/text/gist.ts";

const LINES = { fromFailure: 40, atEnd: 10 };

/** Of a GitHub Actions log: the step that failed, from where its output first names a failure, and its end. */
export function tellingPart(log: string): string {
  const lines = stripVTControlCharacters(log)
    .split(/\r?\n/)
    .map((line) => line.replace(/^\ufeff?\d{4}-\S+Z ?/, "").slice(0, 400));
  const firstError = lines.findIndex((line) => line.startsWith("##[error]"));
  const next = lines.findIndex((line, at) => at > firstError && /^(?:##\[group]Run |Post job cleanup)/.test(line));
  const upToError = firstError < 0 || next < 0 ? lines : lines.slice(0, next);
  const start = upToError.findLastIndex((line) => line.startsWith("##[group]Run "));
  // The step's first group only repeats its script and variables.
  const header = start < 0 ? -1 : upToError.findIndex((line, at) => at > start && line.startsWith("##[endgroup]"));
  const output = upToError.slice(header + 1).filter((line) => line.trim() !== "");
  const lastPart = Math.max(0, output.length - LINES.fromFailure - LINES.atEnd);
  const from = Math.min(lastPart, Math.max(0, (firstTelling(output) + 1 || output.length) - 3));
  const kept =
    from === lastPart
      ? output.slice(from)
      : [...output.slice(from, from + LINES.fromFailure), "…", ...output.slice(-LINES.atEnd)];
  return [upToError[start]?.replace("##[group]Run", "$"), from > 0 && "…", ...kept].filter(Boolean).join("\n");
}
