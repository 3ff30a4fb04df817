import { EXIT_CODES } from "../../core/text/errors.ts";
import * as operations from "../../operations/steps/exec.ts";
import { failureOf } from "../../present/failure.ts";
import { showOutput } from "../../present/output.ts";
import { firstSignal } from "../../system/signals.ts";
import { stepOf } from "../input/arguments.ts";
import type { Handler } from "../input/verb.ts";

export const exec: Handler = async (call) => {
  const { token, claim } = call.flags;
  const { answer, failure } = await operations.exec(await call.context(), {
    ...stepOf(call),
    token,
    claim,
    watch: { signal: firstSignal(), onOutput: showOutput },
  });
  if (!failure) return { data: answer };
  return { data: { error: failureOf(failure), ...answer }, exitCode: EXIT_CODES[failure.code] };
};
