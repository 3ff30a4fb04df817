import type { JSX } from "preact";
import type { ConvoyView } from "../../present/board/views.ts";
import type { GraphStep } from "../routes.ts";
import { Graph } from "./graph.tsx";
import { convoyPath, useLive } from "./parts/api.ts";
import {
  Command,
  ConvoyStatus,
  Cost,
  Elapsed,
  Mark,
  nameOf,
  Pending,
  Pill,
  Progress,
  toneOf,
  withLocalTimes,
} from "./parts/basics.tsx";
import { ConvoyButtons } from "./parts/buttons.tsx";
import { linkTo, type Place } from "./parts/place.ts";
import { Tabs } from "./parts/tabs.tsx";
import { StepPanel } from "./step.tsx";
import { TimelineView } from "./timeline.tsx";

/** Above this many steps, layout is slow, so the page opens on the list and draws the graph only on request. */
const MOST_DRAWN_BY_DEFAULT = 2000;
const MOST_CALLOUTS = 3;

export function ConvoyPage({ mol, place }: { mol: string; place: Place }): JSX.Element {
  const { data: convoy, refusal } = useLive<ConvoyView>(convoyPath(mol));
  const steps = useLive<{ steps: GraphStep[] }>(`${convoyPath(mol)}/steps`).data?.steps;
  if (!convoy || !steps || (refusal && !refusal.isOffline)) {
    return (
      <main class="home">
        <Pending refusal={refusal} />
      </main>
    );
  }
  const view = place.view ?? (steps.length > MOST_DRAWN_BY_DEFAULT ? "steps" : "graph");
  const selected = steps.find(({ id, key }) => id === place.step || key === place.step)?.id;
  const shown = { steps, selected, linkFor: (step: string) => linkTo({ ...place, step }) };
  return (
    <main class={`convoy ${place.step ? "with-panel" : ""}`}>
      <div class="stage">
        <Heading convoy={convoy} place={place} />
        <Tabs
          label="Views"
          names={["graph", "steps", "timeline"]}
          current={view}
          linkFor={(name) => linkTo({ ...place, view: name })}
        />
        {view === "timeline" ? (
          <TimelineView mol={mol} {...shown} />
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
  const { mol, run, branch, questions, failures, isHalted, detail, hint, reason, reviewCommand } = convoy;
  const callouts = [
    ...questions.map(({ id, title }) => ({ id, title, tone: "gate" as const, word: "Waiting for you" })),
    ...failures.map(({ id, title, question }) => ({
      id,
      title,
      tone: "failed" as const,
      word: question ? "Rejected" : "Failed",
    })),
  ];
  const command = isHalted || reason === "ready" ? hint : reason === "complete" ? reviewCommand : undefined;
  return (
    <header>
      <div class="title">
        <h1>{nameOf(convoy)}</h1>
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
      {(command || callouts.length === 0) && (
        <p class="detail">
          <span>{reason === "ready" ? `Nobody is at work, with steps ${detail}` : withLocalTimes(detail)}</span>
          {command && <Command text={String(command)} />}
        </p>
      )}
    </header>
  );
}

export interface StepsShown {
  steps: GraphStep[];
  selected?: string;
  linkFor(step: string): string;
}

function StepList({ steps, selected, linkFor }: StepsShown): JSX.Element {
  return (
    <ul class="steps">
      {steps.map((step) => (
        <li key={step.id}>
          <a href={linkFor(step.id)} data-item="step" aria-current={step.id === selected}>
            <Pill tone={toneOf(step)} />
            <span>{step.title}</span>
            <code>{step.holder ? `${step.key} · ${step.holder.split("@", 1)[0]}` : step.key}</code>
          </a>
        </li>
      ))}
    </ul>
  );
}
