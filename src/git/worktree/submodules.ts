import { existsSync } from "node:fs";
import { join } from "node:path";
import { expected, namesIn, statIfPresent } from "../../system/files.ts";
import { Git, uncommittedStamps } from "../git.ts";
import { GITLINK } from "./files.ts";

// `git submodule update --init` would write to the user's config, and fetch what the user's checkout has already.

/** The name of each declared submodule, by its path. */
export async function declaredSubmodules(git: Git): Promise<Map<string, string>> {
  if (!statIfPresent(join(git.cwd, ".gitmodules"))) return new Map();
  const listing = await git.ask(["config", "-z", "--file=.gitmodules", "--get-regexp", "^submodule\\..*\\.path$"]);
  const entries = [...(listing ?? "").matchAll(/submodule\.([^\n]+)\.path\n([^\0]+)/g)];
  return new Map(entries.map(([, name = "", path = ""]) => [path.replace(/\/$/, ""), name]));
}

const isFilled = (folder: string): boolean => existsSync(join(folder, ".git"));

/**
 * Checks out each submodule at the commit that the index names, from its copy under `source` if there is one.
 * With `onlyEmpty`, those that are filled stay as they are. Returns why any is still empty.
 */
export async function updateSubmodules(
  git: Git,
  source: string,
  env: NodeJS.ProcessEnv,
  onlyEmpty = false,
): Promise<string[]> {
  const declared = await declaredSubmodules(git);
  const entries = declared.size > 0 ? await git.list(["ls-files", "--stage", "-z", "--", ...declared.keys()]) : [];
  const failures: string[] = [];
  for (const entry of entries) {
    const [, commit = "", path = ""] = new RegExp(`^${GITLINK} (\\w+) 0\\t(.+)`, "s").exec(entry) ?? [];
    const [name, inner, copy] = [declared.get(path), new Git(join(git.cwd, path), env), join(source, path)];
    const wasFilled = isFilled(inner.cwd);
    if (name === undefined || !existsSync(inner.cwd) || (wasFilled ? onlyEmpty : namesIn(inner.cwd).length > 0))
      continue;
    if (wasFilled && (await inner.commitOf("HEAD")) === commit) continue;
    try {
      await checkOut(git, inner, { name, path, commit }, isFilled(copy) ? new Git(copy, env) : undefined);
      if (isFilled(inner.cwd)) failures.push(...(await updateSubmodules(inner, copy, env)));
    } catch (thrown) {
      // One that stayed at another commit would be read as the step's change.
      if (isFilled(inner.cwd)) throw thrown;
      failures.push(`The submodule ${path} is empty in worktrees. ${expected(thrown).message}`);
    }
  }
  return failures;
}

async function checkOut(
  git: Git,
  inner: Git,
  { name, path, commit }: Record<"name" | "path" | "commit", string>,
  copy?: Git,
): Promise<void> {
  const update = (...settings: string[]): Promise<string> =>
    git.run([
      ...[`submodule.${name}.active=true`, ...settings].flatMap((each) => ["-c", each]),
      "submodule",
      "--quiet",
      "update",
      ...(copy ? ["--checkout"] : []),
      "--",
      path,
    ]);
  if (!copy || !(await copy.commitOf(commit))) return void (await update());
  const local = ["-c", "protocol.file.allow=always"];
  const isNew = !isFilled(inner.cwd);
  if (isNew) await update(`submodule.${name}.url=${copy.cwd}`, "protocol.file.allow=always");
  else {
    await inner.run([...local, "fetch", "--quiet", "--", copy.cwd, commit]);
    await inner.run(["checkout", "--quiet", "--detach", commit]);
  }
  // The clone must know the real remote, to tell whether a commit in it has been pushed.
  const url = isNew && (await copy.ask(["remote", "get-url", "origin"]));
  if (!url) return;
  await inner.run(["remote", "set-url", "origin", "--", url]);
  await inner.run([
    ...local,
    "fetch",
    "--quiet",
    "--prune",
    "--",
    copy.cwd,
    "+refs/remotes/origin/*:refs/remotes/origin/*",
  ]);
}

/** Each uncommitted file of the submodules with its stamp, by its path from the top. Compiled Python is left out. */
export async function editsInSubmodules(git: Git, env: NodeJS.ProcessEnv): Promise<[string, string][]> {
  const edits: [string, string][] = [];
  for (const path of (await declaredSubmodules(git)).keys()) {
    const inner = new Git(join(git.cwd, path), env);
    if (!isFilled(inner.cwd)) continue;
    const nested = await declaredSubmodules(inner);
    const own = (await uncommittedStamps(inner.cwd, env)).filter(
      ([file]) => !file.includes("__pycache__/") && !nested.has(file),
    );
    for (const [file, stamp] of [...own, ...(await editsInSubmodules(inner, env))])
      edits.push([`${path}/${file}`, stamp]);
  }
  return edits;
}
