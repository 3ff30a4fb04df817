import { someOf } from "../../core/text/wording.ts";
import type { Action } from "../../present/board/actions.ts";
import { plain, type Row } from "./rows.ts";

/** A question on the last lines. Enter gives its text to `onAnswer`, and Esc drops it. */
export interface Prompt {
  question: string;
  text: string;
  /** True if the prompt takes only y or n. */
  isYesOrNo?: boolean;
  isRequired?: boolean;
  onAnswer(text: string): Prompt | Action;
}

/** The prompt that each key opens on this row. A gate's token is taken now, so an answer cannot pass newer work. */
export function promptsFor({ convoy, step }: Row): Map<string, { label: string; prompt: Prompt }> {
  const { mol } = convoy;
  const prompts = new Map<string, { label: string; prompt: Prompt }>();
  const add = (key: string, label: string, prompt: Omit<Prompt, "text">): void =>
    void prompts.set(key, { label, prompt: { ...prompt, text: "" } });
  const waiting = convoy.questions.find(({ id }) => id === step?.id);
  const failure = convoy.failures.find(({ id }) => id === step?.id);
  const question = waiting ?? failure?.question;

  if (question) {
    const { id, key, token, wantsAnswer, rework = "", reworkable } = question;
    const gate = { mol, step: id, token };
    if (waiting) {
      add("a", wantsAnswer ? "answer" : "approve", {
        question: `Approve ${plain(key)}. ${wantsAnswer ? "Your answer" : "A note (optional)"}:`,
        isRequired: wantsAnswer,
        onAnswer: (note) => ({ action: "approve", ...gate, note }),
      });
    }
    const rejection = (reason: string, to: string): Action => ({
      action: "reject",
      ...gate,
      reason,
      rework: to.trim() || false,
    });
    add("r", waiting ? "reject" : "send back", {
      question: `Reject ${plain(key)}. Why?`,
      isRequired: true,
      onAnswer: (reason) =>
        reworkable.length === 0
          ? rejection(reason, "")
          : {
              question: `Send the work back to (${plain(someOf(reworkable, 4))}; empty fails the gate):`,
              text: rework,
              onAnswer: (to) => rejection(reason, to),
            },
    });
  }
  const canRetryAll = !step && (convoy.reason === "parked" || convoy.failures.some((each) => !each.question));
  if (failure || canRetryAll) {
    add("t", "retry", {
      question: `Retry ${plain(failure?.key ?? mol)}?`,
      isYesOrNo: true,
      onAnswer: () => ({ action: "retry", mol, step: failure?.id }),
    });
  }
  if (convoy.run) {
    add("s", "stop", {
      question: `Stop the work of ${plain(convoy.run.id)} on ${mol}?`,
      isYesOrNo: true,
      onAnswer: () => ({ action: "stop", mol }),
    });
  }
  return prompts;
}
