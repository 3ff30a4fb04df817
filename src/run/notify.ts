import { appendFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { readyGates } from "../core/answers/conditions.ts";
import type { Judgement } from "../core/answers/verdict.ts";
import { type GateView, gateView, summarize } from "../core/answers/views.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { briefingOf } from "../core/policy/gate-token.ts";
import { stepsDigest } from "../core/policy/supervision.ts";
import { isoTime } from "../core/text/duration.ts";
import { messageOf } from "../core/text/errors.ts";
import { command, type Hint } from "../core/text/hint.ts";
import { excerpt } from "../core/text/wording.ts";
import { readIfPresent } from "../system/files.ts";
import { describeExit, runShell, succeeded } from "../system/processes/shell.ts";
import type { Context } from "../transactions/context.ts";
import { runsFolder } from "./records/run-record.ts";

const TIMEOUT_MS = 60_000;

interface Notice {
  event: "gate" | "failed" | "parked" | "complete";
  detail: string;
  hint: Hint;
  gate?: GateView;
  step?: object;
}

/** Runs the `notify` command, once for each thing that a person would want to hear of, also across runs. */
export class Notifier {
  readonly #seen = new Set<string>();
  readonly #stopped = new AbortController();
  #queue = Promise.resolve();

  constructor(
    private readonly context: Context,
    private readonly run: string,
  ) {}

  /** Returns the gates that this run had not seen waiting. */
  look(molecule: Molecule): GateView[] {
    for (const step of molecule.index.all("failed")) {
      const { failure } = step.bead.marks;
      // Whoever rejected a gate knows of it.
      if (step.kind === "human") continue;
      const detail = `${step.key} failed: ${excerpt(failure?.reason ?? "set to blocked in bd", 200)}`;
      const notice = { event: "failed", detail, hint: command("retry", step.id), step: summarize(step) } as const;
      this.#send(molecule, `${step.id} ${failure?.at}`, notice);
    }
    return readyGates(molecule).flatMap((step) => {
      const gate = gateView(molecule, step);
      const notice = { event: "gate", detail: gate.title, hint: gate.commands.approve, gate } as const;
      return this.#send(molecule, `${gate.id} ${briefingOf(molecule, step)}`, notice) ? gate : [];
    });
  }

  left(molecule: Molecule, { verdict: event, detail, hint }: Judgement): void {
    const isWholeFailed = event === "failed" && !molecule.steps.some(({ state }) => state === "failed");
    if (event !== "complete" && event !== "parked" && !isWholeFailed) return;
    const occasion = event === "complete" ? "" : molecule.root.marks.spent?.last;
    this.#send(molecule, `${stepsDigest(molecule)} ${occasion}`, { event, detail, hint });
  }

  /** Notices that have not been delivered are left to the next run. */
  stop(): void {
    this.#stopped.abort();
  }

  finished(): Promise<void> {
    return this.#queue;
  }

  /** Returns false if this run has already sent the notice. */
  #send(molecule: Molecule, occasion: string, notice: Notice): boolean {
    const key = `${molecule.id} ${notice.event} ${occasion}`;
    if (this.#seen.has(key)) return false;
    this.#seen.add(key);
    const { notify: command } = this.context.config;
    if (!command) return true;
    this.#queue = this.#queue
      .then(() => this.#deliver(command, molecule, key, notice))
      .catch((error: unknown) => this.context.warn(`The notify command could not be run: ${messageOf(error)}`));
    return true;
  }

  async #deliver(command: string, { id: mol, root }: Molecule, key: string, { event, ...rest }: Notice): Promise<void> {
    const { workspace, env, warn } = this.context;
    const path = join(runsFolder(workspace), "notified", mol);
    const { signal } = this.#stopped;
    if (signal.aborted || readIfPresent(path)?.split("\n").includes(key)) return;
    const input = `${JSON.stringify({ event, mol, title: root.title, run: this.run, at: isoTime(Date.now()), ...rest })}\n`;
    const { exit, stoppedBy, tail } = await runShell(command, {
      cwd: workspace.checkout,
      env,
      input,
      timeoutMs: TIMEOUT_MS,
      keep: 300,
      signal,
    });
    if (stoppedBy || !succeeded(exit)) {
      return warn(
        `The notify command ${stoppedBy ? "was ended" : describeExit(exit)}, so the next run of ${mol} sends that "${event}" again. ${tail.trim()}`,
      );
    }
    mkdirSync(dirname(path), { recursive: true });
    appendFileSync(path, `${key}\n`);
  }
}
