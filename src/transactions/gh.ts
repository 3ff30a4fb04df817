import * as z from "zod/mini";
import type { Await } from "../core/model/bead.ts";
import { excerpt } from "../core/text/wording.ts";
import type { GithubReport } from "../core/transitions/github.ts";
import { parseJson } from "../system/files.ts";
import { findProgram, type ProgramOptions, runProgram } from "../system/processes/program.ts";

const TIMEOUT_MS = 30_000;
const RUN_FIELDS = "databaseId,status,conclusion,createdAt,url,workflowName";

const runSchema = z.object({
  databaseId: z.number(),
  status: z.string(),
  conclusion: z.nullish(z.string()),
  createdAt: z.string(),
  url: z.optional(z.string()),
  workflowName: z.optional(z.string()),
});
const pullRequestSchema = z.object({ state: z.string(), url: z.optional(z.string()) });

/** gh is missing, signed out or unreachable, so the step neither passes nor fails. */
export class GithubUnavailable extends Error {}

type Where = Pick<ProgramOptions, "cwd" | "env">;

export async function askGithub({ type, id }: Await, notBefore: number, where: Where): Promise<GithubReport> {
  if (type === "gh:pr") {
    const { state, url = id } = await gh(["pr", "view", "--json", "state,url", "--", id], pullRequestSchema, where);
    if (state === "MERGED") return { state: "passed", text: `The pull request ${url} was merged.` };
    if (state === "CLOSED") return { state: "failed", text: `The pull request ${url} was closed without a merge.` };
    return { state: "pending", text: `The pull request ${url} is still open.` };
  }

  // A number names one run, whenever it began. Anything else names a workflow.
  const run = /^\d+$/.test(id)
    ? await gh(["run", "view", id, "--json", RUN_FIELDS], runSchema, where)
    : (await gh(["run", "list", `--workflow=${id}`, "--limit", "20", "--json", RUN_FIELDS], z.array(runSchema), where))
        .filter(({ createdAt }) => Date.parse(createdAt) >= notBefore)
        .sort((a, b) => Date.parse(b.createdAt) - Date.parse(a.createdAt))[0];
  if (!run) return { state: "pending", text: `No run of ${id} has begun.` };
  const name = `The run ${run.url ?? run.databaseId}`;
  if (run.status !== "completed") return { state: "pending", text: `${name} is ${run.status}.` };
  return { state: run.conclusion === "success" ? "passed" : "failed", text: `${name} ended in ${run.conclusion}.` };
}

async function gh<T>(args: string[], schema: z.ZodMiniType<T>, { cwd, env }: Where): Promise<T> {
  const path = findProgram("gh", env);
  if (!path) throw new GithubUnavailable("gh is not on PATH");
  const result = await runProgram(path, args, {
    cwd,
    env: { ...env, GH_PROMPT_DISABLED: "1", NO_COLOR: "1" },
    timeoutMs: TIMEOUT_MS,
  });
  if (result.code !== 0) {
    throw new GithubUnavailable(result.timedOut ? "gh did not answer" : `gh: ${excerpt(result.stderr, 200)}`);
  }
  const answer = parseJson(result.stdout, schema);
  if (answer !== undefined) return answer;
  throw new GithubUnavailable(`gh printed something unexpected: ${excerpt(result.stdout)}`);
}
