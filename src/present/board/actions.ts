import * as z from "zod/mini";
import { command, type Hint } from "../../core/text/hint.ts";
import { someOf } from "../../core/text/wording.ts";
import { retry } from "../../operations/convoys/mend.ts";
import { stop } from "../../operations/runs/runs.ts";
import { approve, reject } from "../../operations/steps/gates.ts";
import type { Context } from "../../transactions/context.ts";

const gate = () => ({ mol: z.string(), step: z.string(), token: z.string() });

/** The actions of the live views. A gate's token is that of the question that the person was shown. */
export const actionSchema = z.discriminatedUnion("action", [
  z.strictObject({ action: z.literal("approve"), ...gate(), note: z.optional(z.string()) }),
  z.strictObject({
    action: z.literal("reject"),
    ...gate(),
    reason: z.string(),
    rework: z.optional(z.union([z.string(), z.literal(false)])),
  }),
  z.strictObject({ action: z.literal("retry"), mol: z.string(), step: z.optional(z.string()) }),
  z.strictObject({ action: z.literal("stop"), mol: z.string() }),
]);
export type Action = z.infer<typeof actionSchema>;

export interface Acted {
  message: string;
  /** What to type, where nothing is running that would go on by itself. */
  command?: string;
}

export async function act(context: Context, action: Action): Promise<Acted> {
  const { message, hint } = await perform(context, action);
  return { message, command: hint?.verb === "run" || hint?.verb === "next" ? String(hint) : undefined };
}

async function perform(context: Context, action: Action): Promise<{ message: string; hint?: Hint }> {
  switch (action.action) {
    case "approve": {
      const { step, hint } = await approve(context, action);
      return { message: `Approved "${step.key}".`, hint };
    }
    case "reject": {
      const { step, rework, exhausted, hint } = await reject(context, action);
      const failed = exhausted ? "It has sent the work back as often as it may, so it has failed." : "It has failed.";
      return { message: `Rejected "${step.key}". ${rework ? `The work is back at "${rework}".` : failed}`, hint };
    }
    case "retry": {
      const { retried, hint } = await retry(context, { mol: action.mol, name: action.step });
      const keys = retried.map(({ key }) => key);
      return { message: keys.length > 0 ? `On offer again: ${someOf(keys)}.` : "There was nothing to retry.", hint };
    }
    case "stop": {
      const { run, molecules } = await stop(context, action.mol, false);
      const message = run ? `Stopped the work of ${run} on ${action.mol}.` : `No run is at work on ${action.mol}.`;
      return { message, hint: molecules[0]?.verdict === "stopped" ? command("run", action.mol) : undefined };
    }
  }
}
