import { resolve } from "node:path";
import { EXIT_CODES } from "../core/text/errors.ts";
import { Hint } from "../core/text/hint.ts";
import { asConvoyError, failureOf } from "../present/failure.ts";
import { printable, toJson } from "../present/output.ts";
import { openContext, type Surroundings, strandedNote, surroundingsOf } from "../transactions/context.ts";
import { parse, verbIn } from "./parse.ts";

/** Parses a command line, calls its handler, and returns what to print. */
export async function respond(
  argv: string[],
  caller: Omit<Surroundings, "workspace">,
): Promise<{ exitCode: number; stdout?: string; stderr?: string }> {
  const warnings = new Set<string>();
  const warn = (message: string): void => {
    if (!warnings.has(message)) caller.warn(message);
    warnings.add(message);
  };
  const json = (data: object): string => toJson(warnings.size > 0 ? { ...data, warnings: [...warnings] } : data);
  let wantsJson = argv.includes("--json") || verbIn(argv)?.alwaysJson === true;
  let holder: string | undefined;
  try {
    const parsed = parse(argv);
    if ("text" in parsed) return { exitCode: 0, stdout: parsed.text };
    const { verb, args, flags } = parsed;
    wantsJson = flags.json === true || verb.alwaysJson === true;
    holder = flags.as;
    const surroundings = surroundingsOf(resolve(caller.cwd, flags.C ?? "."), caller.env, warn);
    const context = async () => {
      const opened = await openContext(surroundings, flags.as, "cli");
      const stranded = verb.usage === "migrate" ? undefined : strandedNote(opened);
      if (stranded) warn(`${stranded} Run convoy migrate.`);
      return opened;
    };
    const { data, text, exitCode = 0 } = await (await verb.load())({ args, flags, surroundings, context });
    if ("hint" in data && data.hint instanceof Hint) data.hint = data.hint.as(holder);
    return { exitCode, stdout: wantsJson || !text ? json(data) : text() };
  } catch (thrown) {
    const error = asConvoyError(thrown);
    const [exitCode, hint] = [EXIT_CODES[error.code], error.hint.as(holder)];
    if (wantsJson) return { exitCode, stdout: json({ error: { ...failureOf(error), hint } }) };
    // A formula's problems already carry the word "error", so they get no prefix.
    return { exitCode, stderr: printable(`${"problems" in error ? "" : "error: "}${error.message}\nnext: ${hint}\n`) };
  }
}
