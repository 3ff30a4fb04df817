import { join } from "node:path";
import { digest } from "../core/text/digest.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { readIfPresent, statIfPresent } from "../system/files.ts";
import { Lock } from "../system/lock/lock.ts";
import { commonGitFolder, type Workspace } from "../system/workspace.ts";
import { Git } from "./git.ts";

const PATIENCE_MS = 1_200_000;
/** Long enough to touch a key, or type a passphrase. */
const SIGNING_MS = 90_000;
const NO_IDENTITY = {
  GIT_AUTHOR_NAME: "convoy",
  GIT_AUTHOR_EMAIL: "convoy@localhost",
  GIT_COMMITTER_NAME: "convoy",
  GIT_COMMITTER_EMAIL: "convoy@localhost",
};

export const headRef = (branch: string): string => `refs/heads/${branch}`;

/** A step's work merged onto another commit. `own` is a commit of the work before the merge. */
export interface MergedWork {
  tree: string;
  conflicts: string[];
  own: string;
}

/** The repository as a whole. Nothing here touches a checkout, an index or a branch of the user's. */
export class Repository {
  readonly git: Git;
  #hasIdentity: Promise<string | undefined> | undefined;

  constructor(
    readonly workspace: Workspace,
    readonly env: NodeJS.ProcessEnv,
    /** For a dry run: a folder that takes all that git would write to read a worktree. */
    readonly scratch?: string,
  ) {
    const objects = join(this.folder, "objects");
    const elsewhere = { GIT_OBJECT_DIRECTORY: scratch, GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects) };
    this.git = new Git(workspace.root, env, scratch ? elsewhere : {});
  }

  /** The top of the user's checkout. */
  get top(): string {
    return this.workspace.gitTop ?? this.workspace.checkout;
  }

  get folder(): string {
    return commonGitFolder(this.top);
  }

  /** The commit of the first of these names that exists. */
  async baseCommit(names: string[]): Promise<string | undefined> {
    for (const name of names) {
      const commit = await this.git.in(this.workspace.checkout).commitOf(name);
      if (commit) return commit;
    }
    return undefined;
  }

  tip(branch: string): Promise<string | undefined> {
    return this.git.commitOf(headRef(branch));
  }

  /** `landed` are the commits that the branch had, if it was deleted. */
  async makeBranch(branch: string, base: string[], landed: string[], lock: Lock): Promise<string> {
    let start = await this.baseCommit(base);
    if (!start)
      throw new ConvoyError(
        "git_failed",
        `This repository has no ${base[0]?.replace("refs/heads/", "branch ")} for ${branch} to start from.`,
        "Fetch or make it",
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
    await this.git.run(["update-ref", "-m", "convoy: start", headRef(branch), start, ""], { lock });
    return start;
  }

  /** git's own worktree and branch commands trip over each other, so they queue here. */
  exclusively<T>(use: (lock: Lock) => Promise<T>): Promise<T> {
    return Lock.holding(this.lockFolder("git"), PATIENCE_MS, use);
  }

  /** Allows one merge at a time on a branch, and waits for as long as the checks of the merge ahead take. */
  merging<T>(branch: string, use: (lock: Lock) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return Lock.holding(this.lockFolder(`merge-${digest(branch)}`), Number.POSITIVE_INFINITY, use, signal);
  }

  lockFolder(name: string): string {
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

  /** Makes a commit with no hooks, under convoy's name if the user has no git identity. */
  async commit(tree: string, parents: string[], message: string, { signed = false } = {}): Promise<string> {
    this.#hasIdentity ??= this.git.ask(["-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT"]);
    const flags = [signed ? "--gpg-sign" : "--no-gpg-sign", ...parents.flatMap((parent) => ["-p", parent])];
    const options = { env: (await this.#hasIdentity) ? {} : NO_IDENTITY, input: `${message}\n` };
    return this.git.run(["commit-tree", ...flags, tree], signed ? { ...options, timeoutMs: SIGNING_MS } : options);
  }

  async signsCommits(): Promise<boolean> {
    return (await this.git.ask(["config", "--type=bool", "commit.gpgSign"])) === "true";
  }

  /** Merges what a tree changed since `base` onto a commit. `own` is a commit of that tree. */
  async mergeOnto(onto: string, { base, tree }: { base: string; tree: string }, subject: string): Promise<MergedWork> {
    const own = await this.commit(tree, [base], subject);
    // git takes the common ancestor for the base, which is another one if the branch was rewritten.
    const ours = (await this.git.contains(onto, base))
      ? onto
      : await this.commit(`${onto}^{tree}`, [base], "The branch");
    return { ...(await this.merge(ours, own)), own };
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
