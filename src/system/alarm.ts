import { type FSWatcher, watch } from "node:fs";
import { setTimeout } from "node:timers/promises";

/** A sleep that ends early when a folder changes. Events can be lost, so callers must also poll. */
export class Alarm {
  readonly #watchers = new Map<string, FSWatcher>();
  #bell = new AbortController();

  watch(folders: string[]): void {
    for (const folder of folders.filter((each) => !this.#watchers.has(each))) {
      try {
        const watcher = watch(folder, () => this.ring()).on("error", () => this.#watchers.delete(folder));
        this.#watchers.set(folder, watcher);
      } catch {
        // The folder is not there yet, or the system has no watches left.
      }
    }
  }

  async sleep(ms: number): Promise<void> {
    await setTimeout(Math.max(0, ms), undefined, { signal: this.#bell.signal }).catch(() => {});
    this.#bell = new AbortController();
  }

  close(): void {
    for (const watcher of this.#watchers.values()) watcher.close();
  }

  ring(): void {
    this.#bell.abort();
  }
}
