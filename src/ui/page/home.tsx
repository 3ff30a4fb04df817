import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { count } from "../../core/text/wording.ts";
import { convoyName } from "../../present/board/names.ts";
import type { ConvoyView } from "../../present/board/views.ts";
import type { Board } from "../routes.ts";
import { Needs, needsIn } from "./needs.tsx";
import { post } from "./parts/api.ts";
import { Command, ConvoyStatus, Cost, Elapsed, Progress, Trouble, withLocalTimes } from "./parts/basics.tsx";
import { ConvoyButtons } from "./parts/buttons.tsx";
import { FilterBar, isFiltering, passes, useFilter } from "./parts/filter.tsx";
import { useKeptPlace } from "./parts/kept.ts";
import { linkTo } from "./parts/place.ts";

export function Home({ board }: { board: Board }): JSX.Element {
  const { convoys, unreadable, project } = board;
  if (convoys.length + unreadable.length === 0) {
    return (
      <main class="home welcome">
        <h1>No convoy in {project} yet</h1>
        <p class="muted">One appears here as soon as it is poured. The tour needs no model and no network.</p>
        <Command text="convoy run tour --follow" />
      </main>
    );
  }
  return <Lists board={board} />;
}

const STATES = { needs: "Need you", working: "Working", open: "Open", complete: "Complete", cancelled: "Cancelled" };

function statesOf(convoy: ConvoyView): string[] {
  return [
    convoy.reason,
    ...(convoy.closedAt ? [] : ["open"]),
    ...(needsIn(convoy) > 0 ? ["needs"] : []),
    ...(convoy.run ? ["working"] : []),
  ];
}

function Lists({ board: { convoys, older, unreadable, project } }: { board: Board }): JSX.Element {
  const box = useKeptPlace<HTMLElement>("home");
  const [filter] = useFilter("convoys");
  const found = convoys.filter((convoy) =>
    passes(filter, statesOf(convoy), [convoy.title, convoy.subject, convoy.formula, convoy.mol, convoy.branch]),
  );
  const needs = convoys.reduce((sum, convoy) => sum + needsIn(convoy), unreadable.length);
  const readOlder = (): void => void post("older").catch(() => {});
  // A search covers every convoy, so it has the older ones read.
  useEffect(() => (older > 0 && isFiltering(filter) ? readOlder() : undefined), [older, isFiltering(filter)]);
  return (
    <main class="home" ref={box}>
      <h1 class="unseen">The convoys of {project}</h1>
      <h2>Needs you {needs > 0 && <span class="count">{needs}</span>}</h2>
      {needs === 0 && <p class="empty boxed">Nothing is waiting for you.</p>}
      <Needs convoys={convoys} />
      {unreadable.map(({ mol, message, hint }) => (
        <Trouble key={mol} refusal={{ message, hint: String(hint) }} />
      ))}
      <FilterBar
        list="convoys"
        what="convoys"
        choices={STATES}
        found={`${found.length} of ${convoys.length + older}${older > 0 ? ", still reading" : ""}`}
      />
      <Table title="Open" convoys={found.filter(({ closedAt }) => !closedAt)} />
      <Table title="Finished" convoys={found.filter(({ closedAt }) => closedAt)} />
      {older > 0 && (
        <button type="button" class="older" onClick={readOlder}>
          Show more of {count(older, "older convoy")}
        </button>
      )}
    </main>
  );
}

function Table({ title, convoys }: { title: string; convoys: ConvoyView[] }): JSX.Element | null {
  if (convoys.length === 0) return null;
  return (
    <>
      <h2>{title}</h2>
      <table class="convoys">
        <thead>
          <tr>
            {["Convoy", "State", "Progress", "Time", "Cost"].map((heading) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
            <th scope="col">
              <span class="unseen">Actions</span>
            </th>
          </tr>
        </thead>
        <tbody>
          {convoys.map((convoy) => (
            <tr key={convoy.mol} data-mol={convoy.mol}>
              <td>
                <a href={linkTo({ mol: convoy.mol })} data-item="convoy" data-id={convoy.mol}>
                  {convoyName(convoy)}
                </a>
                <p class="muted">
                  <code>{convoy.mol}</code> · {convoy.closedAt ? endOf(convoy.closedAt) : doingOf(convoy)}
                </p>
              </td>
              <td>
                <ConvoyStatus convoy={convoy} />
              </td>
              <td>
                <Progress convoy={convoy} />
              </td>
              <td>
                <Elapsed from={convoy.createdAt} to={convoy.closedAt} />
              </td>
              <td>
                <Cost convoy={convoy} />
              </td>
              <td>
                <ConvoyButtons convoy={convoy} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}

const endOf = (time: string): string => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function doingOf({ reason, failures, halt, detail }: ConvoyView): string {
  const failed = reason !== "failed" && failures.length > 0 ? `${failures.length} failed · ` : "";
  return (halt && reason === "gate" ? `${halt.title} · ` : "") + failed + withLocalTimes(detail);
}
