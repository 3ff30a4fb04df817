import { advice, type Hint } from "./hint.ts";

/** Every error code, with its exit code. Programs match on both, so neither may change. */
export const EXIT_CODES = {
  usage: 1,
  not_found: 1,
  ambiguous: 1,
  too_large: 1,
  bad_formula: 1,
  bad_config: 1,
  bad_plan: 1,
  file_error: 1,
  store_damaged: 1,
  store_unavailable: 1,
  store_unsafe: 1,
  newer_format: 1,
  bd_missing: 1,
  git_failed: 1,
  github_failed: 1,
  agent_unavailable: 1,
  unenforceable: 1,
  internal: 1,
  held: 5,
  not_ready: 5,
  already_closed: 5,
  not_holder: 5,
  not_trusted: 5,
  not_allowed: 5,
  wrong_kind: 5,
  wrong_state: 5,
  not_an_approval: 5,
  outdated: 5,
  cancelled: 5,
  command_failed: 6,
  check_failed: 6,
  merge_conflict: 6,
  interrupted: 130,
} as const;

export type ErrorCode = keyof typeof EXIT_CODES;

/** An expected failure. The message gives the cause and the thing it happened to; the hint, what to do next. */
export class ConvoyError extends Error {
  readonly hint: Hint;

  constructor(
    readonly code: ErrorCode,
    message: string,
    hint: Hint | string,
  ) {
    super(message);
    this.hint = advice`${hint}`;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Whether the error is about one damaged or missing convoy. Waiting will not help, and others are unaffected. */
export function isOfOneConvoy(error: unknown): error is ConvoyError {
  return error instanceof ConvoyError && ["store_damaged", "newer_format", "not_found"].includes(error.code);
}

export const usageError = (message: string, hint: Hint | string): ConvoyError =>
  new ConvoyError("usage", message, hint);
