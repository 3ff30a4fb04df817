import { type CommandOutcome, runStepCommand } from "../../attempt/command.ts";
import { pendingHere } from "../../attempt/phase.ts";
import { withWorktree } from "../../attempt/pipeline.ts";
import { StepWorkspace } from "../../attempt/step-workspace.ts";
import type { Answer } from "../../core/answers/answer.ts";
import { requireStep } from "../../core/model/molecule.ts";
import { nameOf, TOKEN_LENGTH } from "../../core/model/step.ts";
import { isIsolated } from "../../core/policy/checks.ts";
import { requireLoopAllowed } from "../../core/policy/workers.ts";
import { resolveSettings } from "../../core/settings/settings.ts";
import { parseDuration } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { startCommand, unclaim } from "../../core/transitions/claim.ts";
import { fail } from "../../core/transitions/finish.ts";
import { unpinned } from "../../project/trust.ts";
import { currentFacts, processRef } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import { change } from "../../transactions/transaction.ts";
import { answer, done, type StepTarget } from "./loop.ts";

export interface ExecRequest extends StepTarget {
  token?: string;
  /** Also claim the next ready step. */
  claim?: boolean;
  signal: AbortSignal;
  onOutput(text: string): void;
}

export interface Executed {
  answer: Answer;
  failure?: ConvoyError;
}

/** The command runs outside the store's lock, between one transaction that claims and one that closes. */
export async function exec(context: Context, request: ExecRequest): Promise<Executed> {
  const { caller, workspace } = context;
  requireLoopAllowed(caller);
  const run = { process: processRef(process.pid), newToken: randomId(TOKEN_LENGTH), token: request.token };
  const { molecule, id, wasHeld } = await change(context, request, (current) => {
    const wanted = requireStep(current, request.step);
    const writes = startCommand(current, wanted, caller, run, currentFacts());
    if (unpinned(workspace, current.root, [current.root, wanted.bead]).length > 0) {
      throw new ConvoyError(
        "not_trusted",
        `The command of ${nameOf(wanted)} was not poured in this workspace, or has changed since. It was not run.`,
        `A person should read it first: convoy trust ${current.id}`,
      );
    }
    return { writes, id: wanted.id, wasHeld: wanted.claim !== undefined };
  });

  const step = requireStep(molecule, id);
  const { timeout } = resolveSettings(context.config, molecule.root.frozen.settings, step.bead.frozen.settings);
  const watch = { signal: request.signal, onOutput: request.onOutput };
  // It may have run before, with only its checks or its merge cut short.
  const pending = pendingHere(context, molecule, step);
  const claimed = answer(context, { molecule, fallback: false }, id);
  const { worktree } = isIsolated(molecule) ? await withWorktree(context, molecule, claimed, watch) : claimed;
  const result = pending ?? (await new StepWorkspace(context, molecule, step).pushedResult());
  const outcome: CommandOutcome =
    result !== undefined
      ? { is: "done", result }
      : await runStepCommand(molecule, step, {
          workspace,
          cwd: worktree ?? workspace.checkout,
          env: context.env,
          timeoutMs: parseDuration(timeout) || Number.POSITIVE_INFINITY,
          ...watch,
        });

  const target = { mol: molecule.id, step: id };
  const token = step.claim?.token;
  if (outcome.is === "done") {
    return {
      answer: await done(context, {
        ...target,
        token,
        result: outcome.result,
        fromCommand: true,
        claim: request.claim,
        watch,
      }),
    };
  }
  if (outcome.is === "interrupted") {
    if (!wasHeld) {
      await change(context, target, (now) => ({ writes: unclaim(now, requireStep(now, id), caller, { token }) }));
    }
    throw new ConvoyError(
      "interrupted",
      `The command of ${nameOf(step)} was stopped, and the step is not done.`,
      `convoy exec ${id}`,
    );
  }
  const after = await change(context, target, (now) => ({
    writes: fail(now, requireStep(now, id), caller, outcome.reason, token),
  }));
  return {
    answer: answer(context, { molecule: after.molecule, fallback: false }),
    failure: new ConvoyError(
      "command_failed",
      `${nameOf(step)} failed. ${outcome.reason.split("\n", 1)[0]}`,
      `Mend the cause, then: convoy retry ${id}`,
    ),
  };
}
