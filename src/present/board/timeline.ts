import { waitsOf } from "../../core/answers/waits.ts";
import { inverted } from "../../core/model/graph.ts";
import type { CurrentMolecule } from "../../core/model/molecule.ts";
import { readySince } from "../../core/model/readiness.ts";
import { endingOf, holderIn, isFinished, isWork, type Step } from "../../core/model/step.ts";
import { isWorkerOf } from "../../core/policy/supervision.ts";
import { totalOf } from "../../core/policy/usage.ts";
import { latestMeaning } from "../../core/text/duration.ts";
import { usageOfStep } from "../../operations/reports/report.ts";
import type { LedgerAttempt } from "./attempts.ts";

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
  /** `ms` is the time that `report` gives, for a step that nobody is at. */
  rows: { id: string; key: string; title: string; spans: Span[]; ms?: number }[];
}

/** Where a convoy's time went, from its stored marks and this machine's ledgers. */
export function timelineOf(molecule: CurrentMolecule, attempts: LedgerAttempt[]): Timeline {
  const { root, steps } = molecule;
  const attemptsAt = inverted(attempts, ({ started }) => [started.step?.id]);
  const rows = steps
    .map((step) => {
      const { id, key, title, claim } = step;
      const usage = isWork(step) && !claim ? usageOfStep(step) : [];
      const spans = isWork(step) ? workOn(step, attemptsAt(id)) : waitsAt(molecule, step);
      return { id, key, title, spans, ms: usage.length > 0 ? totalOf(usage).ms : undefined };
    })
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
    // The end of a dead run's attempt is recorded only by the next run, so its length is taken from its usage.
    const from = Date.parse(started.at);
    return [{ kind, from, to: ended && from + Math.round(totalOf([ended.usage, ...(ended.reviews ?? [])]).ms), label }];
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

function waitsAt(molecule: CurrentMolecule, step: Step): Span[] {
  if (step.kind === "human")
    return waitsOf(molecule, step).map(({ from, to, how }) => ({
      kind: "person",
      from: Date.parse(from),
      to: to ? latestMeaning(to) : undefined,
      label: how,
    }));
  const end = closeOf(step);
  if (step.kind !== "external" || (!end && !(step.state === "blocked" && step.waitingFor))) return [];
  const to = end ? latestMeaning(end) : undefined;
  return [
    {
      kind: "outside",
      from: Math.min(readySince(molecule, step), to ?? molecule.now),
      to,
      label: step.waitingFor ?? "waited",
    },
  ];
}
