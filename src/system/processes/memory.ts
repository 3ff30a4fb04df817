import { setFlagsFromString } from "node:v8";

/** Node's fork costs more as the heap grows, so a process that starts many others collects garbage early. */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=15");
}
