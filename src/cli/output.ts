// Controls, and the marks that reorder text, would let an agent's words rewrite what a person is shown.
const UNPRINTABLE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** The text with nothing in it that a terminal would obey. */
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
  if (Array.isArray(value)) return value.map(printableCopy) as T;
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [printable(key), printableCopy(item)])) as T;
}

/** Indented for a person, and compact for an agent, who pays for every token. */
export function toJson(data: object): string {
  return JSON.stringify(data, undefined, process.stdout.isTTY ? 2 : 0).replace(UNPRINTABLE, escaped);
}

/** Resolves with the error, if the text could not be written. */
export function write(stream: NodeJS.WriteStream, text: string): Promise<Error | undefined> {
  return new Promise((resolve) => stream.write(text, (error) => resolve(error ?? undefined)));
}

/** A slow reader of a program's output loses some of it, so that a chatty one cannot fill the memory. */
const MOST_BUFFERED = 4 * 1024 * 1024;

export const isBackedUp = (): boolean => process.stderr.writableLength > MOST_BUFFERED;

export function showOutput(text: string): void {
  if (!isBackedUp()) process.stderr.write(printableOutput(text));
}

/** An agent pays for every line, and gets the telling part in the answer. */
export const watchedOnTerminal = (): { onOutput?(text: string): void } =>
  process.stderr.isTTY ? { onOutput: showOutput } : {};
