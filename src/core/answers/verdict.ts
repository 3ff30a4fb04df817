import { isComplete, type Molecule } from "../model/molecule.ts";
import { VERDICTS } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import type { RunMark } from "../policy/supervision.ts";
import { count, someOf } from "../text/wording.ts";
import { githubSteps } from "../transitions/github.ts";
import { failures, readyGates, whyBlocked } from "./convoy-status.ts";

export type Verdict = (typeof VERDICTS)[number];

/** How a run leaves a convoy. */
export interface Judgement {
  verdict: Verdict;
  detail: string;
  /** The command to type next. */
  hint: string;
}

const EXIT_CODES: Record<Verdict, [plain: number, strict: number]> = {
  failed: [1, 1],
  stuck: [2, 2],
  parked: [0, 2],
  stopped: [0, 2],
  occupied: [0, 2],
  waiting: [0, 2],
  gated: [0, 3],
  complete: [0, 0],
};

export function worstOf<T extends { verdict: Verdict }>(judged: readonly T[]): T | undefined {
  return judged.toSorted((a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict))[0];
}

export function exitCodeOf(judged: readonly { verdict: Verdict }[], strict: boolean): number {
  return EXIT_CODES[worstOf(judged)?.verdict ?? "complete"][strict ? 1 : 0];
}

/** For a convoy in which a run has nothing under way. `holdups` say why its ready steps do not start. */
export function judge(molecule: Molecule, holdups: readonly Judgement[]): Judgement {
  const { id, steps } = molecule;
  if (isComplete(molecule)) {
    return { verdict: "complete", detail: `${count(steps.length, "step")} done`, hint: `convoy report ${id}` };
  }
  const blockage = whyBlocked(molecule);
  const { reason, detail, hint } = blockage;
  if (reason === "cancelled" || reason === "incomplete") return { verdict: "stuck", detail, hint };
  const failed = failures(molecule);
  if (failed) return { verdict: "failed", detail: failed.detail, hint: `${failed.hint} && convoy run ${id}` };
  const holdup = worstOf(holdups);
  if (holdup) return holdup;
  const gates = readyGates(molecule).map(({ key }) => key);
  if (gates.length > 0) {
    return { verdict: "gated", detail: `waiting for a person: ${someOf(gates)}`, hint: `convoy gates ${id}` };
  }
  return reason === "cycle"
    ? { verdict: "stuck", detail, hint }
    : { verdict: "waiting", detail, hint: `convoy run ${id} --follow` };
}

export function occupiedBy({ id }: Molecule, { id: run, process: { pid, host } }: RunMark): Judgement {
  return {
    verdict: "occupied",
    detail: `${run} has it, in process ${pid} on ${host}`,
    hint: `convoy wait ${id}`,
  };
}

/** Whether an external step will end with nobody's help. A run stays for those. */
export function awaitsClockOrGithub(molecule: Molecule): boolean {
  const isTicking = ({ kind, state, bead, wakesAt }: Step): boolean =>
    kind === "external" && state === "blocked" && bead.await?.type === "timer" && wakesAt !== undefined;
  return (
    molecule.missing.length === 0 && (molecule.index.all("waiting").some(isTicking) || githubSteps(molecule).length > 0)
  );
}
