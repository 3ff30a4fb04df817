import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { checkResultSchema, FORMAT, landedSchema } from "../core/model/records.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { readJson, replaceFile } from "../system/files.ts";
import type { Lock } from "../system/lock/lock.ts";
import { runProgram } from "../system/processes/program.ts";
import { Git } from "./git.ts";
import { headRef, type Repository } from "./repository.ts";
import { type Change, type Work, WorktreeFiles } from "./worktree-files.ts";
import { type WorktreePlace, worktreePlace } from "./worktree-places.ts";

/** Notes are kept beside the worktree. A change of several git commands is noted first, so that it can be resumed. */
const notesSchema = z.partial(
  z.object({
    v: z.literal(FORMAT),
    /** Nobody has worked in the worktree yet, so it can be thrown away. */
    isNew: z.boolean(),
    needsSetup: z.boolean(),
    /** The blobs that `setup` wrote, keyed by "/" and the path. While unchanged, they are not the step's work. */
    fromSetup: z.record(z.string(), z.string()),
    /** Ignored paths that `setup` or a check made. */
    byproducts: z.array(z.string()),
    /** The commit of the convoy's branch that the worktree was last updated to. */
    base: z.string(),
    move: z.object({ commit: z.optional(z.string()), tree: z.string() }),
    /** The tree from before a check or review that has not finished. */
    checking: z.string(),
    /** `own` is a commit of the work as it was before. */
    conflict: z.object({ paths: z.array(z.string()), own: z.string(), isTold: z.boolean() }),
    /** A commit of the user's branch that an agent merged in. */
    mergedIn: z.string(),
    /** The reviewers' votes so far on one diff, and a digest of the result that they voted on. */
    review: z.object({
      subject: z.string(),
      result: z.string(),
      isAppeal: z.boolean(),
      votes: z.array(z.nullable(z.object({ by: z.string(), passes: z.boolean(), findings: z.string() }))),
    }),
    /** The commit that has landed or is about to, and the checks that it passed. */
    proof: z.object({ round: z.string(), checks: z.array(checkResultSchema()), landed: landedSchema() }),
  }),
);
type Notes = z.infer<typeof notesSchema>;

/** A step's own checkout. The work is whatever its files hold, whatever an agent did with git there. */
export class Worktree {
  readonly place: WorktreePlace;
  readonly git: Git;
  notes: Notes;
  readonly files: WorktreeFiles;

  constructor(
    private readonly repository: Repository,
    name: string,
  ) {
    this.place = worktreePlace(repository.workspace, repository.env, name);
    this.git = new Git(this.place.path, repository.env);
    this.notes = readJson(`${this.place.path}.json`, notesSchema) ?? {};
    this.files = new WorktreeFiles(this.git, (change) => this.#isWork(change));
  }

  get exists(): boolean {
    return existsSync(join(this.place.path, ".git")) && !this.notes.isNew;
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
    this.note({ isNew: true, needsSetup: true, fromSetup: undefined, move: undefined, checking: undefined });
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
    // `worktree prune` is not used, because it would also forget the user's worktrees on an unmounted disk.
    await this.repository.git.attempt(["worktree", "remove", "--force", "--force", "--", path], { lock });
  }

  /** The worktree's changes since the commit of the convoy's branch that it started from. */
  async work(branch: string): Promise<Work> {
    const { move, base: noted } = this.notes;
    if (move) await this.moveTo(move.tree, move.commit);
    const common = await this.git.run(["merge-base", "HEAD", headRef(branch)]);
    // If the branch was rewound or rebased, what it no longer has must not come back as this step's work.
    const wasRewritten =
      noted &&
      noted !== common &&
      !(await this.git.contains(headRef(branch), noted)) &&
      (await this.git.contains("HEAD", noted));
    return this.files.against(wasRewritten ? noted : common);
  }

  /** Whether a commit in this range was made here with `git commit`, which convoy never uses. */
  async madeAnyOf(from: string, to: string): Promise<boolean> {
    if (from === to) return false;
    const between = new Set((await this.git.ask(["rev-list", `${from}..${to}`]))?.split("\n"));
    const log = (await this.git.ask(["reflog", "show", "--format=%H %gs", "HEAD"])) ?? "";
    return [...log.matchAll(/^(\w+) commit/gm)].some(([, commit = ""]) => between.has(commit));
  }

  /** Makes the files match a tree, and moves the work branch to `commit`. Ignored and `setup` files stay. */
  async moveTo(tree: string, commit?: string): Promise<void> {
    this.note({ move: { tree, commit } });
    const keptSetup = await this.files.setTo(tree, { stage: commit !== undefined });
    if (commit) {
      await this.git.run(["update-ref", headRef(this.place.branch), commit]);
      await this.git.run(["symbolic-ref", "HEAD", headRef(this.place.branch)]);
      rmSync(join(await this.files.gitFolder(), "MERGE_HEAD"), { force: true });
    }
    mkdirSync(this.place.cwd, { recursive: true });
    this.note({ move: undefined, needsSetup: this.notes.needsSetup || !keptSetup });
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

  /** Runs commands whose ignored output is not worth keeping the worktree for. */
  async withByproducts<T>(run: () => Promise<T>): Promise<T> {
    const before = new Set(await this.files.ignored());
    const result = await run();
    const made = (await this.files.ignored()).filter((path) => !before.has(path));
    if (made.length > 0) this.note({ byproducts: [...(this.notes.byproducts ?? []), ...made] });
    return result;
  }

  /** A store's own files change as a side effect of using it. */
  isStoreFile(path: string): boolean {
    const inner = path.startsWith(this.place.prefix) ? path.slice(this.place.prefix.length) : path;
    return [path, inner].some((each) => /^\.(?:beads\/(?!formulas\/)|convoy\/state\/)/.test(each));
  }

  #isWork({ path, newBlob = "" }: Change): boolean {
    return !this.isStoreFile(path) && this.notes.fromSetup?.[`/${path}`] !== newBlob;
  }
}
