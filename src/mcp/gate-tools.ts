import * as z from "zod/mini";
import { type Question, questionOf } from "../board/views.ts";
import { printable } from "../cli/output.ts";
import { describeCheck } from "../core/checks.ts";
import { ConvoyError } from "../core/errors.ts";
import { requireStep } from "../core/molecule.ts";
import { nameOf, type Step } from "../core/step.ts";
import { requireGate } from "../core/transitions/gates.ts";
import { requireReady } from "../core/transitions/guards.ts";
import type { GateView } from "../core/views.ts";
import { count } from "../core/wording.ts";
import { requireNotWorker } from "../core/workers.ts";
import type { Context } from "../operations/context.ts";
import { approve, gates, reject } from "../operations/gates.ts";
import { look } from "../operations/look.ts";
import { type Call, CHANGE, type Form, inputsShape, MOL, maybe, text, tool } from "./tool.ts";

interface Reply {
  decision: "approve" | "reject";
  words?: string;
  rework?: string | false;
  token?: string;
}

const FAIL_IT = "(nothing: fail the gate)";
const MOST_CHOICES = 12;

export const GATE_TOOLS = {
  gates: tool({
    description: "Every gate that waits for the user, with its question, inputs and token.",
    effect: "reads",
    input: MOL,
    output: {
      gates: z.array(
        z.looseObject({ mol: z.string(), id: z.string(), title: z.string(), inputs: inputsShape, token: z.string() }),
      ),
    },
    call: ({ mol }, { context }) => gates(context, mol),
  }),
  answer_gate: tool({
    description:
      "Get a gate answered by the user. Call it with the gate alone: if this client can ask the user directly, it does, and ignores any decision of yours. Otherwise it tells you to ask them. Never decide for them.",
    effect: "overrides",
    input: {
      gate: text("Gate id or key"),
      ...MOL,
      decision: maybe(z.enum(["approve", "reject"]), "The user's"),
      words: maybe(z.string(), "The user's own note or reason"),
      rework: maybe(z.string(), "The step that the user sends the work back to"),
      token: maybe(z.string(), "Of the gate as the user saw it"),
    },
    output: { ...CHANGE, decision: z.enum(["approve", "reject"]), words: z.optional(z.string()) },
    async call({ gate: name, mol, decision, ...relayed }, { context, askUser }) {
      requireNotWorker(context.caller, "answer a gate");
      const { molecule } = await look(context, { mol, step: name });
      const gate = requireStep(molecule, name);
      requireGate(molecule, gate);
      requireReady(molecule, gate);
      const question = questionOf(molecule, gate);
      if (askUser) {
        const caller = { ...context.caller, via: "mcp:elicitation" };
        return answer({ ...context, caller }, question, await elicit(question, gate, askUser));
      }
      if (decision && relayed.token) return answer(context, question, { decision, ...relayed });
      throw new ConvoyError(
        "usage",
        `This client cannot ask the user, so you must. Show them this, and wait for their answer.\n\n${wordingOf(question)}`,
        `Call answer_gate again with their decision, their words and the token ${question.token}.`,
      );
    },
  }),
};

async function answer(
  context: Context,
  { mol, id: step }: GateView,
  { decision, words, rework, token }: Reply,
): Promise<object> {
  const change = await (decision === "approve"
    ? approve(context, { mol, step, token, note: words })
    : reject(context, { mol, step, token, rework, reason: words ?? "" }));
  return { ...change, decision, words };
}

async function elicit(question: Question, gate: Step, askUser: NonNullable<Call["askUser"]>): Promise<Reply> {
  const { wantsAnswer, rework, reworkable, token, mol } = question;
  const choices = reworkable.slice(0, MOST_CHOICES);
  const form: Form = {
    type: "object",
    // The decision has no default, so a client that fills in forms by itself decides nothing.
    required: wantsAnswer ? ["decision", "words"] : ["decision"],
    properties: {
      decision: { type: "string", title: "Your decision", enum: ["approve", "reject"] },
      words: { type: "string", title: wantsAnswer ? "Your answer" : "A note, or why you reject it" },
      ...(choices.length > 0 && {
        rework: {
          type: "string",
          title: "If you reject it, do again from",
          enum: [...choices, FAIL_IT],
          default: rework ?? FAIL_IT,
        },
      }),
    },
  };
  const replySchema = z.object({
    decision: z.enum(["approve", "reject"]),
    words: z.optional(z.string()),
    rework: z.optional(z.string()),
  });
  const reply = replySchema.safeParse(await askUser(printable(wordingOf(question)), form)).data;
  if (!reply) {
    throw new ConvoyError(
      "not_an_approval",
      `The user gave no answer, so ${nameOf(gate)} still waits.`,
      `Tell them, and stop or wait. They can also answer in convoy ui, or after convoy gates ${mol}`,
    );
  }
  const words = reply.words?.trim() ? reply.words : reply.decision === "reject" ? "No reason was given." : undefined;
  return { decision: reply.decision, words, rework: reply.rework === FAIL_IT ? false : reply.rework, token };
}

function wordingOf({ title, description, inputs, work }: GateView): string {
  const evidence = (work?.steps ?? []).map(({ key, changes, checks = [] }) => {
    const changed = changes ? [`${count(changes.files, "file")}, +${changes.insertions} -${changes.deletions}`] : [];
    return `The work of ${key}: ${[...changed, ...checks.map(describeCheck)].join("; ")}`;
  });
  const quoted = inputs.map(({ key, result }) => `From ${key}:\n${result.trimEnd().replace(/^/gm, "> ")}`);
  return [title, description.trim(), ...quoted, evidence.join("\n"), work?.diff].filter(Boolean).join("\n\n");
}
