import { existsSync, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import picomatch from "picomatch";
import type { Step } from "../../core/model/step.ts";
import { filesOf, isReadonly } from "../../core/model/step-settings.ts";
import { count, shellWord, someOf } from "../../core/text/wording.ts";
import { ifPresent, namesIn, statIfPresent } from "../../system/files.ts";
import { Git } from "../git.ts";
import { Extras } from "../worktree/extras.ts";
import { type Change, GITLINK, SYMLINK, type Work } from "../worktree/files.ts";
import { declaredSubmodules } from "../worktree/submodules.ts";
import type { Worktree } from "../worktree/worktree.ts";

// What is wrong with a step's changes, before any check is run on them.

export const named = (paths: string[]): string =>
  someOf(
    paths.map((path) => path.slice(-150)),
    10,
  );

export const changedPaths = ({ changes }: Work): string => named(changes.map(({ path }) => path));

export const nestedRepository = (path: string): string =>
  `${path} is a git repository of its own, so none of its files would be committed. Remove ${path}/.git, and if it is staged: git rm --cached ${shellWord(path)}`;

export function outOfScope(step: Step, { place: { prefix } }: Worktree, { changes }: Work): string | undefined {
  const paths = changes.map(({ path }) => path);
  if (isReadonly(step)) return paths.length > 0 ? `It is read-only, and changed ${named(paths)}.` : undefined;
  const files = filesOf(step);
  if (files.length === 0) return undefined;
  // A rework or an item may leave nothing to do here, and the files of a step that a worker added are only its limit.
  const mayBeEmpty = step.bead.marks.landed ?? step.bead.frozen.copy ?? step.bead.frozen.added?.byWorker;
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

/** GitHub warns above this, and other forges refuse sooner than it does. */
const MOST_BYTES = 50 * 2 ** 20;

/** A file that LFS tracks is small in git, and one that was already this large may stay so. */
export async function largeFilesIn({ git, place }: Worktree, { changes }: Work): Promise<string | undefined> {
  const isLarge = async (blob?: string): Promise<boolean> =>
    blob !== undefined && Number(await git.ask(["cat-file", "-s", blob])) > MOST_BYTES;
  const moved = new Set(changes.map(({ oldBlob }) => oldBlob));
  const large: string[] = [];
  for (const { path, oldBlob, newBlob } of changes) {
    const mayBe = !moved.has(newBlob) && (statIfPresent(join(place.path, path))?.size ?? 0) > MOST_BYTES;
    if (mayBe && (await isLarge(newBlob)) && !(await isLarge(oldBlob))) large.push(path);
  }
  if (large.length === 0) return undefined;
  return `It would commit ${named(large)}, of over 50 MB, which is too large for a forge. Delete or ignore that, or have git lfs track it.`;
}

/** A merge would put such a link in place of the user's own files, and no clone could follow it. */
export function linksOutOf({ place }: Worktree, { changes }: Work): string | undefined {
  const leadsOut = ({ path, newMode, oldBlob, newBlob }: Change): boolean => {
    const target = newMode === SYMLINK && oldBlob !== newBlob && ifPresent(() => readlinkSync(join(place.path, path)));
    return Boolean(
      target && target !== "/dev/null" && (isAbsolute(target) || /^\.\.(?:\/|$)/.test(join(dirname(path), target))),
    );
  };
  const links = changes.filter(leadsOut).map(({ path }) => path);
  if (links.length === 0) return undefined;
  return `It would commit a link that leads out of the repository, or by an absolute path: ${named(links)}. Remove the link, and install or copy what it stood for.`;
}

/** Finds work inside a nested repository. A commit keeps only its id, so the work would be lost with the worktree. */
export async function nestedWorkIn(
  worktree: Worktree,
  { tree, changes }: Work,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const top = worktree.place.path;
  const moved = new Set(changes.filter(({ newMode }) => newMode === GITLINK).map(({ path }) => path));
  if (moved.size === 0 && !statIfPresent(join(top, ".gitmodules"))) return undefined;
  const declared = await declaredSubmodules(worktree.git);
  const edits = (await worktree.editsInSubmodules()).map(([path]) => path);
  const entries = (await worktree.git.list(["ls-tree", "-r", "-z", tree])).filter((entry) => entry.startsWith(GITLINK));

  for (const path of entries.map((entry) => entry.slice(entry.indexOf("\t") + 1))) {
    if (moved.has(path) && !declared.has(path)) {
      return nestedRepository(path);
    }
    const names = namesIn(join(top, path));
    const inner = new Git(join(top, path), env);
    const edited = names.includes(".git")
      ? edits.filter((file) => file.startsWith(`${path}/`))
      : names.map((name) => `${path}/${name}`);
    const isUnpushed =
      moved.has(path) && names.includes(".git") && !(await inner.ask(["branch", "--remotes", "--contains", "HEAD"]));
    if (edited.length > 0 || isUnpushed)
      return `It has changes inside the submodule ${path} that are on no remote of that, and cannot land: ${edited.length > 0 ? named(edited) : "its commit"}. Put that back, or ask.`;
  }
  return undefined;
}

const OUTPUT_FOLDER =
  /^(?:dist|build|out|target|vendor|deps|_build|coverage|htmlcov|obj|site|_site|[\w-]*(?:reports?|results))$/;
const SCRATCH =
  /(?:^|\/)(?:\.(?!github\/)|(?:te?mp|logs?|cache)\/)|(?:\.(?:log|pid|lock|tmp|bak|orig|rej|out|map|env|tsbuildinfo)|[.-]lock\.\w+|(?:coverage|junit)[\w.-]*|~|\/)$/;
const GENERATED_NAME = /(?:^|[/._-])(?:generated|gen|pb2?|min)[/._]|\.d\.ts$|\b_version\.py$/;
const PACKAGE_FILES = [
  "package.json",
  "pyproject.toml",
  "setup.py",
  "Cargo.toml",
  "go.mod",
  "pom.xml",
  "build.gradle",
  "build.gradle.kts",
  "Makefile",
  "CMakeLists.txt",
];

/** Whether an ignored file looks like something that was written: text, and not scratch, generated or in a package's output folder. */
export function looksWritten({ place }: Worktree, path: string, isAllItDid: boolean): boolean {
  const parts = path.split("/");
  const isPackage = (folder: string): boolean =>
    folder === place.path || PACKAGE_FILES.some((name) => existsSync(join(folder, name)));
  const isOutput = parts
    .slice(0, -1)
    .some((part, depth) => OUTPUT_FOLDER.test(part) && isPackage(join(place.path, ...parts.slice(0, depth))));
  const isExcused = isAllItDid ? /(?:^|\/)\.coverage$|\.log$/.test(path) : SCRATCH.test(path);
  const stats =
    isOutput || isExcused || GENERATED_NAME.test(path) ? undefined : ifPresent(() => lstatSync(join(place.path, path)));
  const content = stats?.isFile() && stats.size < 1_000_000 ? readFileSync(join(place.path, path), "latin1") : "\0";
  return !content.includes("\0") && !/generated|do not edit/i.test(content.slice(0, 500));
}

/** Why a worktree must not be removed without --force, if there is a reason, and else the extras to keep from it. */
export async function unmergedIn(
  worktree: Worktree,
  branch: string,
  env: NodeJS.ProcessEnv,
): Promise<{ why?: string; extras: string[] }> {
  const work = await worktree.work(branch);
  const paths = work.changes.map(({ path }) => path);
  if (paths.length > 0) return { why: `${count(paths.length, "file")} not on ${branch}: ${named(paths)}`, extras: [] };
  if (await nestedWorkIn(worktree, work, env)) return { why: "it has changes inside a submodule", extras: [] };
  const extras = new Extras(worktree);
  const isEmptyFolder = (path: string): boolean =>
    path.endsWith("/") && namesIn(join(worktree.place.path, path)).length === 0;
  return { extras: extras.ofAgent(await extras.all(work.tree)).filter((path) => !isEmptyFolder(path)) };
}

/** The ignored files that the agent made, and that neither `setup` nor a check makes too. */
export async function ignoredWork(worktree: Worktree, { tree }: Work): Promise<string[]> {
  const extras = new Extras(worktree);
  const { prepared = [], made = [] } = worktree.notes;
  const generated = new Set([...prepared, ...made].map(([path]) => path));
  return extras.ofAgent(await extras.all(tree)).filter((path) => !generated.has(path));
}
