import type { Lineup, RunOptions } from "../../core/settings/run-options.ts";
import { recoverOrphans } from "../../run/workers/recovery.ts";
import type { Context } from "../../transactions/context.ts";
import type { LandingPlan } from "../landing/plan.ts";
import { storeLanding } from "../landing/request.ts";
import { preflight } from "./preflight.ts";

/** Stores each landing, and gives the run that carries them out. */
export async function prepareLanding(context: Context, { planned }: LandingPlan, options: RunOptions): Promise<Lineup> {
  // A dead run's claim on a landing ends first, so that what it had done is not done again.
  await recoverOrphans(context);
  for (const { molecule, request } of planned) await storeLanding(context, molecule.id, request);
  return preflight(context, { names: planned.map(({ molecule }) => molecule.id), pour: {}, fresh: false, options });
}
