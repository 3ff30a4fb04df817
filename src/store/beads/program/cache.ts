import { readFileSync, rmSync } from "node:fs";
import { replaceFile } from "../../../system/files.ts";
import { buildStamp } from "../../../system/workspace.ts";

/** Caches bd's answers while a stamp stays the same. Another build's file, or an unreadable one, is a miss. */
export class StampedCache<T> {
  #loaded: { stamp: string; answers: Record<string, T> } | undefined;

  constructor(private readonly path: string) {}

  get(stamp: string, question: string): T | undefined {
    return this.#answers(stamp)?.[question] ?? this.all(stamp)[question];
  }

  /** Reads the file again, to see what other processes have cached. */
  all(stamp: string): Record<string, T> {
    try {
      this.#loaded = JSON.parse(readFileSync(this.path, "utf8"));
    } catch {
      this.#loaded = undefined;
    }
    return this.#answers(stamp) ?? {};
  }

  put(stamp: string, answers: Record<string, T>): void {
    this.#loaded = { stamp: `${buildStamp()} ${stamp}`, answers: { ...this.#answers(stamp), ...answers } };
    try {
      replaceFile(this.path, JSON.stringify(this.#loaded), { sync: false });
    } catch {}
  }

  clear(): void {
    this.#loaded = undefined;
    rmSync(this.path, { force: true });
  }

  #answers(stamp: string): Record<string, T> | undefined {
    return this.#loaded?.stamp === `${buildStamp()} ${stamp}` ? this.#loaded.answers : undefined;
  }
}
