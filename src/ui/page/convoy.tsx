import type { JSX } from "preact";
import { convoyName } from "../../present/board/names.ts";
import type { ConvoyView } from "../../present/board/views.ts";
import type { GraphStep } from "../routes.ts";
import { DiffView } from "./diff/diff.tsx";
import { Graph } from "./graph.tsx";
import { haltTone, sentence, ToLand, WayOn } from "./needs.tsx";
import { convoyPath, useLive } from "./parts/api.ts";
import {
  Command,
  ConvoyStatus,
  Cost,
  Elapsed,
  Mark,
  Pending,
  Pill,
  Progress,
  toneOf,
  withLocalTimes,
} from "./parts/basics.tsx";
import { ConvoyButtons } from "./parts/buttons.tsx";
import { FilterBar, filterName, passes, useFilter } from "./parts/filter.tsx";
import { keep, useKeptPlace } from "./parts/kept.ts";
import { linkTo, type Place } from "./parts/place.ts";
import { Tabs } from "./parts/tabs.tsx";
import { StepPanel } from "./step/step.tsx";
import { TimelineView } from "./timeline.tsx";

/** Above this many steps, layout is slow, so the page opens on the list and draws the graph only on request. */
const MOST_DRAWN_BY_DEFAULT = 2000;
const MOST_CALLOUTS = 3;
const STATES = {
  needs: "Need you",
  failed: "Failed",
  in_progress: "Working",
  ready: "Ready",
  blocked: "Not yet",
  done: "Done",
  skipped: "Skipped",
};

export function ConvoyPage({ mol, place }: { mol: string; place: Place }): JSX.Element {
  const { data: convoy, refusal } = useLive<ConvoyView>(convoyPath(mol));
  const steps = useLive<{ steps: GraphStep[] }>(`${convoyPath(mol)}/steps`).data?.steps;
  const [filter] = useFilter(mol);
  if (!convoy || !steps || (refusal && !refusal.isOffline)) {
    return (
      <main class="home">
        <Pending refusal={refusal} />
      </main>
    );
  }
  const view = place.view ?? (steps.length > MOST_DRAWN_BY_DEFAULT ? "steps" : "graph");
  const selected = steps.find(({ id, key }) => id === place.step || key === place.step)?.id;
  const fits = (step: GraphStep): boolean =>
    passes(
      filter,
      [toneOf(step), ...(["gate", "failed"].includes(toneOf(step)) ? ["needs"] : [])],
      [step.title, step.key, step.id, step.holder],
    );
  const found = new Set(steps.filter(fits).map(({ id }) => id));
  const shown = { mol, steps, found, selected, linkFor: (step: string) => linkTo({ ...place, step }) };
  return (
    <main class={`convoy ${place.step ? "with-panel" : ""} ${place.tab === "diff" ? "with-diff" : ""}`} data-mol={mol}>
      <div class="stage">
        <Heading convoy={convoy} place={place} />
        <Tabs
          label="Views"
          names={["graph", "steps", "timeline", "branch"]}
          current={view}
          linkFor={(name) => linkTo({ ...place, view: name })}
        />
        {view !== "branch" && (
          <FilterBar list={mol} what="steps" choices={STATES} found={`${found.size} of ${steps.length}`} />
        )}
        {view === "branch" ? (
          <DiffView convoy={convoy} path={convoyPath(mol)} />
        ) : view === "timeline" ? (
          <TimelineView {...shown} />
        ) : view === "steps" ? (
          <StepList {...shown} />
        ) : (
          <Graph {...shown} />
        )}
      </div>
      {place.step && <StepPanel convoy={convoy} name={place.step} place={place} />}
    </main>
  );
}

function Heading({ convoy, place }: { convoy: ConvoyView; place: Place }): JSX.Element {
  const { mol, run, branch, questions, failures, halt, detail, reason, reviewCommand, unmerged, landed } = convoy;
  const callouts = [
    ...questions.map(({ id, title }) => ({ id, title, tone: "gate" as const, word: "Waiting for you" })),
    ...failures.map(({ id, title, question }) => ({
      id,
      title,
      tone: "failed" as const,
      word: question ? "Rejected" : "Failed",
    })),
  ];
  return (
    <header>
      <div class="title">
        <h1>{convoyName(convoy)}</h1>
        <ConvoyStatus convoy={convoy} />
        <ConvoyButtons convoy={convoy} />
      </div>
      <p class="facts">
        <Progress convoy={convoy} />
        <span>
          Time <Elapsed from={convoy.createdAt} to={convoy.closedAt} />
        </span>
        <span>
          Cost <Cost convoy={convoy} />
        </span>
        <code>{branch ?? mol}</code>
        {run && (
          <span>
            {run.id}
            {convoy.elsewhere?.some(({ host }) => host === run.host) && ` on ${run.host}`}
          </span>
        )}
      </p>
      {callouts.slice(0, MOST_CALLOUTS).map(({ id, title, tone, word }) => (
        <a key={id} class={`callout ${tone}`} href={linkTo({ ...place, step: id, tab: undefined })}>
          <Mark tone={tone} />
          <span>
            {word}: <strong>{title}</strong>
          </span>
        </a>
      ))}
      {callouts.length > MOST_CALLOUTS && (
        <a
          href={linkTo({ ...place, view: "steps" })}
          onClick={() => keep(filterName(mol), { words: "", state: "needs" })}
        >
          {callouts.length - MOST_CALLOUTS} more need you
        </a>
      )}
      {halt && (
        <p class={`callout halt ${haltTone(halt)}`}>
          <Mark tone={haltTone(halt)} />
          <span>
            <strong>{halt.title}.</strong> {sentence(halt.detail)}
          </span>
          <WayOn convoy={convoy} />
        </p>
      )}
      {unmerged && <ToLand mol={mol} unmerged={unmerged} />}
      {!halt && !unmerged && callouts.length === 0 && (
        <p class="detail">
          <span>{(reason === "complete" && landed) || withLocalTimes(detail)}</span>
          {reason === "complete" && !landed && reviewCommand && <Command text={reviewCommand} />}
        </p>
      )}
    </header>
  );
}

export interface StepsShown {
  mol: string;
  steps: GraphStep[];
  /** The ids of those that pass the search and the filter. */
  found: Set<string>;
  selected?: string;
  linkFor(step: string): string;
}

function StepList({ mol, steps, found, selected, linkFor }: StepsShown): JSX.Element {
  return (
    <ul class="steps" ref={useKeptPlace(`steps ${mol}`)}>
      {steps
        .filter(({ id }) => found.has(id))
        .map((step) => (
          <li key={step.id}>
            <a href={linkFor(step.id)} data-item="step" data-id={step.id} aria-current={step.id === selected}>
              <Pill tone={toneOf(step)} />
              <span>{step.title}</span>
              <code>{step.holder ? `${step.key} · ${step.holder.split("@", 1)[0]}` : step.key}</code>
            </a>
          </li>
        ))}
    </ul>
  );
}
