import { join } from "node:path";
import { allowanceFor, LEAST_SHARE_USD, tightestBudget } from "../../agents/session/budget.ts";
import { consult } from "../../agents/session/consult.ts";
import { sessionUsage } from "../../agents/session/cost.ts";
import type { Unreported } from "../../agents/session/ending.ts";
import { type Assignment, hasBudget } from "../../agents/session/enforcement.ts";
import type { Step } from "../../core/model/step.ts";
import type { Setback } from "../../core/policy/checks.ts";
import { type ReviewVerdict, verdictIn } from "../../core/policy/review.ts";
import { LOOP, totalOf } from "../../core/policy/usage.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import { advice, command } from "../../core/text/hint.ts";
import { headWithin, LIMITS } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Work } from "../../git/worktree/files.ts";
import { requireTrustedConfig } from "../../project/trust.ts";
import { reportSchema } from "../../project/worker-files.ts";
import { expected, withScratch } from "../../system/files.ts";
import { maskFor } from "../../system/secrets.ts";
import { AgentSelector, type Task } from "../worker/agent-selector.ts";
import { stepEnvironment } from "../workspace/command.ts";
import type { Candidate, Supervision } from "./attempt.ts";
import { restoringFiles } from "./check.ts";
import { saveProgress } from "./outcome.ts";
import { reviewPrompt } from "./review-prompt.ts";

export type Vote = ReviewVerdict & { by: string };

/** Who reviews, where their logs go, and what all of them may spend. */
type ReviewTerms = Omit<Supervision, "speaker"> & { run: string };

/** How many times a reviewer is asked before the review ends with no verdict. */
const MOST_ASKS = 2;

/** Asks the reviewer in one seat of the panel. */
export async function askReviewer(candidate: Candidate, work: Work, seat: number): Promise<Vote | Setback> {
  const { attempt } = candidate;
  const { supervision, doer } = attempt;
  if (!supervision) return askInLoop(candidate, work, seat);
  const { task, speaker, allowance } = supervision;
  const spent = doer.is === "agent" ? (sessionUsage(speaker, doer.session.transcript, 0).costUsd ?? 0) : 0;
  // If the work used some of the allowance, the result is kept, and its review gets an allowance of its own.
  const left = allowance && { usd: allowance.usd - spent, isShare: allowance.isShare || task.assignment !== undefined };
  attempt.activity = "review";
  const answer = await askTwice(candidate, work, seat, { ...supervision, run: speaker.run, allowance: left });
  attempt.activity = "checks";
  return answer;
}

/** For `convoy done`, where no run has chosen the reviewers. */
async function askInLoop(candidate: Candidate, work: Work, seat: number): Promise<Vote | Setback> {
  const { context, molecule, step, reviews } = candidate.attempt;
  const options: RunOptions = { settings: {}, agentPer: "step", follow: false, open: false, isolateConfig: true };
  let task: Task;
  try {
    requireTrustedConfig(context.workspace, context.projectConfig);
    task = new AgentSelector(context, options).reviewing(molecule, step);
  } catch (thrown) {
    const { message, hint } = expected(thrown);
    return { is: "stopped", reason: `Its review could not start. ${message} ${hint}`.replace(/\.?$/, ".") };
  }
  const spending = { byRun: 0, promised: [] };
  const allowance = hasBudget(task.settings, options) ? allowanceFor(task, options, spending, 1) : undefined;
  const answer = await withScratch((folder) =>
    askTwice(candidate, work, seat, { task, options, run: LOOP, folder, allowance }),
  );
  const isSpent = "is" in answer && answer.is === "parked" && answer.cause === "budget";
  const budget = isSpent && tightestBudget(task, options, spending, totalOf(reviews).costUsd);
  return budget ? { ...answer, reason: `${answer.reason} The user can raise it: ${budget.raise}.` } : answer;
}

async function askTwice(candidate: Candidate, work: Work, seat: number, terms: ReviewTerms): Promise<Vote | Setback> {
  const { step, watch } = candidate.attempt;
  const { reviewers = [] } = terms.task;
  const reviewer = reviewers[seat % reviewers.length];
  if (!reviewer) throw new Error("a step with a review has a reviewer");
  const by = [reviewer.agent.name, reviewer.model].filter(Boolean).join(" ");
  const say = (text: string) => watch.onOutput?.(`[review by ${by}] ${text}\n`);
  const prompt = await reviewPrompt(candidate, work);
  for (let asked = 1; ; asked++) {
    say("started");
    const answer = await askOnce(candidate, work, terms, reviewer, prompt);
    say("is" in answer ? `no verdict: ${answer.reason}` : `${answer.passes ? "PASS" : "BLOCK"} ${answer.findings}`);
    if (!("is" in answer)) return { ...answer, by };
    if (answer.is !== "failed" || asked >= MOST_ASKS) return setbackOf(answer, reviewer, step);
  }
}

async function askOnce(
  candidate: Candidate,
  work: Work,
  { task, options, run, folder, allowance: whole }: ReviewTerms,
  assignment: Assignment,
  prompt: string,
): Promise<ReviewVerdict | Unreported> {
  const { attempt, result } = candidate;
  const { context, molecule, step, reviews, watch, place } = attempt;
  const allowance = whole && { ...whole, usd: whole.usd - (totalOf(reviews).costUsd ?? 0) };
  if (allowance && allowance.usd < LEAST_SHARE_USD) {
    const reason = "The budget is spent.";
    return allowance.isShare ? { is: "stopped", reason } : { is: "parked", cause: "budget", reason };
  }
  const { value: answer, hadChanged } = await restoringFiles(candidate, work.tree, "the review", async () => {
    const consultation = await consult(context, {
      ...{ role: "review", prompt, assignment, allowance, signal: watch.signal, mark: watch.mark },
      settings: task.settings,
      cwd: place.cwd,
      env: (scratch) => stepEnvironment({ ...context, env: assignment.agent.env }, molecule, step, scratch),
      folder: join(folder, `review-${reviews.length + 1}`),
      about: { run, mol: molecule.id, id: step.id, key: step.key },
      isolateConfig: options.isolateConfig,
    });
    reviews.push(consultation.usage);
    saveProgress(attempt, { is: "done", result });
    return consultation;
  });
  const { name } = assignment.agent;
  const said = answer.report ?? reportSchema().safeParse(answer.structured).data;
  const verdict = said && verdictIn(maskFor(assignment.agent.env)(said.text));
  if (verdict && !verdict.passes) return verdict;
  // A pass does not count if the reviewer changed files, since it may have passed its own fix.
  if (hadChanged) return { is: "failed", reason: `${name} changed files while it reviewed. They were put back.` };
  if (!said) return answer.failure;
  if (verdict && said.outcome === "done") return verdict;
  const lack = verdict ? "" : ', with no "PASS:" or "BLOCK:" first';
  return { is: "failed", reason: `${name} reported ${said.outcome}${lack}: ${excerpt(said.text, 300)}` };
}

/** The result is kept and no attempt is spent, whatever kept the reviewer from a verdict. */
function setbackOf(answer: Unreported, { agent }: Assignment, step: Step): Setback {
  const reason = headWithin(`Its review gave no verdict. ${answer.reason}`, LIMITS.reasonBytes);
  if (answer.is === "limited") return { ...answer, reason, agent: agent.name };
  if (answer.is === "stopped" || (answer.is === "parked" && answer.cause === "budget")) return { ...answer, reason };
  const signIn = answer.is === "parked" && answer.cause === "login" && agent.adapter.signIn;
  const another = advice`Mend that, or choose another with ${command("set", step.id, "reviewers=AGENT")}`;
  return { is: "parked", cause: "merge", reason, hint: signIn ? advice`${signIn}` : another };
}
