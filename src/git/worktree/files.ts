import { createHash } from "node:crypto";
import {
  copyFileSync,
  createReadStream,
  lstatSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from "node:fs";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import type { Landed } from "../../core/model/records.ts";
import type { ChangedFile } from "../../core/policy/review.ts";
import { headWithin, LIMITS } from "../../core/text/limits.ts";
import { ifPresent, replaceFile, withScratch } from "../../system/files.ts";
import { randomId } from "../../system/random.ts";
import { linkedGitFolder } from "../../system/workspace.ts";
import { changedFiles, withoutAttributes } from "../changed-files.ts";
import { type Git, nulSeparated } from "../git.ts";

export interface Change {
  path: string;
  /** A blob is absent if the file does not exist on that side. */
  oldBlob?: string;
  newBlob?: string;
  oldMode: string;
  newMode: string;
}

/** A worktree's current files, committed or not, compared with a commit or tree. */
export interface Work {
  base: string;
  tree: string;
  changes: Change[];
}

const MOST_HASHED_BYTES = 100_000_000;

type Index = { GIT_INDEX_FILE: string };

/** The mode of another repository, of which git keeps only a commit id. */
export const GITLINK = "160000";
export const SYMLINK = "120000";

/** Reads and sets a worktree's files through a temporary index, so that reading them stages nothing. */
export class WorktreeFiles {
  #latest: { tree: string; bytes: Buffer; mtime: Date } | undefined;

  constructor(
    private readonly git: Git,
    /** A change that is not work is read as if it were not there, and left as it is. */
    private readonly workAmong: (changes: Change[]) => Change[],
    /** Where the temporary index goes, if not beside the real one. */
    private readonly scratch?: string,
  ) {}

  async gitFolder(): Promise<string> {
    return linkedGitFolder(this.git.cwd) ?? this.git.run(["rev-parse", "--absolute-git-dir"]);
  }

  against(base: string): Promise<Work> {
    return this.#withIndex(base, async (env, work) => {
      const { GIT_INDEX_FILE: path } = env;
      this.#latest = { tree: work.tree, bytes: readFileSync(path), mtime: statSync(path).mtime };
      return work;
    });
  }

  /** Writes an index of a tree. That of the latest reading knows the files' times, which saves reading them again. */
  async #writeIndex(tree: string, path: string): Promise<void> {
    if (this.#latest?.tree !== tree)
      return void (await this.git.run(["read-tree", tree], { env: { GIT_INDEX_FILE: path } }));
    replaceFile(path, this.#latest.bytes, { sync: false });
    utimesSync(path, this.#latest.mtime, this.#latest.mtime);
  }

  /** Sets the real index, and no file. */
  async stage(tree: string): Promise<void> {
    await this.#writeIndex(tree, join(await this.gitFolder(), "index"));
  }

  async keepingIndex<T>(use: () => Promise<T>): Promise<T> {
    const index = join(await this.gitFolder(), "index");
    ifPresent(() => copyWithTime(index, `${index}.kept`));
    try {
      return await use();
    } finally {
      ifPresent(() => renameSync(`${index}.kept`, index));
    }
  }

  /** Brings back the files that a sparse checkout left out. */
  async endSparseCheckout(): Promise<void> {
    const gitFolder = await this.gitFolder();
    rmSync(join(gitFolder, "info", "sparse-checkout"), { force: true });
    const { leftOut } = await this.#unwatched({ GIT_INDEX_FILE: join(gitFolder, "index") });
    if (leftOut.length === 0) return;
    const input = nulSeparated(leftOut);
    // The files come first, so that a crash never leaves them looking deleted.
    await this.git.run(["checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin"], { input });
    await this.git.run(["update-index", "--no-skip-worktree", "-z", "--stdin"], { input });
  }

  /** The tree of some work, less these changes. */
  without({ base }: Work, changes: Change[]): Promise<string> {
    return this.#withIndex(base, async (env) => {
      await this.#undo(changes, env);
      return this.git.run(["write-tree"], { env });
    });
  }

  /** Makes the files match a tree. False if that overwrote something that is not the step's work. */
  setTo(tree: string, { stage }: { stage: boolean }): Promise<boolean> {
    return this.#withIndex(tree, async (env, work) => {
      const wasGentle =
        work.tree === tree || (await this.git.attempt(["read-tree", "-m", "-u", work.tree, tree], { env })).code === 0;
      if (!wasGentle) await this.git.run(["read-tree", "-u", "--reset", tree], { env });
      if (stage) renameSync(env.GIT_INDEX_FILE, join(await this.gitFolder(), "index"));
      return wasGentle;
    });
  }

  /** Puts back the files that a tree has, and leaves new ones. */
  restore(tree: string): Promise<void> {
    return this.#withIndex(tree, async (env, { changes }) => {
      const altered = changes.filter(({ oldBlob }) => oldBlob);
      if (altered.length === 0) return;
      await this.#undo(altered, env);
      const input = nulSeparated(altered.map(({ path }) => path));
      await this.git.run(["checkout-index", "--force", "-z", "--stdin"], { env, input });
    });
  }

  /** What the worktree has beyond a tree, or beyond its index. A folder with nothing of that is named once. */
  outside(tree?: string): Promise<string[]> {
    const list = (env?: Index): Promise<string[]> =>
      this.git.list(["ls-files", "-z", "--others", "--directory"], { env });
    if (!tree) return list();
    return withScratch(async (scratch) => {
      const env = { GIT_INDEX_FILE: join(scratch, "index") };
      await this.#writeIndex(tree, env.GIT_INDEX_FILE);
      return list(env);
    });
  }

  async changesBetween(from: string, to: string): Promise<Change[]> {
    const fields = (
      await this.git.run(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to])
    ).split("\0");
    const blob = (id = ""): string | undefined => (/^0*$/.test(id) ? undefined : id);
    return fields.flatMap((field, index) => {
      const [oldMode = "", newMode = "", before, after] = field.slice(1).split(" ");
      if (index % 2 === 1 || field === "") return [];
      return {
        path: fields[index + 1] ?? "",
        oldBlob: blob(before),
        newBlob: blob(after),
        oldMode,
        newMode,
      };
    });
  }

  /** A file that is not text counts no lines. */
  async lineCounts(from: string, to: string): Promise<ChangedFile[]> {
    const rows = await this.git.list(["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to]);
    return rows.map((row) => {
      const [added, removed, ...path] = row.split("\t");
      return { path: path.join("\t"), added: Number(added) || 0, removed: Number(removed) || 0 };
    });
  }

  /** A renamed file counts once, as a reviewer sees it. */
  async diffstat(base: string, commit: string): Promise<Landed> {
    const files = await withoutAttributes(this.git, await this.gitFolder(), (git) => changedFiles(git, base, commit));
    const sum = (key: "added" | "removed"): number => files.reduce((total, file) => total + file[key], 0);
    const paths = files.slice(0, LIMITS.pathsNamed).map(({ path }) => headWithin(path, 100));
    return { commit, files: files.length, insertions: sum("added"), deletions: sum("removed"), paths };
  }

  /** The start of a patch, which may be of any size. */
  async patch(from: string, to: string, mostBytes: number): Promise<{ text: string; isCut: boolean }> {
    return withoutAttributes(this.git, await this.gitFolder(), async (git) => {
      const path = join(git.cwd, "patch");
      await git.run(["diff-tree", "-r", "-p", "-M", `--output=${path}`, from, to]);
      return {
        text: await text(createReadStream(path, { end: mostBytes })),
        isCut: statSync(path).size > mostBytes + 1,
      };
    });
  }

  async #withIndex<T>(base: string, use: (env: Index, work: Work) => Promise<T>): Promise<T> {
    const gitFolder = await this.gitFolder();
    const env = { GIT_INDEX_FILE: join(this.scratch ?? gitFolder, `convoy-index-${randomId(8)}`) };
    try {
      ifPresent(() => copyWithTime(join(gitFolder, "index"), env.GIT_INDEX_FILE));
      const [{ hidden }] = await Promise.all([this.#unwatched(env), this.git.run(["add", "--all"], { env })]);
      if (hidden.length > 0) {
        for (const flag of ["--no-assume-unchanged", "--no-skip-worktree"])
          await this.git.run(["update-index", flag, "-z", "--stdin"], { env, input: nulSeparated(hidden) });
        await this.git.run(["add", "--all"], { env });
      }
      let tree = await this.git.run(["write-tree"], { env });
      const all = await this.changesBetween(base, tree);
      const changes = this.#rewritten(this.workAmong(all));
      const isWork = new Set(changes);
      if (changes.length < all.length) {
        await this.#undo(
          all.filter((change) => !isWork.has(change)),
          env,
        );
        tree = await this.git.run(["write-tree"], { env });
      }
      return await use(env, { base, tree, changes });
    } finally {
      rmSync(env.GIT_INDEX_FILE, { force: true });
    }
  }

  /** The entries whose files git was told not to look at: those that a sparse checkout left out, and the others. */
  async #unwatched(env: Index): Promise<{ leftOut: string[]; hidden: string[] }> {
    const listing = await this.git.run(["ls-files", "-v", "-z"], { env });
    const found = { leftOut: [] as string[], hidden: [] as string[] };
    for (const [, tag = "", path = ""] of listing.matchAll(/(?:^|\0)([a-zS]) ([^\0]+)/g)) {
      const isLeftOut = tag.toUpperCase() === "S" && !ifPresent(() => lstatSync(join(this.git.cwd, path)));
      found[isLeftOut ? "leftOut" : "hidden"].push(path);
    }
    return found;
  }

  /** git sees a change in an untouched file whose line ends were never normalised. That counts only with new attributes. */
  #rewritten(changes: Change[]): Change[] {
    if (changes.some(({ path }) => basename(path) === ".gitattributes")) return changes;
    return changes.filter(({ path, oldBlob = "", oldMode, newMode }) => {
      const file = join(this.git.cwd, path);
      const stats = oldMode === newMode ? ifPresent(() => lstatSync(file)) : undefined;
      if (!stats?.isFile() || stats.size > MOST_HASHED_BYTES) return true;
      const hash = createHash(oldBlob.length === 40 ? "sha1" : "sha256").update(`blob ${stats.size}\0`);
      return hash.update(readFileSync(file)).digest("hex") !== oldBlob;
    });
  }

  /** Takes changes out of an index. Pathspecs would cost the square of their number. */
  async #undo(changes: Change[], env: Index): Promise<void> {
    const entries = changes.map(({ path, oldMode, oldBlob, newBlob }) => `${oldMode} ${oldBlob ?? newBlob}\t${path}`);
    await this.git.run(["update-index", "-z", "--index-info"], { env, input: nulSeparated(entries) });
  }
}

/** Keeps the index's time, because git rechecks only files that changed in the second that the index was written. */
function copyWithTime(from: string, to: string): void {
  const { atime, mtime } = statSync(from);
  copyFileSync(from, to);
  utimesSync(to, atime, mtime);
}
