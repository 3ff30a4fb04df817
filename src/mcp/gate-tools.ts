import * as z from "zod/mini";
import type { GateView } from "../core/answers/views.ts";
import { type Molecule, requireStep } from "../core/model/molecule.ts";
import { isQuestion, nameOf, type Step } from "../core/model/step.ts";
import { describeCheck } from "../core/policy/checks.ts";
import { requireNotWorker } from "../core/policy/workers.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { paragraphs } from "../core/text/markdown.ts";
import { count } from "../core/text/wording.ts";
import { requireGate, requirePlainApproval } from "../core/transitions/gates.ts";
import { requireReady } from "../core/transitions/guards.ts";
import { approve, gates, reject } from "../operations/steps/gates.ts";
import { stepChange } from "../operations/steps/mend.ts";
import { type Question, questionOf } from "../present/board/views.ts";
import { printable } from "../present/output.ts";
import type { Context } from "../transactions/context.ts";
import { look } from "../transactions/look.ts";
import { type Call, CHANGE, type Form, inputsShape, MOL, maybe, text, tool } from "./tool.ts";

interface Reply {
  decision: "approve" | "reject";
  words?: string;
  rework?: string | false;
  token?: string;
}

const FAIL_IT = "(nothing: fail the gate)";
const MOST_CHOICES = 12;

/** A gate's commands are left out, since a model with a shell could use them to bypass the user's form. */
export const withoutCommands = ({ commands: _, ...gate }: GateView): object => gate;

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
    call: async ({ mol }, { context }) => ({ gates: (await gates(context, mol)).gates.map(withoutCommands) }),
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
    output: { ...CHANGE, decision: z.optional(z.enum(["approve", "reject"])), question: z.optional(z.string()) },
    async call({ gate: name, mol, ...relayed }, { context, askUser }) {
      requireNotWorker(context.caller, "answer a gate");
      const { molecule } = await look(context, { mol, step: name });
      const gate = requireStep(molecule, name);
      requireGate(molecule, gate);
      requireReady(molecule, gate);
      const question = questionOf(molecule, gate, context.config);
      if (askUser) {
        const caller = { ...context.caller, via: "mcp:elicitation" };
        return answer({ ...context, caller }, question, await elicit(question, gate, askUser));
      }
      const { decision, words, token } = relayed;
      if (decision && words?.trim() && token)
        return answer(context, question, checkRelayed(molecule, gate, { ...relayed, decision }));
      return {
        ...stepChange(context, molecule, gate.id),
        question: wordingOf(question),
        hint: `Nothing is decided. Show the user this question, and end your turn. Once they have answered, call answer_gate with their decision, their words and the token ${question.token}.`,
      };
    },
  }),
};

/** Checks an answer that a model relays, since it may call a refusal an approval. */
function checkRelayed(molecule: Molecule, gate: Step, reply: Reply): Reply {
  const { decision, words = "", rework } = reply;
  // A no is an answer to a question too, and the step that asked goes on with it.
  if (isQuestion(gate)) return { ...reply, decision: "approve" };
  if (decision === "reject") return reply;
  if (rework !== undefined) {
    throw new ConvoyError(
      "not_an_approval",
      `A rework goes with a rejection, so ${gate.key} was not approved.`,
      "If it is a no, call answer_gate with the decision reject. If it is unclear, ask the user again.",
    );
  }
  requirePlainApproval(molecule, gate, words);
  return reply;
}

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
  const choices = question.reworksLeft > 0 ? reworkable.slice(0, MOST_CHOICES) : [];
  const decision: Form["properties"] = {
    // The decision has no default, so a client that fills in forms by itself decides nothing.
    decision: { type: "string", title: "Your decision", enum: ["approve", "reject"] },
    words: { type: "string", title: "A note, or why you reject it" },
    ...(choices.length > 0 && {
      rework: {
        type: "string",
        title: "If you reject it, do again from",
        enum: [...choices, FAIL_IT],
        default: rework ?? FAIL_IT,
      },
    }),
  };
  const form: Form = wantsAnswer
    ? { type: "object", required: ["words"], properties: { words: { type: "string", title: "Your answer" } } }
    : { type: "object", required: ["decision"], properties: decision };
  const given = await askUser(printable(wordingOf(question)), form);
  const isAnswered = wantsAnswer && typeof given?.words === "string" && given.words.trim() !== "";
  const reply = z
    .object({ decision: z.enum(["approve", "reject"]), words: z.optional(z.string()), rework: z.optional(z.string()) })
    .safeParse(isAnswered ? { ...given, decision: "approve" } : given).data;
  if (!reply) {
    throw new ConvoyError(
      "not_an_approval",
      `The user gave no answer, so ${nameOf(gate)} still waits.`,
      advice`Tell them, and stop or wait. They can also answer in ${command("ui")}, or after ${command("gates", mol)}`,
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
  return paragraphs(title, description.trim(), ...quoted, evidence.join("\n"), work?.diff);
}
