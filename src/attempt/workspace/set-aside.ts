import { shellWord } from "../../core/text/wording.ts";
import { Git } from "../../git/git.ts";
import { named } from "../../git/inspection/inspection.ts";
import { setAsideFiles } from "../../git/set-aside.ts";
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

  const folder = setAsideFiles(top, top, added);
  const restore = `cp -RP ${shellWord(`${folder}/.`)} ${shellWord(top)}`;
  warn(
    `These appeared while the checks ran, and were moved out of the worktree: ${named(added)}. To bring them back: ${restore}`,
  );
  return result;
}
