import { appendFileSync, readFileSync, statSync, writeFileSync } from "node:fs";

/**
 * What the soak's processes did and were told, in the terms of checker.ts. The time is the size of the file that
 * workers append to, which puts the events of all processes in one order with no trust in a clock.
 */
export class History {
  holds = [];
  starts = [];
  offers = [];
  rejections = [];
  retries = [];

  constructor(readonly file: string) {
    writeFileSync(file, "");
  }

  now() {
    appendFileSync(this.file, "\n");
    return statSync(this.file).size;
  }

  /** Adds the lines of worker.sh. Call it once, when no worker is left. */
  addWorkers() {
    const running = new Map();
    for (const { 0: line, index } of readFileSync(this.file, "latin1").matchAll(/.+/g)) {
      const { event, step, result, inputs, byRun } = JSON.parse(line);
      // Between the sizes before and after it.
      const at = index + 0.5;
      if (event === "start") {
        // When its claim was made is not known, only that it was before this.
        this.starts.push({ step, began: 0, ended: at, inputs });
        if (!byRun) continue;
        const hold = { step, holder: `the worker of "${result}"`, byRun, from: at, until: at };
        const offer = { step, result, began: at, ended: Number.POSITIVE_INFINITY, outcome: "unknown" };
        this.holds.push(hold);
        this.offers.push(offer);
        running.set(result, { hold, offer });
      } else if (running.has(result)) {
        const { hold, offer } = running.get(result);
        hold.until = at;
        if (event === "submitted") offer.outcome = "submitted";
      }
    }
  }
}
