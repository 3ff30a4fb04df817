import type { Answer } from "../../core/answers/answer.ts";
import { isUnmerged } from "../../core/model/bead.ts";
import { runIsDead } from "../../core/pending/pending-writes.ts";
import { runOn } from "../../core/policy/supervision.ts";
import { requireLoopAllowed } from "../../core/policy/workers.ts";
import type { BacklogFilter } from "../../core/settings/run-options.ts";
import { command } from "../../core/text/hint.ts";
import { count } from "../../core/text/wording.ts";
import { currentFacts } from "../../system/processes/liveness.ts";
import { isAsListed, pickFromBacklog } from "../../transactions/backlog.ts";
import type { Context } from "../../transactions/context.ts";
import { lookAtAll } from "../../transactions/look.ts";
import { transact } from "../../transactions/transaction.ts";
import { next, ready, take, type Watched } from "./loop.ts";

/** What `next --ready` says when no issue can be started. */
export interface NothingReady extends Omit<Answer, "mol"> {
  mol: null;
}

/** The answer for the first issue of the backlog that has a step to give. */
export async function nextReady(
  context: Context,
  request: BacklogFilter & { claim?: boolean } & Watched,
): Promise<Answer | NothingReady> {
  if (request.claim) requireLoopAllowed(context.caller);
  const { picks, leftAlone, open } = await pickFromBacklog(context, request);
  for (const picked of picks) {
    const target = { mol: picked.bead.id };
    if (runOn(picked.bead) && !runIsDead({ root: picked.bead }, currentFacts())) continue;
    if (!request.claim) {
      const given = await next(context, target);
      if (given.state === "step") return given;
      continue;
    }
    const taken = await transact(context, target, async (transaction) =>
      isAsListed(transaction.molecule, picked) ? take(context, transaction) : undefined,
    );
    if (taken?.answer.claimed) return ready(context, taken, request);
  }
  // A merge by hand frees the issues that waited for it, once it has been seen.
  const settled = open.some(isUnmerged) ? (await lookAtAll(context, "unmerged")).molecules : [];
  if (settled.some(({ root }) => !isUnmerged(root))) return nextReady(context, request);

  const detail = `No issue is ready. ${count(open.length, "issue")} open${leftAlone.length > 0 ? `, and ${leftAlone.length} left alone` : ""}.`;
  return {
    mol: null,
    ...(open.length === 0 ? { state: "complete" } : { state: "blocked", reason: "waiting", detail }),
    ...{
      claimed: false,
      inputs: [],
      ready: [],
      gates: [],
      inProgress: [],
      failed: [],
      progress: { done: 0, total: open.length },
    },
    hint: command("run", "--ready", "--dry-run"),
  };
}
