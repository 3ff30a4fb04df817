import type { JSX } from "preact";
import type { Span, Timeline } from "../../present/board/timeline.ts";
import type { StepsShown } from "./convoy.tsx";
import { convoyPath, useLive } from "./parts/api.ts";
import { lengthOf, Pending, useNow } from "./parts/basics.tsx";
import { useKeptPlace } from "./parts/kept.ts";

/** Where spans overlap, the time counts for the kind that is listed first. */
const KINDS = {
  work: "Working",
  lost: "Failed or stopped attempts",
  person: "Waiting on people",
  outside: "Waiting on timers and other systems",
};

/** The wall-clock time that at least one of the spans covers. */
function covered(spans: Span[], now: number): number {
  let [total, reached] = [0, 0];
  for (const { from, to = now } of spans.toSorted((a, b) => a.from - b.from)) {
    total += Math.max(0, to - Math.max(from, reached));
    reached = Math.max(reached, to);
  }
  return total;
}

/** `ms` is a kind's whole time, and `share` is the part that no kind listed before it covers. */
function sharesOf(
  spans: Span[],
  whole: number,
  now: number,
): { kind: string; word: string; ms: number; share: number }[] {
  const kinds = Object.keys(KINDS);
  const spansOf = (wanted: string[]): Span[] => spans.filter(({ kind }) => wanted.includes(kind));
  const timeOf = (wanted: string[]): number => covered(spansOf(wanted), now);
  const shares = Object.entries(KINDS).map(([kind, word], place) => ({
    kind,
    word,
    ms: timeOf([kind]),
    share: timeOf(kinds.slice(0, place + 1)) - timeOf(kinds.slice(0, place)),
  }));
  const idle = whole - timeOf(kinds);
  return [...shares, { kind: "idle", word: "Nothing on record", ms: idle, share: idle }];
}

export function TimelineView(shown: StepsShown): JSX.Element {
  const { data, refusal } = useLive<Timeline>(`${convoyPath(shown.mol)}/timeline`);
  if (!data) return <Pending refusal={refusal} />;
  return data.rows.length > 0 ? (
    <Rows data={data} {...shown} />
  ) : (
    <p class="empty">No step has been claimed or waited for yet.</p>
  );
}

function Rows({ data, mol, found, selected, linkFor }: StepsShown & { data: Timeline }): JSX.Element {
  const now = useNow(data.to === undefined);
  const box = useKeptPlace<HTMLDivElement>(`timeline ${mol}`);
  const end = data.to ?? now;
  const whole = Math.max(1, end - data.from);
  const percent = (ms: number): string => `${Math.max(0, Math.min(100, (ms / whole) * 100))}%`;
  const allSpans = data.rows.flatMap(({ spans }) => spans);
  const shares = sharesOf(allSpans, whole, end).filter(({ ms }) => ms > 0);
  return (
    <div class="timeline" ref={box}>
      <p class="muted">Shares of {lengthOf(whole)} in all</p>
      <div class="shares" aria-hidden="true">
        {shares.map(({ kind, share }) => (
          <i key={kind} class={kind} hidden={share === 0} style={{ width: percent(share) }} />
        ))}
      </div>
      <ul class="legend">
        {shares.map(({ kind, word, ms, share }) => (
          <li key={kind}>
            <i class={kind} />
            {word} <strong>{lengthOf(ms)}</strong>
            {share < ms && (
              <span class="muted">
                , {lengthOf(ms - share) === lengthOf(ms) ? "all" : lengthOf(ms - share)} beside other work
              </span>
            )}
          </li>
        ))}
      </ul>
      <div class="axis" aria-hidden="true">
        {[0, 0.5, 1].map((part) => (
          <span key={part}>{lengthOf(whole * part)}</span>
        ))}
      </div>
      {data.rows
        .filter(({ id }) => found.has(id))
        .map(({ id, key, title, spans, ms }) => (
          <a key={id} class="row" href={linkFor(id)} data-item="step" data-id={id} aria-current={id === selected}>
            <code title={title}>{key}</code>
            <span class="track">
              {spans.map(({ kind, from, to = end, label }) => (
                <i
                  key={`${kind} ${from}`}
                  class={kind}
                  role="img"
                  title={`${label}: ${lengthOf(to - from)}`}
                  style={{ left: percent(from - data.from), width: percent(to - from) }}
                />
              ))}
            </span>
            <span class="muted">{lengthOf(ms ?? covered(spans, end))}</span>
          </a>
        ))}
    </div>
  );
}
