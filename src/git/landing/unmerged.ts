import { reviewCommands } from "../../core/answers/evidence.ts";
import { isComplete, type Molecule, stepsInRole } from "../../core/model/molecule.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { baseOf, baseRefs, landings, roundsLanded } from "../../core/policy/tip.ts";
import { digest } from "../../core/text/digest.ts";
import { command, type Hint } from "../../core/text/hint.ts";
import { withScratch } from "../../system/files.ts";
import { gitFactsIn } from "../facts.ts";
import { Repository } from "../repository.ts";
import { WORK_BRANCHES } from "../worktree-places.ts";
import { holdsAll, stepCommits } from "./merged.ts";

/** A finished convoy's work that has not reached its base. */
export interface Unmerged {
  branch: string;
  base: string;
  /** The commands that show it, and that land it. */
  review: string;
  land: Hint;
}

/** The ref that has a convoy's work, by a merge, a squash or a rebase. */
export async function mergedInto(repository: Repository, molecule: Molecule, tip: string): Promise<string | undefined> {
  const git = gitFactsIn(repository.workspace, repository.env);
  const own = roundsLanded(molecule);
  const isOwn = own.some(({ commit }) => commit === tip);
  const all = isOwn ? own : [...own, { step: git.stepsBetween(`${tip}^`, tip)?.[0] || "the tip", commit: tip }];
  const refs = baseRefs(molecule, git);
  const named = refs.find((ref) => git.contains(ref, tip) || git.lacking(all, [ref]).length === 0);
  if (named) return named;
  // A trial merge writes objects, which a read must not leave behind.
  return withScratch(async (scratch) => {
    const trial = new Repository(repository.workspace, repository.env, scratch);
    for (const ref of refs) if (await holdsAll(trial, ref, tip)) return ref;
    return undefined;
  });
}

/** A convoy whose branch has been deleted has nothing to show. */
export async function unmergedWork(repository: Repository, molecule: Molecule): Promise<Unmerged | undefined> {
  const [branch, commands] = [branchOf(molecule), reviewCommands(molecule)];
  const isMergedThere = stepsInRole(molecule, "pull-request").some(({ bead }) => bead.marks.merged);
  const tip = branch && commands && isComplete(molecule) && !isMergedThere && (await repository.tip(branch));
  const hasNoCommit = landings(molecule.steps).length === 0;
  if (!tip || (!hasNoCommit && (await mergedInto(repository, molecule, tip)))) return undefined;
  return { branch, base: baseOf(molecule), review: commands.diff, land: command("land", molecule.id) };
}

/** The convoys that may have unmerged work, by their commits on this repository's branches, each with a digest of those. */
export async function convoysOnBranches({ git }: Repository): Promise<Map<string, string>> {
  const besides = (...prefixes: string[]): string[] => [
    ...prefixes.map((prefix) => `--exclude=${prefix}*`),
    "--branches",
  ];
  const [own, named, checkedOut] = await Promise.all([
    stepCommits(git, ["--branches=convoy/*", "--not", ...besides("convoy/", WORK_BRANCHES)]),
    stepCommits(git, [...besides(WORK_BRANCHES), "--not", "HEAD"]),
    stepCommits(git, ["--max-count=20", "HEAD"]),
  ]);
  const commits = [...own, ...named, ...checkedOut.slice(0, 1)];
  const tips = new Map(
    (await git.lines(["for-each-ref", "--format=%(refname:lstrip=3) %(objectname)", "refs/heads/convoy"])).map(
      (line) => line.split(" ", 2) as [string, string],
    ),
  );
  return new Map(commits.reverse().map(({ mol, commit }) => [mol, digest([commit, tips.get(mol)])]));
}
