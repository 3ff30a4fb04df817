import type { GateView } from "../../core/answers/views.ts";
import { ConvoyError, usageError } from "../../core/text/errors.ts";
import { command } from "../../core/text/hint.ts";
import { someOf } from "../../core/text/wording.ts";
import * as operations from "../../operations/steps/gates.ts";
import { printableCopy } from "../../present/output.ts";
import type { Context } from "../../transactions/context.ts";
import type { StepTarget } from "../../transactions/locate.ts";
import { molOf, stepOf } from "../input/arguments.ts";
import { ask, confirm, hasTerminal, nothingDone } from "../input/prompt.ts";
import type { Handler, Invocation } from "../input/verb.ts";
import { renderApproval, renderRejection } from "../render/changes.ts";
import { gateHeading, renderGate, renderGates } from "../render/gates.ts";
import { outcome } from "../render/outcome.ts";

export const gates: Handler = async (call) =>
  outcome(await operations.gates(await call.context(), molOf(call)), renderGates);

export const approve: Handler = async (call) => {
  const context = await call.context();
  const target = await gateOf(call, context, "approve");
  const note = call.flags.note ?? (target.wantsAnswer ? await ask("Your answer: ") : undefined);
  return outcome(await operations.approve(context, { ...target, note, always: call.flags.always }), renderApproval);
};

export const reject: Handler = async (call) => {
  const context = await call.context();
  const target = await gateOf(call, context, "reject");
  const reason = call.flags.reason ?? (hasTerminal() ? await ask("Why? ") : undefined);
  if (reason === undefined) {
    throw usageError("A rejection needs a reason.", command("reject", target.step, "--reason", "<why>"));
  }
  return outcome(await operations.reject(context, { ...target, reason, rework: call.flags.rework }), renderRejection);
};

async function gateOf(
  call: Invocation,
  context: Context,
  verb: "approve" | "reject",
): Promise<StepTarget & { token?: string; wantsAnswer?: boolean }> {
  if (call.args.length > 0) return { ...stepOf(call), token: call.flags.token };
  const { gates: waiting } = await operations.gates(context, call.flags.mol);
  if (!waiting[0]) throw new ConvoyError("not_found", "No gate is waiting.", command("list"));
  if (!hasTerminal()) {
    const names = waiting.map(({ key, id }) => `${key} (${id})`);
    throw usageError(
      `Name the gate to ${verb}. Waiting: ${someOf(names)}.`,
      waiting.length > 1 ? command("gates") : waiting[0].commands[verb],
    );
  }
  const gate = waiting.length > 1 ? await pick(waiting) : waiting[0];
  process.stderr.write(`${renderGate(printableCopy(gate), { commands: false })}\n\n`);
  const target = { mol: gate.mol, step: gate.id, token: gate.token };
  if (verb === "approve" && gate.question) return { ...target, wantsAnswer: true };
  if (!(await confirm(verb === "approve" ? "Approve it?" : "Reject it?"))) throw nothingDone();
  return target;
}

async function pick(waiting: GateView[]): Promise<GateView> {
  process.stderr.write(waiting.map((gate, index) => `${index + 1}. ${gateHeading(printableCopy(gate))}\n`).join(""));
  for (;;) {
    const answer = await ask(`Which one? [1-${waiting.length}] `);
    if (answer === "") throw nothingDone();
    const gate = waiting[Number(answer) - 1];
    if (gate) return gate;
  }
}
