import { createInterface, type Interface } from "node:readline/promises";
import { readyGates } from "../../core/answers/conditions.ts";
import { type GateView, gateView } from "../../core/answers/views.ts";
import { requestOn } from "../../core/model/step.ts";
import { messageOf } from "../../core/text/errors.ts";
import { count, excerpt } from "../../core/text/wording.ts";
import { approve, reject } from "../../operations/steps/gates.ts";
import { printable } from "../../present/output.ts";
import { oneLine, style } from "../../present/style.ts";
import type { ConvoyRun } from "../../run/convoy-run.ts";
import type { Context } from "../../transactions/context.ts";
import { discardTyped } from "./prompt.ts";

const CHOICES = "[o]nce, [a]lways, [r]eject, or [l]ater > ";
const POLL_MS = 200;

/** Puts workers' requests to the person at a run's terminal, one at a time. An answer from elsewhere ends the question. */
export class RequestPrompt {
  #terminal: Interface | undefined;
  /** The gate that is being asked about, and what takes the question back. */
  #open: { id: string; withdraw: AbortController } | undefined;
  readonly #asked = new Set<string>();
  readonly #timer = setInterval(() => this.#look(), POLL_MS);

  /** `context` is the person's. `around` keeps the run's live rows out of the way. */
  constructor(
    private readonly context: Context,
    private readonly convoys: Map<string, ConvoyRun>,
    private readonly around: (write: () => void) => void,
  ) {}

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  /** Writes above the question, and keeps what has been typed. */
  above(write: () => void): void {
    if (this.#terminal) process.stderr.write("\r\x1b[K");
    write();
    this.#terminal?.prompt(true);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#open?.withdraw.abort();
  }

  #look(): void {
    const waiting = [...this.convoys.values()]
      .filter(({ state, stopReason }) => state.is === "held" && !stopReason)
      .flatMap(({ molecule }) =>
        readyGates(molecule)
          .filter(requestOn)
          .map((gate) => ({ molecule, gate })),
      );
    if (this.#open) {
      if (!waiting.some(({ gate }) => gate.id === this.#open?.id)) this.#open.withdraw.abort();
      return;
    }
    const next = waiting.find(({ gate }) => !this.#asked.has(gate.id));
    if (!next) return;
    const withdraw = new AbortController();
    this.#asked.add(next.gate.id);
    this.#open = { id: next.gate.id, withdraw };
    void this.#put(gateView(next.molecule, next.gate), next.gate.description, withdraw)
      .catch((error: unknown) => (withdraw.signal.aborted ? "" : `It was not answered. ${messageOf(error)}`))
      .then((said) => {
        this.#open = undefined;
        if (said) this.around(() => process.stderr.write(`${printable(said)}\n`));
      });
  }

  async #put(
    { mol, id, key, token, request, commands }: GateView,
    lead: string,
    withdraw: AbortController,
  ): Promise<string> {
    const lines = printable(request?.text ?? "").split("\n");
    const shown = lines.map((line) => `  ${style.dim("│")} ${line}\n`).join("");
    // A long request could push its own start off the screen.
    const size =
      lines.length > 1 || (lines[0]?.length ?? 0) > 200
        ? `That is ${count(lines.length, "line")} and ${count(request?.text.length ?? 0, "character")}.\n`
        : "";
    this.around(() => process.stderr.write(`\n${style.bold(printable(oneLine(lead)))}\n${shown}${size}`));
    await discardTyped();
    const target = { mol, step: id, token };
    for (;;) {
      const choice = (
        await this.#ask(
          `Allow it (${printable(oneLine(key))})? ${commands.always ? CHOICES : CHOICES.replace(" [a]lways,", "")}`,
          withdraw,
        )
      ).toLowerCase();
      if (/^l(?:ater)?$/.test(choice)) return `It waits. To answer: ${commands.approve}`;
      if (/^(?:r|reject|n|no)$/.test(choice)) {
        const reason = await this.#ask("Why? The agent reads this > ", withdraw);
        await reject(this.context, { ...target, reason: reason || "No reason was given." });
        return "";
      }
      const always = commands.always !== undefined && /^a(?:lways)?$/.test(choice);
      if (!always && !/^(?:o|once|y|yes)$/.test(choice)) continue;
      const { rule, file } = await approve(this.context, { ...target, always });
      return rule ? `Saved ${excerpt(rule, 200)} in ${file}` : "";
    }
  }

  async #ask(question: string, withdraw: AbortController): Promise<string> {
    const terminal = createInterface({ input: process.stdin, output: process.stderr });
    // The terminal is raw meanwhile, so Ctrl+C is passed on by hand.
    terminal.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
    const giveUp = (): void => withdraw.abort();
    terminal.once("close", giveUp);
    this.#terminal = terminal;
    try {
      return (await terminal.question(question, { signal: withdraw.signal })).trim();
    } finally {
      this.#terminal = undefined;
      terminal.off("close", giveUp).close();
    }
  }
}
