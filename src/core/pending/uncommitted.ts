import type { GitFacts, UncommittedFile } from "../model/caller.ts";
import { type Molecule, stepsNamed } from "../model/molecule.ts";
import { needsMetAt, turnOf } from "../model/readiness.ts";
import { isWork, type Step } from "../model/step.ts";
import { sidesOf } from "../policy/approvals.ts";
import { isIsolated } from "../policy/checks.ts";
import { isAtHome } from "../policy/tip.ts";
import { digest } from "../text/digest.ts";
import { someOf } from "../text/wording.ts";

// Without worktrees, a step ships the checkout as it is, with whatever is not committed.

/** A log may never stop growing, and its gate would then be asked for ever. */
export const isLog = (path: string): boolean => /(?:\.log|(?:^|\/)nohup\.out)$/.test(path);

/** A run's redirected output is last written as the steps end, and bd rounds that time. */
const LAST_WORDS_MS = 2000;

/** The uncommitted files that are work: the tracked ones, and those that came with the steps before the gate. */
function workBehind(molecule: Molecule, gate: Step, git: GitFacts): UncommittedFile[] {
  const [from, to] = [Date.parse(molecule.root.createdAt), needsMetAt(molecule, gate) - LAST_WORDS_MS];
  const earlier = stepsNamed(molecule, [...sidesOf(molecule, gate).before]).filter(isWork);
  const turns = earlier.map((step) => turnOf(molecule, step));
  const isOfSteps = ({ writtenAt, madeAt }: UncommittedFile): boolean =>
    (writtenAt >= from && writtenAt <= to) || turns.some((turn) => madeAt >= turn.from && madeAt <= turn.to);
  return git.uncommitted().filter((file) => !isLog(file.path) && (file.isTracked || isOfSteps(file)));
}

/** A digest of that work. Undefined where the caller is not in the checkout that has it. */
export function editsBehind(molecule: Molecule, gate: Step, git: GitFacts): string | undefined {
  if (isIsolated(molecule) || !isAtHome(molecule, git)) return undefined;
  const files = workBehind(molecule, gate, git).map(({ path }) => `${path} ${git.contentOf(path)}`);
  return digest(files.sort());
}

/** Says what has happened to that work since the gate was passed. */
export function describeEdits(molecule: Molecule, gate: Step, git: GitFacts): string {
  const passedAt = Date.parse(gate.bead.marks.ended?.at ?? "");
  const newer = workBehind(molecule, gate, git).filter(({ writtenAt }) => writtenAt >= passedAt);
  if (newer.length === 0) return "an uncommitted file was removed, replaced or put back.";
  const advice = newer.every(({ isTracked }) => isTracked)
    ? ""
    : " If a file is no part of the work, have git ignore it.";
  return `${someOf(newer.map(({ path }) => path))} changed, and that is not committed.${advice}`;
}
