import { type JSX, render } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Board } from "../routes.ts";
import { ConvoyPage } from "./convoy.tsx";
import { Home } from "./home.tsx";
import { needsIn } from "./needs.tsx";
import { OverviewPage } from "./overview.tsx";
import { FrozenAt, useLive } from "./parts/api.ts";
import { momentOf, Pending, Pill, Trouble } from "./parts/basics.tsx";
import { ActionDialog, Begin, type Intent, Modal } from "./parts/dialog.tsx";
import { listenForKeys, SHORTCUTS } from "./parts/keys.ts";
import { linkTo, usePlace } from "./parts/place.ts";

const NOTICE_MS = 6000;

function App(): JSX.Element {
  const place = usePlace();
  const { data: board, refusal } = useLive<Board>("board");
  const [intent, setIntent] = useState<Intent>();
  const [notice, setNotice] = useState<{ text: string }>();
  const [showsKeys, setShowsKeys] = useState(false);
  const isOverview = !place.mol && place.view === "overview";
  const needs = board?.convoys.reduce((sum, convoy) => sum + needsIn(convoy), 0) ?? 0;
  const trouble = refusal ?? (board?.trouble ? { message: `${board.trouble} This may be out of date.` } : undefined);

  const frozenAt = useMemo(() => (trouble ? Date.now() : undefined), [trouble !== undefined]);
  useEffect(() => {
    document.title = `${needs > 0 ? `(${needs}) ` : ""}${board ? `${board.project} · ` : ""}convoy`;
  }, [needs, board?.project]);
  useEffect(() => {
    const timer = setTimeout(() => setNotice(undefined), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  useEffect(() => setIntent(undefined), [place.mol]);

  const onEnd = (text?: string): void => {
    setIntent(undefined);
    if (text) setNotice({ text });
  };
  return (
    <FrozenAt.Provider value={frozenAt}>
      <Begin.Provider value={setIntent}>
        <header class={`top ${trouble ? "frozen" : ""}`}>
          {/* biome-ignore lint/a11y/useValidAnchor: the empty fragment is the list of convoys */}
          <a class="brand" href="#" data-key="Escape" title="All convoys">
            <img src="icon.svg" alt="" width="24" height="24" />
            convoy
          </a>
          <span class="project">{board?.project}</span>
          {board?.limits.map(({ agent, until }) => (
            <Pill key={agent} tone="blocked" word={`${agent} is at its usage limit until ${momentOf(until)}`} />
          ))}
          {(place.mol ?? place.view) && needs > 0 && (
            // biome-ignore lint/a11y/useValidAnchor: as above
            <a class="pill gate" href="#">
              {needs} for you
            </a>
          )}
          <a class="section" href={linkTo({ view: "overview" })} aria-current={isOverview ? "page" : undefined}>
            Overview
          </a>
          <span class={`connection ${trouble ? "failed" : "done"}`}>{trouble ? "Not live" : "Live"}</span>
          <button type="button" class="keys" data-key="?" onClick={() => setShowsKeys(true)}>
            Keys
          </button>
          {trouble && <Trouble refusal={trouble} />}
        </header>
        {place.mol ? (
          <ConvoyPage key={place.mol} mol={place.mol} place={place} />
        ) : isOverview ? (
          <OverviewPage />
        ) : board ? (
          <Home board={board} />
        ) : (
          <Pending />
        )}
        <div class="notice" role="status">
          {notice && (
            <p>
              {notice.text}
              <button type="button" class="close" aria-label="Close this notice" onClick={() => setNotice(undefined)}>
                ×
              </button>
            </p>
          )}
        </div>
        {intent && <ActionDialog intent={intent} onEnd={onEnd} />}
        {showsKeys && <Keys onClose={() => setShowsKeys(false)} />}
      </Begin.Provider>
    </FrozenAt.Provider>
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

listenForKeys();
render(<App />, document.body);
