import { pathsIn } from "../../core/settings/parse-settings.ts";
import { usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import * as convoys from "../../operations/convoys/mend.ts";
import * as steps from "../../operations/steps/mend.ts";
import { reporterOf, submit } from "../../operations/steps/submit.ts";
import { printable } from "../../present/output.ts";
import { molOf, pairsOf, requireNoneBesideOpen, stepOf } from "../input/arguments.ts";
import type { Handler, Invocation } from "../input/verb.ts";
import {
  renderAsked,
  renderCancelled,
  renderReopened,
  renderRetried,
  renderSettings,
  renderStepChange,
  renderSubmitted,
} from "../render/changes.ts";
import { noteBesideId, outcome } from "../render/outcome.ts";

const withReason = (call: Invocation) => ({ ...stepOf(call), reason: call.flags.reason ?? "" });

export const unclaim: Handler = async (call) => {
  const { force, token } = call.flags;
  const change = await steps.unclaim(await call.context(), { ...stepOf(call), force, token });
  return outcome(change, renderStepChange("Gave back"));
};

export const fail: Handler = async (call) => {
  const { reason = "", token } = call.flags;
  const worker = reporterOf(call.surroundings, call.args[0]);
  if (worker) return outcome(submit(worker, { outcome: "fail", text: reason }), renderSubmitted);
  const failed = await steps.fail(await call.context(), { ...stepOf(call), reason, token });
  const { state } = failed.step;
  const verb =
    state === "failed"
      ? "Failed"
      : state === "skipped"
        ? "It may fail, so skipped"
        : "Its work is to be done again. Gave back";
  return outcome(failed, renderStepChange(verb));
};

export const ask: Handler = async ({ args: [question = ""], flags: { step, mol }, surroundings, context }) => {
  const worker = reporterOf(surroundings, step);
  if (worker) return outcome(submit(worker, { outcome: "ask", text: question }), renderSubmitted);
  return outcome(await steps.ask(await context(), { question, step, mol }), renderAsked);
};

export const skip: Handler = async (call) =>
  outcome(await steps.skip(await call.context(), withReason(call)), renderStepChange("Skipped"));

export const reopen: Handler = async (call) =>
  outcome(await steps.reopen(await call.context(), withReason(call)), renderReopened);

export const retry: Handler = async ({ args: [name], flags, context }) => {
  const [{ mol }, open] = [flags, flags.open === true];
  requireNoneBesideOpen("retry", flags, name ?? mol);
  return outcome(await convoys.retry(await context(), { name, mol, open }), renderRetried);
};

export const add: Handler = async ({ args: [title = ""], flags, context }) => {
  const { mol, key, description, needs = [], blocks = [] } = flags;
  // A comma between braces is part of a pattern.
  const files = flags.files?.flatMap(pathsIn);
  const human = flags.human === true;
  const added = await steps.add(await context(), { mol, title, key, description, needs, blocks, files, human });
  noteBesideId(flags, printable(`Added ${added.step.key}. Next: ${added.hint}`));
  return outcome(added, ({ step }) => step.id);
};

export const set: Handler = async ({ args: [name = "", ...pairs], flags, context }) =>
  outcome(
    await convoys.set(await context(), { name, mol: flags.mol, changes: pairsOf(pairs, "timeout=10m") }),
    renderSettings,
  );

export const cancel: Handler = async (call) => {
  const mol = molOf(call);
  if (mol === undefined) {
    throw usageError("Name the convoy to cancel. It cannot be undone.", command("list"));
  }
  return outcome(await convoys.cancel(await call.context(), { mol, reason: call.flags.reason ?? "" }), renderCancelled);
};
