import { copyFileSync, createReadStream, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { Landed } from "../core/model/records.ts";
import type { ChangedFile } from "../core/policy/review.ts";
import { headWithin, LIMITS } from "../core/text/limits.ts";
import { ifPresent, withScratch } from "../system/files.ts";
import { randomId } from "../system/random.ts";
import type { Git } from "./git.ts";

export interface Change {
  path: string;
  /** A blob is absent if the file does not exist on that side. */
  oldBlob?: string;
  newBlob?: string;
  /** The path is another repository, of which git keeps only a commit id. */
  isGitlink: boolean;
}

/** A worktree's current files, committed or not, compared with a commit or tree. */
export interface Work {
  base: string;
  tree: string;
  changes: Change[];
}

type Index = { GIT_INDEX_FILE: string };

export const GITLINK = "160000";

/** Reads and sets a worktree's files through a temporary index, so that reading them stages nothing. */
export class WorktreeFiles {
  #gitFolder: string | undefined;

  constructor(
    private readonly git: Git,
    /** A change that is not work is read as if it were not there, and left as it is. */
    private readonly isWork: (change: Change) => boolean,
  ) {}

  async gitFolder(): Promise<string> {
    this.#gitFolder ??= await this.git.run(["rev-parse", "--absolute-git-dir"]);
    return this.#gitFolder;
  }

  /** `thorough` reads every file, and trusts nothing that git remembers of them. */
  against(base: string, thorough = false): Promise<Work> {
    return this.#withIndex(base, thorough, async (_env, work) => work);
  }

  /** Makes the files match a tree. False if that overwrote something that is not the step's work. */
  setTo(tree: string, { stage }: { stage: boolean }): Promise<boolean> {
    return this.#withIndex(tree, false, async (env, work) => {
      const wasGentle =
        work.tree === tree || (await this.git.attempt(["read-tree", "-m", "-u", work.tree, tree], { env })).code === 0;
      if (!wasGentle) await this.git.run(["read-tree", "-u", "--reset", tree], { env });
      if (stage) renameSync(env.GIT_INDEX_FILE, join(await this.gitFolder(), "index"));
      return wasGentle;
    });
  }

  /** Puts back the files that a tree has, and leaves new ones. */
  restore(tree: string): Promise<void> {
    return this.#withIndex(tree, false, async (env, { changes }) => {
      const altered = changes.filter(({ oldBlob }) => oldBlob);
      if (altered.length > 0) await this.#onPaths(["checkout", "--quiet", tree], altered, env);
    });
  }

  /** A folder that is ignored as a whole is named once. */
  ignored(): Promise<string[]> {
    const wholeFolders = ["--directory", "--no-empty-directory"];
    return this.git.list(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", ...wholeFolders]);
  }

  async changesBetween(from: string, to: string): Promise<Change[]> {
    const fields = (
      await this.git.run(["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to])
    ).split("\0");
    const blob = (id = ""): string | undefined => (/^0*$/.test(id) ? undefined : id);
    return fields.flatMap((field, index) => {
      const [, mode, before, after] = field.split(" ");
      if (index % 2 === 1 || field === "") return [];
      return {
        path: fields[index + 1] ?? "",
        oldBlob: blob(before),
        newBlob: blob(after),
        isGitlink: mode === GITLINK,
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

  async diffstat(base: string, commit: string): Promise<Landed> {
    const files = await this.lineCounts(base, commit);
    const sum = (key: "added" | "removed"): number => files.reduce((total, file) => total + file[key], 0);
    const paths = files.slice(0, LIMITS.pathsNamed).map(({ path }) => headWithin(path, 100));
    return { commit, files: files.length, insertions: sum("added"), deletions: sum("removed"), paths };
  }

  /** The start of a patch, which may be of any size. */
  patch(from: string, to: string, mostBytes: number): Promise<{ text: string; isCut: boolean }> {
    // git runs in an empty folder, because a .gitattributes could make a text file pass for a binary one.
    return withScratch(async (bare) => {
      const path = join(bare, "patch");
      const env = { GIT_DIR: await this.gitFolder(), GIT_WORK_TREE: bare, GIT_INDEX_FILE: join(bare, "index") };
      await this.git.run(["-C", bare, "diff-tree", "-r", "-p", "-M", `--output=${path}`, from, to], { env });
      return {
        text: await text(createReadStream(path, { end: mostBytes })),
        isCut: statSync(path).size > mostBytes + 1,
      };
    });
  }

  async #withIndex<T>(base: string, thorough: boolean, use: (env: Index, work: Work) => Promise<T>): Promise<T> {
    const gitFolder = await this.gitFolder();
    const env = { GIT_INDEX_FILE: join(gitFolder, `convoy-index-${randomId(8)}`) };
    const stageAll = async (): Promise<string> => {
      await this.git.run(["add", "--all"], { env });
      return this.git.run(["write-tree"], { env });
    };
    try {
      ifPresent(() => copyWithTime(join(gitFolder, "index"), env.GIT_INDEX_FILE));
      let tree = await stageAll();
      // An entry can be marked so that git never looks at its file.
      if (thorough || /(?:^|\0)[a-zS] /.test(await this.git.run(["ls-files", "-v", "-z"], { env }))) {
        rmSync(env.GIT_INDEX_FILE, { force: true });
        await this.git.run(["read-tree", tree], { env });
        tree = await stageAll();
      }
      const all = await this.changesBetween(base, tree);
      const others = all.filter((change) => !this.isWork(change));
      if (others.length > 0) {
        await this.#onPaths(["reset", "--quiet", base], others, env);
        tree = await this.git.run(["write-tree"], { env });
      }
      return await use(env, { base, tree, changes: all.filter(this.isWork) });
    } finally {
      for (const suffix of ["", ".paths"]) rmSync(env.GIT_INDEX_FILE + suffix, { force: true });
    }
  }

  async #onPaths(args: string[], changes: Change[], env: Index): Promise<void> {
    const list = `${env.GIT_INDEX_FILE}.paths`;
    writeFileSync(list, changes.map(({ path }) => `${path}\0`).join(""));
    await this.git.run([...args, `--pathspec-from-file=${list}`, "--pathspec-file-nul"], { env });
  }
}

/** Keeps the index's time, because git rechecks only files that changed in the second that the index was written. */
function copyWithTime(from: string, to: string): void {
  const { atime, mtime } = statSync(from);
  copyFileSync(from, to);
  utimesSync(to, atime, mtime);
}
