import { serveDetached } from "../run/detach.ts";
import { killAllJobs } from "../system/job.ts";
import { exitOnSignals, firstSignal } from "./signals.ts";

// The program that `run --detach` starts.
exitOnSignals();
process.exit(await serveDetached(firstSignal(killAllJobs)));
