import type { Molecule } from "../model/molecule.ts";
import { githubSteps } from "../model/readiness.ts";
import { VERDICTS } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import type { RunMark } from "../policy/supervision.ts";
import { advice, command, type Hint } from "../text/hint.ts";
import {
  type Condition,
  readyGates,
  whenBroken,
  whenComplete,
  whenFailed,
  whenGated,
  whyBlocked,
} from "./conditions.ts";

export type Verdict = (typeof VERDICTS)[number];

/** How a run leaves a convoy. */
export interface Judgement {
  verdict: Verdict;
  detail: string;
  hint: Hint;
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

function worstOf<T extends { verdict: Verdict }>(judged: readonly T[]): T | undefined {
  return judged.toSorted((a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict))[0];
}

export function exitCodeOf(judged: readonly { verdict: Verdict }[], strict: boolean): number {
  return EXIT_CODES[worstOf(judged)?.verdict ?? "complete"][strict ? 1 : 0];
}

/** The verdict on a convoy in which the run has no worker. `holdups` say why its ready steps do not start. */
export function judge(molecule: Molecule, holdups: readonly Judgement[]): Judgement {
  const { id } = molecule;
  const judged = (verdict: Verdict, { detail, hint }: Condition<unknown>, instead = hint) => ({
    verdict,
    detail,
    hint: instead,
  });
  const complete = whenComplete(molecule);
  if (complete) return judged("complete", complete, command("report", id));
  const broken = whenBroken(molecule);
  if (broken) return judged("stuck", broken);
  const failed = whenFailed(molecule);
  if (failed)
    return judged(
      "failed",
      failed,
      failed.hint.verb === "land" ? failed.hint : advice`${failed.hint} && ${command("run", id)}`,
    );
  const holdup = worstOf(holdups);
  if (holdup) return holdup;
  const gated = whenGated(molecule, readyGates(molecule));
  if (gated) return judged("gated", gated);
  const blocked = whyBlocked(molecule);
  return blocked.reason === "cycle"
    ? judged("stuck", blocked)
    : judged("waiting", blocked, command("run", id, "--follow"));
}

export function occupiedBy({ id }: Molecule, { id: run, process: { pid, host } }: RunMark): Judgement {
  return {
    verdict: "occupied",
    detail: `${run} has it, in process ${pid} on ${host}`,
    hint: command("wait", id),
  };
}

/** Whether an external step will end with nobody's help, in which case a run waits for it. */
export function awaitsClockOrGithub(molecule: Molecule): boolean {
  const isTicking = ({ kind, state, bead, wakesAt }: Step): boolean =>
    state === "blocked" &&
    wakesAt !== undefined &&
    (kind === "external" ? bead.await?.type === "timer" : Boolean(bead.marks.grown?.making));
  return (
    molecule.missing.length === 0 && (molecule.index.all("waiting").some(isTicking) || githubSteps(molecule).length > 0)
  );
}
