import { issueOf, seenOf } from "../issues/issue.ts";
import type { Caller, Facts } from "../model/caller.ts";
import { record } from "../model/history.ts";
import { commandFor, type Molecule, messagesFor } from "../model/molecule.ts";
import type { Marks, ProcessRef } from "../model/records.ts";
import { actorFor, isHeldBy, nameOf, oustedFrom, type Step } from "../model/step.ts";
import { update, type Write, withMarks } from "../model/write.ts";
import { isIsolated, needsVerifying } from "../policy/checks.ts";
import { isWorkerOf } from "../policy/supervision.ts";
import { isoTime } from "../text/duration.ts";
import { ConvoyError } from "../text/errors.ts";
import { advice, command } from "../text/hint.ts";
import { unlessEmpty } from "../text/values.ts";
import { releasedMarks } from "./finish.ts";
import {
  isFromOtherHost,
  MOST_OUSTED,
  requireHolder,
  requireOpen,
  requireReady,
  requireUnblocked,
  requireWork,
} from "./guards.ts";

export function claim(molecule: Molecule, step: Step, caller: Caller, token: string, exec?: ProcessRef): Write[] {
  requireOpen(molecule, step);
  requireWork(molecule, step);
  if (isHeldBy(step, caller)) {
    throw new ConvoyError(
      "held",
      `${nameOf(step)} is already held under your name, ${caller.holder}. Agents that work side by side each need their own --as NAME.`,
      commandFor("show", molecule, step),
    );
  }
  requireReady(molecule, step);
  // The next holder should know that another left this step, and perhaps some files, half done.
  const { left, claim: last } = step.bead.marks;
  const made = {
    token,
    at: isoTime(molecule.now),
    process: caller.process,
    host: caller.process ? undefined : caller.host,
    exec,
    by: caller.holder,
    checkout: caller.checkout,
    programs: unlessEmpty(caller.programs?.own() ?? []),
    oustedPrograms:
      left?.why === "forced" && caller.programs?.isUnder(last?.programs) === false ? last?.programs : undefined,
  };
  // On another host, the same name may be someone else, who is still at work.
  const isBack = (holder: string): boolean => holder === caller.holder && !isFromOtherHost(step, caller);
  const ousted = oustedFrom(step.bead)
    .filter((holder) => !isBack(holder))
    .slice(-MOST_OUSTED);
  const issue = issueOf(molecule, step);
  const marks = {
    claim: made,
    left: left && isBack(left.holder) && left.why !== "died" ? undefined : left,
    ousted: ousted.length > 0 ? ousted : undefined,
    outdated: undefined,
    attached: undefined,
    ended: undefined,
    seen: issue && seenOf(issue),
    heard: messagesFor(molecule, step).length || undefined,
    unproven: needsVerifying(molecule, step) || (caller.via === "run" && step.kind === "agent") || undefined,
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
  // Someone else may verify a step that its holder closed in bd, and holds it from then on.
  const taken = !isHeldBy(step, caller) && { process: caller.process, host: caller.host, programs: undefined };
  const marks = {
    claim: { token, at: since, ...held, ...taken, exec: by.process, by: caller.holder },
    unproven: needsVerifying(molecule, step) || undefined,
  };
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
export function giveBack(molecule: Molecule, step: Step, marks?: Marks): Write {
  return update(step.bead, { status: "open", assignee: "", marks: { ...releasedMarks(molecule, step), ...marks } });
}

/** The marks of a step whose holder is put out. Nothing that the holder offered may close the step after that. */
export function putOutMarks(molecule: Molecule, { bead: { marks } }: Step, holder: string): Marks {
  // A run ends its own worker. Any other holder may go on writing, so the next one gets another worktree.
  const mayGoOn = isIsolated(molecule) && !isWorkerOf(molecule.root.marks.run?.id ?? "", holder);
  return {
    left: { holder, why: "forced", at: isoTime(molecule.now) },
    worktreesLeft: mayGoOn ? (marks.worktreesLeft ?? 0) + 1 : marks.worktreesLeft,
    // A commit that was pushed has passed already, and the next holder must not land it twice.
    offer: marks.offer?.commit ? marks.offer : undefined,
    reported: undefined,
  };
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
  if (options.force && step.bead.marks.attached && !step.claim)
    return [update(step.bead, { marks: { attached: undefined } })];
  requireOpen(molecule, step);
  if (!step.claim) {
    throw new ConvoyError("wrong_state", `Nobody holds ${nameOf(step)}.`, command("status", molecule.id));
  }
  if (!options.force) requireHolder(molecule, step, caller, options.token);

  const at = isoTime(molecule.now);
  const { holder, outdated } = step.claim;
  const forced = !isHeldBy(step, caller) && (options.force || holder !== caller.holder);
  const own: Marks = { left: outdated ? { holder, why: "outdated", at } : step.bead.marks.left };
  return [
    giveBack(molecule, step, forced ? putOutMarks(molecule, step, holder) : own),
    record(step.id, {
      result: forced ? step.bead.marks.offer?.result : undefined,
      event: "unclaimed",
      by: caller.holder,
      via: caller.via,
      at,
      holder: forced ? holder : undefined,
    }),
  ];
}
