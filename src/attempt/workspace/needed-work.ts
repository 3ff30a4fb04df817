import { type Bead, isAdopted, isFiled, isPouredByConvoy, isUnmerged } from "../../core/model/bead.ts";
import type { GitFacts } from "../../core/model/caller.ts";
import { reachable } from "../../core/model/graph.ts";
import type { Molecule } from "../../core/model/molecule.ts";
import { beadIn } from "../../core/model/readiness.ts";
import { isLand, type Step } from "../../core/model/step.ts";
import { branchOf, remoteOf } from "../../core/policy/checks.ts";
import { baseNames, baseOf } from "../../core/policy/tip.ts";
import { latestMeaning } from "../../core/text/duration.ts";
import { ConvoyError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { shellWord } from "../../core/text/wording.ts";
import { gitFactsIn } from "../../git/facts.ts";
import { named } from "../../git/inspection/inspection.ts";
import { mergeWithBase } from "../../git/landing/squashes.ts";
import { RemoteBranch } from "../../git/remote.ts";
import { headRef } from "../../git/repository.ts";
import type { StepWorkspace } from "./step-workspace.ts";

// No issue starts without the code of all that it depends on, so that is merged into its convoy's branch first.

interface Needed {
  /** The issue, or the base. */
  name: string;
  branch?: string;
  commit: string | undefined;
  /** Without this commit the step cannot start. Work that is merged is only brought in where the base lacks it. */
  isUnmerged?: boolean;
}

export async function bringInNeeds(place: StepWorkspace, branch: string): Promise<void> {
  const { molecule, step, repository, remote, where } = place;
  const needed =
    isAdopted(molecule.root) && !isLand(step) ? neededBy(molecule, step, gitFactsIn(where.workspace, where.env)) : [];
  if (needed.length === 0) return;
  await place.ensureBranch(branch);
  await repository.merging(
    branch,
    async (lock) => {
      const before = await repository.git.run(["rev-parse", "--verify", headRef(branch)]);
      let tip = before;
      for (const need of needed) tip = await withWorkOf(place, need, tip);
      if (tip === before) return;
      const checkout = await repository.exclusively(() => repository.checkedOutAt(branch));
      if (checkout)
        throw new ConvoyError(
          "git_failed",
          `${branch} lacks work that ${step.key} needs, and is checked out in ${checkout}.`,
          `git -C ${shellWord(checkout)} switch --detach`,
        );
      if (remote && !(await remote.push(tip, lock)))
        throw new ConvoyError("outdated", `${branch} has moved on its remote.`, command("run", molecule.id));
      await repository.git.run(["update-ref", "-m", `convoy: for ${step.id}`, headRef(branch), tip, before], { lock });
    },
    place.watch.signal,
  );
}

function neededBy(molecule: Molecule, step: Step, git: GitFacts): Needed[] {
  const needs = step.needs.flatMap((id) => beadIn(molecule, id) ?? []);
  const isDoneHere = (bead: Bead): boolean =>
    molecule.index.has(bead.id) && (!isFiled(bead) || bead.marks.finished !== undefined);
  const others = [
    ...reachable(needs, (bead) => molecule.index.get(bead.id)?.children.map((child) => child.bead) ?? []),
  ].filter((bead) => !isDoneHere(bead));
  const since = Date.parse(molecule.root.frozen.adoptedAt ?? "");
  const isNewInBase = others.some(
    (bead) => !isUnmerged(bead) && latestMeaning(bead.closedAt ?? bead.updatedAt) >= since,
  );
  const base = isNewInBase && baseNames(molecule).flatMap((name) => git.commitOf(name) ?? [])[0];
  return [
    ...(base ? [{ name: baseOf(molecule), commit: base }] : []),
    ...others.flatMap((bead): Needed | [] => {
      const { id: name, marks } = bead;
      const poured = isPouredByConvoy(bead) && branchOf({ id: name, root: bead });
      const commit = marks.finished?.commit ?? marks.landed?.commit ?? (poured && git.commitOf(headRef(poured)));
      return commit ? { name, branch: marks.finished?.branch, commit, isUnmerged: isUnmerged(bead) } : [];
    }),
  ];
}

async function withWorkOf(
  { molecule, step, repository, where }: StepWorkspace,
  need: Needed,
  tip: string,
): Promise<string> {
  const { name, branch, commit = tip } = need;
  const remote = remoteOf(molecule);
  if (remote && branch && !(await repository.git.commitOf(commit)))
    await new RemoteBranch(repository, remote, branch).fetch();
  const git = gitFactsIn(where.workspace, where.env);
  if (!git.commitOf(commit)) {
    if (!need.isUnmerged) return tip;
    throw new ConvoyError(
      "git_failed",
      `${step.key} needs the work of ${name}, which is not in this repository.`,
      `Fetch ${branch}`,
    );
  }
  if (git.contains(tip, commit)) return tip;
  // A squash or a rebase has put merged work in the base as other commits.
  const landed = { step: git.stepsBetween(`${commit}^`, commit)?.[0]?.split(" ").at(-1) || name, commit };
  if (!need.isUnmerged && name !== baseOf(molecule) && git.lacking([landed], [tip]).length === 0) return tip;
  if (git.contains(commit, tip)) return commit;
  const { tree, conflicts } = await mergeWithBase(repository, tip, commit);
  if (conflicts.length > 0)
    throw new ConvoyError(
      "git_failed",
      `${step.key} needs the work of ${name}, which conflicts with what ${branchOf(molecule)} has in ${named(conflicts)}.`,
      need.isUnmerged ? command("land", "--all") : advice`Merge ${name} into ${branchOf(molecule) ?? ""}`,
    );
  return repository.commit(tree, [tip, commit], `Merge ${name}, which ${step.key} needs`, {
    signed: await repository.signsCommits(),
  });
}
