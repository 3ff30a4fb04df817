import { constants, cpSync, lstatSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";
import { ifPresent, statIfPresent } from "../../system/files.ts";
import { readTextFile } from "../../system/text-file.ts";
import { type Git, nulSeparated } from "../git.ts";
import type { Repository } from "../repository.ts";
import { isStoreFile } from "../status.ts";

export const INCLUDE_FILE = ".worktreeinclude";

/** The ignored files of a checkout, with a folder that is ignored as a whole named once. */
export async function ignoredIn(git: Git): Promise<string[]> {
  const args = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory"];
  return ((await git.ask(args)) ?? "").split("\0").filter((path) => path && !/(?:^|\/)\.(?:beads|convoy)\//.test(path));
}

/** Copies the user's files that are both ignored and listed, unless the worktree has them. Returns their paths. */
export async function copyIncluded({ git, top, workspace }: Repository, to: string): Promise<string[]> {
  const paths: string[] = [];
  for (const folder of new Set([top, workspace.checkout]))
    for (const path of await listedIn(git.in(folder))) paths.push(relative(top, join(folder, path)));
  for (const path of paths) {
    const [from, copy] = [join(top, path), join(to, path)];
    if (ifPresent(() => lstatSync(copy))) continue;
    // A link to a file would lead nowhere from the worktree, or back to the user's own.
    const dereference = statIfPresent(from)?.isFile() === true && !path.includes("node_modules/");
    const options = { recursive: true, preserveTimestamps: true, mode: constants.COPYFILE_FICLONE };
    ifPresent(() => cpSync(dereference ? realpathSync(from) : from, copy, { ...options, verbatimSymlinks: true }));
  }
  return paths;
}

async function listedIn(git: Git): Promise<string[]> {
  const file = join(git.cwd, INCLUDE_FILE);
  if (!statIfPresent(file)) return [];
  const text = readTextFile(file, {
    label: INCLUDE_FILE,
    limitBytes: 100_000,
    tooLargeHint: "List folders or patterns.",
  });
  const patterns = text
    .split(/\r\n?|\n/)
    .map((line) => line.trim())
    .filter((line) => /^[^#]/.test(line));
  if (patterns.length === 0) return [];
  const listed = await git.list([
    "ls-files",
    "-z",
    "--others",
    "--ignored",
    ...patterns.map((each) => `--exclude=${each}`),
  ]);
  // A pattern such as .env is not meant for the files of installed packages.
  const isMeant = (path: string): boolean =>
    !isStoreFile(path) &&
    path.split("/").every((part) => !/^(?:node_modules|\.?venv)$/.test(part) || text.includes(part));
  const input = nulSeparated(listed.filter(isMeant));
  const { stdout } = await git.attempt(["check-ignore", "-z", "--stdin"], {
    input,
    env: { GIT_LITERAL_PATHSPECS: "0" },
  });
  return stdout.split("\0").filter(Boolean);
}
