import type { JSX } from "preact";
import { count } from "../../core/text/wording.ts";
import type { ConvoyView } from "../../present/board/views.ts";
import type { Board } from "../routes.ts";
import { Needs, needsIn } from "./needs.tsx";
import { post } from "./parts/api.ts";
import { Command, ConvoyStatus, Cost, Elapsed, nameOf, Progress, Trouble, withLocalTimes } from "./parts/basics.tsx";
import { linkTo } from "./parts/place.ts";

export function Home({ board: { convoys, older, unreadable, project } }: { board: Board }): JSX.Element {
  if (convoys.length + unreadable.length === 0) {
    return (
      <main class="home welcome">
        <h1>No convoy in {project} yet</h1>
        <p class="muted">One appears here as soon as it is poured. The tour needs no model and no network.</p>
        <Command text="convoy run tour --follow" />
      </main>
    );
  }
  const needs = convoys.reduce((sum, convoy) => sum + needsIn(convoy), unreadable.length);
  return (
    <main class="home">
      <h1 class="unseen">The convoys of {project}</h1>
      <h2>Needs you {needs > 0 && <span class="count">{needs}</span>}</h2>
      {needs === 0 && <p class="empty boxed">Nothing is waiting for you.</p>}
      <Needs convoys={convoys} />
      {unreadable.map(({ mol, message, hint }) => (
        <Trouble key={mol} refusal={{ message, hint: String(hint) }} />
      ))}
      <Table title="Open" convoys={convoys.filter(({ closedAt }) => !closedAt)} />
      <Table title="Finished" convoys={convoys.filter(({ closedAt }) => closedAt)} />
      {older > 0 && (
        <button type="button" class="older" onClick={() => post("older").catch(() => {})}>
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
          </tr>
        </thead>
        <tbody>
          {convoys.map((convoy) => (
            <tr key={convoy.mol}>
              <td>
                <a href={linkTo({ mol: convoy.mol })} data-item="convoy">
                  {nameOf(convoy)}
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
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}

const endOf = (time: string): string => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

function doingOf({ reason, failures, detail }: ConvoyView): string {
  const failed = reason !== "failed" && failures.length > 0 ? `${failures.length} failed · ` : "";
  return failed + withLocalTimes(detail);
}
