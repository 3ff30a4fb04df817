import type { GitFacts } from "../model/caller.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Step } from "../model/step.ts";
import { ConvoyError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { branchOf, isIsolated, remoteOf } from "./checks.ts";

/** Whether the convoy's branch may have moved on another host. */
export const mayLag = (molecule: Molecule, git: GitFacts): boolean =>
  isIsolated(molecule) &&
  (remoteOf(molecule) !== undefined ||
    (molecule.root.marks.run?.process ?? git.checkout())?.host !== git.checkout()?.host);

/** Whether the caller is in the checkout that the convoy has on record. */
export function isAtHome({ root: { marks } }: Molecule, git: GitFacts): boolean {
  const here = git.checkout();
  return here !== undefined && marks.checkout?.host === here.host && marks.checkout.path === here.path;
}

/** The newest commit of a convoy's work. Undefined where this repository does not have it. */
export function tipOf(molecule: Molecule, git: GitFacts): string | undefined {
  const { marks } = molecule.root;
  const [branch, here] = [branchOf(molecule), git.checkout()];
  if (!here) return undefined;
  const isHome = marks.checkout?.host === here.host;
  const inCheckout = (): string | undefined => (isAtHome(molecule, git) ? git.commitOf("HEAD") : undefined);
  if (!branch) return (isHome && git.commitOf(`refs/heads/${marks.checkout?.branch}`)) || inCheckout();
  const tip = git.commitOf(`refs/heads/${branch}`);
  if (tip && !mayLag(molecule, git)) return tip;
  const newest = landedCommits(molecule).at(-1);
  if (newest) return tip && git.contains(tip, newest) ? tip : undefined;
  // The branch is made by the first step, from its base.
  return (
    tip ??
    (isHome
      ? baseNames(molecule).reduce<string | undefined>((found, name) => found ?? git.commitOf(name), undefined)
      : undefined)
  );
}

/** What the convoy's branch starts from: the first of these that exists. The default is the branch of the pour. */
export function baseNames({ root: { frozen, marks } }: Pick<Molecule, "root">): string[] {
  const { base = "HEAD", remote = "origin" } = frozen.settings ?? {};
  if (base !== "HEAD" || !marks.checkout) return [base];
  const { branch, base: commit } = marks.checkout;
  const names = branch === "HEAD" ? [] : [`refs/heads/${branch}`, `refs/remotes/${remote}/${branch}`];
  return commit || names.length === 0 ? [...names, commit ?? "HEAD"] : names;
}

/** The base as a person would type it. */
export const baseOf = (molecule: Molecule): string =>
  molecule.root.frozen.landing?.into ?? baseNames(molecule)[0]?.replace(/^refs\/heads\//, "") ?? "HEAD";

/** The branch that a convoy lands on. A base such as origin/main stands for main. */
export function landingBranch(molecule: Molecule, git: GitFacts): string | undefined {
  const into = baseOf(molecule);
  const isRemote = !git.commitOf(`refs/heads/${into}`) && git.commitOf(`refs/remotes/${into}`);
  const name = isRemote ? into.slice(into.indexOf("/") + 1) : into;
  return git.commitOf(`refs/heads/${name}`) ? name : undefined;
}

export function requireLandingBranch(molecule: Molecule, git: GitFacts): string {
  const into = landingBranch(molecule, git);
  if (into) return into;
  const message = `${molecule.id} has nowhere to land, since ${baseOf(molecule)} is no branch of this repository.`;
  throw new ConvoyError("not_found", message, command("land", molecule.id, "--into", "BRANCH"));
}

export function landings(steps: Step[]): { step: string; commit: string }[] {
  const closedAt = ({ bead }: Step): number => Date.parse(bead.closedAt ?? bead.updatedAt);
  return steps
    .toSorted((a, b) => closedAt(a) - closedAt(b))
    .flatMap(({ id, bead: { marks } }) => (marks.landed ? { step: id, commit: marks.landed.commit } : []));
}

/** Oldest first. */
export const landedCommits = ({ steps }: Molecule): string[] => landings(steps).map(({ commit }) => commit);

/** What a deleted branch is made again with. If its base has all of that, as after a squash, it starts afresh there. */
export function commitsToRestore(molecule: Molecule, git: GitFacts): string[] {
  const landed = landings(molecule.steps);
  if (landed.length === 0) return [];
  const isInBase =
    landed.every(({ commit }) => git.commitOf(commit)) && git.lacking(landed, baseNames(molecule)).length === 0;
  return isInBase ? [] : landed.map(({ commit }) => commit);
}

/** The steps that are done, and whose work has since been taken off the convoy's branch, and is not in its base. */
export function lostSteps(molecule: Molecule, git: GitFacts): string[] {
  const branch = branchOf(molecule);
  const landed = branch ? landings(molecule.steps.filter(({ state }) => state === "done")) : [];
  if (landed.length === 0 || !git.checkout()) return [];
  const own = `refs/heads/${branch}`;
  const base = [baseOf(molecule), ...baseNames(molecule)].filter((name) => !name.startsWith("-"));
  const lost = git.lacking(landed, [own, ...base, ...(mayLag(molecule, git) ? ["--remotes"] : [])]);
  // A branch that is gone may have been renamed, or merged elsewhere.
  const anywhere = ["--exclude=convoy-work/*", "--branches", "--remotes", "--tags", "HEAD"];
  return lost.length > 0 && !git.commitOf(own) ? git.lacking(landed, anywhere) : lost;
}

/** The refs on which a convoy's work counts as merged. */
export function baseRefs(molecule: Molecule, git: GitFacts): string[] {
  const into = landingBranch(molecule, git);
  const names = [...(into ? [`refs/heads/${into}`, `${into}@{upstream}`] : []), ...baseNames(molecule).slice(0, 2)];
  // The commit of the pour never moves, so with no branch left the checkout stands in.
  const standsIn = !into && git.checkout()?.branch !== branchOf(molecule);
  return [...names, ...(standsIn ? ["HEAD"] : [])].filter((name) => git.commitOf(name));
}

/** A step's trailer is also on its earlier rounds, so a step that was done again goes by another name. */
export function roundsLanded({ root, steps, index }: Molecule): { step: string; commit: string }[] {
  const wasRedone = (id: string): unknown => index.get(id)?.bead.marks.undone ?? root.tracking?.round;
  return landings(steps).map(({ step, commit }) => ({ step: wasRedone(step) ? `${step} again` : step, commit }));
}
