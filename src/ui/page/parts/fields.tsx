import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { formatUsd } from "../../../core/policy/usage.ts";
import { count, someOf } from "../../../core/text/wording.ts";
import type { Resumption } from "../../../operations/runs/resume.ts";
import type { Question } from "../../../present/board/views.ts";
import { convoyPath, useOnce } from "./api.ts";
import { Pending } from "./basics.tsx";
import { useComments } from "./comments.ts";
import { useKept } from "./kept.ts";
import { Text } from "./markdown.tsx";

interface Draft {
  text: string;
  caret: number;
  /** A step's key, or "" to fail the gate. */
  rework?: string;
}

export const draftName = (to: string, { id }: Question): string => `draft ${to} ${id}`;

export function AnswerFields({ to, question }: { to: "approve" | "reject"; question: Question }): JSX.Element {
  const { mol, request, wantsAnswer, description, state, mender, reworkable, reworksLeft } = question;
  const [draft, setDraft] = useKept<Draft>(draftName(to, question), { text: "", caret: 0 });
  const [written, setComments] = useComments(mol);
  // Comments on lines are about the work, and a request is not.
  const comments = request ? [] : written;
  const field = useRef<HTMLTextAreaElement>(null);
  const isYes = to === "approve";
  const needsText = isYes ? wantsAnswer : comments.length === 0;
  useLayoutEffect(() => field.current?.setSelectionRange(draft.caret, draft.caret), []);
  useLayoutEffect(() =>
    field.current?.setCustomValidity(
      needsText && draft.text.trim() === "" ? `Write ${isYes ? "your answer" : "a reason"} first.` : "",
    ),
  );
  const save = (): void =>
    setDraft({ ...draft, text: field.current?.value ?? "", caret: field.current?.selectionStart ?? 0 });
  // A gate that has failed can only send the work back, and comments are for whoever mends it.
  const mayFail = state === "ready";
  const usual = question.rework ?? (mayFail && comments.length === 0 ? "" : mender);
  const rework = draft.rework !== undefined && (draft.rework !== "" || mayFail) ? draft.rework : usual;
  return (
    <>
      {description.trim() !== "" && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
        <div class="question" tabIndex={0}>
          <Text text={description} />
        </div>
      )}
      <label>
        {isYes
          ? wantsAnswer
            ? "Your answer"
            : `A note for ${request ? "its agent" : "the next steps"} (optional)`
          : "Why? What should change?"}
        <textarea
          name="text"
          rows={4}
          ref={field}
          autofocus
          value={draft.text}
          onInput={save}
          onKeyUp={save}
          onClick={save}
        />
      </label>
      {isYes && question.commands.always && (
        <label>
          <span>
            <input type="checkbox" name="always" /> Allow exactly this from now on, in this project
          </span>
        </label>
      )}
      {comments.length > 0 && isYes && !wantsAnswer && (
        <p class="muted">
          Only a rejection sends your {count(comments.length, "comment")} on lines. An approval drops them.
        </p>
      )}
      {comments.length > 0 && !isYes && (
        <ul class="sent" aria-label="Your comments on lines">
          {comments.map((comment) => (
            <li key={`${comment.path} ${comment.side} ${comment.line} ${comment.code}`}>
              <span>
                <code>
                  {comment.path}:{comment.line}
                </code>{" "}
                {comment.text}
              </span>
              <button
                type="button"
                class="plain"
                onClick={() => setComments(comments.filter((each) => each !== comment))}
              >
                Remove
              </button>
            </li>
          ))}
        </ul>
      )}
      {!isYes && reworkable.length > 0 && reworksLeft <= 1 && (
        <p class="muted">
          {reworksLeft === 1
            ? "This gate may send the work back only once more."
            : "This gate has sent the work back as often as it may, so a rejection fails it."}
        </p>
      )}
      {!isYes && reworkable.length > 0 && reworksLeft > 0 && (
        <label>
          Then
          <select
            name="rework"
            value={rework}
            onChange={({ currentTarget }) => setDraft({ ...draft, rework: currentTarget.value })}
          >
            {reworkable.map((key) => (
              <option key={key} value={key}>
                Send the work back to {key}
              </option>
            ))}
            {mayFail && <option value="">Fail the gate</option>}
          </select>
        </label>
      )}
    </>
  );
}

export function ResumeFields({ mol }: { mol: string }): JSX.Element {
  const { data, refusal } = useOnce<Resumption>(`${convoyPath(mol)}/resume`);
  if (refusal?.code === "wrong_state")
    return (
      <label>
        {refusal.message} How many US dollars may it spend from now on?
        <input type="number" name="budget" min="0.01" step="0.01" required />
      </label>
    );
  if (!data) return <Pending refusal={refusal} />;
  const { settings, budgetUsd, follow, agentPer, isolateConfig } = data.options;
  const terms = {
    Agent: [settings.agent ?? "as configured", settings.model, agentPer === "molecule" && "one for the whole convoy"]
      .filter(Boolean)
      .join(", "),
    Budget: budgetUsd === undefined ? "none for the run" : `${formatUsd(budgetUsd)} is left`,
    "At once": settings.jobs,
    Attempts: settings.attempts,
    Allowed: [...(settings.allow ?? []), ...(isolateConfig ? [] : ["your own agent settings"])].join(", "),
    "At a gate": follow ? "it waits" : "it ends",
    "Tried again": someOf(
      data.molecules.flatMap(({ failed }) => failed),
      10,
    ),
  };
  return (
    <>
      <p>A run starts in the background, as {data.from} was:</p>
      <dl class="terms">
        {Object.entries(terms).map(
          ([name, value]) =>
            Boolean(value) && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
    </>
  );
}
