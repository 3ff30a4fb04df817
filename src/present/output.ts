import { fstatSync, writeSync } from "node:fs";
import { Hint } from "../core/text/hint.ts";
import { errnoOf } from "../system/files.ts";
import { whileBlocked } from "../system/signals.ts";

// Controls, and the marks that reorder text, would let an agent's words rewrite what a person is shown.
// biome-ignore lint/suspicious/noControlCharactersInRegex: \p{Cc} would load Unicode's tables at every start
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Escapes every character that a terminal would act on. */
export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(UNPRINTABLE, escaped);
}

/** A command's output loses its colours, and each redrawn line becomes a new one. */
export function printableOutput(text: string): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: the escape character is what is looked for
  return printable(text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/\r(?!\n)/g, "\n"));
}

/** Renderers are given this copy, so that none can forget to escape. */
export function printableCopy<T>(value: T): T {
  if (typeof value === "string") return printable(value) as T;
  if (value instanceof Hint) return new Hint(printableCopy(value.parts)) as T;
  if (Array.isArray(value)) return value.map(printableCopy) as T;
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [printable(key), printableCopy(item)])) as T;
}

/** JSON is indented on a terminal, and compact otherwise to save an agent's tokens. */
export function toJson(data: object): string {
  return JSON.stringify(data, undefined, isTerminal("stdout") ? 2 : 0).replace(UNPRINTABLE, escaped);
}

type StreamName = "stdout" | "stderr";
const DESCRIPTORS = { stdout: 1, stderr: 2 };
const opened = new Set<StreamName>();

/** A reader that has gone away is no reason to stop halfway through a change, so the streams ignore errors. */
export function guardStreams(): void {
  for (const name of ["stdout", "stderr"] as const) {
    // Node creates each stream on first use, which takes milliseconds, so the handler is attached only then.
    const make = Object.getOwnPropertyDescriptor(process, name)?.get;
    const get = (): NodeJS.WriteStream => {
      const stream: NodeJS.WriteStream = make?.call(process);
      if (!opened.has(name)) stream.on("error", () => {});
      opened.add(name);
      return stream;
    };
    if (make) Object.defineProperty(process, name, { get });
  }
}

export const isTerminal = (name: StreamName): boolean =>
  fstatSync(DESCRIPTORS[name]).isCharacterDevice() && process[name].isTTY === true;

/** Resolves with the error, if the text could not be written. */
export async function write(name: StreamName, text: string): Promise<Error | undefined> {
  let rest = Buffer.from(text);
  try {
    while (!opened.has(name) && rest.length > 0)
      rest = rest.subarray(whileBlocked(() => writeSync(DESCRIPTORS[name], rest)));
    if (rest.length === 0) return undefined;
  } catch (error) {
    if (errnoOf(error) !== "EAGAIN") return error as Error;
  }
  return new Promise((resolve) => process[name].write(rest, (error) => resolve(error ?? undefined)));
}

/** Output beyond this backlog is dropped, so that a slow reader cannot make a chatty program fill the memory. */
const MOST_BUFFERED = 4 * 1024 * 1024;

export const isBackedUp = (): boolean => process.stderr.writableLength > MOST_BUFFERED;

export function showOutput(text: string): void {
  if (!isBackedUp()) process.stderr.write(printableOutput(text));
}
