import { attemptInLoop } from "../../attempt/pipeline.ts";
import { newAttempt } from "../../attempt/stages/attempt.ts";
import { commandLaunch, stepEnvironment, type Watch } from "../../attempt/workspace/command.ts";
import { StepWorkspace } from "../../attempt/workspace/step-workspace.ts";
import type { Answer } from "../../core/answers/answer.ts";
import { requireStep } from "../../core/model/molecule.ts";
import { TOKEN_LENGTH } from "../../core/model/step.ts";
import { settingsFor } from "../../core/model/step-settings.ts";
import { requireLoopAllowed } from "../../core/policy/workers.ts";
import { timeoutMsOf } from "../../core/text/duration.ts";
import type { ConvoyError } from "../../core/text/errors.ts";
import { startCommand } from "../../core/transitions/claim.ts";
import { requireVariables } from "../../project/secret-variables.ts";
import { requireTrusted } from "../../project/trust.ts";
import { withScratch } from "../../system/files.ts";
import { Job } from "../../system/processes/job.ts";
import { currentFacts, processRef } from "../../system/processes/liveness.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { transact } from "../../transactions/transaction.ts";
import { answer, answerAfter } from "./loop.ts";
import { oustedAtWork, requireApprovedBranch, requireItsTurn } from "./turns.ts";

export interface ExecRequest extends StepTarget {
  token?: string;
  claim?: boolean;
  watch: Watch;
}

export interface Executed {
  answer: Answer;
  failure?: ConvoyError;
}

export async function exec(context: Context, request: ExecRequest): Promise<Executed> {
  const { caller, workspace, config } = context;
  requireLoopAllowed(caller);
  const by = { process: processRef(process.pid), newToken: randomId(TOKEN_LENGTH), token: request.token };
  const { molecule, id, wasHeld } = await transact(context, request, async (transaction) => {
    const elsewhere = await transaction.occupantsElsewhere([requireStep(transaction.molecule, request.step)]);
    const isStillWorkedOn = await oustedAtWork(context, transaction.molecule);
    const started = await transaction.apply((current) => {
      const wanted = requireStep(current, request.step);
      const writes = startCommand(current, wanted, caller, by, currentFacts());
      requireTrusted(workspace, current, [wanted]);
      requireItsTurn(current, wanted, caller, elsewhere, isStillWorkedOn);
      requireApprovedBranch(context, current, wanted);
      requireVariables(context, current);
      return { writes, id: wanted.id, wasHeld: wanted.claim !== undefined };
    });
    return { ...started, molecule: transaction.molecule };
  });
  const step = requireStep(molecule, id);
  const { run = "", timeout } = settingsFor(molecule, step, config);
  const { cwd } = new StepWorkspace(context, molecule, step);
  const attempted = await withScratch(async (scratch) => {
    const launch = commandLaunch(step, run, stepEnvironment(context, molecule, step, scratch));
    const doer = { is: "command", job: await Job.prepare(launch, cwd), timeoutMs: timeoutMsOf(timeout) } as const;
    const policy = { repair: "person", wasHeld } as const;
    return attemptInLoop(
      newAttempt({ context, molecule, step, token: step.claim?.token, policy, doer, watch: request.watch }),
    );
  });
  const { refusal } = attempted;
  if (refusal?.code !== "command_failed") return { answer: await answerAfter(context, attempted, request) };
  return { answer: answer(context, { molecule: attempted.molecule, fallback: false }), failure: refusal };
}
