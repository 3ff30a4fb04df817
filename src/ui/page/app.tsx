import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Acted } from "../../present/board/actions.ts";
import type { Board } from "../routes.ts";
import { ConvoyPage } from "./convoy.tsx";
import { Home } from "./home.tsx";
import { needsIn } from "./needs.tsx";
import { useLive } from "./parts/api.ts";
import { Command, Pending, Trouble } from "./parts/basics.tsx";
import { ActionDialog, Begin, type Intent, Modal } from "./parts/dialog.tsx";
import { onKey, SHORTCUTS } from "./parts/keys.ts";
import { usePlace } from "./parts/place.ts";

const NOTICE_MS = 6000;

function App(): JSX.Element {
  const place = usePlace();
  const { data: board, refusal } = useLive<Board>("board");
  const [intent, setIntent] = useState<Intent>();
  const [acted, setActed] = useState<Acted>();
  const [showsKeys, setShowsKeys] = useState(false);
  const needs = board?.convoys.reduce((sum, convoy) => sum + needsIn(convoy), 0) ?? 0;
  const trouble = refusal ?? (board?.trouble ? { message: `${board.trouble} This may be out of date.` } : undefined);

  useEffect(() => {
    document.title = `${needs > 0 ? `(${needs}) ` : ""}${board ? `${board.project} · ` : ""}convoy`;
  }, [needs, board?.project]);
  useEffect(() => {
    // A notice that names a command stays until it is closed.
    const timer = acted?.command ? undefined : setTimeout(() => setActed(undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [acted]);

  useEffect(() => setIntent(undefined), [place.mol]);

  const onEnd = (outcome?: Acted): void => {
    setIntent(undefined);
    if (outcome) setActed(outcome);
  };
  return (
    <Begin.Provider value={setIntent}>
      <header class="top">
        {/* biome-ignore lint/a11y/useValidAnchor: the empty fragment is the list of convoys */}
        <a class="brand" href="#" data-key="Escape" title="All convoys">
          <img src="icon.svg" alt="" width="24" height="24" />
          convoy
        </a>
        <span class="project">{board?.project}</span>
        {place.mol && needs > 0 && (
          // biome-ignore lint/a11y/useValidAnchor: as above
          <a class="pill gate" href="#">
            {needs} for you
          </a>
        )}
        <span class={`connection ${trouble ? "failed" : "done"}`}>{trouble ? "Not live" : "Live"}</span>
        <button type="button" class="keys" data-key="?" onClick={() => setShowsKeys(true)}>
          Keys
        </button>
        {trouble && <Trouble refusal={trouble} />}
      </header>
      {place.mol ? (
        <ConvoyPage key={place.mol} mol={place.mol} place={place} />
      ) : board ? (
        <Home board={board} />
      ) : (
        <Pending />
      )}
      <div class="notice" role="status">
        {acted && (
          <p>
            {acted.message}
            {acted.command && (
              <>
                <span>Nothing is running. To go on:</span>
                <Command text={acted.command} />
              </>
            )}
            <button type="button" class="close" aria-label="Close this notice" onClick={() => setActed(undefined)}>
              ×
            </button>
          </p>
        )}
      </div>
      {intent && <ActionDialog intent={intent} onEnd={onEnd} />}
      {showsKeys && <Keys onClose={() => setShowsKeys(false)} />}
    </Begin.Provider>
  );
}

function Keys({ onClose }: { onClose(): void }): JSX.Element {
  return (
    <Modal title="Keys" onClose={onClose}>
      <dl class="shortcuts">
        {SHORTCUTS.map(([keys, effect]) => (
          <div key={keys}>
            <dt>
              {keys.split(" ").map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{effect}</dd>
          </div>
        ))}
      </dl>
      <button type="button" onClick={onClose}>
        Close
      </button>
    </Modal>
  );
}

addEventListener("keydown", onKey);
render(<App />, document.body);
