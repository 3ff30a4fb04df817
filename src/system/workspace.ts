import { appendFileSync, mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { usageError } from "../core/text/errors.ts";
import { once } from "../core/text/values.ts";
import { errnoOf, ifPresent, readIfPresent, statIfPresent } from "./files.ts";

export interface Workspace {
  /** Where `.convoy` and `.beads` are. Linked git worktrees share the main checkout's. */
  root: string;
  /** The same place in the caller's own worktree, where commands run. */
  checkout: string;
  /** The top of the caller's git worktree, if there is one. */
  gitTop?: string;
  beadsFolder?: string;
}

/** The workspace is found from files alone, because starting git would cost more than all the rest of `next`. */
export function findWorkspace(from: string, env: NodeJS.ProcessEnv): Workspace {
  const start = ifPresent(() => realpathSync(from));
  if (!start || !isFolder(start)) {
    throw usageError(`There is no folder ${from}.`, "Check the path after -C.");
  }

  const folders = upwards(start);
  const top = folders.find(hasGit);
  const shared = top === undefined ? undefined : sharedTop(top);
  const inMain = (folder: string): string => (top && shared ? join(shared, relative(top, folder)) : folder);
  const candidates = top === undefined ? folders : folders.slice(0, folders.indexOf(top) + 1);
  const checkout =
    candidates.find((folder) => isFolder(join(inMain(folder), ".convoy")) || hasBeads(inMain(folder))) ?? top ?? start;
  const root = inMain(checkout);

  const nearestBeads = candidates.slice(candidates.indexOf(checkout)).map(inMain).find(hasBeads);
  const beads = env.BEADS_DIR ? resolve(start, env.BEADS_DIR) : nearestBeads && join(nearestBeads, ".beads");
  return { root, checkout, gitTop: top, beadsFolder: beads && redirected(beads) };
}

function upwards(folder: string): string[] {
  const folders = [folder];
  for (let at = folder; dirname(at) !== at; at = dirname(at)) folders.push(dirname(at));
  return folders;
}

function isFolder(path: string): boolean {
  return statIfPresent(path)?.isDirectory() === true;
}

/** A sandbox can leave an empty `.git` behind, as in /tmp. That is no repository. */
function hasGit(folder: string): boolean {
  const git = statIfPresent(join(folder, ".git"));
  return git !== undefined && (!git.isDirectory() || statIfPresent(join(folder, ".git", "HEAD")) !== undefined);
}

/** `~/.beads` is also where bd keeps a user's own formulas, with no database. */
function hasBeads(folder: string): boolean {
  const beads = join(folder, ".beads");
  return isFolder(beads) && (folder !== homedir() || statIfPresent(join(beads, "metadata.json")) !== undefined);
}

/** The main checkout of a linked worktree. A bare repository has none, so its own folder serves. */
function sharedTop(top: string): string {
  const gitFolder = linkedGitFolder(top);
  const common = gitFolder && readIfPresent(join(gitFolder, "commondir"))?.trim();
  if (!gitFolder || !common) return top;
  const repository = realpathSync(resolve(gitFolder, common));
  return basename(repository) === ".git" ? dirname(repository) : repository;
}

/** Makes git ignore a pattern in this clone alone. A failure is ignored, since a sandbox may forbid the write. */
export function excludeFromGit(folder: string, pattern: string): void {
  const top = upwards(folder).find(hasGit);
  if (!top) return;
  try {
    const file = join(linkedGitFolder(top) ?? join(top, ".git"), "info", "exclude");
    if (readIfPresent(file)?.split(/\r?\n/).includes(pattern)) return;
    mkdirSync(dirname(file), { recursive: true });
    appendFileSync(file, `\n${pattern}\n`);
  } catch (error) {
    if (!errnoOf(error)) throw error;
  }
}

/** Where a `.git` that is a file points. */
export function linkedGitFolder(top: string): string | undefined {
  if (isFolder(join(top, ".git"))) return undefined;
  const link = /^gitdir: (.+)$/m.exec(readIfPresent(join(top, ".git")) ?? "")?.[1]?.trim();
  return link && resolve(top, link);
}

/** bd lets a `.beads` folder point to another. */
function redirected(beads: string): string {
  const lines = readIfPresent(join(beads, "redirect"))?.split("\n") ?? [];
  const target = lines.map((line) => line.trim()).find((line) => line !== "" && !line.startsWith("#"));
  return target ? resolve(dirname(beads), target) : beads;
}

export const homeIn = (env: NodeJS.ProcessEnv): string => env.HOME || homedir();

export function userConfigFolder(env: NodeJS.ProcessEnv): string {
  return join(env.XDG_CONFIG_HOME || join(homeIn(env), ".config"), "convoy");
}

export function userStateFolder(env: NodeJS.ProcessEnv): string {
  return join(env.XDG_STATE_HOME || join(homeIn(env), ".local", "state"), "convoy");
}

/** The installed package, which holds the built-in formulas and the skill. */
export const packageFolder = (): string => dirname(__dirname);

/** Changes with each build or install, because one build may not be able to read what another has cached. */
export const buildStamp = once((): string => String(statIfPresent(join(__dirname, "convoy.cjs"))?.ctimeMs));

/** The git folder that all worktrees of a repository share. */
export function commonGitFolder(top: string): string {
  const own = linkedGitFolder(top) ?? join(top, ".git");
  return resolve(own, readIfPresent(join(own, "commondir"))?.trim() ?? ".");
}

/** The top of the main checkout, also for a caller in a linked worktree. */
export const mainTopOf = ({ root, checkout, gitTop = checkout }: Workspace): string =>
  resolve(root, relative(checkout, gitTop));
