import type { ComponentChildren, JSX } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { CheckResult, Landed } from "../../../core/model/records.ts";
import type { StepKind, StepState } from "../../../core/model/step.ts";
import { formatUsd } from "../../../core/policy/usage.ts";
import { formatDuration } from "../../../core/text/duration.ts";
import { count } from "../../../core/text/wording.ts";
import type { ConvoyView } from "../../../present/board/views.ts";
import { FrozenAt, type Refusal } from "./api.ts";

/** A step's state as it is shown. A ready gate has its own tone, since it waits for a person. */
export type Tone = StepState | "gate";

export const toneOf = ({ kind, state }: { kind: StepKind; state: StepState }): Tone =>
  kind === "human" && state === "ready" ? "gate" : state;

export const TONE_WORDS: Record<Tone, string> = {
  gate: "Needs you",
  blocked: "Not yet",
  ready: "Ready",
  in_progress: "Working",
  failed: "Failed",
  done: "Done",
  skipped: "Skipped",
  cancelled: "Cancelled",
};

/** Each state has a shape, so that none is told by its colour alone. */
const SHAPES: Record<Tone, string> = {
  gate: "M8 2 14 8 8 14 2 8Z",
  blocked: "M8 3.500a4.500 4.500 0 1 0 0 9 4.500 4.500 0 0 0 0-9",
  ready: "M5 3.500 12 8 5 12.500Z",
  in_progress: "M8 2.500A5.500 5.500 0 1 1 2.500 8",
  failed: "M4 4l8 8m0-8-8 8",
  done: "M3 8.500 6.500 12 13 4.500",
  skipped: "M3 4l4 4-4 4m6-8 4 4-4 4",
  cancelled: "M8 2.500a5.500 5.500 0 1 0 0 11 5.500 5.500 0 0 0 0-11M4 12l8-8",
};

export function Mark({ tone }: { tone: Tone }): JSX.Element {
  return (
    <svg class={`mark ${tone}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[tone]} />
    </svg>
  );
}

export function Pill({ tone, word = TONE_WORDS[tone] }: { tone: Tone; word?: string }): JSX.Element {
  return (
    <span class={`pill ${tone}`}>
      <Mark tone={tone} />
      {word}
    </span>
  );
}

const STATUS_LABELS: Record<ConvoyView["reason"], [Tone, string]> = {
  complete: ["done", "Complete"],
  gate: ["gate", "Needs you"],
  ready: ["ready", "Ready"],
  working: ["in_progress", "Working"],
  waiting: ["blocked", "Waiting"],
  failed: ["failed", "Failed"],
  cycle: ["failed", "Stuck"],
  incomplete: ["failed", "Incomplete"],
  cancelled: ["cancelled", "Cancelled"],
  abandoned: ["failed", "Abandoned"],
  unattended: ["failed", "Unattended"],
  parked: ["gate", "Parked"],
  stopped: ["gate", "Stopped"],
};

export function ConvoyStatus({ convoy }: { convoy: ConvoyView }): JSX.Element {
  const [tone, word] = convoy.unmerged ? (["done", "To land"] as const) : STATUS_LABELS[convoy.reason];
  return <Pill tone={tone} word={word} />;
}

export function Progress({ convoy: { counts, progress } }: { convoy: ConvoyView }): JSX.Element {
  return (
    <span class="progress">
      <span class="bar" aria-hidden="true">
        {(["done", "skipped", "in_progress", "failed"] as const).map((state) => (
          <i key={state} class={state} style={{ width: `${((counts[state] ?? 0) / (progress.total || 1)) * 100}%` }} />
        ))}
      </span>
      {progress.done}/{progress.total}
    </span>
  );
}

export function useNow(isTicking: boolean): number {
  const [, setNow] = useState(0);
  const frozenAt = useContext(FrozenAt);
  useEffect(() => {
    const timer = isTicking ? setInterval(() => setNow(Date.now()), 1000) : undefined;
    return () => clearInterval(timer);
  }, [isTicking]);
  return frozenAt ?? Date.now();
}

export const lengthOf = (ms: number): string =>
  ms < 950 ? `${Math.max(0, Math.round(ms / 100)) / 10}s` : formatDuration(Math.max(1000, ms));

/** A time of day, with its date unless that is today. */
export function momentOf(time: string): string {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  return new Date(time).toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

/** convoy's sentences give times in UTC. */
export const withLocalTimes = (text: string): string =>
  text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => new Date(time).toLocaleString());

export function Elapsed({ from, to }: { from: string; to?: string }): JSX.Element {
  const now = useNow(!to);
  const ms = (to ? Date.parse(to) : now) - Date.parse(from);
  return <span title={`Since ${new Date(from).toLocaleString()}`}>{formatDuration(Math.max(1000, ms))}</span>;
}

export function Cost({
  convoy: { costUsd, isCostPartial },
}: {
  convoy: Pick<ConvoyView, "costUsd" | "isCostPartial">;
}): JSX.Element {
  if (costUsd === null) return <span title="No agent has told convoy what this cost">unknown</span>;
  const title = isCostPartial ? "Some of it is estimated, or unknown" : undefined;
  return <span title={title}>{`${isCostPartial ? "~" : ""}${formatUsd(costUsd)}`}</span>;
}

export function Command({ text }: { text: string }): JSX.Element {
  const [copied, setCopied] = useState<string>();
  return (
    <span class="command">
      <code>{text}</code>
      <button type="button" onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(text))}>
        {copied === text ? "Copied" : "Copy"}
      </button>
    </span>
  );
}

export function Section({ title, children }: { title: string; children: ComponentChildren }): JSX.Element {
  return (
    <section>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

export function Trouble({ refusal: { message, hint } }: { refusal: Pick<Refusal, "message" | "hint"> }): JSX.Element {
  return (
    <div class="trouble" role="alert">
      <span>{withLocalTimes(message)}</span>
      {hint && (/^(?:convoy|git|bd) [^,.]*$/.test(hint) ? <Command text={hint} /> : <span>{hint}</span>)}
    </div>
  );
}

/** The placeholder for data that has not arrived. An offline server is reported by the page's header instead. */
export function Pending({ refusal }: { refusal?: Refusal }): JSX.Element {
  const isLive = useContext(FrozenAt) === undefined;
  if (refusal && !refusal.isOffline) return <Trouble refusal={refusal} />;
  return <p class="empty loading">{isLive ? "Loading…" : "This cannot be loaded until the page is live again."}</p>;
}

const CHECK_WORDS = { passed: "passed", failed: "failed", timeout: "timed out", error: "could not be run" };

export function Checks({ checks }: { checks: CheckResult[] }): JSX.Element {
  return (
    <span class="checks">
      {checks.map(({ name, status, blocking }) => (
        <Pill
          key={name}
          tone={status === "passed" ? "done" : "failed"}
          word={`${name} ${CHECK_WORDS[status]}${blocking ? "" : " (not blocking)"}`}
        />
      ))}
    </span>
  );
}

export function Changes({
  changes: { files, insertions, deletions },
}: {
  changes: Pick<Landed, "files" | "insertions" | "deletions">;
}): JSX.Element {
  return (
    <>
      {count(files, "file")} <span class="added">+{insertions}</span> <span class="removed">−{deletions}</span>
    </>
  );
}
