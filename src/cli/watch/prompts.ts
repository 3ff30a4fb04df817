import { excerpt, someOf } from "../../core/text/wording.ts";
import type { Action } from "../../present/board/actions.ts";
import { convoyName } from "../../present/board/names.ts";
import { plain, type Row } from "./rows.ts";

/** A question on the last lines. Enter gives its text to `onAnswer`, and Esc drops it. */
export interface Prompt {
  question: string;
  text: string;
  /** The name under which what was typed is kept, until it is sent. */
  draft?: string;
  /** True if the prompt takes only y or n. */
  isYesOrNo?: boolean;
  isRequired?: boolean;
  onAnswer(text: string): Prompt | Action;
}

/** The prompt that each key opens on this row. A gate's token is taken now, so an answer cannot pass newer work. */
export function promptsFor({ convoy, step }: Row): Map<string, { label: string; prompt: Prompt }> {
  const { mol } = convoy;
  const whose = `${excerpt(plain(convoyName(convoy)), 30)} (${mol})`;
  const prompts = new Map<string, { label: string; prompt: Prompt }>();
  const add = (key: string, label: string, prompt: Omit<Prompt, "text">): void =>
    void prompts.set(key, { label, prompt: { ...prompt, text: "", draft: `${key} ${step?.id}` } });
  const waiting = convoy.questions.find(({ id }) => id === step?.id);
  const failure = convoy.failures.find(({ id }) => id === step?.id);
  const question = waiting ?? failure?.question;

  if (question) {
    const { id, key, token, since, state, wantsAnswer, rework = "", mender = "", reworkable, reworksLeft } = question;
    const gate = { mol, step: id, token, since };
    const canRework = reworkable.length > 0 && reworksLeft > 0;
    if (waiting) {
      add("a", wantsAnswer ? "answer" : "approve", {
        question: `${wantsAnswer ? "Answer" : "Approve"} ${plain(key)} of ${whose}. ${wantsAnswer ? "Your answer" : "A note (optional)"}:`,
        isRequired: wantsAnswer,
        onAnswer: (note) => ({ action: "approve", ...gate, note }),
      });
    }
    if (waiting?.commands.always)
      add("A", "always", {
        question: `Allow exactly this from now on, for ${plain(key)} of ${whose}?`,
        isYesOrNo: true,
        onAnswer: () => ({ action: "approve", ...gate, always: true }),
      });
    const rejection = (reason: string, to: string): Action => ({
      action: "reject",
      ...gate,
      seen: state,
      reason,
      rework: to.trim() || false,
    });
    if (waiting || canRework)
      add("r", waiting ? "reject" : "send back", {
        question: `Reject ${plain(key)} of ${whose}. Why?`,
        isRequired: true,
        onAnswer: (reason) =>
          !canRework
            ? rejection(reason, "")
            : {
                question: `Send the work back to (${plain(someOf(reworkable, 4))}${waiting ? "; empty fails the gate" : ""}):`,
                text: waiting ? rework : mender,
                isRequired: !waiting,
                onAnswer: (to) => rejection(reason, to),
              },
      });
  }
  if (step?.kind === "agent" && !["done", "skipped", "cancelled"].includes(step.state))
    add("m", "tell", {
      question: `Tell ${plain(step.key)} of ${whose}:`,
      isRequired: true,
      onAnswer: (text) => ({ action: "tell", mol, step: step.id, text }),
    });
  const canRetryAll = !step && (convoy.reason === "parked" || convoy.failures.some((each) => !each.question));
  if (failure || canRetryAll) {
    add("t", "retry", {
      question: `Retry ${failure ? `${plain(failure.key)} of ` : ""}${whose}?`,
      isYesOrNo: true,
      onAnswer: () => ({ action: "retry", mol, step: failure?.id }),
    });
  }
  if (convoy.run) {
    add("s", "stop", {
      question: `Stop the work of ${plain(convoy.run.id)} on ${whose}?`,
      isYesOrNo: true,
      onAnswer: () => ({ action: "stop", mol }),
    });
  }
  if (convoy.canResume) {
    add("g", "resume", {
      question: `Resume ${whose}, with the flags and the rest of the budget of its last run?`,
      isYesOrNo: true,
      onAnswer: () => ({ action: "resume", mol }),
    });
  }
  return prompts;
}
