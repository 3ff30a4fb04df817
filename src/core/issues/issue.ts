import {
  type Bead,
  type Comment,
  isClosed,
  isFiled,
  isPouredByConvoy,
  isUnmerged,
  parentOf,
  workId,
} from "../model/bead.ts";
import { reachable } from "../model/graph.ts";
import { COMMENT_PREFIX } from "../model/history.ts";
import type { Molecule } from "../model/molecule.ts";
import type { Marks } from "../model/records.ts";
import { claimOn, holderIn, isConvoysOwn, type Step } from "../model/step.ts";
import { digest } from "../text/digest.ts";
import { LIMITS, storedBytes } from "../text/limits.ts";

// An issue of the user's as work: its one step, its text, and what a worker has seen of it.

export const UNMERGED_LABEL = "convoy:unmerged";
/** The edge from a bead that a worker filed to the one that it was working on. */
export const DISCOVERED_EDGE = "discovered-from";

/** Whether a step is kept in its root's record, so that the tracker gets no bead for it. */
export const isInline = (root: Bead, { id, frozen }: Pick<Bead, "id" | "frozen">): boolean =>
  isFiled(root) &&
  ["work", "final", "land", "pr"].some((name) => id === `${root.id}.${name}`) &&
  frozen.key !== undefined;

/** The root that would keep this step in its record. */
export const rootOfInline = (id: string): string | undefined => /^(.+)\.(?:work|final|land|pr)$/.exec(id)?.[1];

/** Whether a convoy is one issue, as against an epic, whose work is that of its children. */
export const isOneIssue = ({ id, frozen, tracking }: Bead): boolean =>
  frozen.formula !== undefined || tracking?.steps?.some((step) => step.id === workId(id)) === true;

/** Gas Town's convoys hold their members by edges. */
export function trackedBy({ type, labels, edges }: Bead): string[] {
  const isConvoy = type === "convoy" || labels.includes("gt:convoy");
  return isConvoy ? edges.flatMap((edge) => (edge.type === "tracks" ? edge.to : [])) : [];
}

/** The parents of an issue that are among these beads, outermost first. */
export function ancestorsOf(bead: Bead, beads: ReadonlyMap<string, Bead>): Bead[] {
  const above = reachable([bead], (each) => [beads.get(parentOf(each) ?? "") ?? []].flat());
  return [...above].slice(1).reverse();
}

/** The issue whose text says what a step is to do. A formula's steps share that of their root. */
export function issueOf({ root }: Molecule, step: Step): Bead | undefined {
  if (step.kind !== "agent" || isConvoysOwn(step) || !(isFiled(root) || isPouredByConvoy(root))) return undefined;
  if (isFiled(step.bead)) return step.bead;
  return isFiled(root) && step.bead.frozen.order !== undefined ? root : undefined;
}

export function seenOf({
  title,
  description,
  design,
  acceptance,
  notes,
  commentCount = 0,
}: Bead): NonNullable<Marks["seen"]> {
  return { text: digest([title, description, design, acceptance]), notes: digest(notes), comments: commentCount };
}

/** convoy blocks only an issue that has failed, so a finished one that is blocked was blocked by a person. */
export const isBlockedByHand = (stored: Bead): boolean => stored.status === "blocked" && isUnmerged(stored);

export const isByWorker = (actor = ""): boolean => /@run-[0-9a-z]{6}$/.test(actor);

/** Whether an assignee is a claim that was made with convoy, and not by a run. */
export const isOfSession = (assignee: string): boolean =>
  holderIn(assignee) !== assignee && !isByWorker(holderIn(assignee));

export const byPeople = (comments: Comment[]): Comment[] =>
  comments.filter(({ author, text }) => !text.startsWith(COMMENT_PREFIX) && !isByWorker(author));

/** Whether a step's holder, its failure or its unverified result rests on the issue as it was seen. */
export const restsOnSeen = (bead: Bead): boolean =>
  bead.marks.seen !== undefined &&
  !isClosed(bead) &&
  Boolean(claimOn(bead) ?? bead.marks.offer ?? bead.status === "blocked");

/** Why an issue is too large to work on, if it is. Its result and convoy's records must fit beside its text. */
export function sizeProblem({ title, description, design, acceptance, notes, metadata }: Bead): string | undefined {
  const bytes = storedBytes([title, description, design, acceptance, notes, metadata]);
  const [size, limit] = [bytes, LIMITS.issueBytes].map((amount) => amount.toLocaleString("en-US"));
  return bytes > LIMITS.issueBytes ? `its text takes ${size} bytes, and the limit is ${limit}` : undefined;
}
