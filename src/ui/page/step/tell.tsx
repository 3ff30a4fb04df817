import type { JSX, TargetedSubmitEvent } from "preact";
import { useContext, useState } from "preact/hooks";
import type { Acted } from "../../../present/board/actions.ts";
import { FrozenAt, post, type Refusal } from "../parts/api.ts";
import { Trouble } from "../parts/basics.tsx";
import { sendOnCtrlEnter } from "../parts/dialog.tsx";
import { useKept } from "../parts/kept.ts";

/** A message for a step's agent. What has been typed outlasts a reload. */
export function TellBox({ mol, step }: { mol: string; step: string }): JSX.Element {
  const [text, setText] = useKept(`draft tell ${step}`, "");
  const [{ isBusy, notice, refusal }, setState] = useState<{ isBusy?: boolean; notice?: string; refusal?: Refusal }>(
    {},
  );
  const isFrozen = useContext(FrozenAt) !== undefined;
  const submit = (event: TargetedSubmitEvent<HTMLFormElement>): void => {
    event.preventDefault();
    if (isBusy || isFrozen || text.trim() === "") return;
    setState({ isBusy: true });
    post<Acted>("actions", { action: "tell", mol, step, text }).then(
      ({ message }) => {
        setText("");
        setState({ notice: message });
      },
      (error: Refusal) => setState({ refusal: error }),
    );
  };
  return (
    <form class="tell" onSubmit={submit} onKeyDown={sendOnCtrlEnter}>
      <textarea
        rows={1}
        aria-label="A message for its agent"
        placeholder="A message for its agent"
        value={text}
        onInput={({ currentTarget }) => setText(currentTarget.value)}
      />
      <button type="submit" disabled={isFrozen || isBusy}>
        Tell
      </button>
      {notice && <output class="muted">{notice}</output>}
      {refusal && <Trouble refusal={refusal} />}
    </form>
  );
}
