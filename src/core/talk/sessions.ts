import type { Caller } from "../model/caller.ts";
import { reachable } from "../model/graph.ts";
import { type Molecule, prerequisites, stepsNamed } from "../model/molecule.ts";
import type { SessionMark } from "../model/records.ts";
import { isAside, isQuestion, nameOf, requestOn, type Step } from "../model/step.ts";
import { isReadonly } from "../model/step-settings.ts";
import { type Write, withMarks } from "../model/write.ts";
import { ConvoyError } from "../text/errors.ts";
import { command } from "../text/hint.ts";
import { claim } from "../transitions/claim.ts";
import { requireNotCancelled, requireUnblocked } from "../transitions/guards.ts";

/** The session that a step's next attempt goes on with, if the same agent and model are to do it. */
export function sessionToResume(
  step: Step,
  next: Pick<SessionMark, "agent" | "model" | "host">,
): SessionMark | undefined {
  const { session } = step.bead.marks;
  if (!session || session.agent !== next.agent || session.model !== next.model || session.host !== next.host)
    return undefined;
  // An agent that has failed is better off without its own reasoning, and one that reviews without its last verdict.
  const reviews = isReadonly(step) || step.bead.frozen.judge !== undefined;
  return session.ended === "cut" || (session.ended === "done" && !reviews) ? session : undefined;
}

/** The step whose session `attach` opens. For a gate, that is the latest work before it, or the step that asks. */
export function stepToAttach(molecule: Molecule, named: Step): Step {
  requireNotCancelled(molecule);
  if (named.kind === "agent") return named;
  const { added } = named.bead.frozen;
  const [asker] = isQuestion(named) || requestOn(named) ? stepsNamed(molecule, added?.blocks ?? []) : [];
  const before = named.kind === "human" ? [...reachable([named], (step) => prerequisites(molecule, step))] : [];
  const latestFirst = before
    .filter(({ bead }) => bead.marks.session)
    .sort((a, b) => Date.parse(b.bead.marks.claim?.at ?? "") - Date.parse(a.bead.marks.claim?.at ?? ""));
  const step = asker ?? latestFirst.find((each) => !isReadonly(each)) ?? latestFirst[0];
  if (step) return step;
  const message =
    named.kind === "human" ? `No agent of a run has worked before ${nameOf(named)}.` : `${nameOf(named)} has no agent.`;
  throw new ConvoyError("wrong_kind", message, command("status", molecule.id));
}

/** Claims a step for a person, also one that has failed, or that waits for the answer to its own question. */
export function holdForPerson(molecule: Molecule, step: Step, caller: Caller, token: string): Write[] {
  const isOwn = (id: string): boolean => stepsNamed(molecule, [id]).some((gate) => isQuestion(gate) || isAside(gate));
  requireUnblocked(molecule, { ...step, blockers: step.blockers.filter((id) => !isOwn(id)) });
  const isFree = step.state === "failed" || (step.state === "blocked" && step.waitingFor === undefined);
  const writes = claim(molecule, isFree ? { ...step, state: "ready" } : step, caller, token);
  return withMarks(writes, step.bead, { attempts: undefined });
}
