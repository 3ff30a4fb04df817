import { setFlagsFromString } from "node:v8";

/** Node starts a process by forking, at a cost that grows with its memory. So one that starts many collects garbage early. */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=15");
}
