import { printableCopy } from "./output.ts";
import type { Outcome } from "./verb.ts";

export function outcome<T extends object>(data: T, render: (data: T) => string, exitCode?: number): Outcome {
  return { data, text: () => render(printableCopy(data)), exitCode };
}
