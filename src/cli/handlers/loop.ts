import { usageError } from "../../core/text/errors.ts";
import { LIMITS, USE_A_FILE } from "../../core/text/limits.ts";
import * as operations from "../../operations/steps/loop.ts";
import { reporterOf, submit } from "../../operations/steps/submit.ts";
import { molOf, stepOf } from "../input/arguments.ts";
import { backlogFilterOf } from "../input/backlog.ts";
import { readGivenText } from "../input/given-text.ts";
import type { Handler, Invocation } from "../input/verb.ts";
import { watchedOnTerminal } from "../input/watch.ts";

export const next: Handler = async (call) => {
  const request = { mol: molOf(call), claim: call.flags.claim, watch: watchedOnTerminal() };
  const filter = backlogFilterOf(call.flags, "next", request.mol);
  if (!filter) return { data: await operations.next(await call.context(), request) };
  const { nextReady } = await import("../../operations/steps/next-ready.ts");
  return { data: await nextReady(await call.context(), { ...request, ...filter }) };
};

export const claim: Handler = async (call) => ({
  data: await operations.claim(await call.context(), { ...stepOf(call), watch: watchedOnTerminal() }),
});

export const done: Handler = async (call) => {
  const { token, claim, found } = call.flags;
  const open = Array.isArray(call.flags.open) ? call.flags.open : undefined;
  const worker = reporterOf(call.surroundings, call.args[0]);
  if (worker)
    return {
      data: submit(worker, { outcome: "done", text: (await resultOf(call, LIMITS.reportBytes)) ?? "", open, found }),
    };
  const target = stepOf(call);
  const result = await resultOf(call, LIMITS.resultBytes);
  const context = await call.context();
  const request = { ...target, result, open, found, token, claim, watch: watchedOnTerminal() };
  return { data: await operations.done(context, request) };
};

async function resultOf(
  { flags: { result, resultFile }, surroundings }: Invocation,
  most: number,
): Promise<string | undefined> {
  if (resultFile === undefined) return result;
  if (result !== undefined) throw usageError("--result and --result-file are both given.", "Give one.");
  return readGivenText(surroundings.cwd, resultFile, { limitBytes: most, isStored: true, tooLargeHint: USE_A_FILE });
}
