import { mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { lock } from "proper-lockfile";
import { ifPresent, replaceFile } from "../../system/files.ts";
import { encodingOf } from "../../system/text-file.ts";

/** Two edits at once would each write the file without the other's change. */
export async function whileEditing<T>(path: string, edit: () => T | Promise<T>): Promise<T> {
  mkdirSync(dirname(path), { recursive: true });
  // The wait outlasts the 10 seconds after which the lock of an edit that was killed counts as stale.
  const release = await lock(path, { realpath: false, retries: { retries: 300, minTimeout: 20, maxTimeout: 100 } });
  try {
    return await edit();
  } finally {
    await release();
  }
}

/** Changes a text file in its own encoding and line ends. `change` sees plain lines, and a missing file as empty. */
export function rewriteText(path: string, change: (text: string) => string): void {
  const bytes = ifPresent(() => readFileSync(path)) ?? Buffer.alloc(0);
  const encoding = encodingOf(bytes);
  const [, mark = "", old = ""] =
    /^(\uFEFF?)(.*)$/s.exec(new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes)) ?? [];
  const text = mark + change(old.replace(/\r\n?/g, "\n")).replaceAll("\n", old.includes("\r") ? "\r\n" : "\n");
  const wide = Buffer.from(text, "utf16le");
  replaceFile(path, encoding === "utf-8" ? text : encoding === "utf-16le" ? wide : wide.swap16(), { sync: true });
}
