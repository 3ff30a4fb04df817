import { createRequire } from "node:module";
import type { respond } from "../../src/cli/respond.ts";

/** Verbs by which a test sets a convoy up or looks at it. What it tests goes through a process. */
export const AROUND_A_TEST = ["pour", "status", "show", "list", "logs"];
/** Verbs that start programs or wait for signals, and so always need a process of their own. */
export const NEED_A_PROCESS = ["exec", "run", "check", "plan", "wait", "stop", "doctor"];

let convoy: { respond: typeof respond };

/** Calls the built CLI inside the test's own process, which saves the start of Node. */
export async function runInProcess(args: string[], cwd: string, env: Record<string, string>) {
  convoy ??= createRequire(import.meta.url)("../../bin/load.js")().convoy;
  const { exitCode, stdout = "", stderr = "" } = await convoy.respond(args, { cwd, env: { ...env }, warn() {} });
  return { code: exitCode, text: stdout + stderr, json: JSON.parse(stdout) };
}
