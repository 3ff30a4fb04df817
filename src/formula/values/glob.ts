import { RE2JS } from "re2js";
import type { Compilation } from "../read/compilation.ts";
import type { Ref } from "../read/draft.ts";

const LONGEST = 200;

/** `*`, `?` and `[a-z]` over step ids. RE2 takes linear time, whatever the pattern. */
export function globMatcher({ name: glob, place }: Ref, { budget, report }: Compilation): (id: string) => boolean {
  let pattern: RE2JS | undefined;
  if (/[*?[]/.test(glob)) {
    budget.spend("matches", LONGEST, place);
    const source = glob.replace(/\*+|\?|\[[^\]]+\]|[^*?[]+|\[/g, (part) => {
      if (part.startsWith("*")) return ".*";
      if (part === "?") return ".";
      return part.startsWith("[") ? part : RE2JS.quote(part);
    });
    pattern = glob.length <= LONGEST ? compilePattern(source) : undefined;
    if (!pattern) report.error(place, `"${glob}" is not a glob.`, "Use *, ? and [a-z].");
  }
  return (id) => {
    budget.spend("matches", pattern ? Math.ceil(id.length / 16) : 1, place);
    return pattern ? pattern.matches(id) : id === glob;
  };
}

/** Compiles a pattern in Go's syntax, which bd uses. Undefined if it is not valid. */
export function compilePattern(source: string): RE2JS | undefined {
  try {
    return RE2JS.compile(source);
  } catch {
    return undefined;
  }
}
