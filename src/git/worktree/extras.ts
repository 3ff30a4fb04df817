import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, renameSync, rmdirSync, rmSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { changedAt, fileStamp, ifPresent, namesIn } from "../../system/files.ts";
import { setAsideFiles } from "../set-aside.ts";
import type { Worktree } from "./worktree.ts";

// An extra is whatever a worktree holds that no commit of it would: an ignored file, or an empty folder.
// A clone has none but those of `setup` and `.worktreeinclude`, so checks must see no others.

/** Installed packages, and caches that their tools keep right. They are left where they are, and deleted with the worktree. */
export function isCache(folder: string): boolean {
  // Elsewhere, a node_modules is a test's fixture.
  if (basename(folder) === "node_modules")
    return ["package.json", ".git"].some((name) => existsSync(join(folder, "..", name)));
  const isNamed = /^(?:__pycache__|\.gradle|\.turbo|\.tox|\.nox|\.yarn|.+\.egg-info)$/.test(basename(folder));
  return isNamed || ["CACHEDIR.TAG", "pyvenv.cfg"].some((name) => existsSync(join(folder, name)));
}

const CACHE = "cache";

/** Each extra with its stamp. A cache, a repository or an empty folder is one entry, which ends in a slash. */
function stampsUnder(top: string, paths: string[], found = new Map<string, string>()): Map<string, string> {
  for (const path of paths.map((each) => each.replace(/\/$/, ""))) {
    const full = join(top, path);
    const stats = ifPresent(() => lstatSync(full));
    if (!stats?.isDirectory()) {
      if (stats?.isFile() || stats?.isSymbolicLink()) found.set(path, fileStamp(full));
    } else if (isCache(full)) found.set(`${path}/`, CACHE);
    else {
      const names = namesIn(full);
      if (names.length === 0 || names.includes(".git")) found.set(`${path}/`, "");
      else
        stampsUnder(
          top,
          names.map((name) => `${path}/${name}`),
          found,
        );
    }
  }
  return found;
}

export class Extras {
  constructor(private readonly worktree: Worktree) {}

  /** `tree` is the step's work, if the index does not hold that. */
  async all(tree?: string): Promise<Map<string, string>> {
    const { files, place } = this.worktree;
    const paths = (await files.outside(tree)).filter((path) => path !== place.prefix);
    return new Map([...stampsUnder(place.path, paths)].filter(([path]) => !this.worktree.isStoreFile(path)));
  }

  /** Those that convoy did not make. */
  ofAgent(all: Map<string, string>): string[] {
    const { prepared = [], made = [] } = this.worktree.notes;
    const known = new Set([...prepared, ...made].map((entry) => entry.join("\0")));
    return [...all].flatMap(([path, stamp]) => (stamp === CACHE || known.has(`${path}\0${stamp}`) ? [] : path));
  }

  /** Notes what was made or changed since `before` as part of a fresh checkout. */
  notePrepared(before: Map<string, string>, after: Map<string, string>): void {
    const known = new Map(this.worktree.notes.prepared);
    const prepared = [...after].filter(([path, stamp]) => before.get(path) !== stamp || known.get(path) === stamp);
    this.worktree.note({ prepared });
  }

  /**
   * Runs checks with the agent's extras out of the way, and without what earlier checks made. The index must hold
   * the work. `use` is told whether some of what `setup` gave is gone.
   */
  async asInClone<T>(use: (isStale: boolean) => Promise<T>): Promise<T> {
    const { worktree } = this;
    const { path: top } = worktree.place;
    const all = await this.all();
    const own = this.ofAgent(all);
    for (const path of own) move(top, this.#folder, path);
    for (const [path, stamp] of worktree.notes.made ?? []) if (all.get(path) === stamp) remove(top, path);
    const isStale =
      worktree.notes.prepared?.some(([path, stamp]) =>
        stamp === "" ? !existsSync(join(top, path)) : all.get(path) !== stamp,
      ) ?? true;
    mkdirSync(worktree.place.cwd, { recursive: true });
    try {
      return await use(isStale);
    } finally {
      this.#putBack(own, await this.all());
    }
  }

  #putBack(own: string[], after: Map<string, string>): void {
    const { worktree } = this;
    const { path: top } = worktree.place;
    const wasPrepared = new Set(worktree.notes.prepared?.map(([path]) => path));
    const prepared = [...after].filter(([path]) => wasPrepared.has(path));
    const made = new Map([...after].filter(([path, stamp]) => !wasPrepared.has(path) && stamp !== CACHE));
    for (const path of own) {
      if (after.has(path) && isSame(join(top, path), join(this.#folder, path))) continue;
      if (after.has(path)) made.set(path, "");
      move(this.#folder, top, path);
    }
    rmSync(this.#folder, { recursive: true, force: true });
    const { installed } = worktree.notes;
    worktree.note({ prepared, made: [...made], installed: installed && { ...installed, at: Date.now() } });
  }

  /** Deletes the files that `setup` and `.worktreeinclude` gave, if they are unchanged, so that they are made afresh. */
  dropPrepared(): void {
    const { notes, place } = this.worktree;
    for (const [path, stamp] of notes.prepared ?? [])
      if (stamp === "" ? namesIn(join(place.path, path)).length === 0 : stamp === fileStamp(join(place.path, path)))
        remove(place.path, path);
    mkdirSync(place.cwd, { recursive: true });
  }

  /** Deletes the installed packages that were written to since a time. A few changed files are a patch, and are kept. */
  dropPatchedPackages(since: number): { kept?: string } | undefined {
    const { notes, place, repository } = this.worktree;
    const isPackages = (path: string): boolean =>
      basename(path) === "node_modules" || existsSync(join(place.path, path, "pyvenv.cfg"));
    const installed = (notes.prepared ?? []).flatMap(([path, stamp]) =>
      stamp === CACHE && isPackages(path) ? path : [],
    );
    const written = installed.map((path) => writtenSince(place.path, path, since));
    const files = written.flat();
    if (files.length === 0) return undefined;
    const kept = files.length <= MOST_PATCHED ? setAsideFiles(repository.top, place.path, files) : undefined;
    for (const path of installed.filter((_, index) => written[index]?.length))
      rmSync(join(place.path, path), { recursive: true, force: true });
    return { kept };
  }

  /** After a crash during checks. Returns the folder that keeps any extra whose place has been taken. */
  recover(): string | undefined {
    const { place, repository } = this.worktree;
    const paths = [...stampsUnder(this.#folder, namesIn(this.#folder)).keys()];
    const taken = paths.filter((path) => existsSync(join(place.path, path)));
    const kept = taken.length > 0 ? setAsideFiles(repository.top, this.#folder, taken) : undefined;
    for (const path of paths) ifPresent(() => move(this.#folder, place.path, path));
    rmSync(this.#folder, { recursive: true, force: true });
    return kept;
  }

  /** Beside the worktree, so that a move there copies nothing. */
  get #folder(): string {
    return join(dirname(this.worktree.place.path), `.aside-${this.worktree.name}`);
  }
}

const MOST_PATCHED = 20;

/** Tools keep their own caches among the packages, in hidden folders. pnpm keeps the packages themselves in one. */
function writtenSince(top: string, folder: string, since: number): string[] {
  const entries = ifPresent(() => readdirSync(join(top, folder), { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    if (/^(?:\.(?!pnpm$)|__pycache__$)/.test(entry.name)) return [];
    return entry.isDirectory()
      ? writtenSince(top, path, since)
      : entry.isFile() && changedAt(join(top, path)) > since + 1
        ? path
        : [];
  });
}

function isSame(one: string, other: string): boolean {
  const [a, b] = [lstatSync(one), lstatSync(other)];
  return (
    a.isFile() &&
    b.isFile() &&
    a.size === b.size &&
    a.size < 100_000_000 &&
    readFileSync(one).equals(readFileSync(other))
  );
}

function move(from: string, to: string, path: string): void {
  const [source, target] = [resolve(from, path), resolve(to, path)];
  if (lstatSync(source).isDirectory() && namesIn(source).length === 0) mkdirSync(target, { recursive: true });
  else {
    rmSync(target, { recursive: true, force: true });
    mkdirSync(dirname(target), { recursive: true });
    renameSync(source, target);
  }
  remove(from, path);
}

/** Removes an extra, and the folders that it alone kept. */
function remove(top: string, path: string): void {
  rmSync(resolve(top, path), { recursive: true, force: true });
  for (let folder = dirname(resolve(top, path)); folder !== top; folder = dirname(folder)) {
    try {
      rmdirSync(folder);
    } catch {
      return;
    }
  }
}
