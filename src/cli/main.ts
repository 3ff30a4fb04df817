import { resolve } from "node:path";
import { EXIT_CODES } from "../core/text/errors.ts";
import { Hint } from "../core/text/hint.ts";
import { asConvoyError, failureOf } from "../present/failure.ts";
import { guardStreams, printable, toJson, write } from "../present/output.ts";
import { errnoOf } from "../system/files.ts";
import { exitOnSignals } from "../system/processes/signals.ts";
import { openContext, strandedNote, surroundingsOf } from "../transactions/context.ts";
import { parse, verbIn } from "./parse.ts";

/** Runs one command line and exits. */
export async function main(argv: string[]): Promise<void> {
  guardStreams();
  exitOnSignals();

  const warnings = new Set<string>();
  const warn = (message: string): void => {
    if (!warnings.has(message)) process.stderr.write(`warning: ${printable(message)}\n`);
    warnings.add(message);
  };
  const json = (data: object): string => toJson(warnings.size > 0 ? { ...data, warnings: [...warnings] } : data);
  let wantsJson = argv.includes("--json") || verbIn(argv)?.alwaysJson === true;

  let holder: string | undefined;

  try {
    const parsed = parse(argv);
    if ("text" in parsed) return await finish(parsed.text, 0);
    const { verb, args, flags } = parsed;
    wantsJson = flags.json === true || verb.alwaysJson === true;
    holder = flags.as;
    const surroundings = surroundingsOf(resolve(flags.C ?? "."), process.env, warn);
    const context = async () => {
      const opened = await openContext(surroundings, flags.as, "cli");
      const stranded = verb.usage === "migrate" ? undefined : strandedNote(opened);
      if (stranded) warn(`${stranded} Run convoy migrate.`);
      return opened;
    };
    const { data, text, exitCode = 0 } = await (await verb.load())({ args, flags, surroundings, context });
    if ("hint" in data && data.hint instanceof Hint) data.hint = data.hint.as(holder);
    await finish(wantsJson || !text ? json(data) : text(), exitCode);
  } catch (thrown) {
    const error = asConvoyError(thrown);
    const { code, message } = error;
    const hint = error.hint.as(holder);
    if (wantsJson) return await finish(json({ error: { ...failureOf(error), hint } }), EXIT_CODES[code]);
    // A formula's problems already carry the word "error", so they get no prefix.
    await write("stderr", printable(`${"problems" in error ? "" : "error: "}${message}\nnext: ${hint}\n`));
    process.exit(EXIT_CODES[code]);
  }
}

async function finish(text: string, exitCode: number): Promise<never> {
  const failure = text === "" ? undefined : await write("stdout", `${text}\n`);
  // A closed pipe means that the reader has all it wants.
  if (!failure || errnoOf(failure) === "EPIPE") process.exit(exitCode);
  await write(
    "stderr",
    `error: The command ran, and its answer could not be printed: ${failure.message}\nnext: convoy status\n`,
  );
  process.exit(exitCode || 1);
}
