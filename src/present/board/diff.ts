import type { Molecule } from "../../core/model/molecule.ts";
import { isWork, type Step } from "../../core/model/step.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { landedCommits, mayLag } from "../../core/policy/tip.ts";
import { digest } from "../../core/text/digest.ts";
import { shellWord } from "../../core/text/wording.ts";
import { changedFiles, type FileChange, withoutAttributes } from "../../git/changed-files.ts";
import { gitFactsIn } from "../../git/facts.ts";
import type { Git } from "../../git/git.ts";
import { lastCommitOf, type Range, rangeOfBranch, rangeOfStep } from "../../git/inspection/ranges.ts";
import { Repository } from "../../git/repository.ts";
import { Worktree } from "../../git/worktree/worktree.ts";
import { worktreeName } from "../../git/worktree-places.ts";
import { withScratch } from "../../system/files.ts";
import type { Context } from "../../transactions/context.ts";

export interface DiffFile extends Omit<FileChange, "blobs"> {
  /** Changes with the file's content. */
  version: string;
  /** The file is left out of `patch`, since it is large or binary, or comes after too many lines. */
  isFolded: boolean;
}

export interface Diff {
  /** Every file that has changed. */
  files: DiffFile[];
  /** One part for each file that is not folded, in their order. */
  patch: string;
  /** Why there is no patch, or what the patch leaves out. */
  note?: string;
}

const FOLDED_ABOVE = { lines: 1000, bytes: 300_000 };
const MOST_UNFOLDED = { lines: 5000, files: 200 };
const MOST_BYTES_OF_ONE = 10_000_000;

/** These take no room, so a name with one looks like another name. */
const INVISIBLE = /[\u200b\u2060-\u2064\u3164]/g;

const nothing = (note: string): Diff => ({ files: [], patch: "", note });

/** A step's whole change, or for a gate and with no step the whole branch. With `version`, that one file, unfolded. */
export function diffOf(context: Context, molecule: Molecule, step?: Step, version?: string): Promise<Diff> {
  const branch = branchOf(molecule);
  if (!branch)
    return Promise.resolve(nothing("This convoy works in your own checkout, so git diff shows its changes."));
  // Objects go to a scratch folder, so that looking writes nothing.
  return withScratch(async (scratch) => {
    const repository = new Repository(context.workspace, context.env, scratch);
    const range = await rangeOf(repository, molecule, branch, step);
    const hasLanded = (step && isWork(step) ? [step] : molecule.steps).some(({ bead }) => bead.marks.landed);
    if (!range) return nothing(hasLanded ? `This clone does not have that part of ${branch}.` : "Nothing has changed.");
    const diff = await withoutAttributes(repository.git, repository.folder, (git) => diffIn(git, range, version));
    // Each line is masked by itself, so that no mask can swallow others.
    const patch = diff.patch.split("\n").map(context.mask).join("\n").toWellFormed();
    return { ...diff, patch: patch.replace(INVISIBLE, (found) => `\\u${found.charCodeAt(0).toString(16)}`) };
  });
}

async function rangeOf(
  repository: Repository,
  molecule: Molecule,
  branch: string,
  step?: Step,
): Promise<Range | undefined> {
  const tip = await lastCommitOf(repository, molecule);
  const newest = landedCommits(molecule).at(-1);
  if (
    !tip ||
    (newest &&
      !(await repository.git.commitOf(newest)) &&
      mayLag(molecule, gitFactsIn(repository.workspace, repository.env)))
  )
    return undefined;
  if (!step || !isWork(step)) return rangeOfBranch(repository, molecule, tip);
  const worktree = new Worktree(repository, worktreeName(step));
  const work = step.state !== "done" && worktree.exists ? await worktree.work(branch) : undefined;
  return rangeOfStep(repository, molecule, step, tip, work && { from: work.base, to: work.tree });
}

async function diffIn(git: Git, { from, to }: Range, only?: string): Promise<Diff> {
  const changes = await changedFiles(git, from, to);
  const bytesOf = await sizesOf(git, changes);
  const used = { lines: 0, files: 0 };
  const all = changes.map((change): DiffFile & { bytes: number } => {
    const { blobs, ...file } = change;
    const lines = file.added + file.removed;
    const bytes = bytesOf(change);
    const isLarge = lines > FOLDED_ABOVE.lines || (lines > 0 && bytes > FOLDED_ABOVE.bytes);
    const isFull = used.lines + lines > MOST_UNFOLDED.lines || used.files >= MOST_UNFOLDED.files;
    const isFolded = file.isBinary || isLarge || isFull;
    if (!isFolded) Object.assign(used, { lines: used.lines + lines, files: used.files + 1 });
    return { ...file, version: digest([file.path, blobs]), isFolded, bytes };
  });
  const chosen =
    only === undefined
      ? all
      : all.filter(({ version }) => version === only).map((file) => ({ ...file, isFolded: false }));
  const files = chosen.map(({ bytes: _, ...file }) => file);
  if (files.length === 0) return nothing(only === undefined ? "Nothing has changed." : "This file has changed again.");
  if (only !== undefined && chosen.some(({ bytes }) => bytes > MOST_BYTES_OF_ONE))
    return nothing(
      `It is too large for the page. This shows it: git diff ${from} ${to} -- ${shellWord(files[0]?.path ?? "")}`,
    );
  const shown = files.filter(({ isFolded }) => !isFolded);
  const parts = await patchesOf(git, { from, to }, shown);
  // Should git have paired the files in another way, each is left to be asked for by itself.
  if (parts.length !== shown.length && only === undefined)
    return { files: files.map((file) => ({ ...file, isFolded: true })), patch: "" };
  return { files, patch: parts.join("") };
}

/** One part for each file. git prints a file whose kind has changed twice. */
async function patchesOf(git: Git, { from, to }: Range, files: DiffFile[]): Promise<string[]> {
  if (files.length === 0) return [];
  // A name that is not UTF-8 cannot be given back to git, so a pattern stands for it.
  const spec = (path: string): string =>
    path.includes("\ufffd")
      ? `:(glob)${path.replace(/[\\*?[]/g, "\\$&").replace(/\ufffd+/g, "?*")}`
      : `:(literal)${path}`;
  const paths = files.flatMap(({ path, oldPath = path }) => [spec(path), spec(oldPath)]);
  const patch = await git.run(
    [
      "-c",
      "core.quotePath=false",
      "diff-tree",
      "-r",
      "-p",
      "-M",
      "--text",
      "--ignore-submodules=none",
      from,
      to,
      "--",
      ...paths,
    ],
    { env: { GIT_LITERAL_PATHSPECS: "0" } },
  );
  const parts = new Map<string, string>();
  for (const part of `${patch}\n`.split(/(?<=\n)(?=diff --git )/)) {
    const [heading = ""] = part.split("\n", 1);
    const known = parts.get(heading);
    parts.set(heading, known ? known + (/(?<=\n)@@ .*/s.exec(part)?.[0] ?? "") : part);
  }
  return [...parts.values()];
}

/** Gives the size of the larger side of a change. */
async function sizesOf(git: Git, changes: FileChange[]): Promise<(change: FileChange) => number> {
  const input = changes.flatMap(({ blobs }) => blobs.map((blob) => `${blob}\n`)).join("");
  const listing = await git.run(["cat-file", "--batch-check=%(objectname) %(objectsize)"], { input });
  const sizes = new Map([...listing.matchAll(/^(\w+) (\d+)$/gm)].map(([, blob, size]) => [blob, Number(size)]));
  return ({ blobs }) => Math.max(0, ...blobs.map((blob) => sizes.get(blob) ?? 0));
}
