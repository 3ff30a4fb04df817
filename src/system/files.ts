import {
  closeSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import type { ZodMiniType } from "zod/mini";
import { ConvoyError } from "../core/text/errors.ts";
import { command } from "../core/text/hint.ts";

export function errnoOf(error: unknown): string | undefined {
  const isSystemError = error instanceof Error && "syscall" in error && "code" in error;
  return isSystemError ? String(error.code) : undefined;
}

/** Runs a file operation for which a missing file is an answer and not a fault. */
export function ifPresent<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (errnoOf(error) === "ENOENT" || errnoOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

export const isUnder = (folder: string, path: string): boolean => !/^\.\.(?:\/|$)/.test(relative(folder, path));
export const readIfPresent = (path: string): string | undefined => ifPresent(() => readFileSync(path, "utf8"));
// A start looks for a dozen files that are not there, and an error for each would slow it.
export const statIfPresent = (path: string): Stats | undefined =>
  ifPresent(() => statSync(path, { throwIfNoEntry: false }));
export const namesIn = (folder: string): string[] =>
  (statIfPresent(folder) && ifPresent(() => readdirSync(folder).sort())) ?? [];

/** Undefined if the text is not JSON of that shape. */
export function parseJson<T>(text: string | undefined, schema: ZodMiniType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(text ?? ""));
  } catch {
    return undefined;
  }
}

export const readJson = <T>(path: string, schema: ZodMiniType<T>): T | undefined =>
  parseJson(readIfPresent(path), schema);

/** Replaces a file atomically, keeping links and modes. With `sync`, the new content also survives a power cut. */
export function replaceFile(path: string, content: string | Buffer, { sync }: { sync: boolean }): void {
  // The library is loaded here, so that a command that only reads does not pay for it.
  const atomic: typeof import("write-file-atomic") = require("write-file-atomic");
  // The library would undo Node's ignoring of this signal, and a write past a size limit would then kill convoy.
  if (process.listenerCount("SIGXFSZ") === 0) process.on("SIGXFSZ", () => {});
  // The library's own write would take a short one, as on a full disk, for a success.
  atomic.sync(path, "", { fsync: sync, tmpfileCreated: (draft) => writeFileSync(draft, content) });
  if (sync) syncPath(dirname(path));
}

export function moveSynced(from: string, to: string): void {
  makeKeptFolder(dirname(to));
  renameSync(from, to);
  syncPath(dirname(to));
  syncPath(dirname(from));
}

/** A new folder survives a power cut only once its parent is synced. */
export function makeFolder(path: string): void {
  const first = mkdirSync(path, { recursive: true });
  for (let made = path; first !== undefined && made.length >= first.length; made = dirname(made)) {
    syncPath(dirname(made));
  }
}

/** Makes a folder that looks like a repository, because `git clean -fdx` deletes every other ignored folder. */
export function makeKeptFolder(path: string): void {
  if (statIfPresent(join(path, ".git", "HEAD"))) return;
  makeFolder(path);
  for (const name of ["objects", "refs"]) mkdirSync(join(path, ".git", name), { recursive: true });
  writeFileSync(join(path, ".git", "HEAD"), "ref: refs/heads/none\n");
}

/** Makes a folder that git never sees, without touching the project's own ignore file. False if it was there. */
export function makeIgnoredFolder(path: string): boolean {
  if (statIfPresent(join(path, ".gitignore"))?.size) return false;
  makeFolder(path);
  writeFileSync(join(path, ".gitignore"), "*\n");
  return true;
}

export function withOpenFile<T>(path: string, flags: string | number, use: (descriptor: number) => T): T {
  const descriptor = openSync(path, flags);
  try {
    return use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export function syncPath(path: string): void {
  withOpenFile(path, "r", (descriptor) => {
    try {
      fsyncSync(descriptor);
    } catch (error) {
      // Some file systems cannot sync a folder.
      if (errnoOf(error) !== "EINVAL") throw error;
    }
  });
}

const CAUSES: Record<string, [cause: string, fix: string]> = {
  EACCES: ["permission is denied", "Mend the permissions there, then repeat the command."],
  EPERM: ["permission is denied", "Mend the permissions there, then repeat the command."],
  EROFS: ["the file system is read-only", "Repeat the command where the workspace is writable."],
  ENOSPC: ["the disk is full", "Free some space, then repeat the command."],
  EDQUOT: ["the disk quota is used up", "Free some space, then repeat the command."],
  EFBIG: ["the file would pass the size limit", "Raise the limit (ulimit -f), then repeat the command."],
  ENOENT: ["it does not exist", "Check the path."],
  EISDIR: ["it is a folder", "Name a file."],
  ENOTDIR: ["a part of the path is a file", "Move that file away, then repeat the command."],
  EEXIST: ["a file is in the way", "Move that file away, then repeat the command."],
};

/** Turns a system error into a ConvoyError in plain words, and returns any other error unchanged. */
export function explainFileError(error: unknown, path?: string): unknown {
  const errno = errnoOf(error);
  if (errno === undefined || !(error instanceof Error)) return error;
  const [cause, fix] = CAUSES[errno] ?? [error.message, command("doctor")];
  const where = path ?? ("path" in error ? String(error.path) : "a file");
  return new ConvoyError("file_error", `Cannot use ${where}: ${cause}.`, fix);
}

/** Returns a thrown value as a ConvoyError. Anything that cannot be one is a bug, and is rethrown. */
export function expected(thrown: unknown): ConvoyError {
  const error = explainFileError(thrown);
  if (error instanceof ConvoyError) return error;
  throw error;
}

export const makeScratch = (): string => mkdtempSync(join(tmpdir(), "convoy-"));

export async function withScratch<T>(use: (scratch: string) => Promise<T>): Promise<T> {
  const scratch = makeScratch();
  try {
    return await use(scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** When a file was last written. For one that was deleted, its folder tells. */
export const changedAt = (path: string): number =>
  (ifPresent(() => lstatSync(path)) ?? statIfPresent(dirname(path)))?.mtimeMs ?? 0;

/** A text that changes when a file is written. */
export function fileStamp(path: string): string {
  const stats = ifPresent(() => lstatSync(path));
  return `${stats?.size} ${stats?.mtimeMs}`;
}
