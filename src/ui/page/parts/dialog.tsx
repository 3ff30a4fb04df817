import {
  type ComponentChildren,
  createContext,
  type JSX,
  type TargetedKeyboardEvent,
  type TargetedSubmitEvent,
} from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Acted, Action } from "../../../present/board/actions.ts";
import type { LineComment } from "../../../present/board/line-comments.ts";
import { convoyName } from "../../../present/board/names.ts";
import type { ConvoyView, Question } from "../../../present/board/views.ts";
import { post, type Refusal } from "./api.ts";
import { Trouble } from "./basics.tsx";
import { useComments } from "./comments.ts";
import { AnswerFields, draftName, ResumeFields } from "./fields.tsx";
import { keep } from "./kept.ts";

/** An action that a person has begun. It keeps the question as it was shown, so an answer cannot pass newer work. */
export type Intent = { convoy: ConvoyView } & (
  | { to: "approve" | "reject"; question: Question; hasChanged?: boolean }
  | { to: "retry" | "stop" | "resume"; step?: { id: string; title: string } }
);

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

function verbOf(intent: Intent): string {
  if (intent.to === "approve" && intent.question.wantsAnswer) return "Answer";
  if (intent.to === "reject" && intent.question.state === "failed") return "Send back";
  return { approve: "Approve", reject: "Reject", retry: "Retry", stop: "Stop", resume: "Resume" }[intent.to];
}

export function sendOnCtrlEnter(event: TargetedKeyboardEvent<HTMLFormElement>): void {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.currentTarget.requestSubmit();
}

function actionOf(intent: Intent, form: FormData, comments: LineComment[]): Action {
  const { mol } = intent.convoy;
  if (intent.to === "resume") return { action: "resume", mol, budgetUsd: Number(form.get("budget")) || undefined };
  if (!("question" in intent))
    return intent.to === "retry" ? { action: "retry", mol, step: intent.step?.id } : { action: intent.to, mol };
  const { id: step, token, since, state: seen, request } = intent.question;
  const text = String(form.get("text"));
  if (intent.to === "approve")
    return { action: "approve", mol, step, token, since, note: text, always: form.has("always") };
  const rework = String(form.get("rework") ?? "") || false;
  return { action: "reject", mol, step, token, since, seen, reason: text, comments: request ? [] : comments, rework };
}

function Fields({ intent }: { intent: Intent }): JSX.Element {
  if ("question" in intent) return <AnswerFields {...intent} />;
  if (intent.to === "resume") return <ResumeFields mol={intent.convoy.mol} />;
  return intent.to === "retry" ? (
    <p>Its pause and its count of attempts are cleared. This starts no run: a live one goes on, or you resume one.</p>
  ) : (
    <p>Its workers are ended, and their steps are given back at no cost. It can be resumed.</p>
  );
}

/** These refusals tell all that the person needs. Another's hint may be a command that they must type. */
const WITHOUT_HINT = ["outdated", "not_an_approval", "too_large", "usage"];

export function ActionDialog(props: { intent: Intent; onEnd(notice?: string): void }): JSX.Element {
  const { intent, onEnd } = props;
  const { convoy } = intent;
  const [{ isBusy, refusal }, setState] = useState<{ isBusy?: boolean; refusal?: Refusal }>({});
  const [comments, setComments] = useComments(convoy.mol);
  // Sending it again could never succeed.
  const isOver = refusal?.code === "outdated";
  const submit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    if (isBusy || isOver) return;
    setState({ isBusy: true });
    post<Acted>("actions", actionOf(intent, new FormData(event.currentTarget), comments)).then(
      ({ message }) => {
        if ("question" in intent) keep(`answered ${intent.question.id}`, intent.question.token);
        if ("question" in intent) keep(draftName(intent.to, intent.question));
        const isOfWork = "question" in intent && !intent.question.request;
        if (isOfWork && (intent.to === "reject" || !intent.question.wantsAnswer)) setComments();
        onEnd(`${convoyName(convoy)} (${convoy.mol}): ${message}`);
      },
      (error: Refusal) => setState({ refusal: error }),
    );
  };
  const verb = verbOf(intent);
  const subject = "question" in intent ? intent.question.title : (intent.step?.title ?? convoyName(convoy));
  return (
    <Modal title={`${verb}: ${subject}`} onClose={() => onEnd()}>
      <form onSubmit={submit} onKeyDown={sendOnCtrlEnter}>
        <p class="whose">
          In <strong>{convoyName(convoy)}</strong> <code>{convoy.mol}</code>
        </p>
        <Fields intent={intent} />
        {"question" in intent && intent.hasChanged && (
          <label class="trouble">
            <span>
              <input type="checkbox" required /> The work has changed since you opened this gate. I have looked at it
              again.
            </span>
          </label>
        )}
        {refusal && (
          <Trouble refusal={WITHOUT_HINT.includes(refusal.code ?? "") ? { message: refusal.message } : refusal} />
        )}
        <div class="buttons">
          {!isOver && (
            <button
              type="submit"
              class={intent.to === "reject" || intent.to === "stop" ? "danger" : "primary"}
              autofocus={!("question" in intent)}
            >
              {isBusy ? `${verb}…` : verb}
            </button>
          )}
          <button type="button" onClick={() => onEnd()}>
            {isOver ? "Close" : "Cancel"}
          </button>
        </div>
      </form>
    </Modal>
  );
}
