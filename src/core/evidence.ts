import { branchOf, remoteOf } from "./checks.ts";
import { reachable } from "./graph.ts";
import { type Molecule, prerequisites } from "./molecule.ts";
import type { CheckResult, Landed } from "./records.ts";
import type { Step } from "./step.ts";
import { shellWord } from "./wording.ts";

export interface Evidence {
  steps: { key: string; checks?: CheckResult[]; changes?: Landed }[];
  branch?: string;
  /** The command that shows the whole diff. */
  diff?: string;
}

/** The checks and changes of the steps that lead to a gate, back to the gates before it. */
export function evidenceFor(molecule: Molecule, gate: Step): Evidence | undefined {
  const before = reachable([gate], (step) =>
    step !== gate && step.kind === "human" ? [] : prerequisites(molecule, step),
  );
  const steps = [...before]
    .filter(({ bead: { marks } }) => marks.checked ?? marks.landed)
    .sort((a, b) => a.position - b.position)
    .map(({ key, bead: { marks } }) => ({ key, checks: marks.checked, changes: marks.landed }));
  const { fetch, diff } = reviewCommands(molecule) ?? {};
  return steps.length > 0
    ? { steps, branch: branchOf(molecule) ?? undefined, diff: fetch ? `${fetch} && ${diff}` : diff }
    : undefined;
}

export function reviewCommands(
  molecule: Molecule,
): { fetch?: string; log: string; diff: string; merge: string } | undefined {
  const branch = branchOf(molecule);
  if (!branch || !molecule.steps.some(({ bead }) => bead.marks.landed)) return undefined;
  const base = molecule.root.frozen.settings?.base ?? "HEAD";
  const remote = remoteOf(molecule);
  return {
    fetch: remote && `git fetch ${remote} ${shellWord(`${branch}:${branch}`)}`,
    log: `git log --stat ${shellWord(`${base}..${branch}`)}`,
    diff: `git diff ${shellWord(`${base}...${branch}`)}`,
    merge: `git merge ${shellWord(branch)}`,
  };
}
