// What the docs say that a convoy of agent steps and gates does, with no store, lock or process.

export const MAX_REWORK = 1;
export const YES = "approved";

const isClosed = (step) => step.status === "done" || step.status === "skipped";
const codesOf = (conditions) => Object.keys(conditions).filter((code) => conditions[code]);

/**
 * Each verb's method judges a move and changes nothing. `refusals` has every error code that applies, since the docs
 * rank none above another. `effect` makes the move, and returns the step that it claimed, if any. `name` and `why`
 * tell a verb's accepted and refused cases apart.
 */
export class Reference {
  steps = [];
  poured = [];
  cancelled = false;

  constructor(graph) {
    for (const { id, needs, type, convoy } of graph) this.#append(id, needs, type === "human", convoy?.rework);
    this.poured = [...this.steps];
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
    const made = () => {
      const claimed = effect();
      this.#askAgain();
      return claimed;
    };
    return {
      accepted,
      refusals,
      name: `${move.verb}: ${accepted ? name : [...refusals, why].filter(Boolean).join(", ")}`,
      effect: effect && (accepted || evenIfRefused) ? made : undefined,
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
    const thenClaim = () => {
      this.#askAgain();
      return move.claim ? this.#takeNext(as) : undefined;
    };
    const isRepeated = !step.holder && step.undone.includes(text);
    if (step.status === "done" && step.result === text) return { name: "repeated", effect: thenClaim };
    const close = () => {
      this.#end(step, "done", text);
      return thenClaim();
    };
    if (step.isGate) {
      const refusals = this.#refusals(step, {
        not_ready: !this.#canStart(step),
        not_an_approval: text !== YES,
        outdated: isRepeated,
      });
      return { refusals, name: "a relayed yes", effect: close };
    }

    const refusals = this.#refusals(step, {
      not_holder: this.#whyNotHolder(move, step),
      not_ready: !step.outdated && !this.#canStart(step),
    });
    if (refusals.length > 0) return { refusals, why: this.#whyNotHolder(move, step) };
    if (isRepeated) return { refusals: ["outdated"], why: "repeated after a rework" };
    if (!step.outdated) {
      const isBesideAnApproval = !this.poured.includes(step) && this.#reliedOn().length > 0;
      if (isBesideAnApproval && this.#after(step).length === 1) return { name: "added beside a gate", effect: close };
    }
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
      name: this.#after(step).some(({ holder }) => holder) ? "under a claim" : "accepted",
      effect: () => this.#redo(step),
    };
  }

  add({ key, needs, blocks, human }) {
    const blocked = blocks.map((each) => this.step(each));
    const refusals = this.#refusals(undefined, {
      already_closed: blocked.some(isClosed),
      usage: blocked.some((step) => this.#after(step).some((later) => needs.includes(later.key))),
    });
    const effect = () => {
      this.#append(key, needs, human);
      for (const step of blocked) step.needs.push(key);
    };
    const isBeside = !human && needs.length + blocks.length === 0 && this.#reliedOn().length > 0;
    return { refusals, name: isBeside ? "beside a gate" : "accepted", effect };
  }

  approve({ text }, gate) {
    if (gate.isGate && gate.status === "done" && gate.result === text) return { name: "repeated" };
    const refusals = this.#refusals(gate, { wrong_kind: !gate.isGate, not_ready: !this.#canStart(gate) });
    const why = gate.isGate && gate.status === "failed" ? "it was rejected" : undefined;
    return { refusals, why, effect: () => this.#end(gate, "done", text) };
  }

  reject({ rework }, gate) {
    const target = rework === false ? undefined : this.step(rework ?? gate.rework);
    const refusals = this.#refusals(gate, {
      wrong_kind: !gate.isGate,
      usage: target && (target === gate || !this.#after(target).includes(gate)),
      not_ready: gate.status !== "failed" && !this.#needsAreClosed(gate),
    });
    if (!target || gate.reworks >= MAX_REWORK) {
      return { refusals, name: target ? "no rework left" : "accepted", effect: () => this.#end(gate, "failed") };
    }
    const effect = () => {
      gate.reworks++;
      this.#redo(target, gate);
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
    const handedOn = (each) =>
      each.needs
        .map(this.step)
        .filter(isClosed)
        .flatMap((need) => [need, ...(need.isGate || need.status === "skipped" ? handedOn(need) : [])]);
    return [...new Set(handedOn(step))].map(({ result }) => result);
  }

  #append(key, needs, isGate, rework?) {
    const counts = { reworks: 0, rounds: 0, claims: 0 };
    this.steps.push({
      key,
      needs: [...needs],
      isGate,
      rework,
      status: "open",
      ...counts,
      putOut: [],
      history: [],
      undone: [],
    });
  }

  /** A gate that is asked again holds every step after it, but those that are held already. */
  #needsAreClosed = (step) =>
    step.needs.map(this.step).every((need) => isClosed(need) || need.isAskedAgain) &&
    (step.holder || !this.#before(step).some((gate) => gate !== step && gate.isAskedAgain));
  #canStart = (step) => step.status !== "failed" && this.#needsAreClosed(step);

  /** The approved gates whose work a ready step would ship: it comes straight after them, and no gate comes after it. */
  #reliedOn() {
    const gatesOf = (step) =>
      step.needs
        .map(this.step)
        .flatMap((need) => (need.isGate ? [need, ...(isDirect(need) ? gatesOf(need) : [])] : gatesOf(need)));
    const isDirect = (step) => step.needs.some((need) => this.step(need).isGate);
    const ships = (step) =>
      this.poured.includes(step) && isDirect(step) && !this.#after(step).some(({ isGate }) => isGate);
    return [...new Set(this.ready().filter(ships).flatMap(gatesOf))].filter(isClosed);
  }

  /** The work before a gate, and what added and reworked steps have done that it did not let go ahead. */
  #workBehind(gate) {
    const [before, after] = [this.#before(gate), this.#after(gate)];
    const isUnplanned = (step) => !this.poured.includes(step) || (step.rounds > 0 && !after.includes(step));
    const counts = (step) =>
      before.includes(step) || (isUnplanned(step) && (step.claims > 0 || step.status === "done"));
    const work = this.steps.filter((step) => !step.isGate && counts(step));
    return work.map((step) => [step.key, isClosed(step), step.rounds, step.claims]).join(" ");
  }

  #askAgain() {
    for (const gate of this.#reliedOn().filter((each) => each.approved !== this.#workBehind(each))) {
      this.#reopen(gate);
      gate.isAskedAgain = true;
    }
  }

  #refusals(step, conditions) {
    return codesOf({ cancelled: this.cancelled, already_closed: step && isClosed(step), ...conditions });
  }

  #whyNotHolder({ as, token }, { holder, putOut }) {
    if (holder && holder !== as) return "held by another";
    if (!holder && putOut.includes(as)) return "put out";
    return token === "wrong" ? "wrong token" : undefined;
  }

  /** A step and all that comes after it. */
  #after(first) {
    const found = new Set([first]);
    for (const step of found) for (const later of this.steps) if (later.needs.includes(step.key)) found.add(later);
    return [...found];
  }

  /** A step and all that comes before it. */
  #before(last) {
    const found = new Set([last]);
    for (const step of found) for (const need of step.needs) found.add(this.step(need));
    return [...found];
  }

  #take(step, holder) {
    step.claims++;
    return Object.assign(step, { holder, putOut: step.putOut.filter((each) => each !== holder) });
  }

  #takeNext(holder) {
    const [step] = this.ready();
    return step && this.#take(step, holder);
  }

  #release(step, isPutOut) {
    if (isPutOut) Object.assign(step, { putOut: [...step.putOut, step.holder], wasLeft: true });
    Object.assign(step, { holder: undefined, outdated: undefined });
  }

  #end(step, status, result?) {
    Object.assign(step, { status, result, holder: undefined, outdated: undefined });
    if (step.isGate && status === "done")
      Object.assign(step, { approved: this.#workBehind(step), isAskedAgain: false });
  }

  #reopen(step) {
    if (step.result) {
      step.history.push(step.result);
      step.undone.push(step.result);
    }
    Object.assign(step, { status: "open", result: undefined, rounds: step.rounds + 1, isAskedAgain: false });
  }

  #redo(first, rejected?) {
    for (const step of this.#after(first)) {
      if (step.holder) Object.assign(step, { outdated: true, rounds: step.rounds + 1 });
      else if (step.status !== "open" || step === rejected) this.#reopen(step);
      else if (step.wasLeft) step.rounds++;
    }
  }
}
