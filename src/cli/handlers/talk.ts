import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { tell as tellStep } from "../../operations/steps/tell.ts";
import { printable } from "../../present/output.ts";
import { stepOf } from "../input/arguments.ts";
import { hasTerminal } from "../input/prompt.ts";
import type { Handler } from "../input/verb.ts";
import { watchedOnTerminal } from "../input/watch.ts";
import { renderAttached, renderTold } from "../render/changes.ts";
import { outcome } from "../render/outcome.ts";

export const tell: Handler = async ({ args: [name = "", ...words], flags, context }) =>
  outcome(await tellStep(await context(), { mol: flags.mol, name, text: words.join(" ") }), renderTold);

export const attach: Handler = async (call) => {
  const target = stepOf(call);
  if (!hasTerminal() || !process.stdout.isTTY)
    throw usageError(
      "convoy attach opens an interactive program, and needs a terminal.",
      command("tell", target.step, "<text>"),
    );
  const { attach: attachTo } = await import("../../operations/steps/attach.ts");
  const say = (line: string): void => void process.stderr.write(`${printable(line)}\n`);
  return outcome(await attachTo(await call.context(), target, { say, watch: watchedOnTerminal() }), renderAttached);
};
