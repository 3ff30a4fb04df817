import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { ConvoyError } from "../core/errors.ts";
import { checkResultSchema, FORMAT, landedSchema } from "../core/records.ts";
import { ifPresent, readJson, replaceFile } from "../system/files.ts";
import { Git, isTrackers } from "../system/git.ts";
import type { Lock } from "../system/lock.ts";
import { runProgram } from "../system/program.ts";
import { headRef, type Repository } from "./repository.ts";
import { type WorktreePlace, worktreePlace } from "./worktree-places.ts";

/** Kept beside the worktree. Each change of several git commands is noted here first, and finished by whoever comes next. */
const notesSchema = z.partial(
  z.object({
    v: z.literal(FORMAT),
    /** Nobody has worked here yet, so it can be thrown away. */
    isNew: z.boolean(),
    needsSetup: z.boolean(),
    /** What `setup` changed, as paths and blobs. While they stay so, they are not the step's work. */
    fromSetup: z.array(z.tuple([z.string(), z.string()])),
    move: z.object({ commit: z.optional(z.string()), tree: z.string() }),
    conflicts: z.array(z.string()),
    /** The commit that is about to be on the branch, or is, and what it passed. */
    proof: z.object({ round: z.string(), checks: z.array(checkResultSchema), landed: landedSchema }),
  }),
);
type Notes = z.infer<typeof notesSchema>;

export interface Change {
  path: string;
  /** Each is absent where there is no such file. */
  oldBlob?: string;
  newBlob?: string;
}

/** The files as they stand, committed or not, against the commit of the branch that they grew from. */
export interface Work {
  base: string;
  tree: string;
  changes: Change[];
}

/** One step's own checkout. The work is whatever its files hold, so what an agent did with git there does not matter. */
export class Worktree {
  readonly place: WorktreePlace;
  readonly git: Git;
  notes: Notes;
  #gitFolder: string | undefined;

  constructor(
    private readonly repository: Repository,
    stepId: string,
  ) {
    this.place = worktreePlace(repository.workspace, repository.env, stepId);
    this.git = new Git(this.place.path, repository.env);
    this.notes = readJson(`${this.place.path}.json`, notesSchema) ?? {};
  }

  get exists(): boolean {
    return existsSync(join(this.place.path, ".git")) && !this.notes.isNew;
  }

  note(changes: Notes): void {
    this.notes = { ...this.notes, ...changes, v: FORMAT };
    mkdirSync(dirname(this.place.path), { recursive: true });
    replaceFile(`${this.place.path}.json`, JSON.stringify(this.notes), { sync: false });
  }

  /** It stays new until `note` says otherwise. If only its folder was deleted, its branch still has its commits. */
  async create(tip: string, lock: Lock): Promise<void> {
    const { path, cwd, branch } = this.place;
    if (existsSync(path) && !this.notes.isNew) {
      throw new ConvoyError("git_failed", `${path} is no longer a worktree, and may hold work.`, "Move it away");
    }
    this.note({ isNew: true, needsSetup: true, fromSetup: undefined, move: undefined });
    await this.#removeFolder(lock);
    const start = (await this.repository.tip(branch)) ?? tip;
    await this.repository.git.run(["update-ref", headRef(branch), start], { lock });
    await this.repository.git.run(["worktree", "add", "--quiet", "--force", "--force", "--", path, branch], { lock });
    mkdirSync(cwd, { recursive: true });
  }

  async remove(lock: Lock): Promise<void> {
    this.note({ isNew: true });
    await this.#removeFolder(lock);
    await this.repository.git.run(["update-ref", "-d", headRef(this.place.branch)], { lock });
    rmSync(`${this.place.path}.json`, { force: true });
  }

  async #removeFolder(lock: Lock): Promise<void> {
    const { path } = this.place;
    try {
      rmSync(path, { recursive: true, force: true });
    } catch {
      // Some tools leave folders that cannot be written to.
      await runProgram("chmod", ["-R", "u+rwX", path], { cwd: "/", env: this.repository.env, timeoutMs: 600_000 });
      rmSync(path, { recursive: true, force: true });
    }
    // Only its own entry: `worktree prune` would also forget the user's worktrees on a disk that is not mounted.
    await this.repository.git.attempt(["worktree", "remove", "--force", "--force", "--", path], { lock });
  }

  async work(branch: string): Promise<Work> {
    if (this.notes.move) await this.moveTo(this.notes.move.tree, this.notes.move.commit);
    const base = await this.git.run(["merge-base", "HEAD", headRef(branch)]);
    return this.#withIndex(base, async (_env, work) => work);
  }

  /** Makes the files those of a tree, and with `commit` puts its branch there. Ignored files and those of `setup` stay. */
  async moveTo(tree: string, commit?: string): Promise<void> {
    this.note({ move: { tree, commit } });
    const gitFolder = await this.#ownGitFolder();
    await this.#withIndex(tree, async (env) => {
      await this.git.run(["read-tree", "-u", "--reset", tree], { env });
      if (commit) renameSync(env.GIT_INDEX_FILE, join(gitFolder, "index"));
    });
    if (commit) {
      await this.git.run(["update-ref", headRef(this.place.branch), commit]);
      await this.git.run(["symbolic-ref", "HEAD", headRef(this.place.branch)]);
      rmSync(join(gitFolder, "MERGE_HEAD"), { force: true });
    }
    mkdirSync(this.place.cwd, { recursive: true });
    this.note({ move: undefined });
  }

  /** For when nobody is at work here: an agent that was killed in a git command leaves them. */
  async clearLocks(): Promise<void> {
    for (const name of ["index.lock", "HEAD.lock"]) rmSync(join(await this.#ownGitFolder(), name), { force: true });
  }

  async changesBetween(from: string, to: string): Promise<Change[]> {
    const fields = (await this.git.run(["diff-tree", "-r", "-z", "--no-renames", from, to])).split("\0");
    const blob = (id = ""): string | undefined => (/^0*$/.test(id) ? undefined : id);
    return fields.flatMap((field, index) => {
      const [, , before, after] = field.split(" ");
      return index % 2 === 0 && field !== ""
        ? { path: fields[index + 1] ?? "", oldBlob: blob(before), newBlob: blob(after) }
        : [];
    });
  }

  /** With an index of the files as they stand, apart from the worktree's own, so that a look stages nothing. */
  async #withIndex<T>(base: string, use: (env: { GIT_INDEX_FILE: string }, work: Work) => Promise<T>): Promise<T> {
    const gitFolder = await this.#ownGitFolder();
    const env = { GIT_INDEX_FILE: join(gitFolder, `convoy-index-${Math.random().toString(36).slice(2)}`) };
    const paths = `${env.GIT_INDEX_FILE}.paths`;
    try {
      ifPresent(() => copyWithTime(join(gitFolder, "index"), env.GIT_INDEX_FILE));
      await this.git.run(["add", "--all"], { env });
      let tree = await this.git.run(["write-tree"], { env });
      const all = await this.changesBetween(base, tree);
      const fromSetup = new Map(this.notes.fromSetup);
      const isWork = ({ path, newBlob = "" }: Change): boolean => !isTrackers(path) && fromSetup.get(path) !== newBlob;
      const others = all.filter((change) => !isWork(change));
      if (others.length > 0) {
        writeFileSync(paths, others.map(({ path }) => `${path}\0`).join(""));
        await this.git.run(["reset", "--quiet", base, `--pathspec-from-file=${paths}`, "--pathspec-file-nul"], { env });
        tree = await this.git.run(["write-tree"], { env });
      }
      return await use(env, { base, tree, changes: all.filter(isWork) });
    } finally {
      for (const path of [env.GIT_INDEX_FILE, paths]) rmSync(path, { force: true });
    }
  }

  async #ownGitFolder(): Promise<string> {
    this.#gitFolder ??= await this.git.run(["rev-parse", "--absolute-git-dir"]);
    return this.#gitFolder;
  }
}

/** git looks again at a file that changed in the second in which its index was written. A newer copy would hide that. */
function copyWithTime(from: string, to: string): void {
  const { atime, mtime } = statSync(from);
  copyFileSync(from, to);
  utimesSync(to, atime, mtime);
}
