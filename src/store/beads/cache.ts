import { rmSync } from "node:fs";
import * as z from "zod/mini";
import { readIfPresent, replaceFile } from "../../system/files.ts";

const fileSchema = z.object({ stamp: z.string(), answers: z.record(z.string(), z.unknown()) });

/** What bd answered, good for as long as a stamp stays the same. Any fault in it is only a miss. */
export class StampedCache {
  #loaded: z.infer<typeof fileSchema> | undefined;

  constructor(private readonly path: string) {}

  get(stamp: string, question: string): unknown {
    if (this.#loaded?.stamp !== stamp || !(question in this.#loaded.answers)) this.#load();
    return this.#loaded?.stamp === stamp ? this.#loaded.answers[question] : undefined;
  }

  put(stamp: string, question: string, answer: unknown): void {
    const kept = this.#loaded?.stamp === stamp ? this.#loaded.answers : {};
    this.#loaded = { stamp, answers: { ...kept, [question]: answer } };
    try {
      replaceFile(this.path, JSON.stringify(this.#loaded), { sync: false });
    } catch {}
  }

  clear(): void {
    this.#loaded = undefined;
    rmSync(this.path, { force: true });
  }

  #load(): void {
    try {
      this.#loaded = fileSchema.parse(JSON.parse(readIfPresent(this.path) ?? ""));
    } catch {
      this.#loaded = undefined;
    }
  }
}
