import { ConvoyError, usageError } from "../text/errors.ts";
import { command, type Hint } from "../text/hint.ts";
import { didYouMean, someOf } from "../text/wording.ts";
import { type Bead, isAdopted, parentOf, type Snapshot } from "./bead.ts";
import type { Frozen, PullRequestMark } from "./records.ts";
import { endingOf, isAside, isConvoysOwn, isFinished, isLand, isQuestion, requestOn, type Step } from "./step.ts";
import type { StepIndex } from "./step-index.ts";
import type { Write } from "./write.ts";

/** A snapshot with each step's state worked out for the time `now`. */
export interface Molecule {
  id: string;
  root: Bead;
  snapshot: Snapshot;
  now: number;
  /** In formula order. */
  steps: Step[];
  index: StepIndex;
  outside: Map<string, Bead>;
  /** Steps that the root records and the store does not have. */
  missing: string[];
  /** The newest commit of the work, while a gate asks about it and this repository has it. */
  tip?: string;
  /** With `tip`: the commits on the convoy's branch that none of its steps made. */
  otherCommits?: string[];
  /** Once every step is finished: those whose work is no longer on the convoy's branch. */
  lost?: string[];
}

export function isComplete({ root, steps, missing, lost, index }: Molecule): boolean {
  return !root.marks.cancelled && !lost?.length && missing.length === 0 && steps.length > 0 && !index.hasUnfinished;
}

export function progressOf(molecule: Molecule): { done: number; total: number } {
  const { steps, missing, index } = molecule;
  const asides = asidesOf(molecule);
  return {
    done: index.count("finished") - asides.filter(isFinished).length,
    total: steps.length + missing.length - asides.length,
  };
}

/** Caches a value until the graph changes. The value must hold ids or positions, because step objects go stale. */
export function perGraph<T>(compute: (molecule: Molecule) => T): (molecule: Molecule) => T {
  const known = new WeakMap<object, { value: T }>();
  return (molecule) => {
    const entry = known.get(molecule.index.graph) ?? { value: compute(molecule) };
    known.set(molecule.index.graph, entry);
    return entry.value;
  };
}

const rolesOf = perGraph(({ steps }) =>
  steps.flatMap(({ id, bead: { frozen } }) => (frozen.role ? { id, role: frozen.role } : [])),
);

const asideIds = perGraph(({ steps }) => steps.filter(isAside).map(({ id }) => id));

/** The convoy's requests and messages, oldest first. */
export const asidesOf = (molecule: Molecule): Step[] => stepsNamed(molecule, asideIds(molecule));

/** A step's requests. An answer from before its latest rework was about other work. */
export function requestsOf(molecule: Molecule, { id }: Pick<Step, "id">): Step[] {
  const reopenedAt = Date.parse(molecule.index.get(id)?.bead.marks.reopened?.at ?? "");
  const isStale = ({ bead }: Step): boolean => Date.parse(endingOf(bead)?.at ?? "") < reopenedAt;
  return asidesOf(molecule).filter(
    (gate) => requestOn(gate) && gate.bead.frozen.added?.blocks.includes(id) && !isStale(gate),
  );
}

/** What people have told a step's agent. The final checks and the landing hear only what names them. */
export function messagesFor(molecule: Molecule, step: Step): Step[] {
  const names = step.kind !== "agent" ? [] : isConvoysOwn(step) ? [step.id] : [step.id, molecule.id];
  return asidesOf(molecule).filter(({ bead }) => names.includes(bead.frozen.added?.told ?? ""));
}

/** The steps that are worth a row: all but the requests that have been answered, and the messages. */
export const listedSteps = ({ steps }: Molecule): Step[] => steps.filter((step) => !isAside(step) || !isFinished(step));

export function stepsInRole(molecule: Molecule, role: Frozen["role"]): Step[] {
  return rolesOf(molecule).flatMap((each) => (each.role === role && molecule.index.get(each.id)) || []);
}

/** The rework by which a pull request has sent this step back, while it is under way. */
export function roundAt({ root }: Molecule, step: Step): PullRequestMark["round"] {
  const { round } = root.marks.pullRequest ?? {};
  return isLand(step) ? round : undefined;
}

/** Matches a whole id, or else a whole key, and never a prefix. */
export function findStep(molecule: Molecule, name: string): Step | undefined {
  return molecule.index.get(name) ?? molecule.steps.find((step) => step.key === name.normalize());
}

export function requireStep(molecule: Molecule, name: string): Step {
  const step = findStep(molecule, name);
  if (step) return step;
  const hint = command("status", molecule.id);
  if (name === molecule.id) throw usageError(`${name} is a convoy, not a step.`, hint);
  if (molecule.missing.includes(name)) {
    throw new ConvoyError("not_found", `The step ${name} has been deleted from the store.`, hint);
  }
  const keys = molecule.steps.map(({ key }) => key);
  const nested = keys.find((key) => key.endsWith(`.${name}`));
  const advice =
    didYouMean(nested ?? name, [...keys, ...molecule.index.graph.keys()]) || ` Its steps are ${someOf(keys, 8)}.`;
  throw new ConvoyError("not_found", `${molecule.id} has no step "${name}".${keys.length > 0 ? advice : ""}`, hint);
}

export const stepsNamed = ({ index }: Molecule, ids: readonly string[]): Step[] =>
  ids.flatMap((id) => index.get(id) ?? []);

/** These steps, and the questions and requests that they have put. */
export function withTheirQuestions(molecule: Molecule, steps: Step[]): Step[] {
  return [
    ...new Set([
      ...steps,
      ...steps.flatMap(({ needs }) => stepsNamed(molecule, needs).filter((need) => isQuestion(need) || isAside(need))),
    ]),
  ];
}

export function keysOf(molecule: Molecule, ids: readonly string[]): string[] {
  return ids.map((id) => molecule.index.get(id)?.key ?? id);
}

/** The steps that must close before this one can. */
export function prerequisites(molecule: Molecule, step: Step): Step[] {
  const needed = stepsNamed(molecule, step.needs);
  return step.kind === "group" ? [...needed, ...step.children] : needed;
}

/**
 * A molecule with all that follows from its stored state taken as done. Readers answer from it, and writers
 * store `pending` before anything else, so a change that was cut short looks the same as one that finished.
 */
export interface CurrentMolecule extends Molecule {
  pending: Write[];
  /** Set when even a reader should store `pending`, since no writer may come. */
  overdue: boolean;
  /** Steps whose holder died, with no write since. */
  abandoned: string[];
}

/** A command on one step, with `--mol` if its id alone would lead to an epic around this one. */
export function commandFor(verb: string, { id, root }: Molecule, step: Step, ...args: string[]): Hint {
  return command(verb, step.id, ...(parentOf(root) && !isAdopted(root) ? ["--mol", id] : []), ...args);
}
