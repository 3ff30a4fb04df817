import * as z from "zod/mini";
import type { HistoryEvent } from "../../core/model/history.ts";
import { latestMeaning } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { LIMITS, storedBytes } from "../../core/text/limits.ts";
import { count, excerpt, someOf } from "../../core/text/wording.ts";
import { show } from "../../operations/convoys/inspect.ts";
import { retry } from "../../operations/convoys/mend.ts";
import { detach } from "../../operations/runs/detach.ts";
import { prepareResumption } from "../../operations/runs/resume.ts";
import { stop } from "../../operations/runs/runs.ts";
import { approve, reject } from "../../operations/steps/gates.ts";
import { tell } from "../../operations/steps/tell.ts";
import { newRunId } from "../../run/records/run-record.ts";
import type { Context } from "../../transactions/context.ts";
import { lineCommentSchema, withComments } from "./line-comments.ts";
import { whenRead } from "./readings.ts";

const gate = () => ({
  mol: z.string(),
  step: z.string(),
  token: z.string(),
  /** When the gate that the person was shown had begun to wait. */
  since: z.optional(z.string()),
});

/** The actions of the live views. A gate's token is that of the question that the person was shown. */
export const actionSchema = z.discriminatedUnion("action", [
  z.strictObject({
    action: z.literal("approve"),
    ...gate(),
    note: z.optional(z.string()),
    always: z.optional(z.boolean()),
  }),
  z.strictObject({ action: z.literal("tell"), mol: z.string(), step: z.optional(z.string()), text: z.string() }),
  z.strictObject({
    action: z.literal("reject"),
    ...gate(),
    reason: z.string(),
    comments: z.optional(z.array(lineCommentSchema)),
    rework: z.optional(z.union([z.string(), z.literal(false)])),
    seen: z.optional(z.enum(["ready", "failed"])),
  }),
  z.strictObject({ action: z.literal("retry"), mol: z.string(), step: z.optional(z.string()) }),
  z.strictObject({ action: z.literal("stop"), mol: z.string() }),
  z.strictObject({
    action: z.literal("resume"),
    mol: z.string(),
    budgetUsd: z.optional(z.number().check(z.positive())),
  }),
]);
export type Action = z.infer<typeof actionSchema>;
type Answering = Extract<Action, { token: string }>;

export interface Acted {
  message: string;
  /** What to type, where nothing is running that would go on by itself. */
  command?: string;
}

export async function act(context: Context, action: Action): Promise<Acted> {
  const { message, hint } = await perform(context, action).catch(async (thrown: unknown) => {
    const isLate =
      thrown instanceof ConvoyError && ["outdated", "cancelled", "not_ready", "already_closed"].includes(thrown.code);
    throw isLate && "token" in action
      ? new ConvoyError("outdated", await whatCameFirst(context, action), thrown.hint)
      : thrown;
  });
  return { message, command: ["run", "resume", "next"].includes(hint?.verb ?? "") ? String(hint) : undefined };
}

async function perform(context: Context, action: Action): Promise<{ message: string; hint?: Hint }> {
  switch (action.action) {
    case "approve": {
      const { step, hint, rule, file } = await approve(context, { ...action, seen: "ready" });
      if (rule) return { message: `Approved "${step.key}". Saved ${excerpt(rule, 200)} in ${file}.`, hint };
      return { message: `Approved "${step.key}"${action.note?.trim() ? ", with your words" : ""}.`, hint };
    }
    case "tell": {
      const { readers, hint } = await tell(context, {
        mol: action.mol,
        name: action.step ?? action.mol,
        text: action.text,
      });
      return { message: ["The message is stored.", ...whenRead(readers)].join(" "), hint };
    }
    case "reject": {
      const reason = withComments(action.reason, action.comments);
      const over = storedBytes(reason) - LIMITS.reasonBytes;
      if (over > 0)
        throw new ConvoyError(
          "too_large",
          `The reason and its comments are about ${count(over, "character")} too long. Shorten them, or keep some for the next round.`,
          "Send it again.",
        );
      const { step, rework, exhausted, hint, request } = await reject(context, { ...action, reason });
      if (request) return { message: `Rejected "${step.key}". Its agent is told why.`, hint };
      const failed = exhausted ? "It has sent the work back as often as it may, so it has failed." : "It has failed.";
      return { message: `Rejected "${step.key}". ${rework ? `The work is back at "${rework}".` : failed}`, hint };
    }
    case "retry": {
      const { retried, hint } = await retry(context, { mol: action.mol, name: action.step });
      const keys = retried.map(({ key }) => key);
      return { message: keys.length > 0 ? `On offer again: ${someOf(keys)}.` : "There was nothing to retry.", hint };
    }
    case "stop": {
      const { run, molecules } = await stop(context, action.mol);
      const message = run ? `Stopped the work of ${run} on ${action.mol}.` : `No run is at work on ${action.mol}.`;
      return { message, hint: molecules[0]?.verdict === "stopped" ? command("run", action.mol) : undefined };
    }
    case "resume": {
      const { lineup, options } = await prepareResumption(context, { name: action.mol, budgetUsd: action.budgetUsd });
      const run = newRunId();
      const [held] = await detach(context, run, lineup, options);
      return { message: held?.verdict ? `It is ${held.verdict}: ${held.detail}` : `Resumed, as ${run}.` };
    }
  }
}

const ENDINGS: Record<string, string> = {
  approved: "approved this",
  closed: "closed this in bd",
  skipped: "skipped this",
  rejected: "rejected this",
  retried: "had this asked again",
  cancelled: "cancelled the convoy",
};

/** Says who answered a gate after the person was shown it, or else that its work has changed. */
async function whatCameFirst(context: Context, action: Answering): Promise<string> {
  const { step, history } = await show(context, action);
  const isNew = ({ event, at }: HistoryEvent): boolean =>
    Object.hasOwn(ENDINGS, event) &&
    (step.state === "done" || step.state === "failed" || latestMeaning(at) > Date.parse(action.since ?? at));
  const first = history.findLast(isNew);
  if (!first)
    return "The work behind this has changed since it was shown, so your answer was not taken. Look at it again.";
  const said = first.reason ?? (step.result === "approved" ? undefined : step.result);
  return `${first.by || "Someone"} ${ENDINGS[first.event]} at ${first.at}${said ? `: "${excerpt(said, 400)}"` : "."} Your answer was not taken.`;
}
