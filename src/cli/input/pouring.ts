import { usageError } from "../../core/text/errors.ts";
import { checkText, LIMITS, USE_A_FILE } from "../../core/text/limits.ts";
import type { PourRequest } from "../../transactions/plans.ts";
import { pairsOf } from "./arguments.ts";
import { labelOf, readGivenText } from "./given-text.ts";
import type { Invocation } from "./verb.ts";

export async function varsOf({ flags, surroundings }: Invocation): Promise<Map<string, string>> {
  const vars = pairsOf(flags.var, "--var name=value");
  const files = pairsOf(flags.varFile, "--var-file spec=prd.md");
  if ([...files.values()].filter((file) => file === "-").length > 1)
    throw usageError("Standard input is given for two variables.", "Put one of them in a file.");
  for (const [name, file] of files) {
    if (vars.has(name)) throw usageError(`"${name}" is given by --var and by --var-file.`, "Give it once.");
    const source = { limitBytes: LIMITS.instructionBytes, isStored: true, tooLargeHint: USE_A_FILE };
    const text = await readGivenText(surroundings.cwd, file, source);
    if (file === "-" && text.trim() === "")
      throw usageError(`${labelOf(file)} is empty.`, `Pipe the text in, or for no text pass --var ${name}=`);
    checkText(`value of ${name}`, text.trimEnd(), LIMITS.instructionBytes);
    // Trailing space is trimmed, like the shell's "$(cat FILE)", so that a file of one word matches an enum.
    vars.set(name, text.trimEnd());
  }
  return vars;
}

export async function pouringOf(call: Invocation): Promise<Omit<PourRequest, "formula">> {
  const { skip, human, title, isolation } = call.flags;
  return { vars: await varsOf(call), skip, human: Array.isArray(human) ? human : [], title, isolation };
}
