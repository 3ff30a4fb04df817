import type { JSX } from "preact";
import type { HistoryEvent } from "../../../core/model/history.ts";
import type { Usage } from "../../../core/model/records.ts";
import { formatUsd, isFree } from "../../../core/policy/usage.ts";
import { count } from "../../../core/text/wording.ts";
import { convoyName } from "../../../present/board/names.ts";
import type { ConvoyView } from "../../../present/board/views.ts";
import type { StepPage } from "../../routes.ts";
import { DiffView } from "../diff/diff.tsx";
import { stepPath, useLive } from "../parts/api.ts";
import {
  Changes,
  Checks,
  Elapsed,
  lengthOf,
  Pending,
  Pill,
  Section,
  toneOf,
  withLocalTimes,
} from "../parts/basics.tsx";
import { StepButtons } from "../parts/buttons.tsx";
import { Inputs, Work } from "../parts/inputs.tsx";
import { Text } from "../parts/markdown.tsx";
import { linkTo, type Place } from "../parts/place.ts";
import { Reason } from "../parts/reason.tsx";
import { Tabs } from "../parts/tabs.tsx";
import { LogView } from "./log.tsx";
import { TellBox } from "./tell.tsx";

const WORK_TABS = ["details", "log", "diff"];
const TABS = {
  agent: WORK_TABS,
  command: WORK_TABS,
  human: ["details", "diff"],
  external: ["details"],
  group: ["details"],
};

export function StepPanel({ convoy, name, place }: { convoy: ConvoyView; name: string; place: Place }): JSX.Element {
  const path = stepPath(convoy.mol, name);
  const { data: page, refusal } = useLive<StepPage>(path);
  const tabs = TABS[page?.step.kind ?? "agent"];
  const tab = tabs.find((each) => each === place.tab) ?? "details";
  return (
    <section class="panel" aria-label="The step">
      <a
        class="close"
        href={linkTo({ mol: place.mol, view: place.view })}
        data-key="Escape"
        aria-label="Close the step"
      >
        ×
      </a>
      {page ? (
        <>
          <Heading page={page} convoy={convoy} />
          <Tabs
            label="Parts of the step"
            names={tabs}
            current={tab}
            linkFor={(each) => linkTo({ ...place, tab: each })}
          />
          {tab === "log" ? (
            <LogView key={path} path={path} />
          ) : tab === "diff" ? (
            <DiffView key={path} {...{ convoy, path }} />
          ) : (
            <Details page={page} convoy={convoy} />
          )}
        </>
      ) : (
        <Pending refusal={refusal} />
      )}
    </section>
  );
}

function Heading({ page: { step }, convoy }: { page: StepPage; convoy: ConvoyView }): JSX.Element {
  const { id, key, title, kind, holder, since, waitingFor, blockedBy } = step;
  const awaited = waitingFor ?? blockedBy.join(", ");
  return (
    <header>
      <h2>{title}</h2>
      <p class="facts">
        <Pill tone={toneOf(step)} word={waitingFor && "Waiting"} />
        <code title={id}>{key}</code>
        <span>{kind === "human" ? "gate" : kind}</span>
        <span>in {convoyName(convoy)}</span>
        {holder && since && (
          <span>
            held by {holder} for <Elapsed from={since} />
          </span>
        )}
        {awaited && <span>waits for {withLocalTimes(awaited)}</span>}
      </p>
      <StepButtons convoy={convoy} id={id} />
      {kind === "agent" && !["done", "skipped", "cancelled"].includes(step.state) && (
        <TellBox key={id} mol={convoy.mol} step={id} />
      )}
    </header>
  );
}

function Details({ page, convoy }: { page: StepPage; convoy: ConvoyView }): JSX.Element {
  const { mol, step, offered, checks, changes, history, worktree } = page;
  // What a gate shows comes from the same answer as the token that its buttons carry.
  const question = convoy.questions.find(({ id }) => id === step.id);
  const { verbatim, inputs: all } = question ?? page;
  const inputs = all.filter(({ source }) => source !== "failure");
  const lastFailure = !step.reason && step.state !== "done" && all.find(({ source }) => source === "failure");
  const once = showingOnce();
  const text = (title: string, body: string | undefined, isVerbatim = false): JSX.Element | false =>
    Boolean(body?.trim()) && (
      <Section title={title}>
        <Text text={body ?? ""} isVerbatim={isVerbatim} />
      </Section>
    );
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="content" tabIndex={0}>
      {step.reason && (
        <Section title={step.kind === "human" ? "Why it was rejected" : "Why it failed"}>{once(step.reason)}</Section>
      )}
      {lastFailure && <Section title="Why the last attempt failed">{once(lastFailure.result)}</Section>}
      {text("Result", step.result, step.kind === "command")}
      {text("Left open", step.open?.map((point) => `- ${point}`).join("\n"))}
      {text("Offered, and not passed yet", offered, step.kind === "command")}
      {step.groups?.map(({ title, description }) => text(`Part of: ${title}`, description))}
      {text(step.kind === "human" ? "Question" : "Instructions", step.description)}
      {text("Notes", step.notes)}
      {text("Command", step.run?.trim(), true)}
      {inputs.length > 0 && (
        <Section title="Inputs">
          <Inputs mol={mol} inputs={inputs} verbatim={verbatim} />
        </Section>
      )}
      {question?.work && (
        <Section title="The work">
          <Work mol={mol} gate={step.id} work={question.work} />
        </Section>
      )}
      {(checks ?? step.checks) && (
        <Section title="Checks">
          {checks ? <Checks checks={checks} /> : <p>To pass: {step.checks?.join(", ")}</p>}
        </Section>
      )}
      {changes && (
        <Section title="Changes">
          <p>
            <code>{changes.commit.slice(0, 8)}</code> <Changes changes={changes} />
          </p>
        </Section>
      )}
      {text("Worktree", worktree, true)}
      {Attempts(page, once)}
      {history.length > 0 && (
        <Section title="History">
          <ol class="events">{history.map((event) => Event(event, once))}</ol>
        </Section>
      )}
    </div>
  );
}

type Once = (reason: string) => JSX.Element;

/** One failure is in the step's state, its attempts and its history. Its text is shown in the first of them. */
function showingOnce(): Once {
  const shown = new Set<string>();
  return (reason) => {
    const isRepeated = shown.has(reason) && (reason.includes("\n") || reason.length > 200);
    shown.add(reason);
    return isRepeated ? <span class="muted"> as above</span> : <Reason text={reason} />;
  };
}

const clock = (time: string): string => new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" });

const spending = ({ ms, costUsd, estimated, agent }: Usage): string =>
  lengthOf(ms) + (costUsd === undefined || isFree(agent) ? "" : `, ${estimated ? "~" : ""}${formatUsd(costUsd)}`);

/** Lists each attempt from this machine's ledgers, or the store's totals if the ledgers have none. */
function Attempts({ attempts, usage, step }: StepPage, once: Once): JSX.Element | null {
  if (attempts.length + usage.length === 0) return null;
  return (
    <Section title="Attempts">
      <ol class="events">
        {attempts.map(({ by, at, outcome, detail, usage: spent }, place) => (
          <li key={at}>
            <time>{clock(at)}</time>
            {by}: <strong>{outcome ?? (step.holder && place === attempts.length - 1 ? "working" : "cut short")}</strong>
            {spent && ` (${spending(spent)})`}
            {detail && once(detail)}
          </li>
        ))}
        {attempts.length === 0 &&
          usage.map((spent) => (
            <li key={`${spent.run} ${spent.agent} ${spent.model}`}>
              {spent.agent} {spent.model}: {count(spent.attempts, "attempt")} ({spending(spent)})
            </li>
          ))}
      </ol>
    </Section>
  );
}

function Event({ at, event, by, via, reason, result }: HistoryEvent, once: Once): JSX.Element {
  return (
    <li key={`${at} ${event}`}>
      <time>{clock(at)}</time>
      <strong>{event}</strong> {by && `${event === "refused" ? "from" : "by"} ${by}`}{" "}
      {via && via !== "cli" && via !== "run" && `through ${via}`}
      {reason && once(reason)}
      {result && (
        <details>
          <summary>{event === "refused" ? "The result offered" : "The earlier result"}</summary>
          <pre>{result}</pre>
        </details>
      )}
    </li>
  );
}
