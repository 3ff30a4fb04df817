import { join } from "node:path";
import { ConvoyError } from "../../core/text/errors.ts";
import { excerpt, shellWord, someOf } from "../../core/text/wording.ts";
import { statIfPresent } from "../../system/files.ts";
import { Git, type GitOptions } from "../git.ts";
import type { Range } from "../inspection/ranges.ts";
import { headRef, type Repository } from "../repository.ts";

/** Moves a branch from one commit to a later one, with the files of the checkout that has it. False if it is no longer at `from`. */
export function fastForward(
  repository: Repository,
  branch: string,
  { from, to }: Range,
  why: string,
): Promise<boolean> {
  return repository.exclusively(async (lock) => {
    if ((await repository.tip(branch)) !== from) return false;
    const path = await repository.checkedOutAt(branch);
    if (path && statIfPresent(path))
      await inCheckout(new Git(path, repository.env), branch, to, { lock, env: { GIT_REFLOG_ACTION: why } });
    else await repository.git.attempt(["update-ref", "-m", why, headRef(branch), to, from], { lock });
    if (await repository.git.contains(headRef(branch), to)) return true;
    if ((await repository.tip(branch)) !== from) return false;
    throw new ConvoyError(
      "git_failed",
      `git could not move ${branch}.`,
      `git fetch . ${to}:${shellWord(branch)} shows why`,
    );
  });
}

async function inCheckout(git: Git, branch: string, to: string, options: GitOptions): Promise<void> {
  const refuse = (why: string, hint: string): ConvoyError =>
    new ConvoyError(
      "git_failed",
      `The work has passed, but ${branch} is checked out in ${git.cwd}, ${why} Nothing was changed.`,
      hint,
    );
  const folder = await git.run(["rev-parse", "--absolute-git-dir"]);
  const underWay = ["rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer"];
  if (underWay.some((name) => statIfPresent(join(folder, name))))
    throw refuse("where a merge, rebase or the like is under way.", "Finish or abort that");
  const before = await git.commitOf("HEAD");
  const { code, stderr } = await git.attempt(
    [
      // convoy's own git ignores sparse checkouts, and the user's must stay one.
      ...["-c", `core.sparseCheckout=${await isSparse(git)}`, "-c", `branch.${branch}.mergeOptions=`],
      ...["merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures", to],
    ],
    options,
  );
  if (code === 0 || (await git.commitOf("HEAD")) !== before || !(await git.contains(to, "HEAD"))) return;
  const paths = [...stderr.matchAll(/^\t(.+)/gm)].flatMap(([, path]) => path ?? []);
  if (paths.length > 0)
    throw refuse(
      `and landing would overwrite what is not committed there: ${someOf(paths)}.`,
      "Commit, stash or move those",
    );
  throw refuse(`where git says: ${excerpt(stderr.replace(/\s+/g, " "), 400)}`, "Mend what git names");
}

async function isSparse(git: Git): Promise<boolean> {
  const values = await git.lines(["config", "--type=bool", "--get-all", "core.sparseCheckout"]);
  // The last value is convoy's own.
  return values.at(-2) === "true";
}
