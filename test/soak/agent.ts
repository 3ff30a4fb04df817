import { startAgentProcess } from "./agent-process.ts";
import { chanceFor } from "./chance.ts";
import { tightLimit } from "./convoys.ts";
import { signal } from "./processes.ts";

const KILLED = 128 + 9;
const REFUSED = 5;
const LONGEST_WORK_MS = 400;
const DESERTED_MS = 3000;

/** One life of an agent. It follows the skill's loop, answers gates for its user, and records what it is told. */
export class Agent {
  isAlive = true;
  /** The claims that it knows of and has not begun to end, by step. */
  readonly claims = new Map();
  readonly process;
  #texts = 0;
  #chance;

  constructor(
    readonly soak,
    readonly name: string,
  ) {
    this.process = startAgentProcess(soak.rig);
    this.#chance = chanceFor(soak.seed, name);
  }

  async live() {
    for (let convoy = await this.#rest(); convoy; convoy = await this.#rest()) {
      if (convoy.runOnly) await this.#call(convoy, ["next", convoy.mol]);
      else await this.#workOn(convoy);
      convoy.visitors--;
      convoy.leftAt = Date.now();
    }
  }

  /** Until a convoy is worth a look. Sixteen agents that asked without pause would leave no time for the work. */
  async #rest() {
    const { soak } = this;
    const curiousAt = Date.now() + this.#chance.below(soak.size.longestRestMs);
    const isWorthIt = ({ isComplete, runOnly, openings, visitors, leftAt }) => {
      const isDeserted = visitors === 0 && Date.now() - leftAt > DESERTED_MS;
      return !isComplete && (isDeserted || (!runOnly && (openings > 0 || Date.now() > curiousAt)));
    };
    for (; this.isAlive; await soak.sleep(50)) {
      const convoys = soak.convoys.filter(isWorthIt);
      if (convoys.length === 0) continue;
      const convoy = this.#chance.pick(convoys);
      convoy.openings--;
      convoy.visitors++;
      return convoy;
    }
  }

  kill({ withCall = true } = {}) {
    if (!this.isAlive) return false;
    for (const step of this.claims.keys()) this.#letGo(step);
    this.isAlive = false;
    return signal(withCall ? -this.process.pid : this.process.pid, "SIGKILL");
  }

  /** It leaves only on an answer that shows it holding nothing, since a call that was cut may have made a claim. */
  async #workOn(convoy) {
    let answer: Record<string, never[]>;
    while (this.isAlive) {
      const [step] = this.claims.keys();
      if (step) answer = await this.#do(convoy, step);
      else if (!answer) answer = this.#noteClaims(await this.#call(convoy, ["next", convoy.mol, "--claim"]));
      else {
        const gate = this.#chance.pick([...answer.gates, ...answer.failed]);
        if (!gate) return;
        await this.#answer(convoy, gate);
        answer = undefined;
      }
    }
  }

  async #do(convoy, step) {
    const { kind, token } = this.claims.get(step);
    await this.soak.sleep(this.#chance.below(LONGEST_WORK_MS));
    if (!this.isAlive) return;
    this.#letGo(step);
    const target = [step, ...(token ? ["--token", token] : [])];
    if (this.#chance.oneIn(12)) return void (await this.#call(convoy, ["unclaim", ...target]));

    const result = this.#newText();
    if (kind === "command") {
      const reply = await this.#call(convoy, ["exec", ...target, "--claim"], result);
      this.#noteOffer(step, result, reply);
      return this.#noteClaims(reply);
    }
    const done = () => this.#call(convoy, ["done", ...target, "--result", result, "--claim"]);
    const first = await done();
    let last = first;
    while (last.outcome === "unknown" && this.isAlive) last = await done();
    // A repeat that is refused says nothing of the call before it.
    const outcome = last.outcome === "refused" ? first.outcome : last.outcome;
    this.#noteOffer(step, result, { ...last, began: first.began, outcome });
    return this.#noteClaims(last);
  }

  async #answer(convoy, { id: step, kind, state, reason }) {
    const { retries, rejections } = this.soak.history;
    if (kind !== "human") throw new Error(`${step} failed: ${reason}`);
    const text = this.#newText();
    const isFirstAnswer = !rejections.some((rejection) => rejection.step === step);
    // Now and then it tries to approve a rejected gate.
    if (state === "failed" && !this.#chance.oneIn(3)) {
      retries.push({ step, ...(await this.#call(convoy, ["retry", step])) });
    } else if (state === "ready" && this.#chance.oneIn(isFirstAnswer ? 2 : 6)) {
      const flags = this.#chance.oneIn(3) ? ["--no-rework"] : [];
      const reply = await this.#call(convoy, ["reject", step, "--reason", text, ...flags]);
      rejections.push({ step, reason: text, failsGate: reply.json && !reply.json.rework, ...reply });
    } else this.#noteOffer(step, text, await this.#call(convoy, ["approve", step, "--note", text]));
  }

  /** `json` is there only if it succeeded. A call that was cut never ends, as its bd may write late. */
  async #call(convoy, args: string[], result?: string) {
    const { soak } = this;
    const limit = soak.isShortOfSpace && args[0] !== "exec" ? tightLimit(soak, convoy, this.#chance) : undefined;
    const began = soak.history.now();
    const { code, stdout } = await this.process.call(args, { limit, result });
    const ended = soak.history.now();
    const unknown = { began, ended: Number.POSITIVE_INFINITY, outcome: "unknown" };
    if (code === undefined && this.isAlive) throw new Error(`${this.name} died by itself.`);
    if (code === undefined) return unknown;
    if (code === KILLED) {
      soak.killedCalls++;
      return unknown;
    }
    if (code !== 0 && code !== REFUSED) {
      await soak.noteError(args, stdout, limit !== undefined);
      return unknown;
    }
    soak.figures.operations++;
    if (code === REFUSED) return { began, ended, outcome: "refused" };
    const json = JSON.parse(stdout);
    soak.noteProgress(convoy, json);
    return { began, ended, outcome: "acknowledged", json };
  }

  #noteClaims({ json, began, ended }) {
    if (json?.claimed) this.soak.history.starts.push({ step: json.step.id, began, ended, inputs: json.inputs });
    for (const { id, kind, mine } of (this.isAlive && json?.inProgress) || []) {
      const token = json.claimed && id === json.step.id ? json.token : undefined;
      if (mine && !this.claims.has(id)) this.claims.set(id, { kind, token, from: ended });
    }
    return json;
  }

  #noteOffer(step, result, { began, ended, outcome }) {
    const { offers, starts } = this.soak.history;
    offers.push({ step, result, began, ended, outcome });
    if (outcome === "acknowledged") starts.push({ step, began, ended });
  }

  #letGo(step) {
    const { history } = this.soak;
    history.holds.push({ step, holder: this.name, from: this.claims.get(step).from, until: history.now() });
    this.claims.delete(step);
  }

  #newText = () => `text ${++this.#texts} of ${this.name}`;
}
