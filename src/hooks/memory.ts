import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { digest } from "../core/text/digest.ts";
import { errnoOf, ifPresent, namesIn, readIfPresent, replaceFile, statIfPresent } from "../system/files.ts";
import { userStateFolder } from "../system/workspace.ts";

const KEPT_MS = 14 * 86_400_000;

/** What hooks remember of one agent's session. No step's state depends on it. */
export class SessionMemory {
  readonly #folder: string;

  constructor(session: string, env: NodeJS.ProcessEnv) {
    this.#folder = join(userStateFolder(env), "hooks", `${digest(session)}${digest([session])}`);
  }

  /** True only the first time for these values, even if two hooks are wired to one event. */
  isFirst(...what: unknown[]): boolean {
    try {
      writeFileSync(this.#prepared(`once-${digest(what)}`), "", { flag: "wx" });
      return true;
    } catch (error) {
      if (errnoOf(error) === "EEXIST") return false;
      throw error;
    }
  }

  keep(kind: "files" | "note", subagent: string, text: string): void {
    replaceFile(this.#prepared(`${kind}-${digest(subagent)}`), text, { sync: false });
  }

  filesAtStartOf(subagent: string): string | undefined {
    return readIfPresent(join(this.#folder, `files-${digest(subagent)}`));
  }

  dropNoteOf(subagent: string): void {
    rmSync(join(this.#folder, `note-${digest(subagent)}`), { force: true });
  }

  /** Each note is renamed before it is read, so that only one hook gets it. */
  takeNotes(): string[] {
    return namesIn(this.#folder)
      .filter((name) => /^note-\w+$/.test(name))
      .flatMap((name) => {
        const taken = join(this.#folder, `taken-${process.pid}`);
        ifPresent(() => renameSync(join(this.#folder, name), taken));
        const note = readIfPresent(taken);
        rmSync(taken, { force: true });
        return note ?? [];
      });
  }

  #prepared(name: string): string {
    if (mkdirSync(this.#folder, { recursive: true, mode: 0o700 })) this.#forgetOldSessions();
    return join(this.#folder, name);
  }

  #forgetOldSessions(): void {
    for (const name of namesIn(dirname(this.#folder))) {
      const path = join(dirname(this.#folder), name);
      if ((statIfPresent(path)?.mtimeMs ?? 0) < Date.now() - KEPT_MS) rmSync(path, { recursive: true, force: true });
    }
  }
}
