import { guardStreams, printable, write } from "../present/output.ts";
import { errnoOf } from "../system/files.ts";
import { exitOnNextSignal, exitOnSignals } from "../system/signals.ts";
import { respond } from "./respond.ts";

/** Runs one command line, and any that a person chooses after it, and exits. */
export async function main(argv: string[]): Promise<never> {
  guardStreams();
  exitOnSignals();
  const queue = [argv];
  for (let line = queue.shift(); line; line = queue.shift()) {
    const { exitCode, followUp } = await runAndPrint(line);
    if (exitCode !== 0) process.exit(exitCode);
    queue.unshift(...((await followUp?.()) ?? []));
  }
  process.exit(0);
}

async function runAndPrint(argv: string[]): ReturnType<typeof respond> {
  const warn = (message: string): void => void process.stderr.write(`warning: ${printable(message)}\n`);
  const response = await respond(argv, { cwd: ".", env: process.env, warn });
  const { exitCode, stdout, stderr } = response;
  exitOnNextSignal();
  if (stderr) await write("stderr", stderr);
  const failure = stdout ? await write("stdout", `${stdout}\n`) : undefined;
  // A closed pipe means that the reader has all it wants.
  if (!failure || errnoOf(failure) === "EPIPE") return response;
  const message = `The command ran, and its answer could not be printed: ${failure.message}`;
  await write("stderr", `error: ${message}\nnext: convoy status\n`);
  return { exitCode: exitCode || 1 };
}
