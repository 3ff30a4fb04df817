import { join } from "node:path";
import type { GitFacts } from "../core/model/caller.ts";
import type { Checkout } from "../core/model/records.ts";
import { once } from "../core/text/values.ts";
import { readIfPresent } from "../system/files.ts";
import { here } from "../system/processes/liveness.ts";
import { linkedGitFolder, type Workspace } from "../system/workspace.ts";
import { lacking, STEP_TRAILER } from "./lacking.ts";
import { contentOf, uncommitted } from "./status.ts";
import { UNSET_GIT_VARIABLES } from "./variables.ts";

/** Answers for the rules, which cannot wait for a promise. git starts only when one asks, and once for each question. */
export function gitFactsIn({ gitTop, checkout: path }: Workspace, env: NodeJS.ProcessEnv): GitFacts {
  const answers = new Map<string, { status: number | null; stdout: string }>();
  const ask = (...args: string[]) => {
    // The module is loaded here, so that a command with nothing to ask does not pay for it.
    const { spawnSync }: typeof import("node:child_process") = require("node:child_process");
    const options = {
      cwd: path,
      env: { ...env, ...UNSET_GIT_VARIABLES },
      encoding: "utf8",
      timeout: 60_000,
      maxBuffer: 2 ** 28,
    } as const;
    const answer = answers.get(args.join()) ?? spawnSync("git", args, options);
    answers.set(args.join(), answer);
    return answer;
  };
  const output = (...args: string[]): string | undefined =>
    ask(...args).status === 0 ? ask(...args).stdout : undefined;
  const checkout = (): Checkout | undefined => {
    if (!gitTop) return undefined;
    // Every claim needs the branch, so it is read from the file. A reftable keeps only a placeholder there.
    const head = readIfPresent(join(linkedGitFolder(gitTop) ?? join(gitTop, ".git"), "HEAD")) ?? "";
    const named = /^ref: refs\/heads\/(.+)/.exec(head)?.[1];
    const branch = named === ".invalid" ? output("branch", "--show-current")?.trim() : named;
    return { host: here().host, path, branch: branch || "HEAD" };
  };
  return {
    checkout: once(checkout),
    commitOf: (ref) => output("rev-parse", "--quiet", "--verify", "--end-of-options", `${ref}^{commit}`)?.trim(),
    contains: (commit, ancestor) =>
      [true, false][ask("merge-base", "--is-ancestor", "--end-of-options", ancestor, commit).status ?? -1],
    hasRemote: (name) =>
      (output("remote", "-v") ?? "")
        .toLowerCase()
        .split(/(?:\.git)?\/? \(\w+\)\n/)
        .some((line) => line.replaceAll(":", "/").endsWith(`/${name.toLowerCase()}`)),
    uncommitted: once(() => uncommitted(output, gitTop ?? path)),
    contentOf: (file) => contentOf(output, join(gitTop ?? path, file)),
    lacking: (landed, refs) => lacking(output, landed, refs),
    commitsOfNoStep(tip, refs) {
      const filter = [
        "--first-parent",
        "--max-count=20",
        "--invert-grep",
        `--grep=^${STEP_TRAILER}: `,
        "--ignore-missing",
      ];
      const log = output("log", ...filter, "--no-show-signature", "--format=%h %an: %s", tip, "--not", ...refs, "--");
      return log?.split("\n").slice(0, -1) ?? [];
    },
    stepsBetween(from, to) {
      const format = `--format=%(trailers:key=${STEP_TRAILER},valueonly,separator=%x20)`;
      const log = output("log", "--first-parent", "--no-show-signature", format, "--end-of-options", `${from}..${to}`);
      return log?.split("\n").slice(0, -1);
    },
  };
}
