import { digest } from "../../core/text/digest.ts";
import { namesFailure } from "../../core/text/gist.ts";

/** What differs between two runs of one failure: times, line numbers, ids, and the count of tests that passed. */
const INCIDENTAL =
  /\d+[.:]\d[\d.:]*|\d+ ?(?:[mµn]?s|passed|passing|skipped|items?|tests?|total|(?:source )?files?)\b|:\d+|\(\d+[,)]|\b(?:0x)?[0-9a-f]{7,}\b|(?<=not ok )\d+|\/tmp\/\S+|[=_-]{2,}/g;

/** A digest that two runs of a check share if they failed in the same way, each in its own worktree. */
export function failureDigest({ how, output }: { how: string; output: string }, worktree: string): string {
  const lines = output.replaceAll(worktree, "").split("\n");
  const telling = lines.filter(namesFailure);
  const plain = (telling.length > 0 ? telling : lines).map((line) =>
    line.replace(INCIDENTAL, "").replace(/\s+/g, " ").trim(),
  );
  return digest([how, plain.sort()]);
}
