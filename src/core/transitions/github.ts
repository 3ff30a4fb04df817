import type { GitFacts } from "../model/caller.ts";
import { reachable } from "../model/graph.ts";
import { type Molecule, prerequisites } from "../model/molecule.ts";
import { isAskedAgain, readySince, turnOf } from "../model/readiness.ts";
import { isWork, type Step } from "../model/step.ts";
import { isReadonly } from "../model/step-settings.ts";
import type { Write } from "../model/write.ts";
import { stepsShown } from "../policy/approvals.ts";
import { useOf } from "../policy/checkout.ts";
import { isIsolated } from "../policy/checks.ts";
import { tipOf } from "../policy/tip.ts";
import { formatDuration } from "../text/duration.ts";
import { close, markFailed, ownSignature } from "./finish.ts";

export interface GithubReport {
  state: "pending" | "passed" | "failed";
  text: string;
  /** GitHub has nothing of the convoy's work, which may never have been pushed. */
  isAmiss?: boolean;
  /** The commit that a merged pull request became. */
  merged?: string;
  /** The branch that it was merged into. */
  base?: string;
}

/** What a GitHub step's run or pull request must be about. */
export interface GithubSubject {
  /** The convoy's commit, then what its pull requests became. Empty if the step waits for outside work. */
  commits: string[];
  /** The earliest time that counts, where a commit does not tell all of the work. */
  notBefore: number;
  /** When the work before the step began. */
  workFrom: number;
  /** OWNER/REPO, as bd's `metadata.repo` gives it. */
  repo?: string;
  /** The work has changed since GitHub passed it, perhaps to an older commit. */
  hasChanged?: boolean;
}

/** Whether an id names one run or pull request, and not a workflow or a branch. */
export const namesOne = (id: string): boolean => /^(?:#?\d+|https?:\/\/.+)$/.test(id);

/** Undefined where this host does not have the convoy's commit, and so cannot judge. */
export function subjectOf(molecule: Molecule, step: Step, git: GitFacts): GithubSubject | undefined {
  const { id = "" } = step.bead.await ?? {};
  const given = step.bead.metadata.repo ?? step.holds?.bead.metadata.repo;
  const repo = typeof given === "string" && given !== "" ? given : undefined;
  const earlier = [...reachable([step], (each) => prerequisites(molecule, each))];
  const hasWork = earlier.some((each) => isWork(each) && !isReadonly(each));
  const named = /^https?:\/\/[^/]+\/([^/]+\/[^/]+)/.exec(id)?.[1] ?? repo?.split("/").slice(-2).join("/");
  const isOutside = (named !== undefined && !git.hasRemote(named)) || (namesOne(id) && !hasWork);
  const isPinned = namesOne(id) || earlier.some(({ bead }) => bead.marks.landed);
  const workFrom = runsCountFrom(molecule, step);
  const notBefore = isPinned ? 0 : workFrom;
  const tip = isOutside ? undefined : tipOf(molecule, git);
  const home = molecule.root.marks.checkout?.host;
  const isElsewhere = isIsolated(molecule) || (home !== undefined && home !== git.checkout()?.host);
  if (!tip) return !isOutside && isElsewhere ? undefined : { commits: [], notBefore, workFrom, repo };
  const commits = [tip, ...earlier.flatMap(({ bead }) => bead.marks.merged ?? [])];
  return { commits, notBefore, workFrom, repo, hasChanged: isAskedAgain(step) };
}

/** The earliest start of a GitHub run that counts. One older than the work before this step is about other code. */
function runsCountFrom(molecule: Molecule, step: Step): number {
  const started = step.needs.flatMap((id) => {
    const need = molecule.index.get(id);
    if (!need) return [];
    const { claim } = need.bead.marks;
    return claim && need.bead.assignee.endsWith(claim.token) ? Date.parse(claim.at) : readySince(molecule, need);
  });
  const from =
    started.length > 0 ? Math.min(...started) : Date.parse(step.bead.marks.reopened?.at ?? step.bead.createdAt);
  // GitHub keeps whole seconds.
  return Math.floor(Math.min(from, readySince(molecule, step)) / 1000) * 1000;
}

export function concludeGithub(molecule: Molecule, step: Step, report: GithubReport, commit?: string): Write[] {
  const signed = ownSignature(molecule, "gh");
  if (report.state === "passed") {
    const shown = commit ? { steps: stepsShown(molecule, step), commit, base: report.base } : undefined;
    return [close(step.bead, report.text, { how: "done", ...signed }, { merged: report.merged, shown })];
  }
  if (report.state === "failed") return markFailed(molecule, step, report.text, signed);
  if (step.wakesAt === undefined || step.wakesAt > molecule.now) return [];
  return markFailed(
    molecule,
    step,
    `Timed out after ${formatDuration(step.bead.await?.timeoutMs ?? 0)}. ${report.text}`,
    signed,
  );
}

/** When each agent step before a GitHub step was at work in the shared checkout. */
export function turnsBefore(molecule: Molecule, step: Step): { from: number; to: number }[] {
  return [...reachable([step], (each) => prerequisites(molecule, each))]
    .filter((each) => each.state === "done" && useOf(molecule, each, false) === "session")
    .map((each) => turnOf(molecule, each));
}
