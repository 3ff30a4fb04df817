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

/** Kept beside the worktree. Each change of several git commands is noted here first, and finished by whoever comes next. */
const notesSchema = z.partial(
  z.object({
    v: z.literal(FORMAT),
    /** Nobody has worked here yet, so it can be thrown away. */
    isNew: z.boolean(),
    needsSetup: z.boolean(),
    /** What `setup` changed, as blobs by "/" and path. While they stay so, they are not the step's work. */
    fromSetup: z.record(z.string(), z.string()),
    /** Ignored paths that `setup` or a check made. */
    byproducts: z.array(z.string()),
    /** The commit of the convoy's branch that it was last brought up to. */
    base: z.string(),
    move: z.object({ commit: z.optional(z.string()), tree: z.string() }),
    /** The files as they were before checks that have not ended. */
    checking: z.string(),
    /** `own` is a commit of the work as it was before. */
    conflict: z.object({ paths: z.array(z.string()), own: z.string(), isTold: z.boolean() }),
    /** A commit of the user's branch that an agent merged in. */
    mergedIn: z.string(),
    /** The votes so far on one diff, by seat, and the result that they were cast on. */
    review: z.object({
      subject: z.string(),
      result: z.string(),
      isAppeal: z.boolean(),
      votes: z.array(z.nullable(z.object({ by: z.string(), passes: z.boolean(), findings: z.string() }))),
    }),
    /** The commit that is about to be on the branch, or is, and what it passed. */
    proof: z.object({ round: z.string(), checks: z.array(checkResultSchema()), landed: landedSchema() }),
  }),
);
type Notes = z.infer<typeof notesSchema>;

/** One step's own checkout. The work is whatever its files hold, so what an agent did with git there does not matter. */
export class Worktree {
  readonly place: WorktreePlace;
  readonly git: Git;
  notes: Notes;
  readonly files: WorktreeFiles;

  constructor(
    private readonly repository: Repository,
    stepId: string,
  ) {
    this.place = worktreePlace(repository.workspace, repository.env, stepId);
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

  /** It stays new until `note` says otherwise. If only its folder was deleted, its branch still has its commits. */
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
    // Only its own entry: `worktree prune` would also forget the user's worktrees on a disk that is not mounted.
    await this.repository.git.attempt(["worktree", "remove", "--force", "--force", "--", path], { lock });
  }

  /** Its changes, against the commit of the branch that they grew from. */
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

  /** Whether a commit between these two was made here with git's own command, which convoy never uses. */
  async madeAnyOf(from: string, to: string): Promise<boolean> {
    if (from === to) return false;
    const between = new Set((await this.git.ask(["rev-list", `${from}..${to}`]))?.split("\n"));
    const log = (await this.git.ask(["reflog", "show", "--format=%H %gs", "HEAD"])) ?? "";
    return [...log.matchAll(/^(\w+) commit/gm)].some(([, commit = ""]) => between.has(commit));
  }

  /** Makes the files those of a tree, and with `commit` puts its branch there. Ignored files and those of `setup` stay. */
  async moveTo(tree: string, commit?: string): Promise<void> {
    this.note({ move: { tree, commit } });
    const keptSetup = await this.files.become(tree, { stage: commit !== undefined });
    if (commit) {
      await this.git.run(["update-ref", headRef(this.place.branch), commit]);
      await this.git.run(["symbolic-ref", "HEAD", headRef(this.place.branch)]);
      rmSync(join(await this.files.gitFolder(), "MERGE_HEAD"), { force: true });
    }
    mkdirSync(this.place.cwd, { recursive: true });
    this.note({ move: undefined, needsSetup: this.notes.needsSetup || !keptSetup });
  }

  /** For when nobody is at work here: an agent that was killed in a git command leaves them. */
  async clearLocks(): Promise<void> {
    for (const name of ["index.lock", "HEAD.lock"]) rmSync(join(await this.files.gitFolder(), name), { force: true });
  }

  /** These are no longer the step's work, for as long as they stay as they are. */
  disown(changes: Change[]): void {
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
  isTrackers(path: string): boolean {
    const inner = path.startsWith(this.place.prefix) ? path.slice(this.place.prefix.length) : path;
    return [path, inner].some((each) => /^\.(?:beads\/(?!formulas\/)|convoy\/state\/)/.test(each));
  }

  #isWork({ path, newBlob = "" }: Change): boolean {
    return !this.isTrackers(path) && this.notes.fromSetup?.[`/${path}`] !== newBlob;
  }
}
