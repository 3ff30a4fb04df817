import { rmSync } from "node:fs";
import { join } from "node:path";
import { LEAST_SHARE_USD } from "../../agents/session/budget.ts";
import { type Consultation, type ConsultRequest, consult } from "../../agents/session/consult.ts";
import type { Assignment } from "../../agents/session/enforcement.ts";
import type { Activity } from "../../agents/session/session.ts";
import type { Usage } from "../../core/model/records.ts";
import { costOf, formatUsd, totalOf } from "../../core/policy/usage.ts";
import type { RunOptions } from "../../core/settings/run-options.ts";
import type { Resolved } from "../../core/settings/settings.ts";
import { isoTime } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { Repository } from "../../git/repository.ts";
import { inThrowawayWorktree } from "../../git/throwaway.ts";
import { notePlanningCost } from "../../project/planning-costs.ts";
import { makeScratch } from "../../system/files.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";

export interface PlanningFigures {
  agent: string;
  model: string | null;
  sessions: number;
  seconds: number;
  costUsd: number | null;
  estimated: boolean;
}

export interface PlanRequest {
  text: string;
  options: RunOptions;
  /** The plan will be run before anybody has read it. */
  isUnread: boolean;
  /** Gives what stops the session that is about to start. */
  signal(): AbortSignal;
  onProgress(line: string): void;
  onActivity?(activity: Activity): void;
}

const RAISE = "Repeat the command with a larger --budget.";

/** The read-only sessions of one `plan`, which share its budget. */
export class PlanningSessions {
  /** The name of the formula, once it is saved. */
  #formula: string | undefined;
  readonly #id = randomId(8);
  readonly #usage: Usage[] = [];
  /** Made when the first session needs it. */
  #logs: string | undefined;

  constructor(
    private readonly context: Context,
    private readonly request: PlanRequest,
    private readonly settings: Resolved,
  ) {}

  get figures(): PlanningFigures {
    const total = totalOf(this.#usage);
    const { agent = "", model = null } = this.#usage[0] ?? {};
    return {
      agent,
      model,
      sessions: this.#usage.length,
      seconds: total.ms / 1000,
      costUsd: costOf(total),
      estimated: total.estimated === true,
    };
  }

  async ask(
    assignment: Assignment,
    question: Pick<ConsultRequest, "role" | "prompt" | "answerSchema">,
  ): Promise<Consultation> {
    const { context, settings } = this;
    const { options, onActivity } = this.request;
    const left = options.budgetUsd === undefined ? undefined : options.budgetUsd - (totalOf(this.#usage).costUsd ?? 0);
    if (this.#usage.length > 0 && left !== undefined && left < LEAST_SHARE_USD)
      throw this.giveUp("bad_plan", "The budget was spent before there was a valid plan.", RAISE);
    const signal = this.request.signal();
    this.#logs ??= makeScratch();
    const folder = join(this.#logs, String(this.#usage.length + 1));
    const askIn = (cwd: string): Promise<Consultation> =>
      consult(context, {
        ...{ ...question, assignment, settings, signal, onActivity, cwd },
        folder,
        about: { run: "plan", mol: "", id: "plan", key: "plan" },
        isolateConfig: options.isolateConfig,
        allowance: left === undefined ? undefined : { usd: left, isShare: false },
      });
    const { kind, adapter } = assignment.agent;
    // An agent that is only said to be read-only is kept away from the user's files.
    const consultation = await (kind && adapter.can.readonly
      ? askIn(context.workspace.checkout)
      : inThrowawayWorktree(new Repository(context.workspace, context.env), context.config.base, askIn));
    this.#usage.push(consultation.usage);
    this.#noteCost();
    if (signal.aborted) throw this.giveUp("interrupted", "Planning was stopped.", "Repeat the command.");
    return consultation;
  }

  /** For a session that gave no answer. One that merely failed may be tried again. */
  requireMendable({ failure }: Consultation, { agent }: Assignment): void {
    if (failure.is === "failed") return;
    if (failure.is === "parked" && failure.cause === "budget")
      throw this.giveUp("bad_plan", "The budget was spent before there was a plan.", RAISE);
    const signIn = failure.is === "parked" && failure.cause === "login" && agent.adapter.signIn;
    const when = failure.is === "limited" ? `after ${new Date(failure.until).toLocaleString("sv-SE")}` : "later";
    throw this.giveUp(
      "agent_unavailable",
      failure.reason,
      signIn || `Repeat the command ${when}, or with another --agent.`,
    );
  }

  noteSaved(formula: string): void {
    this.#formula = formula;
    this.#noteCost();
  }

  removeLogs(): void {
    if (this.#logs) rmSync(this.#logs, { recursive: true, force: true });
    this.#logs = undefined;
  }

  giveUp(code: ConvoyError["code"], cause: string, hint: string): ConvoyError {
    const cost = costOf(totalOf(this.#usage));
    const saved = this.#formula ? `The plan is saved as ${this.#formula}, and was not run.` : "Nothing was saved.";
    return new ConvoyError(
      code,
      `${cause}\n${saved}${cost ? ` Planning cost ${formatUsd(cost)}.` : ""}${this.#logs ? ` Its logs are in ${this.#logs}.` : ""}`,
      hint,
    );
  }

  #noteCost(): void {
    notePlanningCost(this.context.workspace, this.#id, {
      formula: this.#formula,
      at: isoTime(Date.now()),
      usage: this.#usage,
    });
  }
}
