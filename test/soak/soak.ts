import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { MOVES, TREE_AGENT, TreeGame } from "../model/tree.ts";
import { isRunning } from "../support/child.ts";
import { Agent } from "./agent.ts";
import { chanceFor } from "./chance.ts";
import { violationsIn } from "./checker.ts";
import { pourConvoy, storedSteps, tightLimit, WORKER } from "./convoys.ts";
import { injectFaults } from "./faults.ts";
import { History } from "./history.ts";

const AGENTS = 16;
const MOST_GAMES = 40;
const STUCK_MS = 300_000;
const RUN = '[ -z "$1" ] || ulimit -S -f "$1"; exec convoy run --open --follow --retry-delay 0 --json';
const FIGURES = [
  ...["operations", "kills", "agentsKilled", "callsKilled", "supervisorsKilled", "killsUnderClaim"],
  ...["killsHoldingLock", "pauses", "restarts", "outOfSpace", "storeUnavailable"],
];

/** Agents and a supervisor at work on a stream of convoys, under the faults that `size` asks for. */
export class Soak {
  readonly figures = Object.fromEntries(FIGURES.map((name) => [name, 0]));
  /** What no injected fault explains. */
  readonly surprises = [];
  readonly convoys = [];
  readonly agents = [];
  readonly orphans = [];
  readonly trees: TreeGame[] = [];
  readonly treeMoves = new Set<string>();
  readonly history: History;
  readonly rig;
  readonly lockFolder: string;
  readonly restartServer;
  supervisor;
  poured = 0;
  killedCalls = 0;
  isShortOfSpace = false;
  #hasFaultsToCome = true;
  #end = new AbortController();

  constructor(
    workspace,
    readonly size,
    readonly seed: number,
  ) {
    ({ rig: this.rig, lockFolder: this.lockFolder, restartServer: this.restartServer } = workspace);
    setMaxListeners(0, this.#end.signal);
    this.history = new History(join(this.rig.top, "history.jsonl"));
    Object.assign(this.rig.env, { SOAK_HISTORY: this.history.file, SOAK_WORKER: WORKER });
    this.rig.configure(
      `agents.worker = { command = ${JSON.stringify(["sh", WORKER, "agent"])}, enforces = ["readonly"] }`,
    );
    this.rig.configure(`agent = "worker"\nagents.tree.command = ${JSON.stringify(["sh", "-c", TREE_AGENT])}`);
  }

  /** Unless `size.leavesOpen`, it goes on after the last fault until every convoy is complete. A surprise ends it. */
  async run() {
    const began = Date.now();
    const { convoys, length, leavesOpen } = this.size;
    const kinds = [...Array(convoys).fill({ length }), { length: Math.ceil(length / 4), runOnly: true }];
    for (const kind of kinds) this.convoys.push(await pourConvoy(this, kind));

    const pouring = Promise.all([
      ...kinds.map((kind, index) => this.#keepPouring(kind, this.convoys[index])),
      leavesOpen || this.#keepPlayingTrees(),
    ]);
    const staff = [this.#keepSupervising(), ...Array.from({ length: AGENTS }, (_, seat) => this.#keepAgent(seat))];
    const faults = injectFaults(this).then(() => {
      this.#hasFaultsToCome = false;
      return leavesOpen || pouring;
    });
    try {
      await Promise.race([faults, Promise.all([pouring, ...staff]), this.until(() => this.surprises.length, 50)]);
    } finally {
      this.#end.abort();
      for (const agent of this.agents) agent.kill();
      // It may be paused.
      for (const signal of ["SIGTERM", "SIGCONT"]) this.supervisor.kill(signal);
      await Promise.allSettled([faults, pouring, ...staff]);
    }
    while (this.orphans.some(isRunning)) await setTimeout(20);
    return this.#report(began);
  }

  async #keepPouring(kind, first) {
    for (let convoy = first; ; this.convoys.push(convoy)) {
      // A convoy may wait for the checkout for as long as others move.
      const movedAt = () => Math.max(...this.convoys.map((each) => each.movedAt));
      await this.until(() => convoy.isComplete || Date.now() - movedAt() > STUCK_MS, 50);
      if (!convoy.isComplete) {
        const [status, runs] = [await this.rig.run("status", convoy.mol), await this.rig.run("runs")];
        throw new Error(
          `Stuck:\n${status.text}\n${runs.text}\nThe last run said:\n${this.supervisor.output.stderr.slice(-2000)}`,
        );
      }
      if (!this.#hasFaultsToCome) return;
      convoy = await pourConvoy(this, kind);
    }
  }

  /** Convoys with worktrees, which the run shares, until the faults are over and each move has been made. */
  async #keepPlayingTrees() {
    const wanted = MOVES.filter((move) => this.rig.has(".beads") || move !== "closeInBd");
    const call = async (...args: string[]) => {
      const { code, stdout } = await this.rig.spawn("convoy", [...args, "--json"]).ended;
      if ([0, 5, 6].includes(code)) return JSON.parse(stdout);
      await this.noteError(args, stdout);
    };
    const { signal } = this.#end;
    const missing = () => wanted.filter((move) => !this.treeMoves.has(move));
    while (this.#hasFaultsToCome || missing().length > 0) {
      if (this.trees.length >= MOST_GAMES && missing().length > 0) throw new Error(`No game came to ${missing()}.`);
      const game = await TreeGame.pour(
        this.rig,
        call,
        chanceFor(this.seed, `tree ${this.trees.length}`),
        this.treeMoves,
        wanted,
      );
      this.trees.push(game);
      for (; await game.move(); await setTimeout(50, 0, { signal }))
        if (Date.now() - game.movedAt > STUCK_MS * 4)
          throw new Error(`Stuck:\n${(await this.rig.run("status", game.mol)).text}`);
    }
  }

  async #keepAgent(seat: number) {
    for (let life = 1; !this.#end.signal.aborted; life++) {
      this.agents[seat] = new Agent(this, `agent ${seat}.${life}`);
      await this.agents[seat].live();
    }
  }

  async #keepSupervising() {
    const chance = chanceFor(this.seed, "supervisor");
    for (let life = 1; !this.#end.signal.aborted; life++) {
      const isLimited = this.#hasFaultsToCome && life % 4 === 0;
      const limit = isLimited ? tightLimit(this, this.convoys.at(-1), chance) + chance.below(16) : "";
      const run = this.rig.spawn("/bin/sh", ["-c", RUN, "sh", String(limit)]);
      this.supervisor = { ...run, hasWorker: () => /started/.test(run.output.stderr) };
      const { signal, stdout, text } = await run.ended;
      if (signal !== "SIGKILL" && !this.#end.signal.aborted)
        await this.noteError(["run"], stdout || `${signal} ${text}`, isLimited);
    }
  }

  async #report(began: number) {
    // This stores what the workers of the last killed run had reported, if no run has since.
    await this.rig.run("stop");
    this.history.addWorkers();
    const steps = {};
    const unfinished = [];
    for (const convoy of this.convoys) {
      const { stored, verdict } = await storedSteps(this, convoy);
      Object.assign(steps, stored);
      if (verdict !== "complete") unfinished.push(convoy.mol);
    }
    const results = Object.values<{ result?: string }>(steps).flatMap(({ result }) => result ?? []);
    const figures = {
      ...this.figures,
      rejections: this.history.rejections.filter(({ json }) => json).length,
      convoys: this.convoys.length - unfinished.length,
      treeConvoys: this.trees.length,
      steps: results.length,
      stepsByRun: results.filter((result) => result.startsWith("run-")).length,
      seconds: Math.round((Date.now() - began) / 1000),
    };
    const violations = violationsIn({ ...this.history, steps }).map((each) => ({ ...each, stored: steps[each.step] }));
    for (const game of this.trees)
      violations.push(
        ...(await game.violations()).map((detail) => ({ invariant: "the tree", step: game.mol, detail })),
      );
    return { figures, unfinished, surprises: this.surprises, violations };
  }

  noteProgress(convoy, { state, progress, ready, gates }) {
    if (ready) convoy.openings = Math.max(0, ready.length + gates.length - convoy.visitors + 1);
    if (progress && progress.done !== convoy.done) Object.assign(convoy, { done: progress.done, movedAt: Date.now() });
    convoy.isComplete ||= state === "complete";
  }

  async noteError(args: string[], output: string, wasLimited = false) {
    const isUnavailable = output.includes('"store_unavailable"');
    if (wasLimited && /size limit|too large/.test(output)) this.figures.outOfSpace++;
    else if (isUnavailable && (this.size.restarts > 0 || wasLimited)) this.figures.storeUnavailable++;
    else this.surprises.push(`convoy ${args.join(" ")}: ${output}`);
    // A server takes a while to come back.
    if (isUnavailable) await setTimeout(1000);
  }

  /** A call by the test itself, which no fault is aimed at. Undefined if the store is down. */
  async attempt(...args: string[]) {
    const { code, stdout, text } = await this.rig.spawn("convoy", [...args, "--json"]).ended;
    if (code === 0) return JSON.parse(stdout);
    if (!stdout.includes('"store_unavailable"')) throw new Error(`convoy ${args.join(" ")}: ${text}`);
    await this.noteError(args, stdout);
  }

  async ask(...args: string[]) {
    for (const deadline = Date.now() + STUCK_MS; Date.now() < deadline; ) {
      const json = await this.attempt(...args);
      if (json) return json;
    }
    throw new Error(`The store never came back for convoy ${args.join(" ")}.`);
  }

  /** Cut short by the end of the soak. */
  sleep = (ms: number) => setTimeout(ms, undefined, { signal: this.#end.signal }).catch(() => {});

  /** It looks often, since the lock is held for only a few milliseconds. */
  async until(look, everyMs = 5) {
    for (;;) {
      this.#end.signal.throwIfAborted();
      const found = look();
      if (found) return found;
      await setTimeout(everyMs);
    }
  }
}
