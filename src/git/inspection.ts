import { join } from "node:path";
import picomatch from "picomatch";
import type { Step } from "../core/model/step.ts";
import { filesOf, isReadonly } from "../core/model/step-settings.ts";
import { count, someOf } from "../core/text/wording.ts";
import { namesIn, statIfPresent } from "../system/files.ts";
import { Git } from "./git.ts";
import type { Worktree } from "./worktree.ts";
import { GITLINK, type Work } from "./worktree-files.ts";

// What is wrong with a step's changes, before any check is run on them.

export const named = (paths: string[]): string =>
  someOf(
    paths.map((path) => path.slice(-150)),
    10,
  );

export const changedPaths = ({ changes }: Work): string => named(changes.map(({ path }) => path));

export const nestedRepository = (path: string): string =>
  `${path} is a git repository of its own, so none of its files would be committed. Remove ${path}/.git.`;

export function outOfScope(step: Step, { place: { prefix } }: Worktree, { changes, tree }: Work): string | undefined {
  const paths = changes.map(({ path }) => path);
  if (isReadonly(step)) {
    return paths.length > 0
      ? `It is read-only, and changed ${named(paths)}. Those changes were put back. git show ${tree} lists them.`
      : undefined;
  }
  const files = filesOf(step);
  if (files.length === 0) return undefined;
  // A rework may leave nothing to do here, and the files of a step that a worker added are only its limit.
  const mayBeEmpty = step.bead.marks.landed ?? step.bead.frozen.added?.byWorker;
  if (paths.length === 0) return mayBeEmpty ? undefined : `It changed none of its files: ${named(files)}.`;
  const matches = picomatch(
    files.flatMap((pattern) => [pattern, `${pattern}/**`]),
    { dot: true },
  );
  // A name such as app/[id] is a path before it is a pattern.
  const isListed = (path: string): boolean => files.some((file) => `${path}/`.startsWith(`${file}/`)) || matches(path);
  const outside = paths.filter((path) => !path.startsWith(prefix) || !isListed(path.slice(prefix.length)));
  return outside.length > 0
    ? `It changed ${named(outside)}, outside its files: ${named(files)}. Put those back.`
    : undefined;
}

export async function secretsIn(worktree: Worktree, { changes }: Work): Promise<string | undefined> {
  const moved = new Set(changes.flatMap(({ oldBlob, newBlob }) => (newBlob ? [] : oldBlob)));
  const files = changes
    .filter(({ newBlob }) => newBlob && !moved.has(newBlob))
    .map(({ path, oldBlob }) => ({
      path,
      isNew: !oldBlob,
      before: async () => (await worktree.git.ask(["cat-file", "blob", oldBlob ?? ""])) ?? "",
    }));
  if (files.length === 0) return undefined;
  const found = await (await import("./secret-scan.ts")).findSecrets(worktree.place.path, files);
  return found.length > 0
    ? `It would commit a secret: ${named(found)}. Nothing was committed. Remove it, or keep its file out of git. If it is a false alarm, ask the user.`
    : undefined;
}

/** Finds work inside a nested repository. A commit keeps only its id, so the work would be lost with the worktree. */
export async function nestedWorkIn(
  worktree: Worktree,
  { tree, changes }: Work,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const top = worktree.place.path;
  const moved = new Set(changes.filter(({ isGitlink }) => isGitlink).map(({ path }) => path));
  if (moved.size === 0 && !statIfPresent(join(top, ".gitmodules"))) return undefined;
  const declared =
    (await worktree.git.ask(["config", "--file=.gitmodules", "--get-regexp", "\\.path$"]))?.split("\n") ?? [];
  const entries = (await worktree.git.list(["ls-tree", "-r", "-z", tree])).filter((entry) => entry.startsWith(GITLINK));

  for (const path of entries.map((entry) => entry.slice(entry.indexOf("\t") + 1))) {
    if (moved.has(path) && !declared.some((line) => line.endsWith(`.path ${path}`))) {
      return nestedRepository(path);
    }
    const names = namesIn(join(top, path));
    const inner = new Git(join(top, path), env);
    const isDirty = names.includes(".git") ? await inner.ask(["status", "--porcelain"]) : names.length > 0;
    const isUnpushed =
      moved.has(path) && names.includes(".git") && !(await inner.ask(["branch", "--remotes", "--contains", "HEAD"]));
    if (isDirty || isUnpushed)
      return `It has changes inside the submodule ${path} that are on no remote of that, and cannot land.`;
  }
  return undefined;
}

const MADE_BY_TOOLS =
  /(?:^|\/)(?:node_modules|dist|build|out|target|vendor|coverage|venv|bin|obj|tmp|__pycache__|\.[^/]+|[^/]+\.egg-info)\/|(?:\.(?:pyc|o|class|log|tsbuildinfo)|\/?\.(?:DS_Store|coverage|eslintcache))$/;

/** Ignored files that somebody may have written. They are not committed, though a check may have needed them. */
async function ignoredWorkIn(worktree: Worktree): Promise<string[]> {
  const known = new Set(worktree.notes.byproducts);
  return (await worktree.files.ignored()).filter(
    (path) => !known.has(path) && !MADE_BY_TOOLS.test(path) && !worktree.isStoreFile(path),
  );
}

/** Why a worktree must not be removed without --force, if there is a reason. */
export async function unmergedIn(
  worktree: Worktree,
  branch: string,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const work = await worktree.work(branch);
  const paths = work.changes.map(({ path }) => path);
  if (paths.length > 0) return `${count(paths.length, "file")} not on ${branch}: ${named(paths)}`;
  if (await nestedWorkIn(worktree, work, env)) return "it has changes inside a submodule";
  const ignored = await ignoredWorkIn(worktree);
  return ignored.length > 0 ? `git ignores these, so they were not committed: ${named(ignored)}` : undefined;
}
