import { printableCopy } from "../../present/output.ts";
import type { Flags, VerbResult } from "../input/verb.ts";

export function outcome<T extends object>(data: T, render: (data: T) => string, exitCode?: number): VerbResult {
  return { data, text: () => render(printableCopy(data)), exitCode };
}

/** Tells a person what to do next on standard error, where standard output is an id alone for scripts. */
export function noteBesideId({ json }: Flags, line: string): void {
  if (process.stdout.isTTY && !json) process.stderr.write(`${line}\n`);
}
