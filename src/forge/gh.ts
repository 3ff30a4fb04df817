import type * as z from "zod/mini";
import { ConvoyError } from "../core/text/errors.ts";
import { excerpt } from "../core/text/wording.ts";
import { parseJson } from "../system/files.ts";
import { findProgram, type ProgramOptions, runProgram } from "../system/processes/program.ts";

const TIMEOUT_MS = 60_000;
/** gh's exit code when it has no login. */
const SIGNED_OUT = 4;

export type Where = Pick<ProgramOptions, "cwd" | "env">;

/** `isRefusal`: GitHub has answered, with a no. Otherwise gh is missing, signed out, limited or cannot reach it. */
export class GithubError extends ConvoyError {
  constructor(
    message: string,
    hint: string,
    readonly isRefusal = false,
  ) {
    super("github_failed", message, hint);
  }
}

export async function ghText(args: string[], { cwd, env }: Where, input?: string): Promise<string> {
  const path = findProgram("gh", env);
  if (!path) throw new GithubError("gh is not on PATH.", "Install GitHub's gh, and run gh auth login");
  const plain = {
    GH_PROMPT_DISABLED: "1",
    GH_NO_UPDATE_NOTIFIER: "1",
    NO_COLOR: "1",
    GH_FORCE_TTY: undefined,
    CLICOLOR_FORCE: undefined,
  };
  const { code, timedOut, stdout, stderr } = await runProgram(path, args, {
    cwd,
    env: { ...env, ...plain },
    input,
    timeoutMs: TIMEOUT_MS,
  });
  if (code === 0) return stdout;
  if (timedOut) throw new GithubError("gh did not answer.", "Check the network");
  const said = excerpt(stderr.replace(/^gh: /, "").replace(/\s+/g, " "), 400).replace(/(?<![.…])$/, ".");
  if (code === SIGNED_OUT || /HTTP 401/.test(said)) throw new GithubError("gh is not signed in.", "gh auth login");
  const isRefusal = stdout.trim().startsWith("{") && !/HTTP (?:429|5\d\d)|rate limit|something went wrong/i.test(said);
  throw new GithubError(`gh: ${said}`, "Mend what gh names", isRefusal);
}

export async function gh<T>(args: string[], schema: z.ZodMiniType<T>, where: Where, input?: string): Promise<T> {
  const text = await ghText(args, where, input);
  const answer = parseJson(text, schema);
  if (answer !== undefined) return answer;
  throw new GithubError(`gh printed something unexpected: ${excerpt(text)}`, "Upgrade gh");
}
