import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { FORMAT } from "../../core/model/records.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { ifPresent, namesIn, readJson, replaceFile, statIfPresent } from "../../system/files.ts";
import type { Lock } from "../../system/lock/lock.ts";
import { runProgram } from "../../system/processes/program.ts";
import { randomId } from "../../system/random.ts";
import { linkedGitFolder } from "../../system/workspace.ts";
import type { Git } from "../git.ts";
import { releasePorts } from "../ports.ts";
import { headRef, type Repository } from "../repository.ts";
import { setAsideCommit } from "../set-aside.ts";
import { isStoreFile } from "../status.ts";
import { type WorktreePlace, worktreePlace } from "../worktree-places.ts";
import { workSinceBase } from "./base.ts";
import { type Change, type Work, WorktreeFiles } from "./files.ts";
import { copyFilterKeys } from "./filters.ts";
import { type Notes, notesSchema } from "./notes.ts";
import { editsInSubmodules, updateSubmodules } from "./submodules.ts";

/** What merely running or opening a project leaves, in one that does not ignore it. */
const DROPPINGS = /(?:^|\/)(?:__pycache__\/|\.coverage$|\.DS_Store$)/;
/** The size of an index of about 10,000 files. */
const LARGE_INDEX_BYTES = 750_000;

/** A step's own checkout. The work is whatever its files hold, whatever an agent did with git there. */
export class Worktree {
  readonly place: WorktreePlace;
  readonly git: Git;
  readonly files: WorktreeFiles;
  notes: Notes = {};

  constructor(
    readonly repository: Repository,
    readonly name: string,
  ) {
    this.place = worktreePlace(repository.workspace, repository.env, name);
    this.git = repository.git.in(this.place.path);
    this.files = new WorktreeFiles(this.git, (changes) => this.#workAmong(changes), repository.scratch);
    this.readNotes();
  }

  get exists(): boolean {
    return existsSync(join(this.place.path, ".git")) && !this.notes.isNew;
  }

  readNotes(): void {
    this.notes = readJson(`${this.place.path}.json`, notesSchema) ?? {};
  }

  note(changes: Notes): void {
    this.notes = { ...this.notes, ...changes, v: FORMAT };
    mkdirSync(dirname(this.place.path), { recursive: true });
    replaceFile(`${this.place.path}.json`, JSON.stringify(this.notes), { sync: false });
  }

  /** The worktree stays `isNew` until a later `note`. If only its folder was deleted, its commits are kept. */
  async create(tip: string, lock: Lock): Promise<void> {
    const { path, cwd, branch } = this.place;
    if (existsSync(path) && !this.notes.isNew) {
      throw new ConvoyError("git_failed", `${path} is no longer a worktree, and may hold work.`, "Move it away");
    }
    // A landing's merge that was cut short is made again, or the files would seem to undo it.
    const isHalfStaged = this.notes.isNew && this.notes.staged;
    const { base, conflict, mergedIn, proof, messages, stashes, foreign, staged }: Notes = isHalfStaged
      ? {}
      : this.notes;
    if (isHalfStaged) await this.repository.git.run(["update-ref", headRef(branch), tip], { lock });
    this.notes = { base, conflict, mergedIn, proof, messages, stashes, foreign, staged };
    this.note({ isNew: true, needsSetup: true, createdAt: Date.now() });
    await this.#removeFolder(lock);
    const start = (await this.repository.tip(branch)) ?? tip;
    await this.repository.git.run(["update-ref", headRef(branch), start], { lock });
    await this.repository.git.run(
      ["worktree", "add", "--quiet", "--no-checkout", "--force", "--force", "--", path, branch],
      { lock },
    );
    await copyFilterKeys(this.repository, await this.files.gitFolder());
    await this.git.run(["-c", "checkout.workers=0", "read-tree", "--reset", "-u", "HEAD"], { lock });
    mkdirSync(cwd, { recursive: true });
  }

  async remove(lock: Lock): Promise<void> {
    this.note({ isNew: true });
    await this.#removeFolder(lock);
    await this.repository.git.run(["update-ref", "-d", headRef(this.place.branch)], { lock });
    releasePorts(this.repository.env, this.place.path);
    rmSync(`${this.place.path}.json`, { force: true });
  }

  async #removeFolder(lock: Lock): Promise<void> {
    const { path } = this.place;
    const known = join(this.repository.folder, "worktrees", this.name);
    if (!existsSync(path) && !existsSync(known)) return;
    if ((statIfPresent(join(known, "index"))?.size ?? 0) > LARGE_INDEX_BYTES) await removeInBackground(path);
    try {
      rmSync(path, { recursive: true, force: true });
    } catch {
      // Some tools leave folders that cannot be written to.
      await runProgram("chmod", ["-R", "u+rwX", path], { cwd: "/", env: this.repository.env, timeoutMs: 600_000 });
      rmSync(path, { recursive: true, force: true });
    }
    // `worktree prune` is not used, because it would also forget the user's worktrees on an unmounted disk.
    await this.repository.git.attempt(["worktree", "remove", "--force", "--force", "--", path], { lock });
  }

  /** The worktree's changes since the commit of the convoy's branch that its files started from. This changes nothing. */
  work(branch: string): Promise<Work> {
    const { staged } = this.notes;
    return staged ? this.files.against(staged.commit) : workSinceBase(this, headRef(branch));
  }

  /** The worktree's HEAD, by a name that works from any other, even if its folder is gone. */
  get head(): string {
    return `worktrees/${basename(linkedGitFolder(this.place.path) ?? this.name)}/HEAD`;
  }

  async ownCommits(): Promise<Set<string>> {
    return madeIn(await this.git.reflog("HEAD"));
  }

  /** Keeps a tree of this worktree under a ref, and returns that. */
  async setAside(tree: string, why: string): Promise<string> {
    return setAsideCommit(
      this.git,
      await this.repository.commit(tree, [this.notes.base ?? headRef(this.place.branch)], why),
    );
  }

  /** Makes the files match a tree, and moves the work branch to `commit`. Ignored and `setup` files stay. */
  async moveTo(tree: string, commit?: string): Promise<void> {
    this.note({ move: { tree, commit } });
    const keptSetup = await this.files.setTo(tree, { stage: commit !== undefined });
    if (commit) await this.#pointAt(commit);
    if (commit) await updateSubmodules(this.git, this.repository.top, this.repository.env);
    mkdirSync(this.place.cwd, { recursive: true });
    this.note({ move: undefined, needsSetup: this.notes.needsSetup || !keptSetup });
  }

  /** For files that are known to match the commit. */
  async commitTo(commit: string, tree: string): Promise<void> {
    await this.files.stage(tree);
    await this.#pointAt(commit);
  }

  async #pointAt(commit: string): Promise<void> {
    await this.git.run(["update-ref", headRef(this.place.branch), commit]);
    await this.git.run(["symbolic-ref", "HEAD", headRef(this.place.branch)]);
    for (const name of ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"])
      rmSync(join(await this.files.gitFolder(), name), { force: true, recursive: true });
  }

  /** Has git see the work as committed while `use` runs, as it would in a clone. */
  async asCommitted<T>({ base, tree }: Pick<Work, "base" | "tree">, use: () => Promise<T>): Promise<T> {
    const branch = await this.git.ask(["symbolic-ref", "--quiet", "HEAD"]);
    const back = branch
      ? ["symbolic-ref", "HEAD", branch]
      : ["update-ref", "--no-deref", "HEAD", await this.git.run(["rev-parse", "HEAD"])];
    const commit = await this.repository.commit(tree, [base], "The work that is being checked");
    return this.files.keepingIndex(async () => {
      await this.files.stage(tree);
      await this.git.run(["update-ref", "--no-deref", "HEAD", commit]);
      try {
        return await use();
      } finally {
        await this.git.run(back);
      }
    });
  }

  /** Removes the locks of an agent that was killed in a git command. Call this only while nobody works here. */
  async clearLocks(): Promise<void> {
    for (const name of ["index.lock", "HEAD.lock"]) rmSync(join(await this.files.gitFolder(), name), { force: true });
  }

  /** Excludes these changes from the step's work, for as long as the files stay the same. */
  excludeFromWork(changes: Change[]): void {
    const made = Object.fromEntries(changes.map(({ path, newBlob = "" }) => [`/${path}`, newBlob]));
    if (changes.length > 0) this.note({ fromSetup: { ...this.notes.fromSetup, ...made } });
  }

  /** What the agent has changed inside submodules, and not committed there. */
  async editsInSubmodules(): Promise<[string, string][]> {
    const known = new Map(this.notes.inSubmodules);
    return (await editsInSubmodules(this.git, this.repository.env)).filter(
      ([path, stamp]) => known.get(path) !== stamp,
    );
  }

  /** Runs a command of convoy's, whose changes inside submodules are not the agent's. */
  async notingSubmodules<T>(run: () => Promise<T>): Promise<T> {
    const before = new Map(await this.editsInSubmodules());
    const result = await run();
    const made = (await this.editsInSubmodules()).filter(([path]) => !before.has(path));
    if (made.length > 0) this.note({ inSubmodules: [...new Map([...(this.notes.inSubmodules ?? []), ...made])] });
    return result;
  }

  isStoreFile(path: string): boolean {
    const { prefix } = this.place;
    return isStoreFile(path) || (path.startsWith(prefix) && isStoreFile(path.slice(prefix.length)));
  }

  #workAmong(changes: Change[]): Change[] {
    const { fromSetup, brought } = this.notes;
    const wasBrought = isAmong(brought ?? []);
    return changes.filter(
      ({ path, oldBlob, newBlob = "" }) =>
        !this.isStoreFile(path) &&
        fromSetup?.[`/${path}`] !== newBlob &&
        (oldBlob || !(wasBrought(path) || DROPPINGS.test(path))),
    );
  }
}

/** The commits that a log of HEAD shows being made there. convoy never moves HEAD in these ways. */
export function madeIn(log: { commit: string; message: string }[]): Set<string> {
  const isMade = /^(?:commit|cherry-pick|revert|am|(?:rebase|pull)[^:]*\((?:pick|reword|edit|squash|fixup|continue)\))/;
  return new Set(log.flatMap(({ commit, message }) => (isMade.test(message) ? commit : [])));
}

/** Gives a test of whether a path is one of these, or lies in one that ends in a slash. */
function isAmong(paths: string[]): (path: string) => boolean {
  const [files, folders] = [new Set(paths), paths.filter((path) => path.endsWith("/"))];
  return (path) => files.has(path) || folders.some((folder) => path.startsWith(folder));
}

/** Deleting many files takes as long as writing them, and no step need wait for it. */
async function removeInBackground(path: string): Promise<void> {
  const trash = join(dirname(path), ".trash");
  mkdirSync(trash, { recursive: true });
  ifPresent(() => renameSync(path, join(trash, randomId(8))));
  const { spawn } = await import("node:child_process");
  // What an earlier one left, when it was killed, goes too.
  const script = 'rm -rf -- "$@" || { chmod -R u+rwX -- "$@"; rm -rf -- "$@"; }';
  spawn("/bin/sh", ["-c", script, "sh", ...namesIn(trash)], { cwd: trash, detached: true, stdio: "ignore" }).unref();
}
