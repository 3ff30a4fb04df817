import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { ConvoyError } from "../../core/text/errors.ts";
import { WORKER_VARIABLE } from "../../project/worker-files.ts";
import { isCalledByAgent } from "../../system/processes/identity.ts";
import type { Invocation } from "./verb.ts";

const TYPED_AHEAD_MS = 50;

export function hasTerminal(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** Whether a command that needs no answer may offer a menu. An agent or a CI job can have a terminal too. */
export function mayOfferMenu({ flags, surroundings: { env } }: Invocation): boolean {
  const isScripted = flags.json || env.CI || env.TERM === "dumb" || env[WORKER_VARIABLE];
  return hasTerminal() && process.stdout.isTTY && !isScripted && !isCalledByAgent(env);
}

/** Asks on standard error, which leaves standard output to the answer of the command. */
export function ask(question: string): Promise<string> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise<string>((resolve, reject) => {
    terminal.on("close", () => reject(nothingDone()));
    terminal.question(question, (answer) => resolve(answer.trim()));
  }).finally(() => terminal.close());
}

/** Input typed before the question appeared must not count as its answer. */
export async function discardTyped(): Promise<void> {
  process.stdin.setRawMode(true).resume();
  await sleep(TYPED_AHEAD_MS);
  process.stdin.setRawMode(false).pause();
}

export async function confirm(question: string): Promise<boolean> {
  await discardTyped();
  return /^y(?:es)?$/i.test(await ask(`${question} [y/N] `));
}

export function nothingDone(): ConvoyError {
  return new ConvoyError("interrupted", "No answer was given, and nothing was changed.", "convoy");
}
