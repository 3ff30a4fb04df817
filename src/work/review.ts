import type { Setback, Verification } from "../core/checks.ts";
import type { CheckResult } from "../core/records.ts";
import { isSlight, lastBlock, reviewName, reviewOf } from "../core/review.ts";
import type { Workbench } from "./workbench.ts";
import type { Worktree } from "./worktree.ts";
import type { Work } from "./worktree-files.ts";

/** What reviewers are to judge. */
export interface Docket {
  bench: Workbench;
  worktree: Worktree;
  work: Work;
  /** What the step's agent says of it. */
  result: string;
  seats: 1 | 3;
  /** Undoes what a reviewer changed. True if there was anything. */
  putBack(): Promise<boolean>;
}

export type Ruling = { is: "decided"; passes: number; blocks: string[] } | { is: "undecided"; ending: Setback };

/** Agents are started from a layer below, so whoever asks for a finish brings this along. */
export type Reviewers = (docket: Docket) => Promise<Ruling>;

/** The outcome is given as a check's, so that it is stored and shown like one. */
export async function review(docket: Omit<Docket, "seats">, reviewers: Reviewers | undefined): Promise<Verification> {
  const { bench, worktree, work } = docket;
  const { molecule, step } = bench;
  const kind = reviewOf(molecule, step);
  if (!kind || (step.bead.frozen.final && work.changes.length === 0)) return { is: "passed", checks: [] };
  const started = performance.now();
  const outcome = (detail: string, status: CheckResult["status"]): CheckResult[] => [
    { name: reviewName(detail), status, blocking: true, ms: Math.round(performance.now() - started) },
  ];
  // Work that was blocked does not get through by shrinking.
  if (kind === "auto" && !lastBlock(step) && isSlight(await worktree.files.lineCounts(work.base, work.tree)))
    return { is: "passed", checks: outcome("small change, not read", "passed") };

  const subject = [kind, work.tree, step.bead.marks.reopened?.id].join(" ");
  const { reviewed } = worktree.notes;
  if (reviewed?.subject === subject) return { is: "passed", checks: reviewed.checks };
  if (!reviewers) return { is: "interrupted", checks: [] };

  const ruling = await reviewers({ ...docket, seats: kind === "panel" ? 3 : 1 });
  if (ruling.is === "undecided")
    return { is: "unreviewed", checks: [], reason: ruling.ending.reason, ending: ruling.ending };
  const { passes, blocks } = ruling;
  const detail = kind === "panel" ? `panel, ${passes} for and ${blocks.length} against` : kind;
  if (blocks.length > passes) {
    const reason = `The review blocked this work. Mend each finding, or say in your result why it is wrong.\n\n${blocks.join("\n\n")}`;
    return { is: "red", checks: outcome(detail, "failed"), reason };
  }
  const checks = outcome(detail, "passed");
  worktree.note({ reviewed: { subject, checks } });
  return { is: "passed", checks };
}
