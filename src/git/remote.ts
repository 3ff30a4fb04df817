import { setTimeout as sleep } from "node:timers/promises";
import { ConvoyError } from "../core/text/errors.ts";
import { shellWord } from "../core/text/wording.ts";
import type { Lock } from "../system/lock/lock.ts";
import { headRef, type Repository } from "./repository.ts";

/** A fetch with these moves no ref. */
export const QUIET_FETCH = ["--quiet", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--refmap="];
const TIMEOUT_MS = 120_000;
/** The pause before each retry. A network that fails for longer parks the convoy. */
const PAUSES_MS = [1000, 4000];

/** A convoy's branch on the user's remote. The remote's copy is authoritative, and is never force-pushed. */
export class RemoteBranch {
  constructor(
    private readonly repository: Repository,
    private readonly remote: string,
    private readonly branch: string,
  ) {}

  /** Moves the local branch to the tip that `fetch` found. Call this inside `Repository.exclusively`. */
  async follow(theirs: string, base: string[], lock: Lock): Promise<void> {
    const { repository, remote, branch } = this;
    const { git } = repository;
    const ours = await repository.tip(branch);
    if (ours && (await git.contains(ours, theirs))) return;
    if (ours && !(await git.contains(theirs, ours))) {
      // A local branch that is still at the base has no commits of its own, so it is safe to replace.
      const start = await repository.baseCommit(base);
      if (!start || !(await git.contains(start, ours))) {
        const hint = `Merge them and push, or take the remote's: git branch -f ${shellWord(branch)} ${theirs}`;
        throw new ConvoyError("git_failed", `${branch} has other commits here than on ${remote}.`, hint);
      }
    }
    const checkout = await repository.checkedOutAt(branch);
    if (checkout) {
      const message = `${branch} has moved on ${remote}, and is checked out in ${checkout}.`;
      throw new ConvoyError("git_failed", message, `git -C ${shellWord(checkout)} switch --detach`);
    }
    await git.run(["update-ref", "-m", `convoy: from ${remote}`, headRef(branch), theirs, ours ?? ""], { lock });
  }

  /** False if someone else's commit came first. */
  push(commit: string, lock: Lock): Promise<boolean> {
    const { git } = this.repository;
    const flags = ["--quiet", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"];
    return this.#withRetries(async () => {
      await this.#pushLargeFiles(commit);
      try {
        await git.run(["push", ...flags, "--", this.remote, `${commit}:${headRef(this.branch)}`], {
          lock,
          timeoutMs: TIMEOUT_MS,
        });
        return true;
      } catch (error) {
        // The push may have arrived despite the error.
        const theirs = await this.#fetchOnce();
        if (!theirs || (theirs !== commit && (await git.contains(commit, theirs)))) throw error;
        return git.contains(theirs, commit);
      }
    });
  }

  /** git-lfs would do this in a hook, and convoy runs none. */
  async #pushLargeFiles(commit: string): Promise<void> {
    const { git, top } = this.repository;
    const search = ["grep", "--quiet", "filter=lfs", commit, "--", "*.gitattributes"];
    const usesLfs = (await git.in(top).attempt(search, { env: { GIT_LITERAL_PATHSPECS: "0" } })).code === 0;
    if (usesLfs && (await git.ask(["config", "filter.lfs.clean"]))) await git.run(["lfs", "push", this.remote, commit]);
  }

  fetch(): Promise<string | undefined> {
    return this.#withRetries(() => this.#fetchOnce());
  }

  /** Fetches the remote branch's commits and returns its tip, without moving any local ref. */
  async #fetchOnce(): Promise<string | undefined> {
    const { git } = this.repository;
    const [ref, options] = [headRef(this.branch), { timeoutMs: TIMEOUT_MS }];
    // git would take an unknown name for a path.
    await git.run(["remote", "get-url", "--", this.remote]);
    const listing = await git.run(["ls-remote", "--", this.remote, ref], options);
    const tip = listing
      .split("\n")
      .find((line) => line.endsWith(`\t${ref}`))
      ?.split("\t")[0];
    if (!tip || (await git.commitOf(tip))) return tip;
    await git.run(["fetch", ...QUIET_FETCH, "--", this.remote, ref], options);
    return tip;
  }

  async #withRetries<T>(attempt: () => Promise<T>): Promise<T> {
    for (let tries = 0; ; tries++) {
      try {
        return await attempt();
      } catch (error) {
        const pauseMs = PAUSES_MS[tries];
        if (!(error instanceof ConvoyError) || pauseMs === undefined) throw error;
        await sleep(pauseMs);
      }
    }
  }
}
