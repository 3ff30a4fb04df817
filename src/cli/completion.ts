import { readFileSync } from "node:fs";
import { join } from "node:path";
import { usageError } from "../core/text/errors.ts";
import { didYouMean } from "../core/text/wording.ts";
import { packageFolder } from "../system/workspace.ts";
import { candidatesFor } from "./completion-candidates.ts";
import { SHELLS } from "./completion-values.ts";
import type { Handler } from "./input/verb.ts";

export const completion: Handler = async ({ args: [shell = "", ...words], surroundings: { cwd, env } }) => {
  if (!SHELLS.includes(shell)) {
    const message = `There is no completion for "${shell}".${didYouMean(shell, SHELLS)}`;
    throw usageError(message, `convoy completion ${SHELLS.join("|")}`);
  }
  if (words.length > 0) {
    const candidates = await candidatesFor(words, cwd, env);
    return { data: { candidates }, text: () => candidates.join("\n") };
  }
  const script = readFileSync(join(packageFolder(), "completions", `convoy.${shell}`), "utf8");
  return { data: { script }, text: () => script.trimEnd() };
};
