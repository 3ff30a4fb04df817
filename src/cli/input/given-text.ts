import { resolve } from "node:path";
import { readTextFile, readTextStream, type TextSource } from "../../system/text-file.ts";

export const labelOf = (file: string): string => (file === "-" ? "Standard input" : file);

/** The text of a file that a flag names, where "-" is standard input. */
export async function readGivenText(cwd: string, file: string, limits: Omit<TextSource, "label">): Promise<string> {
  const source = { ...limits, label: labelOf(file) };
  if (file !== "-") return readTextFile(resolve(cwd, file), source);
  if (process.stdin.isTTY) process.stderr.write("Type the text, then Ctrl+D.\n");
  return readTextStream(process.stdin, source);
}
