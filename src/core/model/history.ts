import * as z from "zod/mini";
import { latestMeaning } from "../text/duration.ts";
import { once } from "../text/values.ts";
import type { Bead, Comment } from "./bead.ts";
import { FORMAT, type Marks } from "./records.ts";
import { endingOf, holderIn } from "./step.ts";
import type { Write } from "./write.ts";

export const COMMENT_PREFIX = "convoy: ";

const eventSchema = once(() =>
  z.object({
    event: z.string(),
    by: z.string(),
    at: z.string(),
    via: z.optional(z.string()),
    reason: z.optional(z.string()),
    /** A result that the step no longer has, or was offered too late. */
    result: z.optional(z.string()),
    /** Whose claim or result it concerns, if not `by`'s. */
    holder: z.optional(z.string()),
  }),
);
export type HistoryEvent = z.infer<ReturnType<typeof eventSchema>>;

/** History is kept in comments, where bd shows it too. */
export function record(id: string, event: HistoryEvent): Write {
  const text = COMMENT_PREFIX + JSON.stringify({ v: FORMAT, ...event });
  return { op: "comment", id, comment: { author: event.by, text, at: event.at } };
}

/** An issue's events, oldest first, including its present claim and close. */
export function historyOf(bead: Bead, comments: readonly Comment[], cancelled?: Marks["cancelled"]): HistoryEvent[] {
  // A change that was interrupted and then finished may have written its comment twice.
  const distinct = new Map(
    comments.map((comment) => [comment.text.startsWith(COMMENT_PREFIX) ? comment.text : comment, comment]),
  );
  const events = [...distinct.values()].map(toEvent);
  const { added } = bead.frozen;
  const { claim } = bead.marks;
  if (added) events.push({ event: "added", by: added.by, at: added.at });
  if (claim && bead.assignee.endsWith(claim.token)) {
    events.push({ event: "claimed", by: holderIn(bead.assignee), at: claim.at });
  }
  const ended = endingOf(bead);
  if (cancelled) events.push({ event: "cancelled", ...cancelled });
  else if (ended) events.push({ event: ended.how, by: ended.by, at: ended.at, via: ended.via });
  else if (bead.closedAt) events.push({ event: "closed", by: holderIn(bead.assignee), at: bead.closedAt });
  return events.sort((a, b) => latestMeaning(a.at) - latestMeaning(b.at));
}

function toEvent({ author, text, at }: Comment): HistoryEvent {
  const note = { event: "comment", by: author, at, reason: text };
  if (!text.startsWith(COMMENT_PREFIX)) return note;
  try {
    return eventSchema().parse(JSON.parse(text.slice(COMMENT_PREFIX.length)));
  } catch {
    return note;
  }
}
