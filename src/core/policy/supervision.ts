import { type Bead, isFiled } from "../model/bead.ts";
import type { Molecule } from "../model/molecule.ts";
import { whenHeldBack } from "../model/readiness.ts";
import type { Marks } from "../model/records.ts";
import type { Step } from "../model/step.ts";
import { digest } from "../text/digest.ts";
import { type Command, command, Hint } from "../text/hint.ts";

export type RunMark = NonNullable<Marks["run"]>;
export type RunEnding = NonNullable<RunMark["ended"]>;

/** The run that holds a convoy. After `withPendingWrites`, this is never a run that is known to be dead. */
export function runOn({ marks: { run }, status, assignee }: Bead): RunMark | undefined {
  return run && !run.ended && status === "in_progress" && assignee === run.id ? run : undefined;
}

/** The convoy's latest run, if its lease has expired. Such a run has already ended its workers. */
export function expiredRun({ lease, marks: { run } }: Bead): RunMark | undefined {
  return lease?.expired && lease.run === run?.id ? run : undefined;
}

/** The digest changes when anyone acts on a step. External steps and groups close by themselves, so are left out. */
export function stepsDigest({ steps }: Molecule): string {
  return digest(
    steps
      .filter(({ kind }) => kind !== "external" && kind !== "group")
      .map(({ bead: { status, marks } }) => [status, marks.claim?.token, marks.reopened?.id]),
  );
}

/** How the last run left the convoy, if nobody has touched it since. */
export function leftByRun(molecule: Molecule): RunEnding | undefined {
  const ended = molecule.root.marks.run?.ended;
  return ended && ended.steps === stepsDigest(molecule) ? ended : undefined;
}

/** The command that continues a convoy: `run` if it has had a run, and otherwise the loop. */
export function commandToGoOn(molecule: Molecule): Hint {
  const { id, root } = molecule;
  if (runOn(root)) return command("wait", id);
  return root.marks.run ? keepingFlags(molecule, command("run", id)) : command("next", id);
}

/** Has `resume` in place of a `run` that would go on with another agent, or with no budget. */
export function keepingFlags({ id, root }: Molecule, hint: Hint): Hint {
  const isPlainRun = ({ verb, args: [mol, flag = "--budget"] }: Command): boolean =>
    verb === "run" && mol === id && flag === "--budget";
  if (!root.marks.run?.hasFlags) return hint;
  return new Hint(
    hint.parts.map((part) => (typeof part !== "string" && isPlainRun(part) ? { ...part, verb: "resume" } : part)),
  );
}

/** The holder's name under which a run's worker claims. */
export const workerName = (run: string, agent: string): string => `${agent.replace(/[#\s]/g, "_").slice(0, 60)}@${run}`;

export const isWorkerOf = (run: string, holder: string): boolean => holder.endsWith(`@${run}`);

export const isHeldByRun = ({ root: { marks } }: Molecule, { claim }: Step): boolean =>
  marks.run !== undefined && claim !== undefined && isWorkerOf(marks.run.id, claim.holder);

/** Whether a holder outside a run closed the step in bd, and so takes it for finished. */
export const isLeftToVerify = (molecule: Molecule, step: Step): boolean =>
  step.bead.marks.reported !== undefined && step.claim !== undefined && !isHeldByRun(molecule, step);

/** A run that took a deferred issue would put its own status in place of the person's. */
export const isSetAside = (root: Bead, now: number): boolean =>
  isFiled(root) && root.status === "deferred" && whenHeldBack([root], now) !== undefined;
