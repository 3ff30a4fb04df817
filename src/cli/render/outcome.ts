import { printableCopy } from "../../present/output.ts";
import type { Outcome } from "../input/verb.ts";

export function outcome<T extends object>(data: T, render: (data: T) => string, exitCode?: number): Outcome {
  return { data, text: () => render(printableCopy(data)), exitCode };
}
