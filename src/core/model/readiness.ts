import { isoTime, latestMeaning } from "../text/duration.ts";
import { someOf } from "../text/wording.ts";
import { type Bead, type Edge, isAdopted, isClosed, isOrdering, isUnmerged } from "./bead.ts";
import { inverted, reachable } from "./graph.ts";
import { type Molecule, prerequisites } from "./molecule.ts";
import { claimOn, endingOf, isConvoysOwn, isFulfilled, isGithubGate, isLand, isOfLanding, type Step } from "./step.ts";
import { lineageOf } from "./step-settings.ts";

type Links = Pick<Step, "needs" | "blockers">;

export function beadIn(molecule: Molecule, id: string): Bead | undefined {
  return molecule.index.get(id)?.bead ?? molecule.outside.get(id);
}

/** Fills in each step's needs and blockers, from edges alone and by bd's rules. */
export function linkNeeds(molecule: Molecule, children: Map<string, Bead[]>): void {
  const link = (links: Links, bead: Bead, inherited: Links): void => {
    if (inherited.needs.length > 0)
      Object.assign(links, { needs: [...inherited.needs], blockers: [...inherited.blockers] });
    for (const edge of bead.edges) if (isOrdering(edge)) follow(molecule, children, bead, edge, links);
  };
  const fromRoot: Links = { needs: [], blockers: [] };
  link(fromRoot, molecule.root, fromRoot);
  const parentsFirst = molecule.steps.filter((step) => !step.parent);
  for (const step of parentsFirst) {
    link(step, step.bead, step.parent ?? fromRoot);
    for (const child of step.children) parentsFirst.push(child);
  }
  placeGates(molecule);
  holdLastSteps(molecule);
  holdLanding(molecule);
  for (const gate of molecule.steps.filter(isAskedAgain)) holdBehind(molecule, gate);
}

/** Whether convoy has taken a gate's approval back, because the work changed. */
export const isAskedAgain = (step: Step): boolean =>
  (step.kind === "human" || isGithubGate(step)) && step.bead.marks.reopened?.via === "convoy" && !isClosed(step.bead);

/** What was done or begun under the old approval stands. Every other step after the gate waits, however far after. */
function holdBehind(molecule: Molecule, gate: Step): void {
  const neededBy = inverted(molecule.steps, (step) => prerequisites(molecule, step));
  for (const step of reachable(neededBy(gate), neededBy)) {
    step.blockers = step.blockers.filter((id) => id !== gate.id);
    // A command that is claimed has done nothing until `exec` starts it.
    const isBegun = claimOn(step.bead) && (step.kind !== "command" || step.bead.marks.claim?.exec);
    if (step !== gate && !isBegun && !isClosed(step.bead)) step.blockers.push(gate.id);
  }
}

/** The final checks and then the landing cover all the work, so they also wait for steps that were added later. */
function holdLastSteps({ steps }: Molecule): void {
  for (const last of steps.filter(isConvoysOwn)) {
    const known = new Set(last.needs);
    for (const step of steps) {
      if (step === last || isOfLanding(step) || known.has(step.id) || step.bead.frozen.order !== undefined) continue;
      last.needs.push(step.id);
      if (!isClosed(step.bead)) last.blockers.push(step.id);
    }
  }
}

/** Work that started from another's branch lands after it. */
function holdLanding(molecule: Molecule): void {
  const land = molecule.outside.size > 0 ? molecule.steps.find(isLand) : undefined;
  for (const need of land ? outsideNeeds(molecule).filter(isUnmerged) : [])
    if (!land?.blockers.includes(need.id)) land?.blockers.push(need.id);
}

/** Only adopted work with a branch of its own can start from a need whose work is not in the base. */
function releases({ root }: Molecule, need: Bead): boolean {
  return (
    isFulfilled(need) && (!isUnmerged(need) || (isAdopted(root) && root.frozen.settings?.isolation === "worktree"))
  );
}

function follow(molecule: Molecule, children: Map<string, Bead[]>, from: Bead, edge: Edge, links: Links): void {
  const target = beadIn(molecule, edge.to);
  const frozen = from.frozen.waitsFor?.spawner === edge.to ? from.frozen.waitsFor : undefined;
  // A target that could not be read may be open.
  if (edge.type !== "waits-for" || !target || edge.alsoBlocks || frozen?.alsoBlocks) {
    links.needs.push(edge.to);
    const isOver = target && (molecule.index.has(edge.to) ? isClosed(target) : releases(molecule, target));
    if (!isOver) links.blockers.push(edge.to);
  }
  if (edge.type !== "waits-for") return;
  const spawned = (children.get(edge.to) ?? []).filter((child) => child.id !== from.id);
  const satisfied = (edge.any || frozen?.any) && spawned.some(isClosed);
  for (const child of spawned) {
    if (isClosed(child) && (molecule.index.has(child.id) || !isUnmerged(child) || releases(molecule, child)))
      links.needs.push(child.id);
    else if (!satisfied) {
      links.needs.push(child.id);
      links.blockers.push(child.id);
    }
  }
}

/** bd pours a gate with no needs, open from the start. Here it waits for what its step waits for. */
function placeGates({ steps, index }: Molecule): void {
  const isBare = ({ bead }: Step): boolean =>
    bead.await !== undefined && bead.frozen.key === undefined && bead.title.startsWith("Gate: ");
  for (const step of steps) if (step.bead.frozen.holds) step.holds = index.get(step.bead.frozen.holds);
  const bare = new Set(steps.filter(isBare));
  if (bare.size === 0) return;

  const heldBy = inverted(steps, (step) => step.bead.edges.filter(isOrdering).flatMap(({ to }) => index.get(to) ?? []));
  for (const gate of bare) {
    const [held, ...others] = heldBy(gate);
    if (!held || others.length > 0) continue;
    const isNew = (id: string): boolean => {
      const need = index.get(id);
      return !gate.needs.includes(id) && !(need && bare.has(need));
    };
    gate.holds = held;
    gate.blockers.push(...held.blockers.filter(isNew));
    gate.needs.push(...held.needs.filter(isNew));
  }
}

/** What keeps the last of these issues from starting. Each is inside the one before, and shares its deferral. */
export function whenHeldBack(lineage: Bead[], now: number): Pick<Step, "waitingFor" | "wakesAt"> | undefined {
  const held = lineage.find((bead) => bead.heldBack ?? (bead.status === "deferred" && !bead.deferUntil));
  if (held) return { waitingFor: held.heldBack ?? 'a change of its status, "deferred"' };
  const wakesAt = Math.max(...lineage.map(({ deferUntil = "" }) => Date.parse(deferUntil) || 0));
  return wakesAt > now ? { waitingFor: `its deferral to ${isoTime(wakesAt)}`, wakesAt } : undefined;
}

/** What keeps an open, unclaimed step waiting once nothing inside the convoy blocks it. */
export function waitOf(molecule: Molecule, step: Step): Pick<Step, "waitingFor" | "wakesAt"> {
  if (step.blockers.some((id) => molecule.index.has(id))) return {};
  const named = (id: string): string => {
    const need = beadIn(molecule, id);
    return need?.status === "closed" ? `${id} (${isUnmerged(need) ? "not merged" : "cancelled"})` : id;
  };
  if (step.blockers.length > 0) return { waitingFor: `${someOf(step.blockers.map(named))}, outside this convoy` };

  const { bead } = step;
  const heldBack = whenHeldBack([molecule.root, ...lineageOf(step).map((each) => each.bead)], molecule.now);
  if (heldBack) return heldBack;
  if (bead.status !== "open" && bead.status !== "deferred")
    return { waitingFor: `a change of its status, "${bead.status}"` };
  if (bead.pinned) return { waitingFor: "its pin to be removed" };
  const { making } = bead.marks.grown ?? {};
  if (making) return { waitingFor: `its copies, which ${making.host} is making`, wakesAt: growthIsLeftAt(making) };
  if (step.kind !== "external" || !bead.await) return {};

  const { type, id, timeoutMs } = bead.await;
  const wakesAt = timeoutMs > 0 ? readySince(molecule, step) + timeoutMs : undefined;
  if (type === "timer") return { waitingFor: `a timer that ends at ${isoTime(wakesAt ?? 0)}`, wakesAt };
  const { url = id, lacks } = molecule.root.marks.pullRequest ?? {};
  if (isOfLanding(step)) return { waitingFor: lacks ? `${lacks} on ${url}` : `the merge of ${url}` };
  if (type === "bead") return { waitingFor: `${named(id)} to close` };
  const again = isAskedAgain(step) ? " again, since the work has changed" : "";
  return { waitingFor: `${type === "gh:run" ? "the GitHub run" : "the pull request"} ${id}${again}`, wakesAt };
}

/** When another host may go on with a growth. By then every call of bd that its maker began is over. */
export const growthIsLeftAt = ({ at }: { at: string }): number => Date.parse(at) + 10 * 60_000;

/** When the last of a step's needs closed, or it was last put back to be done again. */
export function readySince(molecule: Molecule, step: Step): number {
  const { marks } = step.bead;
  if (marks.restarted) return Date.parse(marks.restarted);
  const own = latestOf([marks.reopened?.at, marks.failure && step.bead.updatedAt]);
  return Math.max(own, needsMetAt(molecule, step));
}

export function needsMetAt(molecule: Molecule, { bead, needs }: Step): number {
  const beads = needs.flatMap((id) => beadIn(molecule, id) ?? []);
  return latestOf([bead.createdAt, ...beads.map((need) => endingOf(need)?.at ?? need.closedAt)]);
}

/** When a closed step was last at work. */
export function turnOf(molecule: Molecule, step: Step): { from: number; to: number } {
  const { marks, closedAt, updatedAt } = step.bead;
  return {
    from: Date.parse(marks.claim?.at ?? "") || readySince(molecule, step),
    to: latestMeaning(closedAt ?? updatedAt),
  };
}

const latestOf = (times: (string | undefined)[]): number =>
  times.reduce((latest: number, time) => Math.max(latest, time ? latestMeaning(time) : 0), 0);

function unblockedGithubSteps(molecule: Molecule): Step[] {
  if (molecule.missing.length > 0) return [];
  return molecule.index
    .all("waiting")
    .filter(
      ({ kind, blockers, bead }) => kind === "external" && blockers.length === 0 && bead.await?.type.startsWith("gh:"),
    );
}

/** The formula's GitHub steps that nothing else blocks. */
export const githubSteps = (molecule: Molecule): Step[] =>
  unblockedGithubSteps(molecule).filter((step) => !isOfLanding(step));

/** The step that waits for the convoy's own pull request, while it does. */
export const pullRequestStep = (molecule: Molecule): Step | undefined =>
  molecule.root.marks.pullRequest && unblockedGithubSteps(molecule).find(isOfLanding);

/** What these steps need from outside their convoy. */
export function outsideNeeds({ steps, outside }: Molecule, of = steps): Bead[] {
  return [...new Set(of.flatMap(({ needs }) => needs))].flatMap((id) => outside.get(id) ?? []);
}
