import { isClosed } from "../model/bead.ts";
import type { Caller } from "../model/caller.ts";
import { record } from "../model/history.ts";
import type { Molecule } from "../model/molecule.ts";
import type { ProcessRef, Usage } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import { update, type Write } from "../model/write.ts";
import { countAttempt, type Ending, type Retries } from "../policy/attempts.ts";
import { isSetAside, keepingFlags, type RunEnding, runOn, stepsDigest } from "../policy/supervision.ts";
import { withUsage } from "../policy/usage.ts";
import { isoTime } from "../text/duration.ts";
import type { Hint } from "../text/hint.ts";
import { headWithin, LIMITS } from "../text/limits.ts";
import { signature } from "./finish.ts";

/** What a run records on the root of a convoy that it takes. */
export interface RunClaim {
  id: string;
  process: ProcessRef;
  /** The run has `--open`, so it takes any open convoy that it has room for. */
  open: boolean;
  hasFlags?: boolean;
  /** Undefined if the run has neither `--ask` nor `--no-ask`. */
  asks?: boolean;
  /** Absent where no other host could take the convoy. */
  leaseMs?: number;
}

/** Writes nothing if a run already holds the convoy, if its root is closed, or if it is an issue that a person has deferred. */
export function takeRoot({ root, now }: Molecule, { id, process, open, hasFlags, asks, leaseMs }: RunClaim): Write[] {
  if (runOn(root) || isClosed(root) || isSetAside(root, now)) return [];
  const { assignee, status, marks } = root;
  const isOthers = assignee !== marks.run?.id && (assignee !== "" || status === "in_progress");
  const was = isOthers ? { inProgress: status === "in_progress", assignee } : undefined;
  return [
    update(root, {
      status: "in_progress",
      assignee: id,
      leaseMs,
      marks: {
        run: {
          id,
          at: isoTime(now),
          process,
          open: open || undefined,
          hasFlags: hasFlags || undefined,
          asks: (asks ?? marks.run?.asks) || undefined,
          was,
        },
      },
    }),
  ];
}

export function leaveRoot(
  molecule: Molecule,
  id: string,
  { verdict, detail, hint, takenBy }: Omit<RunEnding, "steps" | "hint"> & { hint: Hint },
): Write[] {
  const run = runOn(molecule.root);
  if (run?.id !== id) return [];
  const ended = {
    verdict,
    detail: headWithin(detail, LIMITS.reasonBytes),
    hint: String(keepingFlags(molecule, hint)),
    steps: stepsDigest(molecule),
    takenBy,
  };
  const status = run.was?.inProgress ? "in_progress" : "open";
  return [update(molecule.root, { status, assignee: run.was?.assignee ?? "", marks: { run: { ...run, ended } } })];
}

/** Forgets the counts, pauses and verdict that would keep the next run from trying at once. */
export function startAfresh({ root }: Molecule, paused: Step[]): Write[] {
  const { attempts, run } = root.marks;
  const forgotten = run?.ended?.steps && !isClosed(root) ? { ...run, ended: { ...run.ended, steps: "" } } : run;
  return [
    ...paused.flatMap(({ bead }) => (bead.marks.attempts ? update(bead, { marks: { attempts: undefined } }) : [])),
    ...(attempts || forgotten !== run ? [update(root, { marks: { attempts: undefined, run: forgotten } })] : []),
  ];
}

/** Concludes the attempt of an agent that had the whole convoy. Its progress is read from the steps. */
export function concludeWholeConvoy(
  molecule: Molecule,
  caller: Caller,
  attempt: { ending: Ending; token: string; usage: Usage },
  retries: Retries,
): { writes: Write[]; ending: Ending; notBefore?: number } {
  const { root, now } = molecule;
  if (root.marks.spent?.last === attempt.token) return { writes: [], ending: attempt.ending };
  const spent = withUsage(root.marks.spent, attempt.token, [attempt.usage]);
  if (!molecule.index.any("work")) {
    const ending: Ending = { is: "done", result: "Nothing is left that an agent can do." };
    return { writes: [update(root, { marks: { spent } })], ending };
  }
  const { attempts, ending, notBefore } = countAttempt(root, attempt.ending, attempt.usage.agent, retries, now);
  const signed = signature(molecule, caller);
  const reason = "reason" in ending ? ending.reason : "";
  const failure = ending.is === "failed" ? { reason, by: signed.by, at: signed.at } : root.marks.failure;
  const writes = [
    update(root, { marks: { spent, attempts, failure } }),
    record(root.id, { event: ending.is, ...signed, reason }),
  ];
  return { writes, ending, notBefore };
}
