import { ConvoyError, messageOf } from "../core/text/errors.ts";
import type { Hint } from "../core/text/hint.ts";
import { explainFileError } from "../system/files.ts";

export function asConvoyError(thrown: unknown): ConvoyError {
  const error = explainFileError(thrown);
  if (error instanceof ConvoyError) return error;
  const detail = process.env.CONVOY_DEBUG && error instanceof Error ? error.stack : messageOf(error);
  return new ConvoyError(
    "internal",
    `convoy has a bug: ${detail}`,
    "Please report it, with what the command prints under CONVOY_DEBUG=1.",
  );
}

/** The JSON form of an error. */
export function failureOf(error: ConvoyError): { code: string; message: string; hint: Hint } {
  const { code, message, hint } = error;
  return {
    code,
    message,
    hint,
    ...("problems" in error && { problems: error.problems }),
    ...("checks" in error && { checks: error.checks }),
  };
}
