import { noteChildren } from "../backlog/adopting.ts";
import { cancelDropped, catchUpInBd, closeReasonOf, noteFinished } from "../backlog/finishing.ts";
import { obeyChangeAfterFormula, obeyChanges, obeyCloses, obeyDeferrals } from "../backlog/people.ts";
import { addLandingSteps, skipNeedlessLanding } from "../landing/steps.ts";
import { moleculeOf } from "../model/advance.ts";
import {
  HUMAN_LABEL,
  isAdopted,
  isClosed,
  isMoleculeRoot,
  isPouredByConvoy,
  isUnmerged,
  moleculeLabel,
  type Snapshot,
} from "../model/bead.ts";
import type { Facts, WorkspaceFacts } from "../model/caller.ts";
import { record } from "../model/history.ts";
import { type CurrentMolecule, isComplete, type Molecule, perGraph } from "../model/molecule.ts";
import { beadIn, readySince } from "../model/readiness.ts";
import type { Marks } from "../model/records.ts";
import { isApproval, isFinished, isFulfilled, type Step } from "../model/step.ts";
import { applyWrites, update, type Write } from "../model/write.ts";
import { isIsolated } from "../policy/checks.ts";
import { expiredRun, isWorkerOf, runOn } from "../policy/supervision.ts";
import { baseNames, lostSteps, tipOf } from "../policy/tip.ts";
import { isoTime } from "../text/duration.ts";
import { command } from "../text/hint.ts";
import { finishAdding } from "../transitions/add.ts";
import { finishCancelling } from "../transitions/cancel.ts";
import { giveBack } from "../transitions/claim.ts";
import { close, ownSignature } from "../transitions/finish.ts";
import { finishReopening, reopenLastSteps } from "../transitions/rework.ts";
import { leaveRoot } from "../transitions/supervise.ts";
import { noteOusted, takeBackEarlyCloses, takeBackUnverified } from "./changes-in-bd.ts";
import { followCheckout } from "./follow-checkout.ts";
import { grow, passOverFailures } from "./grow.ts";
import { askAgain, noteShownWork } from "./shown-work.ts";

/** The keys and human steps of a molecule that bd poured, recovered from its formula. */
export type Recognition = NonNullable<Marks["adopted"]> & { humans: string[] };

export function withPendingWrites(
  snapshot: Snapshot,
  facts: WorkspaceFacts,
  recognition?: Recognition,
): CurrentMolecule {
  let molecule = moleculeOf(snapshot, facts.now);
  const pending: Write[] = [];
  const take = (writes: Write[]): boolean => {
    if (writes.length === 0) return false;
    for (const write of writes) pending.push(write);
    molecule = moleculeOf(applyWrites(molecule.snapshot, writes, isoTime(facts.now)), facts.now);
    return true;
  };

  take(noteRecognized(molecule, recognition));
  const mends = [
    // An issue that was merged and then closed by hand must not be taken for one that was dropped.
    ...(isAdopted(snapshot.root) ? [noteFinished, cancelDropped, obeyCloses, obeyDeferrals, noteChildren] : []),
    obeyChanges,
    obeyChangeAfterFormula,
    addLandingSteps,
    finishAdding,
    finishReopening,
    takeBackUnverified,
    takeBackEarlyCloses,
    reopenLastSteps,
    skipNeedlessLanding,
  ];
  const wasCut = [...mends, finishCancelling, labelStrays, restartTimers].filter((rule) => take(rule(molecule, facts)));
  take(noteOusted(molecule));
  // These two come before the release of dead holders, whose commits and branch are their own.
  take(followCheckout(molecule, facts));
  take(noteShownWork(molecule, facts));
  const dead = molecule.index.all("held").filter((step) => holderIsDead(step, facts) || outlivesLease(molecule, step));
  const abandoned = dead.filter((step) => holderIsDead(step, facts)).map(({ id }) => id);
  take(dead.flatMap((step) => release(molecule, step)));
  take(releaseRoot(molecule, facts));
  take(passOverFailures(molecule));
  let hasGrown = false;
  do {
    while (take(grow(molecule, facts))) {
      hasGrown = true;
      take(finishAdding(molecule));
    }
  } while (take(molecule.index.all("waiting").flatMap((step) => closeIfMet(molecule, step))));
  const wasAskedAgain = take(askAgain(molecule, facts));
  const lost = isComplete(molecule) ? lostSteps(molecule, facts.git) : undefined;
  const wasFinished = !lost?.length && take(noteFinished(molecule, facts));
  take(reconcileRoot({ ...molecule, lost }));
  const isBehindInBd = pending.length === 0 && take(catchUpInBd(molecule));

  // A read must not close a plain epic, so only the root of a molecule or of adopted work counts as overdue.
  const rootIsDue =
    (isMoleculeRoot(snapshot.root) || isAdopted(snapshot.root)) && !isClosed(snapshot.root) && isClosed(molecule.root);
  const isAsking = [...molecule.index.all("gate"), ...molecule.index.all("failed")].some(isApproval);
  const tip = isAsking ? tipOf(molecule, facts.git) : undefined;
  const otherCommits = tip && isIsolated(molecule) ? facts.git.commitsOfNoStep(tip, baseNames(molecule)) : undefined;
  return {
    ...molecule,
    tip,
    otherCommits,
    lost,
    pending,
    overdue: wasCut.length > 0 || hasGrown || wasAskedAgain || rootIsDue || wasFinished || isBehindInBd,
    abandoned,
  };
}

/** A worker or command that outlives its holder is still at work, so the step cannot be offered yet. */
export function holderIsDead({ claim }: Step, facts: Facts): boolean {
  const { process, exec } = claim?.record ?? {};
  return Boolean(claim && process && facts.isDead(process, claim.since) && !(exec && facts.isAlive(exec, claim.since)));
}

/** Only a run's own workers hold their steps by its lease. */
function outlivesLease({ root }: Molecule, { claim }: Step): boolean {
  const run = expiredRun(root);
  return run !== undefined && isWorkerOf(run.id, claim?.holder ?? "");
}

export function runIsDead({ root }: Pick<Molecule, "root">, facts: Facts): boolean {
  const run = runOn(root);
  return run !== undefined && facts.isDead(run.process, run.at);
}

function releaseRoot(molecule: Molecule, facts: Facts): Write[] {
  const run = runOn(molecule.root);
  if (!run) return [];
  const hint = command("run", molecule.id);
  if (runIsDead(molecule, facts))
    return leaveRoot(molecule, run.id, { verdict: "died", detail: `${run.id} died`, hint });
  if (!expiredRun(molecule.root)) return [];
  // Another host is expected to take the convoy, so the verdict is `waiting` and not `died`.
  const detail = `The lease of ${run.id} on ${run.process.host} ran out.`;
  return leaveRoot(molecule, run.id, { verdict: "waiting", detail, hint });
}

function noteRecognized({ root, index }: Molecule, recognition?: Recognition): Write[] {
  if (!recognition || root.marks.adopted) return [];
  const { humans, ...adopted } = recognition;
  const unmarked = humans.filter((id) => index.get(id)?.bead.labels.includes(HUMAN_LABEL) === false);
  return [
    ...unmarked.map((id): Write => ({ op: "label", id, label: HUMAN_LABEL })),
    update(root, { marks: { adopted } }),
  ];
}

/** A child that bd attached without the label gets it, so that the quickest read finds it too. */
const labelStrays = perGraph(({ root, steps }): Write[] => {
  if (!isPouredByConvoy(root)) return [];
  const label = moleculeLabel(root.id);
  return steps.filter(({ bead }) => !bead.labels.includes(label)).map(({ id }) => ({ op: "label", id, label }));
});

function release(molecule: Molecule, step: Step): Write[] {
  const left = { holder: step.claim?.holder ?? "", why: "died", at: isoTime(molecule.now) } as const;
  return [giveBack(molecule, step, { left }), record(step.id, { event: "abandoned", by: left.holder, at: left.at })];
}

/** Hosts' clocks differ by a little, and bd rounds its times. */
const CLOCK_SLACK_MS = 10_000;

/** A wait that began in the future would last as much longer as the clock was set back. */
function restartTimers(molecule: Molecule): Write[] {
  const isAhead = (step: Step): boolean =>
    step.kind === "external" &&
    step.wakesAt !== undefined &&
    readySince(molecule, step) > molecule.now + CLOCK_SLACK_MS;
  return molecule.index
    .all("waiting")
    .filter(isAhead)
    .map(({ bead }) => update(bead, { marks: { restarted: isoTime(molecule.now) } }));
}

function closeIfMet(molecule: Molecule, step: Step): Write[] {
  if (step.state !== "blocked" || step.blockers.length > 0 || molecule.missing.length > 0) return [];
  const { bead, wakesAt, children } = step;
  if (step.kind === "group") {
    const { grown } = bead.marks;
    const willGrow = bead.frozen.pattern && (grown?.list === undefined || grown.making);
    const closeReason = grown?.count === 0 ? "Its list was empty." : "All its steps are done.";
    return children.every(isFinished) && !bead.heldBack && !willGrow
      ? [update(bead, { status: "closed", closeReason })]
      : [];
  }
  if (step.kind !== "external" || !bead.await) return [];
  if (bead.await.type === "timer" && wakesAt !== undefined && wakesAt <= molecule.now) {
    return [close(bead, "The timer ran out.", { how: "done", ...ownSignature(molecule), at: isoTime(wakesAt) })];
  }
  const target = bead.await.type === "bead" ? beadIn(molecule, bead.await.id) : undefined;
  if (!target || !isFulfilled(target) || (!molecule.index.has(target.id) && isUnmerged(target))) return [];
  return [close(bead, `${target.id} is closed.`, { how: "done", ...ownSignature(molecule) })];
}

/** The root follows its steps. Of bd's own commands only `close` does that, and only in some versions. */
function reconcileRoot(molecule: Molecule): Write[] {
  const { root, steps } = molecule;
  if (root.marks.cancelled) return [];
  if (!isClosed(root)) {
    return isComplete(molecule) ? [update(root, { status: "closed", closeReason: closeReasonOf(molecule) })] : [];
  }
  return steps.every(isFinished) ? [] : [update(root, { status: "open" })];
}
