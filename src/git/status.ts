import { lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { UncommittedFile } from "../core/model/caller.ts";
import { digest } from "../core/text/digest.ts";
import { changedAt, errnoOf, fileStamp, ifPresent } from "../system/files.ts";

type Ask = (...args: string[]) => string | undefined;

/** A larger file is told by its size and time, since every look at its convoy would read it. */
const MOST_READ_BYTES = 1_000_000;

/** The arguments with which git lists what differs from HEAD or is untracked. */
export const STATUS = ["status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"];

/** The files of that list, as paths from the top of the checkout. */
export function filesInStatus(status = ""): { path: string; isTracked: boolean }[] {
  return status
    .split("\0")
    .map((entry) => ({ path: entry.slice(3), isTracked: !entry.startsWith("??") }))
    .filter(({ path }) => path && !isStoreFile(path.replace(/^.*\/(?=\.(?:beads|convoy)\/)/, "")));
}

export function uncommitted(ask: Ask, top: string): UncommittedFile[] {
  return filesInStatus(ask("--no-optional-locks", ...STATUS, "--ignore-submodules=untracked")).map((file) => {
    const path = join(top, file.path);
    return { ...file, madeAt: ifPresent(() => lstatSync(path))?.birthtimeMs ?? 0, writtenAt: changedAt(path) };
  });
}

export function contentOf(ask: Ask, path: string): string {
  const stats = ifPresent(() => lstatSync(path));
  if (stats?.isDirectory()) {
    const inner = (...args: string[]): string | undefined => ask("--no-optional-locks", "-C", path, ...args);
    return digest([inner("rev-parse", "HEAD"), inner("diff-index", "--patch", "--submodule=diff", "HEAD")]);
  }
  try {
    if (stats?.isFile() && stats.size <= MOST_READ_BYTES) return digest([stats.mode, readFileSync(path, "latin1")]);
  } catch (error) {
    // A file that cannot be read still has its size and time.
    if (!errnoOf(error)) throw error;
  }
  return fileStamp(path);
}

/** What a store writes as a side effect, and is nobody's work. People edit the other files of `.beads`. */
export const isStoreFile = (path: string): boolean =>
  /^\.(?:beads\/(?!formulas\/|hooks\/|\.gitignore$|[^/]+\.(?:md|ya?ml)$)|convoy\/state\/)/.test(path);
