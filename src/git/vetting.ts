import type { Settings } from "../core/settings/settings.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { count, someOf } from "../core/text/wording.ts";
import { expected } from "../system/files.ts";
import { type Git, uncommittedFiles } from "./git.ts";
import { headRef, type Repository } from "./repository.ts";
import { WORK_BRANCHES } from "./worktree-places.ts";

// What a convoy with worktrees needs of its repository, tried before any agent starts.

/** `merge-tree --write-tree` first appeared in this version. */
const OLDEST_GIT = [2, 38] as const;

const refuse = (message: string, hint: string): ConvoyError =>
  new ConvoyError("git_failed", message, `${hint}, or pour with --isolation none.`);

/** Refuses what would fail once work has begun, and points out what the agents will not see. */
export async function vet(
  repository: Repository,
  settings: Settings,
  base: string[],
  warn: (message: string) => void,
): Promise<void> {
  const { git, workspace, env } = repository;
  const { branch, remote } = settings;
  const [, major = 0, minor = 0] = /(\d+)\.(\d+)/.exec((await git.ask(["--version"])) ?? "")?.map(Number) ?? [];
  if (major * 1000 + minor < OLDEST_GIT[0] * 1000 + OLDEST_GIT[1])
    throw refuse(`Worktrees need git ${OLDEST_GIT.join(".")} or later.`, "Install it");
  if (!workspace.gitTop || !(await git.ask(["rev-parse", "--git-dir"])))
    throw refuse(`Worktrees need a git repository, and ${workspace.checkout} is in none.`, "Run git init and commit");
  await requireFreeName(git, branch);
  if (remote !== undefined && !(await git.ask(["remote", "get-url", "--", remote])))
    throw refuse(`This repository has no remote "${remote}".`, `Run git remote add ${remote} URL`);
  const start = await repository.baseCommit(base);
  if (!start && settings.base !== undefined)
    throw refuse(`The base "${settings.base}" is no branch or commit of this repository.`, "Mend the setting");
  if (!start && !(await git.commitOf("HEAD")))
    throw refuse("The repository has no commit for a worktree to start from.", "Run git add -A && git commit -m first");
  if (start && (await repository.signsCommits())) await requireSignature(repository, start);

  if (branch !== undefined && (await repository.exclusively(() => repository.checkedOutAt(branch))))
    warn(`${branch} is checked out, and nothing lands on it while it is.`);
  const [lag, uncommitted] = await Promise.all([
    lagOf(git.in(workspace.checkout), base),
    uncommittedFiles(workspace.gitTop, env),
  ]);
  if (lag) warn(lag);
  const unseen = uncommitted.filter((path) => !/(?:^|\/)\.(?:convoy\/|worktreeinclude$)/.test(path));
  if (unseen.length > 0)
    warn(
      `Agents work from the last commit, and will not see ${count(unseen.length, "uncommitted file")}: ${someOf(unseen)}.`,
    );
}

/** git takes these for an option or for a ref of its own, or cannot make a file of that name. */
const isMisread = (branch: string): boolean =>
  /^(?:-|@$|(?:[A-Z_]+_)?HEAD$|(?:refs|heads|tags|remotes)\/)/.test(branch) ||
  `${branch}/`.startsWith(WORK_BRANCHES) ||
  branch.split("/").some((part) => Buffer.byteLength(part) > 240);

async function requireFreeName(git: Git, branch: string | undefined): Promise<void> {
  if (
    branch !== undefined &&
    (isMisread(branch) || (await git.ask(["check-ref-format", headRef(branch)])) === undefined)
  )
    throw refuse(`"${branch}" cannot be the name of a branch.`, "Mend the setting");
  const refs = await git.lines(["for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags", "refs/remotes"]);
  const wanted = [branch ?? "convoy/", WORK_BRANCHES].map(headRef);
  for (const ref of refs) {
    const name = ref.split("/").slice(2).join("/");
    if (wanted.some((each) => each.startsWith(`${ref}/`)))
      throw refuse(`git cannot have branches under ${name}/ beside your branch ${name}.`, "Rename that");
    if (branch !== undefined && ref.startsWith(`${headRef(branch)}/`))
      throw refuse(`git cannot have a branch ${branch} beside your branch ${name}.`, "Choose another name");
    if (name === branch && ref !== headRef(branch))
      throw refuse(`git would confuse a branch ${branch} with ${ref}.`, "Choose another name");
  }
}

async function requireSignature(repository: Repository, commit: string): Promise<void> {
  try {
    await repository.commit(`${commit}^{tree}`, [], "A trial of the signing key", { signed: true });
  } catch (thrown) {
    const message = `commit.gpgsign is on, and git cannot sign a commit here. ${expected(thrown).message}`;
    throw new ConvoyError(
      "git_failed",
      message,
      "Unlock the key, as with ssh-add or gpg-agent, then repeat the command.",
    );
  }
}

async function lagOf(git: Git, [base = "HEAD"]: string[]): Promise<string | undefined> {
  const name = base.replace(/^refs\/heads\//, "");
  const behind = Number(await git.ask(["rev-list", "--count", "--end-of-options", `${base}..${name}@{upstream}`]));
  if (!behind) return undefined;
  const [own, upstream] = await git.lines(["rev-parse", "--abbrev-ref", base, `${name}@{upstream}`]);
  return `The base, ${own}, is ${count(behind, "commit")} behind ${upstream}. To start from those, pull first, or set base = "${upstream}".`;
}
