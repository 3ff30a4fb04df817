import { isWellFormedId, rootInId } from "../../core/model/bead.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import type { Landed } from "../../core/model/records.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { changedFiles } from "../changed-files.ts";
import { gitFactsIn } from "../facts.ts";
import type { Git } from "../git.ts";
import { lastCommitOf, type Range } from "../inspection/ranges.ts";
import { CONVOY_TRAILER, STEP_TRAILER } from "../lacking.ts";
import { headRef, type Repository } from "../repository.ts";
import { mergeWithBase, squashedInto } from "./squashes.ts";

// Whether work has reached a base, also by a squash or a rebase.

/** Whether a merge of `tip` would leave the base as it is. */
export async function holdsAll(repository: Repository, base: string, tip: string): Promise<boolean> {
  if (await repository.git.contains(base, tip)) return true;
  if (!(await repository.git.ask(["merge-base", base, tip]))) return false;
  const { tree, conflicts } = await mergeWithBase(repository, base, tip);
  return conflicts.length === 0 && tree === (await repository.git.run(["rev-parse", `${base}^{tree}`]));
}

/** The commits that steps made among those that `git log` lists for these arguments, newest first. */
export async function stepCommits(
  git: Git,
  revisions: string[],
): Promise<{ commit: string; step: string; mol: string }[]> {
  const valuesOf = (key: string): string => `%(trailers:key=${key},valueonly,separator=%x20)`;
  const format = `--format=%H%x09${[STEP_TRAILER, CONVOY_TRAILER].map(valuesOf).join("%x09")}`;
  return (await git.lines(["log", format, ...revisions, "--"])).flatMap((line) => {
    const [commit = "", step = "", named] = line.split("\t").map((values) => values.split(" ")[0]);
    const mol = named || rootInId(step);
    return mol && isWellFormedId(mol) ? { commit, step, mol } : [];
  });
}

/** The other convoys whose work a branch holds and its base lacks, oldest first. */
export async function convoysUnder(repository: Repository, mol: string, { from, to }: Range): Promise<string[]> {
  const foreign = async (...merged: string[]) =>
    (await stepCommits(repository.git, [to, "--not", from, ...merged])).filter((each) => each.mol !== mol).reverse();
  const others = (await foreign()).length > 0 ? await foreign(...(await squashedInto(repository, from, to))) : [];
  const lacking = others.length > 0 ? gitFactsIn(repository.workspace, repository.env).lacking(others, [from]) : [];
  return [...new Set(others.flatMap((each) => (lacking.includes(each.step) ? each.mol : [])))];
}

export interface BranchSummary {
  branch: string;
  into: string;
  changes: Pick<Landed, "files" | "insertions" | "deletions">;
  /** The files in which it conflicts with the base. */
  conflicts: string[];
}

/** What a convoy's branch would bring. `merged` is a commit of the merge, if that is clean. The repository needs a scratch folder. */
export async function trialMerge(
  repository: Repository,
  molecule: Molecule,
  into: string,
  onto?: string,
): Promise<BranchSummary & { merged?: string }> {
  const { git } = repository;
  const branch = branchOf(molecule) ?? "";
  const base = onto ?? (await repository.baseCommit([headRef(into), into, "HEAD"]));
  const tip = await lastCommitOf(repository, molecule);
  const fork = base && tip && (await git.ask(["merge-base", base, tip]));
  if (!fork) return { branch, into, changes: { files: 0, insertions: 0, deletions: 0 }, conflicts: [] };
  const files = await changedFiles(git, fork, tip);
  const sum = (key: "added" | "removed"): number => files.reduce((total, file) => total + file[key], 0);
  const { tree, conflicts } = await mergeWithBase(repository, base, tip);
  const merged = conflicts.length === 0 ? await repository.commit(tree, [base, tip], "A trial") : undefined;
  return {
    branch,
    into,
    changes: { files: files.length, insertions: sum("added"), deletions: sum("removed") },
    conflicts,
    merged,
  };
}
