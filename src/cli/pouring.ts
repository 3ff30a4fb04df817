import { resolve } from "node:path";
import { ConvoyError } from "../core/errors.ts";
import { checkText, LIMITS, USE_A_FILE } from "../core/limits.ts";
import type { PourRequest } from "../operations/pour.ts";
import { readTextFile } from "../system/text-file.ts";
import { pairsOf } from "./arguments.ts";
import type { Invocation } from "./verb.ts";

export function varsOf({ flags, surroundings }: Invocation): Map<string, string> {
  const vars = pairsOf(flags.var, "--var name=value");
  for (const [name, file] of pairsOf(flags.varFile, "--var-file spec=prd.md")) {
    if (vars.has(name))
      throw new ConvoyError("usage", `"${name}" is given by --var and by --var-file.`, "Give it once.");
    const text = readTextFile(resolve(surroundings.cwd, file), {
      label: file,
      // UTF-16 with Windows line ends takes up to four times the bytes of the text that is stored.
      limitBytes: LIMITS.instructionBytes * 4,
      limit: "32,000 bytes for a variable",
      tooLargeHint: USE_A_FILE,
    });
    checkText(`file ${file}`, text.trimEnd(), LIMITS.instructionBytes);
    // As with the shell's "$(cat FILE)", so that a file of one word matches an enum.
    vars.set(name, text.trimEnd());
  }
  return vars;
}

export function pouringOf(call: Invocation): Omit<PourRequest, "formula"> {
  const { skip, human, title, isolation } = call.flags;
  return { vars: varsOf(call), skip, human: Array.isArray(human) ? human : [], title, isolation };
}
