import type { ComponentChildren, JSX } from "preact";
import { excerpt } from "../../core/text/wording.ts";
import type { ConvoyView } from "../../present/board/views.ts";
import { Command, Elapsed, Mark, nameOf, type Tone, withLocalTimes } from "./parts/basics.tsx";
import { ConvoyButtons, StepButtons } from "./parts/buttons.tsx";
import { Inputs, Work } from "./parts/inputs.tsx";
import { Text } from "./parts/markdown.tsx";
import { linkTo } from "./parts/place.ts";

/** A convoy with hundreds of failures must not bury the others. */
const MOST_FAILURES = 5;

export const needsIn = ({ questions, failures, isHalted }: ConvoyView): number =>
  questions.length + failures.length + Number(isHalted);

interface CardProps {
  convoy: ConvoyView;
  tone: Tone;
  title: string;
  step?: string;
  remark: ComponentChildren;
  children: ComponentChildren;
}

function Card({ convoy, tone, title, step, remark, children }: CardProps): JSX.Element {
  const { mol } = convoy;
  return (
    <article class={`need ${tone}`}>
      <header>
        <Mark tone={tone} />
        <div>
          <h3>
            <a href={linkTo({ mol, step })} data-item="need">
              {title}
            </a>
          </h3>
          <p class="muted">
            {nameOf(convoy)} · {remark}
          </p>
        </div>
        {step ? <StepButtons convoy={convoy} id={step} /> : <ConvoyButtons convoy={convoy} />}
      </header>
      <div class="body">{children}</div>
    </article>
  );
}

/** Gates, longest waiting first, then failures, then convoys that stand still. */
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
          {work && <Work mol={mol} work={work} />}
        </Card>
      ))}
      {convoys.map((convoy) => (
        <Failures key={convoy.mol} convoy={convoy} />
      ))}
      {convoys
        .filter(({ isHalted }) => isHalted)
        .map((convoy) => (
          <Card key={convoy.mol} convoy={convoy} tone="gate" title={haltOf(convoy)} remark={convoy.mol}>
            <p>{withLocalTimes(convoy.detail)}</p>
            <Command text={String(convoy.hint)} />
          </Card>
        ))}
    </>
  );
}

const HALTS: Partial<Record<ConvoyView["reason"], string>> = {
  parked: "Its run was parked",
  stopped: "Its run was stopped",
  abandoned: "Whoever worked on it has died",
};
const haltOf = ({ reason }: ConvoyView): string => HALTS[reason] ?? "It is stuck";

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
          <pre>
            {reason
              .split("\n")
              .slice(0, 12)
              .map((line) => (line.length > 400 ? excerpt(line, 400) : line))
              .join("\n")}
          </pre>
        </Card>
      ))}
      {failures.length > MOST_FAILURES && (
        <p class="empty">
          <a href={linkTo({ mol, view: "steps" })}>
            {failures.length - MOST_FAILURES} more have failed in {nameOf(convoy)}
          </a>
        </p>
      )}
    </>
  );
}
