import { EXIT_CODES } from "../../core/errors.ts";
import * as operations from "../../operations/exec.ts";
import { stepOf } from "../arguments.ts";
import { failureOf } from "../failure.ts";
import { showOutput } from "../output.ts";
import { firstSignal } from "../signals.ts";
import type { Handler } from "../verb.ts";

export const exec: Handler = async (call) => {
  const { token, claim } = call.flags;
  const { answer, failure } = await operations.exec(await call.context(), {
    ...stepOf(call),
    token,
    claim,
    signal: firstSignal(),
    onOutput: showOutput,
  });
  if (!failure) return { data: answer };
  return { data: { error: failureOf(failure), ...answer }, exitCode: EXIT_CODES[failure.code] };
};
