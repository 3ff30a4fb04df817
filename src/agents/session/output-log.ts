import { closeSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Mask } from "../../system/secrets.ts";

const MB = 1_000_000;
/** A log has the start of the output and the end, and so holds 20 MB at most. */
const HEAD_BYTES = 16 * MB;
const TAIL_BYTES = 3 * MB;

export const logPath = (folder: string): string => join(folder, "output.log");

export class OutputLog {
  readonly #descriptor: number;
  readonly #tail: { text: string; bytes: number }[] = [];
  #headBytes = 0;
  #tailBytes = 0;
  #droppedBytes = 0;

  constructor(
    folder: string,
    private readonly mask: Mask,
  ) {
    this.#descriptor = openSync(logPath(folder), "a", 0o600);
  }

  add(text: string): void {
    const bytes = Buffer.byteLength(text);
    if (this.#tailBytes + this.#droppedBytes === 0 && this.#headBytes + bytes <= HEAD_BYTES) {
      this.#headBytes += this.#write(text);
      return;
    }
    this.#tail.push({ text, bytes });
    this.#tailBytes += bytes;
    while (this.#tailBytes > TAIL_BYTES) {
      const dropped = this.#tail.shift()?.bytes ?? 0;
      this.#tailBytes -= dropped;
      this.#droppedBytes += dropped;
    }
  }

  close(): void {
    if (this.#droppedBytes > 0)
      this.#write(`\n[convoy left out ${this.#droppedBytes.toLocaleString("en-US")} bytes here]\n`);
    this.#write(
      this.#tail
        .splice(0)
        .map(({ text }) => text)
        .join(""),
    );
    closeSync(this.#descriptor);
  }

  #write(text: string): number {
    const masked = Buffer.from(this.mask(text));
    try {
      writeFileSync(this.#descriptor, masked);
    } catch {
      // A failed write, as on a full disk, loses log text but must not fail the step.
    }
    return masked.length;
  }
}
