import { commandFor } from "../core/model/molecule.ts";
import { nameOf } from "../core/model/step.ts";
import type { Verification } from "../core/policy/checks.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice } from "../core/text/hint.ts";
import type { Conclusion } from "../core/transitions/conclude.ts";
import type { Attempt } from "./stages/attempt.ts";

/** How `done` and `exec` tell their caller that the step is not closed. A run writes that in its ledger instead. */
export function refusalOf(
  { molecule, step }: Attempt,
  { fate, ending, refusal }: Conclusion,
  verification: Verification | undefined,
): ConvoyError | undefined {
  if (refusal || fate === "closed" || fate === "repeated" || !("reason" in ending)) return refusal;
  const name = nameOf(step);
  const again = commandFor(step.kind === "command" ? "exec" : "done", molecule, step);
  const retry = advice`Mend the cause, then: ${commandFor("retry", molecule, step)}`;
  switch (verification?.is) {
    case "red":
    case "conflict": {
      const code = verification.is === "red" ? "check_failed" : "merge_conflict";
      return fate === "failed"
        ? new ConvoyError(code, `${name} has failed. ${ending.reason}`, retry)
        : new ConvoyError(
            code,
            `${name} is not done, and is still yours. ${ending.reason}`,
            advice`Mend that, then: ${again}`,
          );
    }
    case "held":
      return new ConvoyError(
        verification.cause ? "command_failed" : "git_failed",
        `${ending.reason} Your result is kept.`,
        verification.hint.andThen(again),
      );
    case "unreviewed": {
      const hint = advice`${again} tries the review again. If it cannot be had here, tell the user.`;
      return new ConvoyError("agent_unavailable", `${name} is not done. ${ending.reason} Your result is kept.`, hint);
    }
    case "interrupted":
      return new ConvoyError("interrupted", "The checks were stopped. Your result is kept.", again);
  }
  if (ending.is === "failed")
    return new ConvoyError("command_failed", `${name} failed. ${ending.reason.split("\n", 1)[0]}`, retry);
  if (ending.is !== "parked")
    return new ConvoyError(
      "interrupted",
      `The command of ${name} was stopped, and the step is not done. ${ending.reason}`,
      again,
    );
  const message = `The worktree of ${name} could not be made. ${ending.reason}`;
  return new ConvoyError(
    ending.cause === "setup" ? "command_failed" : "git_failed",
    message,
    ending.hint?.andThen(again) ?? again,
  );
}
