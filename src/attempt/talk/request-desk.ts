import type { Permission } from "../../agents/port/conversation.ts";
import { LEAST_SHARE_USD } from "../../agents/session/budget.ts";
import { sessionUsage } from "../../agents/session/cost.ts";
import { timeoutsIn } from "../../agents/session/deadlines.ts";
import type { Assignment } from "../../agents/session/enforcement.ts";
import type { Desk, Session } from "../../agents/session/session.ts";
import { whyNotAllowed } from "../../core/model/inputs.ts";
import { type Molecule, requestsOf, requireStep } from "../../core/model/molecule.ts";
import type { PermissionRequest } from "../../core/model/records.ts";
import { endingOf, isAllowed, isFinished, type Step } from "../../core/model/step.ts";
import { totalOf } from "../../core/policy/usage.ts";
import { putRequest, ruleFor, useApproval } from "../../core/talk/requests.ts";
import { formatDuration, LONGEST_TIMER_MS } from "../../core/text/duration.ts";
import { messageOf } from "../../core/text/errors.ts";
import { LIMITS, textProblem } from "../../core/text/limits.ts";
import { excerpt } from "../../core/text/wording.ts";
import { isAlwaysAllowed } from "../../project/always-allowed.ts";
import { awakeMs } from "../../system/awake.ts";
import { expected } from "../../system/files.ts";
import { randomId } from "../../system/random.ts";
import { change } from "../../transactions/transaction.ts";
import type { Attempt, Supervision } from "../stages/attempt.ts";
import { askJudge, type Ruled } from "./judge.ts";

/** How a request was decided, for the run's ledger. */
export interface RequestDecision {
  request: PermissionRequest;
  verdict: "allowed" | "denied" | "referred";
  /** Who or what decided, in a sentence. */
  why: string;
}

interface Hooks {
  log(decision: RequestDecision): void;
  /** The store has changed. */
  onWrite(): void;
  stop(reason: string): void;
}

const ALLOWED: Permission = { isAllowed: true };

/** Takes one worker's requests to the saved rules, the judge and a person, in that order. */
export class RequestDesk implements Desk {
  /** How long the worker has waited for people. */
  waitedMs = 0;
  #molecule: Molecule;
  /** The requests that wait for a person: the callback that takes each one's answer, and the id of its gate. */
  readonly #waiting = new Map<(gate: Step) => void, { gate: string; since: number }>();
  readonly #closed = new AbortController();
  /** One request is judged at a time, so that each knows what is left of the budget. */
  #judging: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly attempt: Attempt,
    private readonly supervision: Supervision,
    private readonly session: Session,
    private readonly hooks: Hooks,
  ) {
    this.#molecule = attempt.molecule;
  }

  get spentUsd(): number {
    return totalOf(this.attempt.reviews).costUsd ?? 0;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  noteDenied(request: PermissionRequest, rule: string): void {
    this.hooks.log({ request, verdict: "denied", why: `The rule "${rule}" denies it.` });
  }

  async decide(request: PermissionRequest, doubt?: string): Promise<Permission> {
    const { workspace, env } = this.attempt.context;
    const problem = textProblem(request.text, LIMITS.requestBytes);
    if (problem) {
      const reason = `A person must see all of it, and it ${problem}. Do it in smaller parts.`;
      this.hooks.log({ request, verdict: "denied", why: reason });
      return { isAllowed: false, reason };
    }
    if (!request.masked && isAlwaysAllowed(workspace, env, ruleFor(request)))
      return this.#allow(request, "It is always allowed.");
    const { judge } = this.supervision.task;
    if (!judge || request.masked || this.#isForPerson(request)) return this.#askPerson(request);
    const { isSafe, words } = doubt
      ? { isSafe: false, words: `No judge was asked. ${doubt}` }
      : await this.#judge(judge, request);
    if (isSafe) return this.#allow(request, words);
    this.hooks.log({ request, verdict: "referred", why: words });
    return this.#askPerson(request, words);
  }

  /** Passes on the answers that have come. */
  follow(molecule: Molecule): void {
    this.#molecule = molecule;
    for (const [answer, { gate: id }] of this.#waiting) {
      const gate = molecule.index.get(id);
      if (gate && isFinished(gate)) answer(gate);
    }
  }

  /** Resolves once no judge is left at work. A request that still waits stays in the store. */
  async close(): Promise<void> {
    this.#closed.abort("Its worker has ended.");
    await this.#judging;
  }

  #allow(request: PermissionRequest, why: string): Permission {
    this.hooks.log({ request, verdict: "allowed", why });
    return ALLOWED;
  }

  /** After a person's no, a judge must not let the same thing through in other words. */
  #isForPerson(request: PermissionRequest): boolean {
    const [molecule, { step }] = [this.#molecule, this.attempt];
    return (
      useApproval(molecule, step, request) !== undefined || requestsOf(molecule, step).some((gate) => !isAllowed(gate))
    );
  }

  #judge(judge: Assignment, request: PermissionRequest): Promise<Ruled> {
    const { attempt, supervision, session } = this;
    const ruled = this.#judging
      .then((): Ruled | Promise<Ruled> => {
        const { allowance: whole, speaker } = supervision;
        const spent = this.spentUsd + (sessionUsage(speaker, session.transcript, 0).costUsd ?? 0);
        const allowance = whole && { ...whole, usd: whole.usd - spent };
        if (allowance && allowance.usd < LEAST_SHARE_USD)
          return { isSafe: false, words: "The budget has nothing left for a judge." };
        return askJudge({ ...attempt, molecule: this.#molecule }, supervision, judge, request, {
          allowance,
          signal: this.#closed.signal,
        });
      })
      .catch((error: unknown) => ({
        isSafe: false,
        words: `The judge could not be asked. ${excerpt(messageOf(error), 200)}`,
      }));
    this.#judging = ruled;
    return ruled;
  }

  async #askPerson(request: PermissionRequest, why?: string): Promise<Permission> {
    const { context, molecule, step, token = "" } = this.attempt;
    let [by, waitedAt] = ["It was allowed earlier.", ""];
    // A yes is used up in the store before the agent hears of it, so that no crash lets it count twice.
    while (!this.#closed.signal.aborted) {
      const terms = { request, why, token, waitedAt, id: `${molecule.id}.a${randomId(5)}` };
      const put = await change(context, { mol: molecule.id }, (current) =>
        putRequest(current, requireStep(current, step.id), context.caller, terms),
      ).catch((thrown: unknown) => {
        if (expected(thrown).code === "store_unavailable") this.hooks.stop("Its request could not be stored.");
        throw thrown;
      });
      if (!put.gate) return this.#allow(request, by);
      waitedAt = put.gate;
      const gate = await this.#answerAt(put.gate);
      const person = endingOf(gate.bead)?.by ?? "Someone";
      by = `${person} allowed it${gate.bead.marks.allowed === "always" ? " always" : " once"}.`;
      if (isAllowed(gate)) continue;
      this.hooks.log({
        request,
        verdict: "denied",
        why: `${person} did not allow it. ${excerpt(gate.bead.closeReason, 200)}`,
      });
      return { isAllowed: false, reason: whyNotAllowed(gate), isStored: true };
    }
    return { isAllowed: false, reason: "The session has ended." };
  }

  #answerAt(gate: string): Promise<Step> {
    const { askMs } = timeoutsIn(this.attempt.context.env, true);
    const { signal } = this.#closed;
    const giveUp = (): void =>
      this.hooks.stop(`Nobody answered its request in ${formatDuration(askMs)}. It goes on after the answer.`);
    return new Promise((resolve) => {
      const timer = setTimeout(giveUp, Math.min(askMs, LONGEST_TIMER_MS)).unref();
      const leave = (): void => {
        const { since = awakeMs() } = this.#waiting.get(answer) ?? {};
        clearTimeout(timer);
        signal.removeEventListener("abort", leave);
        this.#waiting.delete(answer);
        if (!this.isWaiting) this.waitedMs += awakeMs() - since;
      };
      const answer = (answered: Step): void => {
        leave();
        resolve(answered);
      };
      signal.addEventListener("abort", leave);
      this.#waiting.set(answer, { gate, since: awakeMs() });
      this.hooks.onWrite();
    });
  }
}
