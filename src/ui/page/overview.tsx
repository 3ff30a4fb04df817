import type { JSX } from "preact";
import { count } from "../../core/text/wording.ts";
import type { Overview } from "../../present/board/overview.ts";
import { useLive } from "./parts/api.ts";
import { Cost, lengthOf, Pending } from "./parts/basics.tsx";

type Figures = Omit<Overview["total"], "convoys" | "steps">;

const timeOf = ({ seconds }: Figures): string => (seconds === null ? "–" : lengthOf(seconds * 1000));
const costOf = ({ costUsd, estimated, unpriced }: Figures): JSX.Element => (
  <Cost convoy={{ costUsd, isCostPartial: estimated || unpriced > 0 }} />
);
const shareOf = ({ judged, firstTime }: Figures): string =>
  judged === 0 ? "–" : `${Math.round((firstTime / judged) * 100)}% of ${judged}`;
const dateOf = (day: string): string =>
  new Date(`${day}T12:00`).toLocaleDateString([], { weekday: "short", month: "short", day: "numeric" });

export function OverviewPage(): JSX.Element {
  const { data, refusal } = useLive<Overview>("overview");
  const { total, days = [], models = [], unread = 0 } = data ?? {};
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <main class="home overview" tabIndex={0}>
      <h1>The last 30 days</h1>
      {unread > 0 && <p class="muted">Still reading {count(unread, "convoy")}.</p>}
      {!total ? (
        <Pending refusal={refusal} />
      ) : days.length === 0 ? (
        <p class="empty boxed">No step has been worked on.</p>
      ) : (
        <>
          <dl class="totals">
            {Object.entries({
              "Convoys complete": total.convoys,
              "Steps done": total.steps,
              "Time at work": timeOf(total),
              Cost: costOf(total),
              "Passed at the first attempt": shareOf(total),
            }).map(([name, value]) => (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ))}
          </dl>
          <Table
            title="By day"
            headings={["Day", "Convoys", "Steps"]}
            rows={days.map((day) => [day, dateOf(day.day), day.convoys, day.steps])}
          />
          <Table
            title="By agent and model"
            headings={["Agent", "Attempts"]}
            rows={models.map((each) => [each, `${each.agent} ${each.model ?? ""}`, each.attempts])}
          />
          <p class="muted">
            A step counts on the day of its last change. It passed at the first attempt if it was done with no failure,
            conflict or rework.
          </p>
        </>
      )}
    </main>
  );
}

function Table(props: { title: string; headings: string[]; rows: [Figures, string, ...number[]][] }): JSX.Element {
  return (
    <>
      <h2>{props.title}</h2>
      <table class="figures">
        <thead>
          <tr>
            {[...props.headings, "Time", "Cost", "First attempt"].map((heading) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map(([figures, name, ...counts]) => (
            <tr key={name}>
              <th scope="row">{name}</th>
              {[...counts, timeOf(figures), costOf(figures), shareOf(figures)].map((cell, column) => (
                <td key={column}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
