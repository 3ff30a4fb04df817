// What the docs say that a convoy of agent steps and gates does, with no store, lock or process.

export const MAX_REWORK = 1;

const isClosed = (step) => step.status === "done" || step.status === "skipped";
const codesOf = (conditions) => Object.keys(conditions).filter((code) => conditions[code]);

/**
 * Each verb's method judges a move and changes nothing. `refusals` has every error code that applies, since the docs
 * rank none above another. `effect` makes the move, and returns the step that it claimed, if any. `name` and `why`
 * tell a verb's accepted and refused cases apart.
 */
export class Reference {
  steps = [];
  cancelled = false;

  constructor(graph) {
    for (const { id, needs, type, convoy } of graph) this.#append(id, needs, type === "human", convoy?.rework);
  }

  judge(move) {
    const {
      refusals = [],
      name = "accepted",
      why,
      effect,
      evenIfRefused,
    } = this[move.verb](move, this.step(move.step));
    const accepted = refusals.length === 0;
    return {
      accepted,
      refusals,
      name: `${move.verb}: ${accepted ? name : [...refusals, why].filter(Boolean).join(", ")}`,
      effect: accepted || evenIfRefused ? effect : undefined,
    };
  }

  next({ as }) {
    return { name: this.ready().length > 0 ? "accepted" : "nothing is ready", effect: () => this.#takeNext(as) };
  }

  claim({ as }, step) {
    const refusals = this.#refusals(step, {
      wrong_kind: step.isGate,
      held: step.holder,
      not_ready: !this.#canStart(step),
    });
    const isAtGate = step.needs
      .map(this.step)
      .some((need) => need.isGate && this.#needsAreClosed(need) && !isClosed(need));
    return { refusals, why: isAtGate ? "behind a gate" : undefined, effect: () => this.#take(step, as) };
  }

  done(move, step) {
    const { as, text } = move;
    const thenClaim = () => (move.claim ? this.#takeNext(as) : undefined);
    if (step.status === "done" && step.result === text) return { name: "repeated", effect: thenClaim };
    const close = () => {
      this.#end(step, "done", text);
      return thenClaim();
    };
    if (step.isGate) {
      const refusals = this.#refusals(step, { not_ready: !this.#canStart(step), not_an_approval: /^no\b/.test(text) });
      return { refusals, name: "a relayed yes", effect: close };
    }

    const refusals = this.#refusals(step, {
      not_holder: this.#whyNotHolder(move, step),
      not_ready: !step.outdated && !this.#canStart(step),
    });
    if (refusals.length > 0) return { refusals, why: this.#whyNotHolder(move, step) };
    if (!step.outdated)
      return { name: !step.holder ? "unclaimed" : move.claim ? "and claim" : "accepted", effect: close };
    const keepInHistory = () => {
      step.history.push(text);
      this.#release(step, true);
    };
    return { refusals: ["outdated"], evenIfRefused: true, effect: keepInHistory };
  }

  unclaim(move, step) {
    const refusals = this.#refusals(step, {
      wrong_state: !step.holder,
      not_holder: !move.force && this.#whyNotHolder(move, step),
    });
    const isForced = step.holder !== move.as;
    return {
      refusals,
      name: isForced ? "forced" : "accepted",
      effect: () => this.#release(step, isForced || step.outdated),
    };
  }

  fail(move, step) {
    const refusals = this.#refusals(step, {
      wrong_kind: step.isGate,
      not_holder: this.#whyNotHolder(move, step),
      not_ready: !step.holder && !this.#canStart(step),
    });
    const isOutdated = step.holder && step.outdated;
    return { refusals, effect: () => (isOutdated ? this.#release(step, true) : this.#end(step, "failed")) };
  }

  skip({ as, text }, step) {
    const refusals = this.#refusals(step, {
      wrong_kind: step.isGate,
      not_holder: step.holder && step.holder !== as,
      not_ready: !this.#needsAreClosed(step),
    });
    return { refusals, effect: () => this.#end(step, "skipped", `Skipped: ${text}`) };
  }

  retry(_move, step) {
    const failed = step ? [step] : this.steps.filter(({ status, isGate }) => status === "failed" && !isGate);
    const effect = () => {
      for (const each of failed) Object.assign(each, { status: "open", reworks: 0 });
    };
    return {
      refusals: this.#refusals(step, { wrong_state: step && step.status !== "failed" }),
      name: step?.isGate ? "a gate" : failed.length > 0 ? "accepted" : "nothing to retry",
      effect,
    };
  }

  reopen(_move, step) {
    return {
      refusals: this.#refusals(undefined, { wrong_state: step.status === "open" }),
      name: this.#from(step).some(({ holder }) => holder) ? "under a claim" : "accepted",
      effect: () => this.#redo(step),
    };
  }

  add({ key, needs, blocks, human }) {
    const blocked = blocks.map((each) => this.step(each));
    const refusals = this.#refusals(undefined, {
      already_closed: blocked.some(isClosed),
      usage: blocked.some((step) => this.#from(step).some((later) => needs.includes(later.key))),
    });
    const effect = () => {
      this.#append(key, needs, human);
      for (const step of blocked) step.needs.push(key);
    };
    return { refusals, effect };
  }

  approve({ text }, gate) {
    const refusals = this.#refusals(gate, { wrong_kind: !gate.isGate, not_ready: !this.#canStart(gate) });
    const why = gate.isGate && gate.status === "failed" ? "it was rejected" : undefined;
    return { refusals, why, effect: () => this.#end(gate, "done", text) };
  }

  reject({ rework }, gate) {
    const target = rework === false ? undefined : this.step(rework ?? gate.rework);
    const refusals = this.#refusals(gate, {
      wrong_kind: !gate.isGate,
      usage: target && (target === gate || !this.#from(target).includes(gate)),
      not_ready: gate.status !== "failed" && !this.#needsAreClosed(gate),
    });
    if (!target || gate.reworks >= MAX_REWORK) {
      return { refusals, name: target ? "no rework left" : "accepted", effect: () => this.#end(gate, "failed") };
    }
    const effect = () => {
      gate.reworks++;
      this.#redo(target);
    };
    return { refusals, name: "rework", effect };
  }

  cancel() {
    const effect = () => {
      this.cancelled = true;
    };
    return { refusals: codesOf({ already_closed: this.isComplete() }), effect };
  }

  step = (key) => this.steps.find((step) => step.key === key);
  isComplete = () => this.steps.every(isClosed);
  ready = () => this.steps.filter((step) => !step.isGate && this.stateOf(step) === "ready");
  gates = () => this.steps.filter((step) => step.isGate && this.stateOf(step) === "ready");

  stateOf(step) {
    if (isClosed(step)) return step.status;
    if (this.cancelled) return "cancelled";
    if (step.holder) return "in_progress";
    if (step.status === "failed") return "failed";
    return this.#needsAreClosed(step) ? "ready" : "blocked";
  }

  /** The results that a step is handed. Gates and skipped steps pass their own on. */
  inputsOf(step) {
    const results = step.needs
      .map(this.step)
      .flatMap((need) => [need.result, ...(need.isGate || need.status === "skipped" ? this.inputsOf(need) : [])]);
    return [...new Set(results)];
  }

  #append(key, needs, isGate, rework?) {
    this.steps.push({ key, needs: [...needs], isGate, rework, status: "open", reworks: 0, putOut: [], history: [] });
  }

  #needsAreClosed = (step) => step.needs.map(this.step).every(isClosed);
  #canStart = (step) => step.status !== "failed" && this.#needsAreClosed(step);

  #refusals(step, conditions) {
    return codesOf({ cancelled: this.cancelled, already_closed: step && isClosed(step), ...conditions });
  }

  #whyNotHolder({ as, token }, { holder, putOut }) {
    if (holder && holder !== as) return "held by another";
    if (!holder && putOut.includes(as)) return "put out";
    return token === "wrong" ? "wrong token" : undefined;
  }

  /** A step and all that comes after it. */
  #from(first) {
    const found = new Set([first]);
    for (const step of found) for (const later of this.steps) if (later.needs.includes(step.key)) found.add(later);
    return [...found];
  }

  #take(step, holder) {
    return Object.assign(step, { holder, putOut: step.putOut.filter((each) => each !== holder) });
  }

  #takeNext(holder) {
    const [step] = this.ready();
    return step && this.#take(step, holder);
  }

  #release(step, isPutOut) {
    if (isPutOut) step.putOut.push(step.holder);
    Object.assign(step, { holder: undefined, outdated: undefined });
  }

  #end(step, status, result?) {
    Object.assign(step, { status, result, holder: undefined, outdated: undefined });
  }

  #redo(first) {
    for (const step of this.#from(first)) {
      if (step.holder) step.outdated = true;
      if (step.result) step.history.push(step.result);
      if (step.status !== "open") Object.assign(step, { status: "open", result: undefined, putOut: [] });
    }
  }
}
