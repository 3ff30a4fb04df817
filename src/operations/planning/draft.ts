import { join } from "node:path";
import * as z from "zod/mini";
import type { Consultation } from "../../agents/session/consult.ts";
import { checkPlanFits, type Plan } from "../../core/model/plan.ts";
import { frozenPlan } from "../../core/policy/freezing.ts";
import { ConvoyError, messageOf } from "../../core/text/errors.ts";
import { paragraphs } from "../../core/text/markdown.ts";
import { freeName } from "../../core/text/wording.ts";
import { compile } from "../../formula/compile.ts";
import type { Table } from "../../formula/syntax/document.ts";
import { printFormula } from "../../formula/syntax/print.ts";
import { FormulaFiles } from "../../project/formulas/formula-files.ts";
import { namesIn, parseJson } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { formulaOf, type Given } from "./formula.ts";
import { MOST_STEPS, readProposal, specOf } from "./proposal.ts";
import { withNoUnreadCommand } from "./unread.ts";

// Turns a planner's answer into a formula that would pour.

const questionSchema = z.object({ question: z.string().check(z.regex(/\S/)), steps: z.optional(z.tuple([])) });

/** Extracts the planner's answer. A plan is validated whole, so unlike a result it may come from the last message. */
export function answerIn({ report, structured, lastWords }: Consultation): {
  text?: string;
  question?: string;
  refusal?: string;
} {
  if (report?.outcome === "ask") return { question: report.text };
  if (report?.outcome === "fail") return { refusal: report.text };
  const said = report?.text ?? (structured ? JSON.stringify(structured) : lastWords);
  const text = said.includes("{")
    ? said.slice(said.search(/^\s*\{|\{\s*"/m), said.lastIndexOf("}") + 1).trim() || said
    : (report?.text ?? "");
  return { text: text || undefined, question: parseJson(text, questionSchema)?.question };
}

export interface DraftPlan {
  plan: Plan;
  formula: Table;
  spec?: string;
  /** The planner's own answer. */
  answer: string;
}

/** The names that a spec has, also one whose formula is gone. */
const specsIn = ({ workspace }: Context): string[] =>
  namesIn(join(workspace.checkout, ".convoy", "formulas")).flatMap((file) => /^(.+)\.spec\.md$/.exec(file)?.[1] ?? []);

/** Compiles the text that would be saved, with every check that a pour makes. */
export function draft(
  context: Context,
  text: string,
  given: Given,
  savedAs?: string,
): DraftPlan | { problems: string[] } {
  let answer: unknown;
  try {
    answer = JSON.parse(text);
  } catch (error) {
    return { problems: [`It is not JSON: ${messageOf(error)}`] };
  }
  const { proposal, problems } = readProposal(answer);
  if (!proposal || proposal.steps.length > MOST_STEPS) return { problems };
  const files = new FormulaFiles(context);
  const name =
    savedAs ??
    freeName(
      proposal.name || given.request,
      new Set([...files.all().map((file) => file.name), ...specsIn(context)]),
      40,
    );
  const formula = formulaOf(given.unread ? withNoUnreadCommand(proposal, given) : proposal, name, given);
  const spec = specOf(proposal);
  // The spec has no file yet.
  const whole = { ...formula, description: paragraphs(String(formula.description), spec), description_file: undefined };
  const compiled = compile({ file: "plan.toml", text: printFormula(whole) }, files, { purpose: "pour" });
  for (const { severity, source, message, suggestion = "" } of compiled.problems)
    if (severity === "error")
      problems.push(
        `${message} ${suggestion}`.trim() + (source && ` It stands in: ${source.replace(/^convoy\./, "")}`),
      );
  if (!compiled.plan || problems.length > 0) return { problems };
  try {
    const frozen = frozenPlan(compiled.plan, context.config, undefined, () => {});
    checkPlanFits(frozen);
    return { plan: frozen, formula, spec, answer: text };
  } catch (error) {
    if (error instanceof ConvoyError) return { problems: [error.message] };
    throw error;
  }
}
