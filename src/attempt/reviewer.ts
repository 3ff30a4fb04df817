import { rmSync } from "node:fs";
import { join } from "node:path";
import { type Allowance, allowanceFor, LEAST_SHARE_USD, tightestBudget } from "../agents/session/budget.ts";
import { consult } from "../agents/session/consult.ts";
import type { Unreported } from "../agents/session/ending.ts";
import { type Assignment, hasBudget } from "../agents/session/enforcement.ts";
import type { Setback } from "../core/policy/checks.ts";
import { type ReviewVerdict, verdictIn } from "../core/policy/review.ts";
import { LOOP, totalOf } from "../core/policy/usage.ts";
import type { RunOptions } from "../core/settings/run-options.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import { excerpt } from "../core/text/wording.ts";
import { reportSchema } from "../project/worker-files.ts";
import { maskFor } from "../system/secrets.ts";
import type { Context } from "../transactions/context.ts";
import { AgentSelector, requireTrustedConfig, type Task } from "./agent-selector.ts";
import { makeScratch, stepEnvironment } from "./command.ts";
import type { ReviewRequest, Vote } from "./review.ts";
import { reviewPrompt } from "./review-prompt.ts";

interface Sitting {
  task: Task;
  options: RunOptions;
  run: string;
  /** Each reviewer gets a folder in it. */
  folder: string;
  allowance?: Allowance;
  onSpent?(): void;
}

/** How often one reviewer is asked, if it ends with no verdict. */
const ASKINGS = 2;

export async function reviewWith(
  context: Context,
  request: ReviewRequest,
  seat: number,
  sitting: Sitting,
): Promise<Vote | Setback> {
  const { reviewers = [] } = sitting.task;
  const reviewer = reviewers[seat % reviewers.length];
  if (!reviewer) throw new Error("a step with a review has a reviewer");
  const by = [reviewer.agent.name, reviewer.model].filter(Boolean).join(" ");
  const say = (text: string) => request.place.watch.onOutput?.(`[review by ${by}] ${text}\n`);
  const prompt = await reviewPrompt(request);
  for (let asked = 1; ; asked++) {
    say("started");
    const answer = await hear(context, request, sitting, reviewer, prompt);
    say("is" in answer ? `no verdict: ${answer.reason}` : `${answer.passes ? "PASS" : "BLOCK"} ${answer.findings}`);
    if (!("is" in answer)) return { ...answer, by };
    if (answer.is !== "failed" || asked >= ASKINGS) return setbackOf(answer, reviewer, request);
  }
}

async function hear(
  context: Context,
  { place, putBack }: ReviewRequest,
  { task, options, run, folder, allowance: whole, onSpent }: Sitting,
  assignment: Assignment,
  prompt: string,
): Promise<ReviewVerdict | Unreported> {
  const { molecule, step, reviews, watch } = place;
  const allowance = whole && { ...whole, usd: whole.usd - (totalOf(reviews).costUsd ?? 0) };
  if (allowance && allowance.usd < LEAST_SHARE_USD) {
    const reason = "The budget is spent.";
    return allowance.isShare ? { is: "stopped", reason } : { is: "parked", cause: "budget", reason };
  }
  const { report, structured, failure, usage } = await consult(context, {
    ...{ role: "review", prompt, assignment, allowance, signal: watch.signal, mark: watch.mark },
    settings: task.settings,
    cwd: place.cwd,
    env: (scratch) => stepEnvironment({ ...context, env: assignment.agent.env }, molecule, step, scratch),
    folder: join(folder, `review-${reviews.length + 1}`),
    about: { run, mol: molecule.id, id: step.id, key: step.key },
    isolateConfig: options.isolateConfig,
  });
  reviews.push(usage);
  onSpent?.();
  const { name } = assignment.agent;
  const hasMeddled = await putBack();
  const said = report ?? reportSchema().safeParse(structured).data;
  const verdict = said && verdictIn(maskFor(assignment.agent.env)(said.text));
  if (verdict && !verdict.passes) return verdict;
  // What it passed may be its own mended copy.
  if (hasMeddled) return { is: "failed", reason: `${name} changed files while it reviewed. They were put back.` };
  if (!said) return failure;
  if (verdict && said.outcome === "done") return verdict;
  const lack = verdict ? "" : ', with no "PASS:" or "BLOCK:" first';
  return { is: "failed", reason: `${name} reported ${said.outcome}${lack}: ${excerpt(said.text, 300)}` };
}

/** The result is kept and no attempt is spent, whatever kept the reviewer from a verdict. */
function setbackOf(answer: Unreported, { agent }: Assignment, { place: { step } }: ReviewRequest): Setback {
  const reason = headWithin(`Its review gave no verdict. ${answer.reason}`, LIMITS.reasonBytes);
  if (answer.is === "limited") return { ...answer, reason, agent: agent.name };
  if (answer.is === "stopped" || (answer.is === "parked" && answer.cause === "budget")) return { ...answer, reason };
  const isSignedOut = answer.is === "parked" && answer.cause === "login" && agent.adapter.signIn;
  const hint = isSignedOut || `Mend that, or choose another with convoy set ${step.id} reviewers=AGENT`;
  return { is: "parked", cause: "merge", reason, hint };
}

/** For `convoy done`, where no run has chosen the reviewers. */
export async function reviewInLoop(context: Context, request: ReviewRequest, seat: number): Promise<Vote | Setback> {
  const { molecule, step } = request.place;
  const options: RunOptions = { settings: {}, agentPer: "step", follow: false, open: false, isolateConfig: true };
  let task: Task;
  try {
    requireTrustedConfig(context);
    task = new AgentSelector(context, options).reviewing(molecule, step);
  } catch (error) {
    if (!(error instanceof ConvoyError)) throw error;
    const reason = `Its review could not start. ${error.message} ${error.hint.replace(/\.?$/, ".")}`;
    return { is: "stopped", reason };
  }
  const spending = { byRun: 0, promised: [] };
  const allowance = hasBudget(task.settings, options) ? allowanceFor(task, options, spending, 1) : undefined;
  const folder = makeScratch();
  try {
    const answer = await reviewWith(context, request, seat, { task, options, run: LOOP, folder, allowance });
    const isSpent = "is" in answer && answer.is === "parked" && answer.cause === "budget";
    const budget = isSpent && tightestBudget(task, options, spending, totalOf(request.place.reviews).costUsd);
    return budget
      ? { ...answer, reason: `${answer.reason} The user can raise it: ${budget.hint.split(" && ")[0]}.` }
      : answer;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
