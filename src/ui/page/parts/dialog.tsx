import {
  type ComponentChildren,
  createContext,
  type JSX,
  type TargetedKeyboardEvent,
  type TargetedSubmitEvent,
} from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Acted, Action } from "../../../present/board/actions.ts";
import type { Question } from "../../../present/board/views.ts";
import { post, type Refusal } from "./api.ts";
import { Trouble } from "./basics.tsx";

/** An action that a person has begun. It keeps the question as it was shown, so an answer cannot pass newer work. */
export type Intent =
  | { to: "approve" | "reject"; question: Question }
  | { to: "retry"; mol: string; step?: string; name: string }
  | { to: "stop"; mol: string; name: string };

export const Begin = createContext((_intent: Intent): void => {});

export function Modal(props: { title: string; onClose(): void; children: ComponentChildren }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opened = dialog.current;
    opened?.showModal();
    // Closing the dialog gives the focus back to what opened it.
    return () => opened?.close();
  }, []);
  return (
    <dialog ref={dialog} onClose={props.onClose} aria-labelledby="dialog-title">
      <h2 id="dialog-title">{props.title}</h2>
      {props.children}
    </dialog>
  );
}

const VERBS = { approve: "Approve", reject: "Reject", retry: "Retry", stop: "Stop" };

/** What was typed outlasts the dialog, which must be closed to look at the work again. */
const drafts = new Map<string, string>();
const draftOf = (intent: Intent): string => ("question" in intent ? `${intent.to} ${intent.question.id}` : "");

function sendOnCtrlEnter(event: TargetedKeyboardEvent<HTMLFormElement>): void {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.currentTarget.requestSubmit();
}

function actionOf(intent: Intent, form: FormData): Action {
  if (intent.to === "stop") return { action: "stop", mol: intent.mol };
  if (intent.to === "retry") return { action: "retry", mol: intent.mol, step: intent.step };
  const { mol, id: step, token } = intent.question;
  const text = String(form.get("text"));
  if (intent.to === "approve") return { action: "approve", mol, step, token, note: text };
  return { action: "reject", mol, step, token, reason: text, rework: String(form.get("rework") ?? "") || false };
}

function Fields({ intent }: { intent: Intent }): JSX.Element {
  if (intent.to === "retry")
    return (
      <p>Its pause and its count of attempts are cleared. This starts no run: a live one goes on, or you start one.</p>
    );
  if (intent.to === "stop")
    return <p>Its workers are ended, and their steps are given back at no cost. Running it again resumes.</p>;
  const { wantsAnswer, reworkable, rework, reworksLeft } = intent.question;
  const isYes = intent.to === "approve";
  return (
    <>
      <label>
        {isYes ? (wantsAnswer ? "Your answer" : "A note for the next steps (optional)") : "Why? What should change?"}
        <textarea
          name="text"
          rows={4}
          required={!isYes || wantsAnswer}
          defaultValue={drafts.get(draftOf(intent))}
          onInput={({ currentTarget }) => drafts.set(draftOf(intent), currentTarget.value)}
        />
      </label>
      {!isYes && reworkable.length > 0 && reworksLeft <= 1 && (
        <p class="muted">
          {reworksLeft === 1
            ? "This gate may send the work back only once more."
            : "This gate has had all its reworks (max_rework), so a rejection fails it."}
        </p>
      )}
      {!isYes && reworkable.length > 0 && reworksLeft > 0 && (
        <label>
          Then
          <select name="rework">
            {!rework && <option value="">Fail the gate</option>}
            {reworkable.map((key) => (
              <option key={key} value={key}>
                Send the work back to {key}
              </option>
            ))}
            {rework && <option value="">Fail the gate</option>}
          </select>
        </label>
      )}
    </>
  );
}

export function ActionDialog(props: { intent: Intent; onEnd(acted?: Acted): void }): JSX.Element {
  const { intent, onEnd } = props;
  const [{ isBusy, refusal }, setState] = useState<{ isBusy?: boolean; refusal?: Refusal }>({});
  const submit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    if (isBusy) return;
    setState({ isBusy: true });
    post<Acted>("actions", actionOf(intent, new FormData(event.currentTarget))).then(
      (acted) => {
        drafts.delete(draftOf(intent));
        onEnd(acted);
      },
      (error: Refusal) => setState({ refusal: error }),
    );
  };
  const verb = intent.to === "approve" && intent.question.wantsAnswer ? "Answer" : VERBS[intent.to];
  return (
    <Modal title={`${verb}: ${"question" in intent ? intent.question.title : intent.name}`} onClose={() => onEnd()}>
      <form onSubmit={submit} onKeyDown={sendOnCtrlEnter}>
        <Fields intent={intent} />
        {refusal && <Trouble refusal={refusal} />}
        <div class="buttons">
          <button type="submit" class={intent.to === "reject" || intent.to === "stop" ? "danger" : "primary"}>
            {isBusy ? `${verb}…` : verb}
          </button>
          <button type="button" onClick={() => onEnd()}>
            Cancel
          </button>
        </div>
      </form>
    </Modal>
  );
}
