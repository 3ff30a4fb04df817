import { join } from "node:path";
import type { Settings } from "../core/settings/settings.ts";
import { digest } from "../core/text/digest.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { count, someOf } from "../core/text/wording.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { readIfPresent, statIfPresent } from "../system/files.ts";
import { Lock } from "../system/lock/lock.ts";
import type { Workspace } from "../system/workspace.ts";
import { Git, uncommittedFiles } from "./git.ts";
import { WORK_BRANCHES } from "./worktree-places.ts";

/** `merge-tree --write-tree` first appeared in this version. */
const OLDEST_GIT = [2, 38] as const;
const PATIENCE_MS = 1_200_000;
const NO_IDENTITY = {
  GIT_AUTHOR_NAME: "convoy",
  GIT_AUTHOR_EMAIL: "convoy@localhost",
  GIT_COMMITTER_NAME: "convoy",
  GIT_COMMITTER_EMAIL: "convoy@localhost",
};

export const headRef = (branch: string): string => `refs/heads/${branch}`;

/** The repository as a whole. Nothing here touches a checkout, an index or a branch of the user's. */
export class Repository {
  readonly git: Git;

  constructor(
    readonly workspace: Workspace,
    readonly env: NodeJS.ProcessEnv,
  ) {
    this.git = new Git(workspace.root, env);
  }

  /** Refuses what would fail once work has begun, and points out what the agents will not see. */
  async vet({ branch, base, remote }: Settings, warn: (message: string) => void): Promise<void> {
    const { gitTop, checkout } = this.workspace;
    const refuse = (message: string, hint: string) =>
      new ConvoyError("git_failed", message, `${hint}, or pour with --isolation none.`);
    const [, major = 0, minor = 0] = /(\d+)\.(\d+)/.exec((await this.git.ask(["--version"])) ?? "")?.map(Number) ?? [];
    if (major * 1000 + minor < OLDEST_GIT[0] * 1000 + OLDEST_GIT[1]) {
      throw refuse(`Worktrees need git ${OLDEST_GIT.join(".")} or later.`, "Install it");
    }
    if (!gitTop || !(await this.git.ask(["rev-parse", "--git-dir"])))
      throw refuse(`Worktrees need a git repository, and ${checkout} is in none.`, "Run git init and commit");
    if (branch !== undefined && (await this.git.ask(["check-ref-format", headRef(branch)])) === undefined) {
      throw refuse(`"${branch}" cannot be the name of a branch.`, "Mend the setting");
    }
    for (const name of [branch ?? "convoy/", WORK_BRANCHES].flatMap((each) => /^(.+)\//.exec(each)?.[1] ?? [])) {
      if (await this.tip(name))
        throw refuse(`git cannot have branches under ${name}/ beside your branch ${name}.`, "Rename that");
    }
    if (remote !== undefined && !(await this.git.ask(["remote", "get-url", "--", remote]))) {
      throw refuse(`This repository has no remote "${remote}".`, `Run git remote add ${remote} URL`);
    }
    if (!(await this.baseCommit(base))) {
      if (base !== undefined)
        throw refuse(`The base "${base}" is no branch or commit of this repository.`, "Mend the setting");
      throw refuse(
        "The repository has no commit for a worktree to start from.",
        "Run git add -A && git commit -m first",
      );
    }
    if (branch !== undefined && (await this.exclusively(() => this.checkedOutAt(branch))))
      warn(`${branch} is checked out, and nothing lands on it while it is.`);
    const unseen = (await uncommittedFiles(gitTop, this.env)).filter((path) => !/(?:^|\/)\.convoy\//.test(path));
    if (unseen.length > 0)
      warn(
        `Agents work from the last commit, and will not see ${count(unseen.length, "uncommitted file")}: ${someOf(unseen)}.`,
      );
  }

  baseCommit(base = "HEAD"): Promise<string | undefined> {
    return new Git(this.workspace.checkout, this.env).commitOf(base);
  }

  tip(branch: string): Promise<string | undefined> {
    return this.git.commitOf(headRef(branch));
  }

  /** `landed` are the commits that the branch has held. If it was deleted, it is made again with them. */
  async ensureBranch(branch: string, base: string | undefined, landed: string[], lock: Lock): Promise<string> {
    const tip = await this.tip(branch);
    if (tip) return tip;
    let start = await this.baseCommit(base);
    if (!start)
      throw new ConvoyError(
        "git_failed",
        `There is no commit ${base ?? "HEAD"} for ${branch} to start from.`,
        "Make it",
      );
    for (const commit of landed) {
      if (await this.git.contains(start, commit)) continue;
      if (!(await this.git.commitOf(commit))) {
        throw new ConvoyError(
          "git_failed",
          `${branch} is not in this repository, nor is ${commit}, which an earlier step put on it.`,
          "Fetch that branch",
        );
      }
      start = commit;
    }
    await this.git.run(["update-ref", headRef(branch), start, ""], { lock });
    return start;
  }

  /** git's own worktree and branch commands trip over each other, so they queue here. */
  exclusively<T>(use: (lock: Lock) => Promise<T>): Promise<T> {
    return Lock.holding(this.#lockFolder("git"), PATIENCE_MS, use);
  }

  /** Allows one merge at a time on a branch, and waits for as long as the checks of the merge ahead take. */
  merging<T>(branch: string, use: (lock: Lock) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return Lock.holding(this.#lockFolder(`merge-${digest(branch)}`), Number.POSITIVE_INFINITY, use, signal);
  }

  #lockFolder(name: string): string {
    makeStateFolder(stateFolder(this.workspace.root));
    return join(stateFolder(this.workspace.root), "locks", name);
  }

  /** The checkout that has this branch. One that is rebasing it counts, since an abort would undo a merge. */
  async checkedOutAt(branch: string): Promise<string | undefined> {
    const listing = await this.git.run(["worktree", "list", "--porcelain", "-z"]);
    for (const [first = "", ...fields] of listing.split("\0\0").map((entry) => entry.split("\0"))) {
      const path = first.replace(/^worktree /, "");
      if (fields.includes(`branch ${headRef(branch)}`)) return path;
      const isThere = fields.includes("detached") && statIfPresent(path);
      const own = isThere ? await new Git(path, this.env).ask(["rev-parse", "--absolute-git-dir"]) : undefined;
      const isRebasing = (name: string): boolean =>
        readIfPresent(join(own ?? "", name, "head-name"))?.trim() === headRef(branch);
      if (own && ["rebase-merge", "rebase-apply"].some(isRebasing)) return path;
    }
    return undefined;
  }

  /** Makes an unsigned commit with no hooks, under convoy's name if the user has no git identity. */
  async commit(tree: string, parents: string[], message: string): Promise<string> {
    const hasIdentity = await this.git.ask(["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]);
    return this.git.run(
      ["commit-tree", "--no-gpg-sign", ...parents.flatMap((parent) => ["-p", parent]), "-m", message, tree],
      {
        env: hasIdentity ? {} : NO_IDENTITY,
      },
    );
  }

  /** The tree has markers in the files that conflict. */
  async merge(ours: string, theirs: string): Promise<{ tree: string; conflicts: string[] }> {
    const args = ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
    const { code, stdout } = await this.git.attempt(args);
    const [tree = "", ...conflicts] = (code === 0 || (code === 1 && stdout) ? stdout : await this.git.run(args))
      .split("\0")
      .filter(Boolean);
    return { tree, conflicts };
  }
}
