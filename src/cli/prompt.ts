import { createInterface } from "node:readline";
import { ConvoyError } from "../core/errors.ts";

export function hasTerminal(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** Asks on standard error, which leaves standard output to the answer of the command. */
export function ask(question: string): Promise<string> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise<string>((resolve, reject) => {
    terminal.on("close", () => reject(nothingDone()));
    terminal.question(question, (answer) => resolve(answer.trim()));
  }).finally(() => terminal.close());
}

export async function confirm(question: string): Promise<boolean> {
  return /^y(?:es)?$/i.test(await ask(`${question} [y/N] `));
}

export function nothingDone(): ConvoyError {
  return new ConvoyError("interrupted", "No answer was given, and nothing was changed.", "convoy");
}
