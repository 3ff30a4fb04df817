import { guardStreams, printable, write } from "../present/output.ts";
import { errnoOf } from "../system/files.ts";
import { exitOnNextSignal, exitOnSignals } from "../system/signals.ts";
import { respond } from "./respond.ts";

/** Runs one command line and exits. */
export async function main(argv: string[]): Promise<never> {
  guardStreams();
  exitOnSignals();
  const warn = (message: string): void => void process.stderr.write(`warning: ${printable(message)}\n`);
  const { exitCode, stdout, stderr } = await respond(argv, { cwd: ".", env: process.env, warn });
  exitOnNextSignal();
  if (stderr) await write("stderr", stderr);
  const failure = stdout ? await write("stdout", `${stdout}\n`) : undefined;
  // A closed pipe means that the reader has all it wants.
  if (!failure || errnoOf(failure) === "EPIPE") process.exit(exitCode);
  const message = `The command ran, and its answer could not be printed: ${failure.message}`;
  await write("stderr", `error: ${message}\nnext: convoy status\n`);
  process.exit(exitCode || 1);
}
