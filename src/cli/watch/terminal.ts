import { writeSync } from "node:fs";
import { emitKeypressEvents, type Key } from "node:readline";

// Switches to the alternate screen, with no cursor or wrapping, and marks pasted text so that it presses no key.
const ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
const LEAVE = "\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?25h\x1b[?1049l";

export interface Size {
  columns: number;
  rows: number;
}

/** Takes over the terminal, and gives it back however the process exits or is suspended. */
export class Terminal {
  #drawn: string[] = [];
  #isTaken = false;
  #isPasting = false;

  constructor(onKey: (key: Key, isPasted: boolean) => void, redraw: () => void) {
    const redrawAll = (): void => {
      this.#drawn = [];
      redraw();
    };
    process.on("exit", () => this.giveBack());
    process.on("SIGQUIT", () => process.exit(130));
    process.on("SIGCONT", () => {
      this.#take();
      redrawAll();
    });
    process.stdout.on("resize", redrawAll);
    emitKeypressEvents(process.stdin);
    process.stdin.on("keypress", (_: string, key: Key) => {
      if (key.name === "paste-start" || key.name === "paste-end") this.#isPasting = key.name === "paste-start";
      else if (key.ctrl && key.name === "z") this.#suspend();
      else if (key.ctrl && key.name === "l") redrawAll();
      else onKey(key, this.#isPasting);
    });
    // The terminal is gone.
    process.stdin.on("error", () => process.exit(130)).on("end", () => process.exit(130));
    this.#take();
  }

  get size(): Size {
    return { columns: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
  }

  /** Writes only the lines that differ. */
  draw(lines: string[]): void {
    const changed = lines.map((line, row) => (line === this.#drawn[row] ? "" : `\x1b[${row + 1}H\x1b[2K${line}`));
    this.#drawn = lines;
    if (this.#isTaken && changed.some(Boolean)) process.stdout.write(changed.join(""));
  }

  giveBack(): void {
    if (!this.#isTaken) return;
    this.#isTaken = false;
    try {
      writeSync(1, LEAVE);
      process.stdin.setRawMode(false);
    } catch {
      // The terminal has already been closed.
    }
  }

  #take(): void {
    this.#isTaken = true;
    process.stdin.setRawMode(true);
    process.stdout.write(ENTER);
  }

  /** In raw mode, Ctrl+Z is only a key. */
  #suspend(): void {
    this.giveBack();
    process.kill(process.pid, "SIGTSTP");
    // Where no shell controls jobs, the signal is dropped.
    this.#take();
    this.#drawn = [];
  }
}
