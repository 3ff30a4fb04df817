import { printableCopy } from "../../present/output.ts";
import type { VerbResult } from "../input/verb.ts";

export function outcome<T extends object>(data: T, render: (data: T) => string, exitCode?: number): VerbResult {
  return { data, text: () => render(printableCopy(data)), exitCode };
}
