import { cpSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { shellWord } from "../../core/text/wording.ts";
import { Git } from "../../git/git.ts";
import { named } from "../../git/inspection.ts";
import { randomId } from "../../system/random.ts";
import type { Context } from "../../transactions/context.ts";

/**
 * For `convoy check` in a step's worktree, where new files would be committed as the step's work. They are moved away,
 * and not deleted, since the step's agent may have written one meanwhile.
 */
export async function settingAsideNewFiles<T>(top: string, { env, warn }: Context, run: () => Promise<T>): Promise<T> {
  const git = new Git(top, env);
  const untracked = async () => (await git.ask(["ls-files", "-z", "--others", "--exclude-standard"]))?.split("\0");
  const before = await untracked();
  const result = await run();
  const known = new Set(before);
  const added = before ? ((await untracked()) ?? []).filter((path) => path && !known.has(path)) : [];
  if (added.length === 0) return result;

  // The files go into git's common folder, which a sandboxed worker can write to and which outlasts the worktree.
  const common = await git.run(["rev-parse", "--path-format=absolute", "--git-common-dir"]);
  const folder = join(common, "convoy-set-aside", `${basename(top)}-${randomId(6)}`);
  for (const path of added) cpSync(join(top, path), join(folder, path), { recursive: true, verbatimSymlinks: true });
  for (const path of added) rmSync(join(top, path), { recursive: true, force: true });
  const restore = `cp -RP ${shellWord(`${folder}/.`)} ${shellWord(top)}`;
  warn(
    `These appeared while the checks ran, and were moved out of the worktree: ${named(added)}. To bring them back: ${restore}`,
  );
  return result;
}
