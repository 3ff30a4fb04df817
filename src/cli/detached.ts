import { serveDetached } from "../operations/runs/detach.ts";
import { killAllJobs } from "../system/processes/job.ts";
import { keepHeapSmall } from "../system/processes/memory.ts";
import { exitOnSignals, firstSignal } from "../system/signals.ts";

export async function detached(): Promise<never> {
  keepHeapSmall();
  exitOnSignals();
  process.exit(await serveDetached(firstSignal(killAllJobs)));
}
