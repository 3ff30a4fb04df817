import { join } from "node:path";
import { withScratch } from "../system/files.ts";
import type { Git } from "./git.ts";

export interface FileChange {
  path: string;
  /** The path before a rename. */
  oldPath?: string;
  status: "added" | "deleted" | "renamed" | "changed";
  /** Set if the file's mode or kind has changed, or is not that of a plain file. */
  modes?: [before: string, after: string];
  added: number;
  removed: number;
  isBinary: boolean;
  blobs: string[];
}

/** Gives git an empty folder to run in, because a .gitattributes could make a text file pass for a binary one. */
export function withoutAttributes<T>(git: Git, gitFolder: string, use: (git: Git) => Promise<T>): Promise<T> {
  return withScratch((bare) =>
    use(git.in(bare, { GIT_DIR: gitFolder, GIT_WORK_TREE: bare, GIT_INDEX_FILE: join(bare, "index") })),
  );
}

const STATUSES: Record<string, FileChange["status"]> = { A: "added", D: "deleted", R: "renamed" };
const PLAIN_MODES = ["000000", "100644"];

export async function changedFiles(git: Git, from: string, to: string): Promise<FileChange[]> {
  const list = (form: string) => git.run(["diff-tree", "-r", "-z", "-M", "--ignore-submodules=none", form, from, to]);
  const [raw, numbers] = await Promise.all([list("--raw"), list("--numstat")]);
  const counts = [...numbers.matchAll(/([\d-]+)\t([\d-]+)\t(?:\0[^\0]+\0)?[^\0]+\0/g)];
  const entries = raw.matchAll(/:(\d+) (\d+) (\w+) (\w+) (?:(R)\d*\0([^\0]+)|(\w))\0([^\0]+)\0/g);
  return [...entries].map(
    ([, before = "", after = "", oldBlob = "", newBlob = "", renamed, oldPath, letter, path = ""], index) => {
      const [, added, removed] = counts[index] ?? [];
      const isPlain =
        (before === after && after.startsWith("100")) || [before, after].every((mode) => PLAIN_MODES.includes(mode));
      return {
        ...{
          path,
          oldPath,
          status: STATUSES[renamed ?? letter ?? ""] ?? "changed",
          modes: isPlain ? undefined : [before, after],
        },
        ...{ added: Number(added) || 0, removed: Number(removed) || 0, isBinary: added === "-" },
        blobs: [oldBlob, newBlob].filter((blob) => !/^0+$/.test(blob)),
      } satisfies FileChange;
    },
  );
}
