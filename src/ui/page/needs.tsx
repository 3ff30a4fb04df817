import type { ComponentChildren, JSX } from "preact";
import type { Unmerged } from "../../git/landing/unmerged.ts";
import { convoyName } from "../../present/board/names.ts";
import type { ConvoyView, Halt } from "../../present/board/views.ts";
import { Command, Elapsed, Mark, type Tone, withLocalTimes } from "./parts/basics.tsx";
import { ConvoyButtons, StepButtons } from "./parts/buttons.tsx";
import { filterName } from "./parts/filter.tsx";
import { Inputs, Work } from "./parts/inputs.tsx";
import { keep } from "./parts/kept.ts";
import { Text } from "./parts/markdown.tsx";
import { linkTo } from "./parts/place.ts";
import { Reason } from "./parts/reason.tsx";

/** A convoy with hundreds of failures must not bury the others. */
const MOST_FAILURES = 5;

export const needsIn = ({ questions, failures, isHalted, unmerged }: ConvoyView): number =>
  questions.length + failures.length + Number(isHalted) + (unmerged ? 1 : 0);

interface CardProps {
  convoy: ConvoyView;
  tone: Tone;
  title: string;
  step?: string;
  remark?: ComponentChildren;
  children: ComponentChildren;
}

function Card({ convoy, tone, title, step, remark, children }: CardProps): JSX.Element {
  const { mol } = convoy;
  return (
    <article class={`need ${tone}`} data-mol={mol}>
      <header>
        <Mark tone={tone} />
        <div>
          <h3>
            <a href={linkTo({ mol, step })} data-item="need" data-id={`need ${step ?? mol}`}>
              {title}
            </a>
          </h3>
          <p class="muted">
            {convoyName(convoy)} · <code>{mol}</code>
            {remark && <> · {remark}</>}
          </p>
        </div>
        {step ? <StepButtons convoy={convoy} id={step} /> : <ConvoyButtons convoy={convoy} />}
      </header>
      <div class="body">{children}</div>
    </article>
  );
}

/** Gates, longest waiting first, then failures, then convoys that stand still, then work to land. */
export function Needs({ convoys }: { convoys: ConvoyView[] }): JSX.Element {
  const questions = convoys
    .flatMap((convoy) => convoy.questions.map((question) => ({ convoy, ...question })))
    .sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
  return (
    <>
      {questions.map(({ convoy, mol, id, title, description, since, inputs, verbatim, work }) => (
        <Card
          key={id}
          convoy={convoy}
          tone="gate"
          title={title}
          step={id}
          remark={
            <>
              waiting for <Elapsed from={since} />
            </>
          }
        >
          {description.trim() !== "" && <Text text={description} />}
          <Inputs mol={mol} inputs={inputs} verbatim={verbatim} isBrief />
          {work && <Work mol={mol} gate={id} work={work} />}
          {convoy.halt && <p class="muted">{convoy.halt.title}, so an answer alone starts nothing.</p>}
        </Card>
      ))}
      {convoys.map((convoy) => (
        <Failures key={convoy.mol} convoy={convoy} />
      ))}
      {convoys.map(
        (convoy) =>
          convoy.halt && (
            <Card key={convoy.mol} convoy={convoy} tone={haltTone(convoy.halt)} title={convoy.halt.title}>
              <p>{sentence(convoy.halt.detail)}</p>
              <WayOn convoy={convoy} />
            </Card>
          ),
      )}
      {convoys.map(
        (convoy) =>
          convoy.unmerged && (
            <Card key={convoy.mol} convoy={convoy} tone="done" title="Ready to land">
              <ToLand mol={convoy.mol} unmerged={convoy.unmerged} />
            </Card>
          ),
      )}
    </>
  );
}

export function ToLand({ mol, unmerged: { base, review, land } }: { mol: string; unmerged: Unmerged }): JSX.Element {
  return (
    <p class="detail">
      <span>
        <a href={linkTo({ mol, view: "branch" })}>Its work</a> is not on <code>{base}</code> yet.
      </span>
      <Command text={review} />
      <Command text={String(land)} />
    </p>
  );
}

export const haltTone = ({ title }: Halt): Tone => (title.endsWith("died") ? "failed" : "ready");
export const sentence = (detail: string): string =>
  withLocalTimes(detail.replace(/^(?!run-)./, (first) => first.toUpperCase()));

/** The command that goes on with a convoy, unless Resume does the same. */
export function WayOn({ convoy: { mol, halt, canResume } }: { convoy: ConvoyView }): JSX.Element | null {
  const hint = String(halt?.hint);
  if (
    !halt ||
    (canResume && [`convoy run ${mol}`, `convoy resume ${mol}`, `convoy resume ${mol} --budget AMOUNT`].includes(hint))
  )
    return null;
  return <Command text={hint === `convoy next ${mol}` ? `convoy run ${mol}` : hint} />;
}

function Failures({ convoy }: { convoy: ConvoyView }): JSX.Element {
  const { failures, mol } = convoy;
  return (
    <>
      {failures.slice(0, MOST_FAILURES).map(({ id, key, title, reason, question }) => (
        <Card
          key={id}
          convoy={convoy}
          tone="failed"
          title={title}
          step={id}
          remark={`${key} ${question ? "was rejected" : "failed"}`}
        >
          <Reason text={reason} />
        </Card>
      ))}
      {failures.length > MOST_FAILURES && (
        <p class="empty">
          <a
            href={linkTo({ mol, view: "steps" })}
            onClick={() => keep(filterName(mol), { words: "", state: "failed" })}
          >
            {failures.length - MOST_FAILURES} more have failed in {convoyName(convoy)}
          </a>
        </p>
      )}
    </>
  );
}
