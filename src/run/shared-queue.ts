import { type Judgement, judge, occupiedBy } from "../core/answers/verdict.ts";
import { isClosed } from "../core/model/bead.ts";
import type { Molecule } from "../core/model/molecule.ts";
import { leftByRun, type RunMark, runOn } from "../core/policy/supervision.ts";
import { advice, command } from "../core/text/hint.ts";
import { homeOf, takeoverCommand } from "../core/transitions/takeover.ts";
import type { RootEntry } from "../store/port.ts";
import { here, lifeOf } from "../system/processes/liveness.ts";
import type { Workspace } from "../system/workspace.ts";
import type { ConvoyRun } from "./convoy-run.ts";
import { loadRun } from "./records/run-record.ts";

// On a shared store, the convoys that `--open` finds are queued at every host. A run takes one only together with
// its first step, so one that it has no room, agent or trust for is left to the others.

/** A convoy that the last run parked, stopped or gave up on is left alone until someone changes it. */
export function isWorthTaking(molecule: Molecule): boolean {
  const verdict = leftByRun(molecule)?.verdict;
  return (
    !runOn(molecule.root) &&
    !isClosed(molecule.root) &&
    !["parked", "stopped", "failed", "stuck"].includes(verdict ?? "")
  );
}

export const isStillQueued = ({ state }: ConvoyRun, { root }: Molecule): boolean =>
  state.is === "queued" && root.marks.run?.id === state.after && !runOn(root) && !isClosed(root);

/** Why a queued convoy is not this run's to take, if it is not. */
export function whyNotTakeable(workspace: Workspace, convoy: ConvoyRun): Judgement | undefined {
  const { molecule } = convoy;
  const run = runOn(molecule.root);
  if (run) return occupiedBy(molecule, run);
  if (isClosed(molecule.root)) return judge(molecule, []);
  const left = leftByRun(molecule);
  if (!isStillQueued(convoy, molecule) && !isWorthTaking(molecule) && left && left.verdict !== "died") {
    return { verdict: left.verdict, detail: left.detail, hint: advice`${left.hint}` };
  }
  return isAtHome(workspace, molecule) ? undefined : leftOn(homeOf(molecule) ?? "", molecule);
}

/** Whether this host has the convoy's work so far, or can fetch it. */
export function isAtHome(workspace: Workspace, molecule: Molecule): boolean {
  const home = homeOf(molecule);
  // A container gets a new name with each start, and keeps the records of its runs.
  return !home || home === here().host || loadRun(workspace, molecule.root.marks.run?.id ?? "") !== undefined;
}

export function leftOn(home: string, { id }: Molecule): Judgement {
  const hint = advice`${command("run", id)} on ${home}, or if that is gone for good: ${takeoverCommand(home)}`;
  return { verdict: "waiting", detail: `Its work so far is on ${home}, and it has no remote.`, hint };
}

/** The run that holds the convoy from another host. The list of roots shows its end, so no full read is needed. */
export function runElsewhere({ run }: RootEntry): RunMark | undefined {
  return run && lifeOf(run.process, Date.parse(run.at)) === "unknown" ? run : undefined;
}
