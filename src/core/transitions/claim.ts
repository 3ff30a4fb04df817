import type { Caller, Facts } from "../model/caller.ts";
import { record } from "../model/history.ts";
import { commandFor, type Molecule } from "../model/molecule.ts";
import type { Marks, ProcessRef } from "../model/records.ts";
import { actorFor, nameOf, oustedFrom, type Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { isWorkerOf } from "../policy/supervision.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { isFromOtherHost, requireHolder, requireOpen, requireReady, requireUnblocked, requireWork } from "./guards.ts";

/** A step's record must stay small. */
const MOST_OUSTED = 4;

export function claim(molecule: Molecule, step: Step, caller: Caller, token: string, exec?: ProcessRef): Write[] {
  requireOpen(molecule, step);
  requireWork(molecule, step);
  if (step.claim?.holder === caller.holder) {
    throw new ConvoyError(
      "held",
      `${nameOf(step)} is already held under your name, ${caller.holder}. Agents that work side by side each need their own --as NAME.`,
      commandFor("show", molecule, step),
    );
  }
  requireReady(molecule, step);
  const made = {
    token,
    at: isoTime(molecule.now),
    process: caller.process,
    host: caller.process ? undefined : caller.host,
    exec,
  };
  // The next holder should know that another left this step, and perhaps some files, half done.
  const { left } = step.bead.marks;
  // On another host, the same name may be someone else, who is still at work.
  const isBack = (holder: string): boolean => holder === caller.holder && !isFromOtherHost(step, caller);
  const ousted = oustedFrom(step.bead)
    .filter((holder) => !isBack(holder))
    .slice(-MOST_OUSTED);
  const marks = {
    claim: made,
    left: left && isBack(left.holder) && left.why !== "died" ? undefined : left,
    ousted: ousted.length > 0 ? ousted : undefined,
    outdated: undefined,
    ended: undefined,
  };
  return [update(step.bead, { status: "in_progress", assignee: actorFor(caller.holder, token), marks })];
}

/** The process that runs a step's command or checks, and the token for a claim that has none yet. */
export interface Executor {
  process: ProcessRef;
  newToken: string;
}

/** Records the executor in the caller's claim, or in a new claim, so that nothing runs twice at once. */
export function claimFor(molecule: Molecule, step: Step, caller: Caller, by: Executor): Write[] {
  if (!step.claim) return claim(molecule, step, caller, by.newToken, by.process);
  const { record: held, token = by.newToken, since } = step.claim;
  const marks = { claim: { token, at: since, ...held, exec: by.process } };
  return [update(step.bead, { assignee: actorFor(caller.holder, token), marks })];
}

export function startCommand(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  by: Executor & { token?: string },
  facts: Facts,
): Write[] {
  requireOpen(molecule, step);
  requireWork(molecule, step);
  if (step.kind !== "command") {
    throw new ConvoyError("wrong_kind", `${nameOf(step)} has no command to run.`, commandFor("claim", molecule, step));
  }
  if (by.token !== undefined || step.claim) requireHolder(molecule, step, caller, by.token);
  if (step.claim) requireUnblocked(molecule, step);
  requireNotRunning(molecule, step, facts);
  // The command gets the current inputs, so an outdated claim becomes valid again.
  return withMarks(claimFor(molecule, step, { ...caller, process: by.process }, by), step.bead, {
    outdated: undefined,
  });
}

/** The one write that ends a claim and offers its step again. */
export function giveBack({ bead }: Step, marks?: Marks): Write {
  return update(bead, { status: "open", assignee: "", marks: { outdated: undefined, ...marks } });
}

/** With `onlyIfProven`, a process that cannot be seen from here is taken to have ended. */
export function requireNotRunning(molecule: Molecule, step: Step, facts: Facts, onlyIfProven = false): void {
  const { since = "", record: { exec } = {} } = step.claim ?? {};
  if (!exec || (onlyIfProven ? !facts.isAlive(exec, since) : facts.isDead(exec, since))) return;
  const { run } = molecule.root.marks;
  if (run && isWorkerOf(run.id, step.claim?.holder ?? "")) {
    throw new ConvoyError("held", `A worker of ${run.id} is doing ${nameOf(step)}.`, command("stop", molecule.id));
  }
  throw new ConvoyError(
    "held",
    `The command or checks of ${nameOf(step)} are already running, in process ${exec.pid} on ${exec.host}.`,
    advice`${command("wait", molecule.id, "--until", "ready")}, or stop that process first`,
  );
}

export function unclaim(
  molecule: Molecule,
  step: Step,
  caller: Caller,
  options: { force?: boolean; token?: string },
): Write[] {
  requireOpen(molecule, step);
  if (!step.claim) {
    throw new ConvoyError("wrong_state", `Nobody holds ${nameOf(step)}.`, command("status", molecule.id));
  }
  if (!options.force) requireHolder(molecule, step, caller, options.token);

  const at = isoTime(molecule.now);
  const { holder, outdated } = step.claim;
  const forced = holder !== caller.holder;
  const left =
    forced || outdated ? ({ holder, why: forced ? "forced" : "outdated", at } as const) : step.bead.marks.left;
  return [
    giveBack(step, { left }),
    record(step.id, {
      event: "unclaimed",
      by: caller.holder,
      via: caller.via,
      at,
      holder: forced ? holder : undefined,
    }),
  ];
}
