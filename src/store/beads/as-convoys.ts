import { holdsItsChildren } from "../../core/backlog/adopting.ts";
import type { Backlog } from "../../core/backlog/picking.ts";
import { ancestorsOf, restsOnSeen, rootOfInline } from "../../core/issues/issue.ts";
import { commentsOfInline, storedWrites } from "../../core/issues/storing.ts";
import { viewOf } from "../../core/issues/view.ts";
import {
  type Bead,
  type Comment,
  isAdopted,
  isClosed,
  isFiled,
  isUnmerged,
  parentOf,
  rootInId,
  type Snapshot,
} from "../../core/model/bead.ts";
import { update, type Write } from "../../core/model/write.ts";
import { expiredRun, runOn } from "../../core/policy/supervision.ts";
import { isoTime } from "../../core/text/duration.ts";
import { oldestFirst, type RootEntry, type RootScope, StaleRead, type StoreReader, type StoreWriter } from "../port.ts";
import type { BeadsReader } from "./reader.ts";
import { type BeadsWriter, inBatches } from "./writer.ts";

// The store as the rest of convoy sees it, in which the user's own issues read and write as convoys.

export class IssueReader<Raw extends BeadsReader = BeadsReader> implements StoreReader {
  constructor(protected readonly raw: Raw) {}

  async roots(scope: RootScope): Promise<RootEntry[]> {
    const roots = (await this.raw.roots(scope)).flatMap((stored) => {
      const { root } = isFiled(stored) ? viewOf({ root: stored, steps: [], outside: [] }) : { root: stored };
      const isWanted =
        scope === "all" || (isClosed(root) ? scope === "unmerged" && isUnmerged(root) : scope !== "unmerged");
      return !isFiled(root) || (isWanted && isAdopted(root)) ? root : [];
    });
    return roots
      .map((root) => ({
        id: root.id,
        createdAt: root.frozen.adoptedAt ?? root.createdAt,
        closedAt: root.closedAt,
        run: expiredRun(root) ? undefined : runOn(root),
      }))
      .sort(oldestFirst);
  }

  async read(rootId: string, depth?: "quick" | "whole"): Promise<Snapshot | undefined> {
    const stored = await this.raw.read(rootId, depth);
    return stored && this.#withNewComments(viewOf(stored));
  }

  /** Reads the comments of each issue that has had more since a worker last saw it. */
  async #withNewComments(view: Snapshot): Promise<Snapshot> {
    const stored = view.stored ?? view;
    const comments = new Map<string, Comment[]>();
    for (const step of view.steps.filter(restsOnSeen)) {
      const { id, commentCount = 0 } = isFiled(step) ? step : view.root;
      if (commentCount > (step.marks.seen?.comments ?? 0) && !comments.has(id))
        comments.set(id, await this.raw.comments(id));
    }
    const withComments = (bead: Bead): Bead => ({ ...bead, comments: comments.get(bead.id) ?? bead.comments });
    return comments.size === 0
      ? view
      : viewOf({ ...stored, root: withComments(stored.root), steps: stored.steps.map(withComments) });
  }

  readAhead(rootIds: string[]): Promise<void> {
    return this.raw.readAhead(rootIds);
  }

  rootOf(id: string): Promise<string | undefined> {
    return this.raw.rootOf(id);
  }

  async comments(rootId: string, id: string): Promise<Comment[]> {
    const isOfIssue = rootOfInline(id) === rootId && rootInId(id) === undefined;
    return isOfIssue ? commentsOfInline(id, await this.raw.comments(rootId)) : this.raw.comments(id);
  }

  async epics(): Promise<Bead[]> {
    const epics = await this.raw.epics();
    const ids = new Set(epics.map(({ id }) => id));
    return epics.filter((epic) => !holdsItsChildren(epic) && !ids.has(parentOf(epic) ?? ""));
  }

  backlog(): Promise<Backlog> {
    return this.raw.backlog();
  }
}

export class IssueWriter extends IssueReader<BeadsWriter> implements StoreWriter {
  newRootId(): Promise<string> {
    return this.raw.newRootId();
  }

  create(beads: Bead[]): Promise<void> {
    return this.raw.create(beads);
  }

  async commit(snapshot: Snapshot, writes: readonly Write[]): Promise<Snapshot> {
    const before = snapshot.stored ?? snapshot;
    const isPlain = !snapshot.stored && !snapshot.steps.some((bead) => bead.assignee !== "" && isFiled(bead));
    if (isPlain) return this.raw.commit(snapshot, writes);
    let view = snapshot;
    for (const batch of inBatches(writes)) {
      const stored = batch.flatMap((write) => storedWrites(view, write, isoTime(Date.now())));
      view = viewOf(await this.raw.commit(view.stored ?? view, stored));
    }
    const { root, outside } = view.stored ?? view;
    if (isAdopted(root) && isClosed(root) && !isClosed(before.root)) await this.#closeEpicsAround(root, outside);
    return view;
  }

  /** An epic whose issues were worked one by one closes with the last of them. */
  async #closeEpicsAround(issue: Bead, outside: Bead[]): Promise<void> {
    for (const epic of ancestorsOf(issue, new Map(outside.map((bead) => [bead.id, bead]))).reverse()) {
      if (epic.type !== "epic" || epic.status !== "open" || !(await this.raw.children(epic.id)).every(isClosed)) return;
      const close = update(epic, { status: "closed", closeReason: "All its issues are done." });
      // Whoever has changed the epic meanwhile has the last word on it.
      const closed = await this.raw
        .commit({ root: epic, steps: [], outside: [] }, [close])
        .catch((error: unknown) => (error instanceof StaleRead ? undefined : Promise.reject(error)));
      if (!closed) return;
    }
  }
}
