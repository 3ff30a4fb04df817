import * as z from "zod/mini";
import type { Answer } from "../core/answers/answer.ts";
import { advice } from "../core/text/hint.ts";
import { exec } from "../operations/steps/exec.ts";
import { claim, done, next } from "../operations/steps/loop.ts";
import { add, ask, fail, unclaim } from "../operations/steps/mend.ts";
import { nextReady } from "../operations/steps/next-ready.ts";
import { reporterOf, submit } from "../operations/steps/submit.ts";
import { failureOf } from "../present/failure.ts";
import { AS, CHANGE, inputsShape, MOL, maybe, STEP, stepShape, tool } from "./tool.ts";

const ANSWER = {
  mol: z.string(),
  state: z.enum(["step", "gate", "blocked", "complete"]),
  claimed: z.boolean(),
  worktree: z.optional(z.string()),
  port: z.optional(z.number()),
  step: z.optional(stepShape),
  inputs: inputsShape,
  ready: z.array(stepShape),
  gates: z.array(stepShape),
  inProgress: z.array(stepShape),
  failed: z.array(stepShape),
  progress: z.object({ done: z.number(), total: z.number() }),
  hint: z.string(),
};
/** A worker of a run only submits its report, and is told less. */
const REPORTED = { mol: z.string(), state: z.string(), hint: z.string() };
const CLAIM_NEXT = { claim: maybe(z.boolean(), "Also claim the next ready step") };

function withGateHint(answer: Answer): Answer {
  const gate = answer.state === "gate" && answer.hint.verb === undefined && answer.step;
  return gate ? { ...answer, hint: advice`Only the user decides. Call answer_gate for ${gate.id}.` } : answer;
}

export const LOOP_TOOLS = {
  next: tool({
    description:
      "What to do now. state is step (do it, with its inputs, in its worktree if it has one), gate (the user decides), blocked (see reason) or complete. Only complete means finished.",
    effect: "runs",
    input: {
      ...MOL,
      ready: maybe(z.boolean(), "In place of mol: the next issue that bd ready offers"),
      claim: maybe(z.boolean(), "Take that step, so that nobody else does"),
      ...AS,
    },
    output: { ...ANSWER, mol: z.nullable(z.string()) },
    call: async (input, { context, watch }) =>
      input.ready && input.mol === undefined
        ? nextReady(context, { claim: input.claim, watch })
        : withGateHint(await next(context, { ...input, watch })),
  }),
  claim: tool({
    description: "Take one ready step by name.",
    effect: "runs",
    input: { ...STEP, ...AS },
    output: ANSWER,
    call: (input, { context, watch }) => claim(context, { ...input, watch }),
  }),
  done: tool({
    description:
      "Close your step, and get what is next. Its checks run first: if one is red, the step stays yours, so mend the work and repeat. Never report work that you did not do.",
    effect: "runs",
    needsOwnProcess: true,
    input: {
      ...STEP,
      result: maybe(
        z.string(),
        "All that later steps get from you: what exists and where, what you decided, how you checked it. Leave it out only to repeat one",
      ),
      open: maybe(z.array(z.string()), "Points that the user should look at"),
      found: maybe(z.array(z.string()), "Other work, to file as issues"),
      ...CLAIM_NEXT,
      ...AS,
    },
    output: REPORTED,
    async call(input, { context, watch }) {
      const worker = reporterOf(context, input.step);
      if (worker)
        return submit(worker, { outcome: "done", text: input.result ?? "", open: input.open, found: input.found });
      return withGateHint(await done(context, { ...input, watch, gatesOnlyBy: "Call answer_gate." }));
    },
  }),
  exec: tool({
    description: "Run a step of kind command. Its exit code closes or fails it.",
    effect: "runs",
    needsOwnProcess: true,
    input: { ...STEP, ...CLAIM_NEXT, ...AS },
    output: ANSWER,
    async call(input, { context, watch }) {
      const { answer, failure } = await exec(context, { ...input, watch });
      return failure ? { error: failureOf(failure), ...answer } : withGateHint(answer);
    },
  }),
  fail: tool({
    description: "Say that your step cannot be done. Nothing after it starts.",
    effect: "writes",
    input: { ...STEP, reason: z.string(), ...AS },
    output: REPORTED,
    async call(input, { context }) {
      const worker = reporterOf(context, input.step);
      return worker ? submit(worker, { outcome: "fail", text: input.reason }) : fail(context, input);
    },
  }),
  ask: tool({
    description:
      "Put a question for the user before your step. The step is given back, and offered again with the answer.",
    effect: "writes",
    input: { ...STEP, question: z.string(), ...AS },
    output: REPORTED,
    async call(input, { context }) {
      const worker = reporterOf(context, input.step);
      return worker ? submit(worker, { outcome: "ask", text: input.question }) : ask(context, input);
    },
  }),
  unclaim: tool({
    description: "Give your step back undone.",
    effect: "writes",
    input: { ...STEP, ...AS },
    output: CHANGE,
    call: (input, { context }) => unclaim(context, input),
  }),
  add: tool({
    description: "Add a step that you found to be needed.",
    effect: "writes",
    input: {
      title: z.string(),
      description: maybe(z.string(), "Its instructions"),
      needs: maybe(z.array(z.string()), "Steps before it"),
      blocks: maybe(z.array(z.string()), "Steps that must wait for it"),
      files: maybe(z.array(z.string()), "What it may change"),
      ...MOL,
      ...AS,
    },
    output: CHANGE,
    call: ({ needs = [], blocks = [], ...step }, { context }) => add(context, { ...step, needs, blocks, human: false }),
  }),
};
