import { inverted } from "../../core/model/graph.ts";
import { type HistoryEvent, historyOf } from "../../core/model/history.ts";
import { type CurrentMolecule, prerequisites } from "../../core/model/molecule.ts";
import { readySince } from "../../core/model/readiness.ts";
import { endingOf, holderIn, isFinished, isWork, type Step } from "../../core/model/step.ts";
import { isWorkerOf } from "../../core/policy/supervision.ts";
import { latestMeaning } from "../../core/text/duration.ts";
import type { LedgerAttempt } from "./attempts.ts";
import type { Feed } from "./feed.ts";

export interface Span {
  /** `lost` is an attempt that did not close its step, and `outside` a timer or another system. */
  kind: "work" | "lost" | "person" | "outside";
  from: number;
  /** Absent while it lasts. */
  to?: number;
  label: string;
}

export interface Timeline {
  from: number;
  to?: number;
  rows: { id: string; key: string; title: string; spans: Span[] }[];
}

/** Where a convoy's time went, from its stored marks and this machine's ledgers. */
export async function timelineOf(feed: Feed, molecule: CurrentMolecule, attempts: LedgerAttempt[]): Promise<Timeline> {
  const { id: mol, root, steps } = molecule;
  const attemptsAt = inverted(attempts, ({ started }) => [started.step?.id]);
  const spans = new Map(steps.filter(isWork).map((step) => [step, workOn(step, attemptsAt(step.id))]));
  for (const step of steps.filter(({ kind }) => kind === "human" || kind === "external")) {
    const { reworks, failure } = step.bead.marks;
    const history = reworks || failure ? historyOf(step.bead, await feed.comments(mol, step.id)) : [];
    const before = prerequisites(molecule, step).flatMap((need) => spans.get(need) ?? []);
    spans.set(step, [...earlierWaits(history, before), ...lastWait(molecule, step)]);
  }
  const rows = steps
    .map((step) => ({ id: step.id, key: step.key, title: step.title, spans: spans.get(step) ?? [] }))
    .filter((row) => row.spans.length > 0);
  const ends = rows.flatMap((row) => row.spans.map(({ to }) => to ?? 0));
  const closedAt = root.closedAt && ends.reduce((a, b) => Math.max(a, b), Date.parse(root.closedAt));
  return { from: Date.parse(root.createdAt), to: closedAt || undefined, rows };
}

function workOn(step: Step, attempts: readonly LedgerAttempt[]): Span[] {
  const { assignee, marks } = step.bead;
  const spans = attempts.flatMap(({ started, ended }): Span[] => {
    const isLive = started === attempts.at(-1)?.started && isWorkerOf(started.run, step.claim?.holder ?? "");
    if (!ended && !isLive) return [];
    const kind = !ended || ended.outcome === "done" || ended.outcome === "asked" ? "work" : "lost";
    const label = [started.agent, ended?.outcome].filter(Boolean).join(", ");
    return [{ kind, from: Date.parse(started.at), to: ended && Date.parse(ended.at), label }];
  });
  // A step of the loop, or of another host's run, has only its latest claim on record.
  const since = step.claim?.since ?? (marks.claim && assignee.endsWith(marks.claim.token) ? marks.claim.at : undefined);
  const end = step.claim ? undefined : step.state === "failed" ? marks.failure?.at : closeOf(step);
  const isInLedger = attempts.some(({ started }) => isWorkerOf(started.run, holderIn(assignee)));
  if (!since || isInLedger || (!step.claim && !end)) return spans;
  const to = end ? Math.max(Date.parse(end), Date.parse(since)) : undefined;
  return [
    ...spans,
    { kind: step.state === "failed" ? "lost" : "work", from: Date.parse(since), to, label: holderIn(assignee) },
  ];
}

const closeOf = (step: Step): string | undefined =>
  isFinished(step) ? (endingOf(step.bead)?.at ?? step.bead.closedAt) : undefined;

function lastWait(molecule: CurrentMolecule, step: Step): Span[] {
  const end = closeOf(step);
  const isWaiting = step.kind === "human" ? step.state === "ready" : step.state === "blocked" && step.waitingFor;
  if (!end && !isWaiting) return [];
  const to = end ? latestMeaning(end) : undefined;
  const from = Math.min(readySince(molecule, step), to ?? molecule.now);
  if (step.kind !== "human") return [{ kind: "outside", from, to, label: step.waitingFor ?? "waited" }];
  return [{ kind: "person", from, to, label: end ? `approved by ${endingOf(step.bead)?.by ?? "bd"}` : "waiting" }];
}

/** A wait that ended in a rejection began when the work before it ended, or when the gate was asked again. */
function earlierWaits(history: HistoryEvent[], before: Span[]): Span[] {
  const starts = [
    ...before.flatMap(({ to }) => to ?? []),
    ...history.filter(({ event }) => event !== "comment").map(({ at }) => Date.parse(at)),
  ];
  return history
    .filter(({ event }) => event === "rejected")
    .flatMap(({ at, by }): Span[] => {
      const to = Date.parse(at);
      const earlier = starts.filter((time) => time < to);
      if (earlier.length === 0) return [];
      return [{ kind: "person", from: earlier.reduce((a, b) => Math.max(a, b)), to, label: `rejected by ${by}` }];
    });
}
