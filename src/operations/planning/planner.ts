import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { requireUsable } from "../../agents/registry.ts";
import { LEAST_SHARE_USD } from "../../agents/session/budget.ts";
import type { ConsultRequest } from "../../agents/session/consult.ts";
import { consult } from "../../agents/session/consult.ts";
import type { Unreported } from "../../agents/session/ending.ts";
import type { Assignment } from "../../agents/session/enforcement.ts";
import type { Activity } from "../../agents/session/session.ts";
import { AgentSelector } from "../../attempt/worker/agent-selector.ts";
import { type Preview, previewOf } from "../../core/answers/preview.ts";
import type { Usage } from "../../core/model/records.ts";
import { costOf, formatUsd, totalOf } from "../../core/policy/usage.ts";
import { requireNotWorker } from "../../core/policy/workers.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { resolveSettings } from "../../core/settings/settings.ts";
import { digest } from "../../core/text/digest.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { headWithin } from "../../core/text/limits.ts";
import { count, excerpt } from "../../core/text/wording.ts";
import { printFormula } from "../../formula/syntax/print.ts";
import { Repository } from "../../git/repository.ts";
import { inThrowawayWorktree } from "../../git/throwaway.ts";
import { FormulaFiles } from "../../project/formula-files.ts";
import { proposeChecks, proposeSetup } from "../../project/proposals/proposals.ts";
import { requireTrustedConfig } from "../../project/trust.ts";
import { makeStateFolder, stateFolder } from "../../store/local/folders.ts";
import { makeKeptFolder, makeScratch } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";
import { checkIsolation } from "../convoys/pour.ts";
import { answerIn, type DraftPlan, draft } from "./draft.ts";
import type { Given } from "./formula.ts";
import { planningPrompt, type RejectedPlan } from "./prompt.ts";
import { proposalJsonSchema } from "./proposal.ts";

export interface PlanRequest {
  text: string;
  options: RunOptions;
  /** The plan will be run before anybody has read it. */
  isUnread: boolean;
  signal: AbortSignal;
  onProgress(line: string): void;
  onActivity?(activity: Activity): void;
}

export interface Planned extends Omit<Preview, "dryRun"> {
  file: string;
  planning: {
    agent: string;
    model: string | null;
    sessions: number;
    seconds: number;
    costUsd: number | null;
    estimated: boolean;
  };
}

/** The first plan, and two repairs. */
const MOST_SESSIONS = 3;
const MOST_PROBLEMS = 20;
/** The room for the request in a convoy's description, beside the summary. */
const MOST_REQUEST_BYTES = 28_000;

/** Has an agent plan a request, and saves that as a formula. It changes no code. */
export async function plan(context: Context, asked: PlanRequest): Promise<Planned> {
  const { config, workspace } = context;
  const request = { ...asked, text: context.mask(asked.text) };
  requireNotWorker(context.caller, "plan a convoy");
  requireTrustedConfig(context.workspace, context.projectConfig);
  await checkIsolation(context, { ...config, isolation: "worktree" });
  const given: Given = {
    request: asStored(context, request.text),
    config,
    found: config.checks?.length ? [] : proposeChecks(workspace.checkout),
    unread: request.isUnread ? { setup: proposeSetup(workspace.checkout) } : undefined,
  };
  const settings = resolveSettings(config, request.options.settings, { readonly: true });
  const assignment = new AgentSelector(context, request.options).assign(settings, "planning", true);
  const { agent } = assignment;
  await requireUsable(agent, workspace.checkout);
  const planIn = (cwd: string): Promise<Planned> => askPlanner(context, request, given, { assignment, settings, cwd });
  // An agent that is only said to be read-only is kept away from the user's files.
  if (agent.kind && agent.adapter.can.readonly) return planIn(workspace.checkout);
  return inThrowawayWorktree(new Repository(workspace, context.env), config.base, planIn);
}

async function askPlanner(
  context: Context,
  request: PlanRequest,
  given: Given,
  { assignment, settings, cwd }: Pick<ConsultRequest, "assignment" | "settings" | "cwd">,
): Promise<Planned> {
  const { options, signal, onProgress } = request;
  const logs = makeScratch();
  const usage: Usage[] = [];
  const giveUp = (code: ConvoyError["code"], cause: string, hint: string): ConvoyError => {
    const cost = costOf(totalOf(usage));
    return new ConvoyError(
      code,
      `${cause}\nNothing was saved.${cost ? ` Planning cost ${formatUsd(cost)}.` : ""} Its logs are in ${logs}.`,
      hint,
    );
  };
  let rejected: RejectedPlan | undefined;
  while (usage.length < MOST_SESSIONS) {
    const left = options.budgetUsd === undefined ? undefined : options.budgetUsd - (totalOf(usage).costUsd ?? 0);
    if (usage.length > 0 && left !== undefined && left < LEAST_SHARE_USD)
      throw giveUp("bad_plan", "The budget was spent before there was a valid plan.", RAISE);
    onProgress(
      `${rejected ? "Asking again" : "Planning"} with ${[assignment.agent.name, assignment.model].filter(Boolean).join(" ")}, read-only.`,
    );
    const consultation = await consult(context, {
      ...{ role: "plan", assignment, settings, signal, onActivity: request.onActivity },
      prompt: planningPrompt(request.text, given, rejected, assignment.agent.adapter.read !== undefined),
      answerSchema: proposalJsonSchema(),
      cwd,
      folder: join(logs, String(usage.length + 1)),
      about: { run: "plan", mol: "", id: "plan", key: "plan" },
      isolateConfig: options.isolateConfig,
      allowance: left === undefined ? undefined : { usd: left, isShare: false },
    });
    usage.push(consultation.usage);
    if (signal.aborted) throw giveUp("interrupted", "Planning was stopped.", "Repeat the command.");

    const answer = answerIn(consultation);
    const { failure } = consultation;
    if (answer.refusal)
      throw giveUp("bad_plan", `The planner gave up: ${answer.refusal}`, "Repeat the command with another request.");
    if (answer.question)
      throw giveUp(
        "bad_plan",
        `The planner needs to know: ${answer.question}`,
        "Repeat the command, with the answer in the request.",
      );
    if (!answer.text && failure.is !== "failed") throw giveUp(...errorFor(failure, assignment));
    const outcome = answer.text ? draft(context, context.mask(answer.text), given) : { problems: [failure.reason] };
    if ("plan" in outcome) {
      const planning = costsOf(usage);
      const file = save(context, outcome, planning);
      rmSync(logs, { recursive: true, force: true });
      const { dryRun: _, ...preview } = previewOf(outcome.plan);
      return { ...preview, file, planning };
    }
    rejected = { answer: answer.text ?? rejected?.answer ?? "", problems: outcome.problems.slice(0, MOST_PROBLEMS) };
    onProgress(`No valid plan yet: ${excerpt(rejected.problems.join(" "), 300)}`);
  }
  const cause = `${assignment.agent.name} gave no valid plan in ${count(MOST_SESSIONS, "session")}. The last one's faults:\n${rejected?.problems.join("\n")}`;
  throw giveUp("bad_plan", cause, "Repeat the command, with a narrower request or another --model.");
}

const RAISE = "Repeat the command with a larger --budget.";

function errorFor(failure: Unreported, { agent }: Assignment): [ConvoyError["code"], string, string] {
  if (failure.is === "parked" && failure.cause === "budget")
    return ["bad_plan", "The budget was spent before there was a plan.", RAISE];
  const signIn = failure.is === "parked" && failure.cause === "login" && agent.adapter.signIn;
  const when = failure.is === "limited" ? `after ${new Date(failure.until).toLocaleString("sv-SE")}` : "later";
  return ["agent_unavailable", failure.reason, signIn || `Repeat the command ${when}, or with another --agent.`];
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

function costsOf(usage: Usage[]): Planned["planning"] {
  const total = totalOf(usage);
  const { agent = "", model = null } = usage.at(-1) ?? {};
  return {
    agent,
    model,
    sessions: usage.length,
    seconds: total.ms / 1000,
    costUsd: costOf(total),
    estimated: total.estimated === true,
  };
}

function save(
  context: Context,
  { plan: { formula: name }, formula }: DraftPlan,
  { agent, model }: Planned["planning"],
): string {
  const path = join(context.workspace.checkout, ".convoy", "formulas", `${name}.formula.toml`);
  const comment = `Planned by ${[agent, model].filter(Boolean).join(" ")}. Edit it as you like, then: convoy run ${name}`;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, printFormula(formula, [comment]), { flag: "wx" });
  return new FormulaFiles(context).shown(path);
}
