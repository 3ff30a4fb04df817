import type { JSX } from "preact";
import { useContext, useRef } from "preact/hooks";
import type { ConvoyView } from "../../../present/board/views.ts";
import { FrozenAt } from "./api.ts";
import { Begin, type Intent } from "./dialog.tsx";
import { recall } from "./kept.ts";

const KEYS = { approve: "a", reject: "r", retry: "t", stop: "s", resume: "g" };

function Button({ intent, label }: { intent: Intent; label: string }): JSX.Element {
  const begin = useContext(Begin);
  const key = KEYS[intent.to];
  return (
    <button
      type="button"
      class={intent.to === "approve" ? "primary" : undefined}
      disabled={useContext(FrozenAt) !== undefined}
      data-key={key}
      data-target={"question" in intent ? intent.question.id : (intent.step?.id ?? intent.convoy.mol)}
      aria-keyshortcuts={key}
      onClick={() => begin(intent)}
    >
      {label}
    </button>
  );
}

export function StepButtons({ convoy, id }: { convoy: ConvoyView; id: string }): JSX.Element | null {
  const question = convoy.questions.find((each) => each.id === id);
  const failure = convoy.failures.find((each) => each.id === id);
  // Work can arrive while the person reads, above what they have scrolled past.
  const opened = useRef({ id, token: question?.token });
  const isAnswered = [undefined, recall(`answered ${id}`, "")].includes(opened.current.token);
  if (opened.current.id !== id || isAnswered) opened.current = { id, token: question?.token };
  if (!question && !failure) return null;
  const hasChanged = question?.token !== opened.current.token;
  const rejected = failure?.question;
  return (
    <div class="buttons">
      {question && (
        <Button
          intent={{ to: "approve", convoy, question, hasChanged }}
          label={question.wantsAnswer ? "Answer" : "Approve"}
        />
      )}
      {question && <Button intent={{ to: "reject", convoy, question }} label="Reject" />}
      {failure && <Button intent={{ to: "retry", convoy, step: failure }} label={rejected ? "Ask again" : "Retry"} />}
      {rejected?.mender && rejected.reworksLeft > 0 && (
        <Button intent={{ to: "reject", convoy, question: rejected }} label="Send back" />
      )}
    </div>
  );
}

export function ConvoyButtons({ convoy }: { convoy: ConvoyView }): JSX.Element {
  return (
    <div class="buttons">
      {convoy.run && <Button intent={{ to: "stop", convoy }} label="Stop" />}
      {convoy.canResume && <Button intent={{ to: "resume", convoy }} label="Resume" />}
      {!convoy.canResume && convoy.reason === "parked" && <Button intent={{ to: "retry", convoy }} label="Retry" />}
    </div>
  );
}
