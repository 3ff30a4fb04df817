import { serveDetached } from "../run/detach.ts";
import { killAllJobs } from "../system/job.ts";
import { keepHeapSmall } from "../system/memory.ts";
import { exitOnSignals, firstSignal } from "./signals.ts";

export async function detached(): Promise<never> {
  keepHeapSmall();
  exitOnSignals();
  process.exit(await serveDetached(firstSignal(killAllJobs)));
}
