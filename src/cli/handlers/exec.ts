import { EXIT_CODES } from "../../core/errors.ts";
import * as operations from "../../operations/exec.ts";
import { stepOf } from "../arguments.ts";
import { printableOutput } from "../output.ts";
import { firstSignal } from "../signals.ts";
import type { Handler } from "../verb.ts";

/** A slow reader of the output loses some of it, so that a chatty command cannot fill the memory. */
const MOST_BUFFERED = 8 * 1024 * 1024;

export const exec: Handler = async (call) => {
  const { token, claim } = call.flags;
  const onOutput = (text: string): void => {
    if (process.stderr.writableLength < MOST_BUFFERED) process.stderr.write(printableOutput(text));
  };
  const { answer, failure } = await operations.exec(await call.context(), {
    ...stepOf(call),
    token,
    claim,
    signal: firstSignal(),
    onOutput,
  });
  if (!failure) return { data: answer };
  const { code, message, hint } = failure;
  return { data: { error: { code, message, hint }, ...answer }, exitCode: EXIT_CODES[code] };
};
