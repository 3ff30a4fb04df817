import type { JSX } from "preact";
import { useContext } from "preact/hooks";
import type { ConvoyView } from "../../../present/board/views.ts";
import { nameOf } from "./basics.tsx";
import { Begin, type Intent } from "./dialog.tsx";

const KEYS = { approve: "a", reject: "r", retry: "t", stop: "s" };

function Button({ intent, label }: { intent: Intent; label: string }): JSX.Element {
  const begin = useContext(Begin);
  const key = KEYS[intent.to];
  return (
    <button
      type="button"
      class={intent.to === "approve" ? "primary" : undefined}
      data-key={key}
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
  if (!question && !failure) return null;
  return (
    <div class="buttons">
      {question && <Button intent={{ to: "approve", question }} label={question.wantsAnswer ? "Answer" : "Approve"} />}
      {question && <Button intent={{ to: "reject", question }} label="Reject" />}
      {failure && (
        <Button
          intent={{ to: "retry", mol: convoy.mol, step: id, name: failure.title }}
          label={failure.question ? "Ask again" : "Retry"}
        />
      )}
      {failure?.question && failure.question.reworkable.length > 0 && (
        <Button intent={{ to: "reject", question: failure.question }} label="Send back" />
      )}
    </div>
  );
}

export function ConvoyButtons({ convoy }: { convoy: ConvoyView }): JSX.Element | null {
  const target = { mol: convoy.mol, name: nameOf(convoy) };
  if (convoy.run) return <Button intent={{ to: "stop", ...target }} label="Stop" />;
  return convoy.reason === "parked" ? <Button intent={{ to: "retry", ...target }} label="Retry" /> : null;
}
