import { type FSWatcher, watch } from "node:fs";

/** A sleep that ends early when a folder changes. Events can be lost, so callers must also poll. */
export class Alarm {
  readonly #watchers = new Map<string, FSWatcher>();
  #wake: (() => void) | undefined;
  #rang = false;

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
    if (!this.#rang) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    this.#rang = false;
  }

  close(): void {
    for (const watcher of this.#watchers.values()) watcher.close();
  }

  ring(): void {
    this.#rang = true;
    this.#wake?.();
  }
}
