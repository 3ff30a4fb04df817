import { resolve } from "node:path";
import { EXIT_CODES } from "../core/text/errors.ts";
import { Hint } from "../core/text/hint.ts";
import { excerpt } from "../core/text/wording.ts";
import { asConvoyError, failureOf } from "../present/failure.ts";
import { printable, toJson } from "../present/output.ts";
import { noteStart } from "../project/failed-start.ts";
import { workerIn } from "../project/worker-files.ts";
import { statIfPresent } from "../system/files.ts";
import { maskFor } from "../system/secrets.ts";
import { findWorkspace } from "../system/workspace.ts";
import { openContext, type Surroundings, strandedNote, surroundingsOf } from "../transactions/context.ts";
import type { VerbResult } from "./input/verb.ts";
import { parse, verbIn } from "./parse.ts";

/** Parses a command line, calls its handler, and returns what to print. */
export async function respond(
  argv: string[],
  caller: Omit<Surroundings, "workspace">,
): Promise<{ exitCode: number; stdout?: string; stderr?: string; followUp?: VerbResult["followUp"] }> {
  const warnings = new Set<string>();
  const warn = (message: string): void => {
    if (!warnings.has(message)) caller.warn(message);
    warnings.add(message);
  };
  const json = (data: object): string => toJson(warnings.size > 0 ? { ...data, warnings: [...warnings] } : data);
  let wantsJson = argv.includes("--json") || verbIn(argv)?.alwaysJson === true;
  let holder: string | undefined;
  const starter = verbIn(argv)?.starts && !argv.includes("--dry-run") ? verbIn(argv) : undefined;
  let folder = caller.cwd;
  try {
    const parsed = parse(argv);
    if ("text" in parsed) return { exitCode: 0, stdout: parsed.text };
    const { verb, args, flags } = parsed;
    wantsJson = flags.json === true || verb.alwaysJson === true;
    holder = flags.as;
    folder = resolve(caller.cwd, flags.C ?? ".");
    const surroundings = { ...surroundingsOf(folder, caller.env, warn), isDryRun: argv.includes("--dry-run") };
    const context = async () => {
      const opened = await openContext(surroundings, flags.as, "cli");
      const stranded = verb.usage === "migrate" ? undefined : strandedNote(opened);
      if (stranded) warn(`${stranded} Run convoy migrate.`);
      return opened;
    };
    const { data, text, exitCode = 0, followUp } = await (await verb.load())({ args, flags, surroundings, context });
    if (starter) noteStart(surroundings.workspace, starter.usage);
    if ("hint" in data && data.hint instanceof Hint) data.hint = data.hint.as(holder);
    return { exitCode, stdout: wantsJson || !text ? json(data) : text(), followUp };
  } catch (thrown) {
    const error = asConvoyError(thrown);
    if (starter && statIfPresent(folder)?.isDirectory() && !workerIn(caller.env))
      noteStart(findWorkspace(folder, caller.env), starter.usage, maskFor(caller.env)(excerpt(error.message, 300)));
    const [exitCode, hint] = [EXIT_CODES[error.code], error.hint.as(holder)];
    if (wantsJson) return { exitCode, stdout: json({ error: { ...failureOf(error), hint } }) };
    // A formula's problems already carry the word "error", so they get no prefix.
    return { exitCode, stderr: printable(`${"problems" in error ? "" : "error: "}${error.message}\nnext: ${hint}\n`) };
  }
}
