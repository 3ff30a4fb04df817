import { once } from "../core/text/values.ts";
import { lastLinesOf } from "../system/tail.ts";

const MOST_BYTES = 30_000_000;
const EDITS = /"name":\s*"(?:Edit|MultiEdit|Write|NotebookEdit|apply_patch)"/;
const COMMANDS = /"name":\s*"(?:Bash|PowerShell|Agent|Task|exec|exec_command|shell|shell_command|mcp__[^"]*)"/;

/** An agent's own transcript. Its format is undocumented, so it is only searched and never parsed. */
export class Conversation {
  constructor(private readonly path: string | undefined) {}

  readonly #text = once((): string => {
    try {
      return this.path ? lastLinesOf(this.path, MOST_BYTES).text : "";
    } catch {
      return "";
    }
  });

  /** Only the holder is ever given the token under this key. */
  hasClaim(token: string): boolean {
    return new RegExp(`"token\\\\*":\\s*\\\\*"${token}`).test(this.#text());
  }

  get hasEdits(): boolean {
    return EDITS.test(this.#text());
  }

  /** True if the transcript shows an edit or a command, or if there is no transcript. */
  get mayHaveWritten(): boolean {
    return this.#text() === "" || this.hasEdits || COMMANDS.test(this.#text());
  }
}
