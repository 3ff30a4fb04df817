import { isUnmerged } from "../model/bead.ts";
import { reachable } from "../model/graph.ts";
import { type Molecule, prerequisites } from "../model/molecule.ts";
import type { CheckResult, Landed } from "../model/records.ts";
import { isApproval, type Step } from "../model/step.ts";
import { changesBeside } from "../policy/approvals.ts";
import { branchOf, remoteOf } from "../policy/checks.ts";
import { baseOf } from "../policy/tip.ts";
import { command, type Hint } from "../text/hint.ts";
import { unlessEmpty } from "../text/values.ts";
import { excerpt, shellWord } from "../text/wording.ts";

export interface Evidence {
  steps: { key: string; checks?: CheckResult[]; changes?: Landed }[];
  /** The commits on the branch that no step made, and so no check has seen. */
  otherCommits?: string[];
  branch?: string;
  /** The command that shows the whole diff. */
  diff?: string;
}

/** The checks and changes of the steps that lead to a gate, back to the gates before it, and all that landed beside. */
export function evidenceFor(molecule: Molecule, gate: Step): Evidence | undefined {
  const before = reachable([gate], (step) =>
    step !== gate && step.kind === "human" ? [] : prerequisites(molecule, step),
  );
  const beside = isApproval(gate) ? changesBeside(molecule, gate) : [];
  const steps = [...before, ...beside]
    .filter(({ bead: { marks } }) => marks.checked ?? marks.landed)
    .sort((a, b) => a.position - b.position)
    .map(({ key, bead: { marks } }) => ({ key, checks: marks.checked, changes: marks.landed }));
  const { fetch, diff } = reviewCommands(molecule) ?? {};
  const otherCommits = isApproval(gate)
    ? unlessEmpty(molecule.otherCommits?.map((line) => excerpt(line, 120)) ?? [])
    : undefined;
  return steps.length > 0 || otherCommits
    ? { steps, otherCommits, branch: branchOf(molecule) ?? undefined, diff: fetch ? `${fetch} && ${diff}` : diff }
    : undefined;
}

export function reviewCommands(
  molecule: Molecule,
): { fetch?: string; log: string; diff: string; merge: string; land: Hint } | undefined {
  const branch = branchOf(molecule);
  // An issue that changed nothing is closed by a landing too.
  if (!branch || !(isUnmerged(molecule.root) || molecule.steps.some(({ bead }) => bead.marks.landed))) return undefined;
  const base = baseOf(molecule);
  const remote = remoteOf(molecule);
  return {
    fetch: remote && `git fetch ${remote} ${shellWord(`${branch}:${branch}`)}`,
    log: `git log --stat ${shellWord(`${base}..${branch}`)}`,
    diff: `git diff ${shellWord(`${base}...${branch}`)}`,
    merge: `git merge ${shellWord(branch)}`,
    land: command("land", molecule.id),
  };
}
