import { convoyStatus } from "../../core/answers/convoy-status.ts";
import { progressOf } from "../../core/model/molecule.ts";
import { formatUsd, totalOf } from "../../core/policy/usage.ts";
import { ActivityRenderer, labelOf, renderEntry, renderSpending, renderWho } from "../../present/activity.ts";
import { isBackedUp, printable } from "../../present/output.ts";
import { glyph, oneLine, style } from "../../present/style.ts";
import type { ConvoyRun } from "../../run/convoy-run.ts";
import type { RunHooks } from "../../run/supervisor.ts";

const REDRAW_MS = 250;
// With wrapping off, a row takes one line however wide its characters are, so it is known how many to erase.
const [NO_WRAP, WRAP] = ["\x1b[?7l", "\x1b[?7h"];
const eraseRows = (rows: number): string => (rows > 0 ? `\r\x1b[${rows}A\x1b[J` : "");

/** A run's progress on standard error: a line for each event, and on a terminal a live row for each worker. */
export class Progress {
  readonly hooks: RunHooks;
  readonly #isLive: boolean;
  #convoys = new Map<string, ConvoyRun>();
  #rows = 0;
  #timer: NodeJS.Timeout | undefined;
  /** While this has a question open, it takes the place of the live rows. */
  prompt: { isOpen: boolean; above(write: () => void): void } | undefined;

  constructor(
    private readonly level: "quiet" | "normal" | "verbose",
    withMol: boolean,
  ) {
    this.#isLive = level !== "quiet" && process.stderr.isTTY && process.env.TERM !== "dumb";
    let mask = (text: string): string => text;
    const renderer = new ActivityRenderer(true, (text) => mask(text));
    const onActivity: RunHooks["onActivity"] = (worker, activity) => {
      mask = worker.process.mask;
      if (!isBackedUp()) this.#print(renderer.activity(worker.record, activity));
    };
    this.hooks = {
      onActivity: level === "verbose" ? onActivity : undefined,
      onEntry: (entry) => {
        // Warnings are printed as such, live rows show what has started, and the summary has a lone convoy's verdict.
        const isShownElsewhere =
          entry.event === "warning" ||
          entry.event === "run_ended" ||
          (entry.event === "convoy_left" && !withMol) ||
          (entry.event === "attempt_started" && this.#isLive && level !== "verbose");
        if (!isShownElsewhere) this.#print(renderer.flush() + renderEntry(entry, withMol));
      },
    };
  }

  show(convoys: Map<string, ConvoyRun>): void {
    this.#convoys = convoys;
    if (this.#isLive) this.#timer = setInterval(() => this.prompt?.isOpen || this.around(() => {}), REDRAW_MS);
  }

  say(line: string): void {
    this.#print(`${line}\n`);
  }

  /** Erases the live rows, calls `write`, and draws them again. All other writes to the terminal must use this. */
  around(write: () => void): void {
    process.stderr.write(eraseRows(this.#rows));
    if (this.prompt) this.prompt.above(write);
    else write();
    const rows = this.#timer && !this.prompt?.isOpen ? this.#liveRows().slice(0, (process.stderr.rows || 24) - 2) : [];
    this.#rows = rows.length;
    if (rows.length > 0) process.stderr.write(`${NO_WRAP}${rows.join("\n")}\n${WRAP}`);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.around(() => {});
  }

  #print(text: string): void {
    if (this.level !== "quiet" && text !== "") this.around(() => process.stderr.write(text));
  }

  #liveRows(): string[] {
    return [...this.#convoys.values()]
      .filter(({ state }) => state.is === "held")
      .flatMap(({ id, molecule, workers, usage }) => {
        const { done, total } = progressOf(molecule);
        const { costUsd, estimated } = totalOf([...usage, ...[...workers].map((worker) => worker.usage)]);
        const cost = costUsd ? `  ${estimated ? "~" : ""}${formatUsd(costUsd)}` : "";
        const idle =
          workers.size === 0 ? `  ${printable(oneLine(convoyStatus({ ...molecule, now: Date.now() }).detail))}` : "";
        const rows = [...workers].map(({ record, activity, usage: spent }) => {
          const about = `${renderSpending(spent)}  ${activity === "work" ? printable(renderWho({ ...record, model: spent.model })) : activity}`;
          return `  ${glyph("in_progress")} ${printable(labelOf(record, false))}  ${style.dim(about)}`;
        });
        return [`${style.bold(id)}  ${done}/${total}${cost}${style.dim(idle)}`, ...rows];
      });
  }
}
