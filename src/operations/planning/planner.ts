import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { requireUsable } from "../../agents/registry.ts";
import type { Assignment } from "../../agents/session/enforcement.ts";
import { AgentSelector } from "../../attempt/worker/agent-selector.ts";
import { type Preview, previewOf } from "../../core/answers/preview.ts";
import { type ReviewVerdict, verdictIn } from "../../core/policy/review.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import { choiceOf } from "../../core/settings/choice.ts";
import { resolveSettings } from "../../core/settings/settings.ts";
import { digest } from "../../core/text/digest.ts";
import { command } from "../../core/text/hint.ts";
import { headWithin } from "../../core/text/limits.ts";
import { paragraphs } from "../../core/text/markdown.ts";
import { count, excerpt } from "../../core/text/wording.ts";
import { printFormula } from "../../formula/syntax/print.ts";
import { FormulaFiles } from "../../project/formulas/formula-files.ts";
import { proposeChecks, proposeSetup } from "../../project/proposals/proposals.ts";
import { requireTrustedConfig } from "../../project/trust.ts";
import { reportSchema } from "../../project/worker-files.ts";
import { makeStateFolder, stateFolder } from "../../store/local/folders.ts";
import { makeKeptFolder, readIfPresent } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { checkIsolation } from "../convoys/pour.ts";
import { answerIn, type DraftPlan, draft } from "./draft.ts";
import { type Given, specFileOf } from "./formula.ts";
import { planningPrompt, planReviewPrompt, type RejectedPlan } from "./prompt.ts";
import { proposalJsonSchema } from "./proposal.ts";
import { type PlanningFigures, PlanningSessions, type PlanRequest } from "./sessions.ts";

export interface Planned extends Omit<Preview, "dryRun"> {
  file: string;
  /** For a large request. */
  spec?: { file: string; text: string };
  /** With `--yes`: what the plan's reviewer said. */
  reviewed?: string;
  planning: PlanningFigures;
}

/** A plan, and two repairs. */
const MOST_SESSIONS = 3;
/** How often a plan is reviewed, and how often a reviewer is asked for one verdict. */
const MOST_REVIEWS = 2;
const MOST_PROBLEMS = 20;
/** The room for the request in a convoy's description, beside the summary and the spec. */
const MOST_REQUEST_BYTES = 24_000;

const who = ({ agent, model }: Assignment): string => [agent.name, model].filter(Boolean).join(" ");

/** Has an agent plan a request, and saves that as a formula. It changes no code. */
export class Planner {
  #text: string;
  #savedAs: string | undefined;
  #hasSpec = false;
  readonly #sessions: PlanningSessions;
  readonly #assignment: Assignment;
  readonly #reviewer: Assignment | undefined;

  constructor(
    private readonly context: Context,
    private readonly request: PlanRequest,
  ) {
    const { config, workspace } = context;
    requireNotWorker(context.caller, "plan a convoy");
    requireTrustedConfig(workspace, context.projectConfig);
    const settings = resolveSettings(config, request.options.settings, { readonly: true });
    const selector = new AgentSelector(context, request.options);
    const [named] = settings.reviewers ?? [];
    this.#text = context.mask(request.text);
    this.#assignment = selector.assign(settings, "planning", true);
    this.#reviewer = request.isUnread
      ? selector.assign({ ...settings, ...(named && choiceOf(named, settings)) }, "the review of the plan", true)
      : undefined;
    this.#sessions = new PlanningSessions(context, request, settings);
  }

  async plan(): Promise<Planned> {
    const { context } = this;
    await checkIsolation(context, { ...context.config, isolation: "worktree" });
    for (const each of [this.#assignment, this.#reviewer])
      if (each) await requireUsable(each.agent, context.workspace.checkout);
    let drafted = await this.#draft();
    for (let round = 1; this.#reviewer; round++) {
      const planned = this.#save(drafted);
      const { passes, findings } = await this.#review(this.#reviewer, drafted);
      if (passes) return { ...this.#finish(planned), reviewed: findings };
      if (round >= MOST_REVIEWS)
        throw this.#sessions.giveUp("bad_plan", `Its reviewer still blocks the plan: ${findings}`, this.#readAndRun());
      this.request.onProgress(`Its reviewer blocks the plan: ${excerpt(findings, 300)}`);
      drafted = await this.#draft({ answer: drafted.answer, problems: [findings] });
    }
    return this.#finish(this.#save(drafted));
  }

  /** Plans again from the saved files, which the user may have edited, and saves over them. */
  async revise(wish: string): Promise<Planned> {
    const said = this.context.mask(wish);
    const answer = paragraphs(...Object.values(this.#paths(this.#savedAs ?? "")).map((path) => readIfPresent(path)));
    const before = this.#text;
    // Every worker gets the request, so the wish becomes part of it.
    this.#text = `${before}\n\nAfter reading a plan, the user added:\n\n${said}`;
    try {
      return this.#finish(this.#save(await this.#draft({ answer, problems: [said], isByUser: true })));
    } catch (error) {
      this.#text = before;
      throw error;
    }
  }

  async #draft(first?: RejectedPlan): Promise<DraftPlan> {
    const { context, request } = this;
    const { config, workspace } = context;
    const [sessions, assignment] = [this.#sessions, this.#assignment];
    const given: Given = {
      request: asStored(context, this.#text),
      config,
      found: config.checks?.length ? [] : proposeChecks(workspace.checkout),
      unread: request.isUnread ? { setup: proposeSetup(workspace.checkout) } : undefined,
    };
    let rejected = first;
    for (let session = 0; session < MOST_SESSIONS; session++) {
      request.onProgress(`${rejected ? "Asking again" : "Planning"} with ${who(assignment)}, read-only.`);
      const prompt = planningPrompt(this.#text, given, rejected, assignment.agent.adapter.read !== undefined);
      const consultation = await sessions.ask(assignment, { role: "plan", prompt, answerSchema: proposalJsonSchema() });
      const { text, refusal, question } = answerIn(consultation);
      if (refusal)
        throw sessions.giveUp(
          "bad_plan",
          `The planner gave up: ${refusal}`,
          "Repeat the command with another request.",
        );
      if (question)
        throw sessions.giveUp(
          "bad_plan",
          `The planner needs to know: ${question}`,
          "Repeat the command, with the answer in the request.",
        );
      if (!text) sessions.requireMendable(consultation, assignment);
      const outcome = text
        ? draft(context, context.mask(text), given, this.#savedAs)
        : { problems: [consultation.failure.reason] };
      if ("plan" in outcome) return outcome;
      const problems = outcome.problems.slice(0, MOST_PROBLEMS);
      rejected = text || !first ? { answer: text ?? rejected?.answer ?? "", problems } : rejected;
      request.onProgress(`No valid plan yet: ${excerpt(problems.join(" "), 300)}`);
    }
    const cause = `${assignment.agent.name} gave no valid plan in ${count(MOST_SESSIONS, "session")}. The last one's faults:\n${rejected?.problems.join("\n")}`;
    throw sessions.giveUp("bad_plan", cause, "Repeat the command, with a narrower request or another --model.");
  }

  async #review(reviewer: Assignment, drafted: DraftPlan): Promise<ReviewVerdict> {
    for (let asked = 0; asked < MOST_REVIEWS; asked++) {
      this.request.onProgress(`Reviewing the plan with ${who(reviewer)}, read-only.`);
      const consultation = await this.#sessions.ask(reviewer, {
        role: "review",
        prompt: planReviewPrompt(this.#text, drafted),
      });
      const said = consultation.report ?? reportSchema().safeParse(consultation.structured).data;
      const verdict = said && verdictIn(this.context.mask(said.text));
      if (verdict && (!verdict.passes || said.outcome === "done")) return verdict;
      if (!said) this.#sessions.requireMendable(consultation, reviewer);
    }
    throw this.#sessions.giveUp("bad_plan", "The review of the plan gave no verdict.", this.#readAndRun());
  }

  #readAndRun = (): string => `Read the plan, and if it is right: ${command("run", this.#savedAs ?? "")}`;

  #paths(name: string): { formula: string; spec: string } {
    const folder = join(this.context.workspace.checkout, ".convoy", "formulas");
    return { formula: join(folder, `${name}.formula.toml`), spec: join(folder, specFileOf(name)) };
  }

  #save({ plan, formula, spec }: DraftPlan): Omit<Planned, "planning"> {
    const paths = this.#paths(plan.formula);
    const comment = `Planned by ${who(this.#assignment)}. Edit it as you like, then: convoy run ${plan.formula}`;
    mkdirSync(dirname(paths.formula), { recursive: true });
    // Only what this planning has saved is written over.
    const flag = this.#savedAs ? "w" : "wx";
    if (spec) writeFileSync(paths.spec, spec, { flag });
    else if (this.#hasSpec) rmSync(paths.spec, { force: true });
    writeFileSync(paths.formula, printFormula(formula, [comment]), { flag });
    [this.#savedAs, this.#hasSpec] = [plan.formula, spec !== undefined];
    this.#sessions.noteSaved(plan.formula);
    const files = new FormulaFiles(this.context);
    const { dryRun: _, ...preview } = previewOf(plan);
    return {
      ...preview,
      file: files.shown(paths.formula),
      spec: spec ? { file: files.shown(paths.spec), text: spec } : undefined,
    };
  }

  #finish(planned: Omit<Planned, "planning">): Planned {
    this.#sessions.removeLogs();
    return { ...planned, planning: this.#sessions.figures };
  }
}

/** A request that is too long for a description is saved with the long results, and its start points to that file. */
function asStored({ workspace }: Context, text: string): string {
  const head = headWithin(text, MOST_REQUEST_BYTES);
  if (head === text) return text;
  const path = join(stateFolder(workspace.root), "results", `request-${digest(text)}.md`);
  makeStateFolder(stateFolder(workspace.root));
  makeKeptFolder(dirname(path));
  writeFileSync(path, text);
  return `${head}\n\nThat is only its start. Read all of it in ${path}.`;
}
