import { roundAt } from "../../core/model/molecule.ts";
import type { CheckResult } from "../../core/model/records.ts";
import { red, type Verification } from "../../core/policy/checks.ts";
import { isReview } from "../../core/policy/review.ts";
import { markedIn } from "../../git/inspection/conflicts.ts";
import { named } from "../../git/inspection/inspection.ts";
import type { Work } from "../../git/worktree/files.ts";
import type { Worktree } from "../../git/worktree/worktree.ts";
import type { Candidate } from "../stages/attempt.ts";
import { check, withLockFiles } from "../stages/check.ts";
import { faultIn } from "../stages/objections.ts";
import { review } from "../stages/review.ts";
import { type Staged, stage } from "../workspace/staging.ts";
import { putBackDropped, undoneInConflicts } from "./undoing.ts";

export type Judged = Verification | { is: "fit"; checks: CheckResult[]; work: Work; staged: Staged };

interface Subject {
  tip: string;
  /** Absent where the base is not merged in. */
  base: string | undefined;
  into: string;
  /** What the work passed before the base or the branch last moved. A review stands when only the checks are repeated. */
  passed?: CheckResult[];
}

/** Brings the worktree up to the branch and the base, and judges what it then holds. */
export async function judgeLanding(candidate: Candidate, { tip, base, into, passed }: Subject): Promise<Judged> {
  const { attempt, worktree, branch } = candidate;
  const { place, watch } = attempt;
  place.requireIntact();
  const before = worktree.notes.staged;
  const ref = before?.tip === tip && before.base === base ? undefined : await stage(place, worktree, { tip, base });
  const { staged = { commit: tip, tip, base }, conflict } = worktree.notes;
  const lost =
    ref && `What was done here conflicts with newer commits, and is kept at ${ref}. Do again what is still needed.`;
  const dropped = await putBackDropped(worktree, staged, into);
  if (dropped) return red(dropped);
  const marked = markedIn(worktree);
  if (conflict && (marked.length > 0 || (!conflict.isTold && (await hasUnmarked(worktree, staged))))) {
    worktree.note({ conflict: { ...conflict, isTold: true } });
    return red([landingConflict(conflict.paths, marked, staged, branch, into), lost].filter(Boolean).join("\n"));
  }
  // A lost repair of a pull request's remarks must be done again, since no check would notice that it is missing.
  if (lost && roundAt(attempt.molecule, attempt.step)?.text) return red(lost);
  if (ref) attempt.context.warn(`An earlier repair of ${branch} no longer applies, and is kept at ${ref}.`);

  const work = await withLockFiles(candidate, await worktree.work(branch));
  const undone = await undoneInConflicts(worktree, staged, work, into);
  if (undone) return red(undone);
  const fault = await faultIn(candidate, work);
  if (fault) return fault;
  if (base && (await worktree.files.changesBetween(base, work.tree)).length === 0)
    return red(
      `Its files are now just those of ${into}, so none of the convoy's work would land. That work is the commit ${tip}.`,
    );
  const lead =
    staged.commit === tip ? "" : `This is ${into} and the convoy's work together, as its worktree now has them.\n`;
  const checked = await check(candidate, work, lead);
  if (checked.is !== "passed") return checked;
  const isNew = !passed && !watch.signal?.aborted && (work.changes.length > 0 || conflict);
  const reviewed: Verification = isNew
    ? await review(candidate, work)
    : { is: "passed", checks: passed?.filter(isReview) ?? [] };
  const checks = [...checked.checks, ...reviewed.checks];
  if (reviewed.is !== "passed") return { ...reviewed, checks };
  return watch.signal?.aborted ? { is: "interrupted", checks } : { is: "fit", checks, work, staged };
}

/** Whether a conflict has files in which git could put no markers, so that leaving them is a choice too. */
async function hasUnmarked({ git, notes }: Worktree, { commit }: Staged): Promise<boolean> {
  const { paths = [] } = notes.conflict ?? {};
  const marked = await git.lines([
    "grep",
    "--full-name",
    "-c",
    "-E",
    "^<{3,} [0-9a-f]{40}",
    commit,
    "--",
    ...paths.slice(0, 1000),
  ]);
  return marked.length < paths.length;
}

function landingConflict(
  paths: string[],
  marked: string[],
  { base, tip }: Staged,
  branch: string,
  into: string,
): string {
  const unmarked = paths.filter((path) => !marked.includes(path));
  return [
    `${branch} conflicts with ${into} in ${named(paths)}.`,
    "Its worktree holds both, with no git merge to continue or abort.",
    marked.length > 0 &&
      `Resolve the markers in ${named(marked)}, keeping what both sides meant. The side of ${into} comes first.`,
    unmarked.length > 0 &&
      `There are no markers in ${named(unmarked)}. Where one side deleted or renamed a file, or it is not text, choose: git checkout ${base} -- FILE takes that of ${into}, and git checkout ${tip} -- FILE the convoy's.`,
    `This shows why each side changed a file: git log -p --left-right ${base}...${tip} -- FILE`,
  ]
    .filter(Boolean)
    .join("\n");
}
