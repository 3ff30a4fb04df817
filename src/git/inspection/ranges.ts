import type { Molecule } from "../../core/model/molecule.ts";
import type { Landed } from "../../core/model/records.ts";
import type { Step } from "../../core/model/step.ts";
import { branchOf } from "../../core/policy/checks.ts";
import { baseNames, landedCommits } from "../../core/policy/tip.ts";
import { STEP_TRAILER } from "../lacking.ts";
import type { Repository } from "../repository.ts";
import type { Worktree } from "../worktree/worktree.ts";

// Which commits or trees to compare, to see all of a step's or a convoy's work.

export interface Range {
  from: string;
  to: string;
}

/** The commits that steps made on the way to `tip`, oldest first. A trailer finds them after a rebase too. */
async function commitsOf(
  { git }: Repository,
  molecule: Molecule,
  tip: string,
): Promise<{ commit: string; step: string }[]> {
  const format = `--format=%H %(trailers:key=${STEP_TRAILER},valueonly,separator=%x20)`;
  // A day's margin allows for the clocks of other hosts.
  const since = `--since=${Math.floor(Date.parse(molecule.root.createdAt) / 1000) - 86_400}`;
  const lines = await git.lines(["log", "--first-parent", "--reverse", since, format, tip, "--"]);
  return lines
    .map((line) => line.split(" "))
    .flatMap(([commit = "", step = ""]) => (molecule.index.has(step) ? { commit, step } : []));
}

/** The tip of the convoy's branch, or if that is gone the last commit that landed or was approved. */
export async function lastCommitOf(repository: Repository, molecule: Molecule): Promise<string | undefined> {
  const newest = landedCommits(molecule).at(-1);
  const tip = await repository.tip(branchOf(molecule) ?? "");
  if (tip || !newest) return tip;
  let last = newest;
  for (const approved of molecule.steps.flatMap(({ bead }) => bead.marks.shown?.commit ?? []))
    if (await repository.git.contains(approved, last)) last = approved;
  return repository.git.commitOf(last);
}

/** The whole branch. Once the base has some of it, it is counted from before the convoy's first commit. */
export async function rangeOfBranch(repository: Repository, molecule: Molecule, to: string): Promise<Range> {
  const { git } = repository;
  const [first] = await commitsOf(repository, molecule, to);
  const base = await repository.baseCommit(baseNames(molecule));
  const fork = base && (await git.ask(["merge-base", base, to]));
  const isMerged = first && (!fork || (await git.contains(fork, first.commit)));
  return { from: isMerged ? `${first.commit}^` : (fork ?? to), to };
}

/** All rounds of one step, with nothing of what others landed between them. `latest` is a round that has yet to land. */
export async function rangeOfStep(
  repository: Repository,
  molecule: Molecule,
  step: Step,
  tip: string,
  latest?: Range,
): Promise<Range | undefined> {
  const landed = step.bead.marks.landed?.commit;
  const found = (await commitsOf(repository, molecule, tip)).flatMap((each) =>
    each.step === step.id ? each.commit : [],
  );
  const commits = found.length === 0 && !latest && landed && (await repository.git.commitOf(landed)) ? [landed] : found;
  const [first, ...later] = [
    ...commits.map((commit) => ({ from: `${commit}^`, to: commit })),
    ...(latest ? [latest] : []),
  ];
  if (!first) return undefined;
  let { to } = first;
  for (const round of later) {
    const { tree, conflicts } = await repository.mergeOnto(
      to,
      { base: round.from, tree: `${round.to}^{tree}` },
      "A round",
    );
    // Where a round built on another step's lines, those are shown too.
    if (conflicts.length > 0) return { from: first.from, to: later.at(-1)?.to ?? to };
    to = await repository.commit(tree, [to], "The rounds so far");
  }
  return { from: first.from, to };
}

/** What a step has changed in all, now that this commit of it lands. */
export async function landedBy(worktree: Worktree, molecule: Molecule, step: Step, commit: string): Promise<Landed> {
  const whole = step.bead.marks.landed && (await rangeOfStep(worktree.repository, molecule, step, commit));
  const { from, to } = whole ?? { from: `${commit}^`, to: commit };
  return { ...(await worktree.files.diffstat(from, to)), commit };
}
