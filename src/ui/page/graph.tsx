import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { reachable } from "../../core/model/graph.ts";
import { foldCopies } from "../../present/board/folding.ts";
import type { GraphStep } from "../routes.ts";
import type { StepsShown } from "./convoy.tsx";
import { type Drawing, NODE } from "./drawing.ts";
import { Mark, TONE_WORDS, toneOf } from "./parts/basics.tsx";
import { hasKeptPlace, keep, recall, useKept, useKeptPlace } from "./parts/kept.ts";

const ZOOM = { least: 0.05, leastUnasked: 0.65, most: 1.5, by: 1.25 };
const KINDS = { agent: "", human: "gate", command: "command", external: "external", group: "group" };

type Drawn = { shape: string; drawing?: Drawing };

/** It starts with the page, so that a graph can be drawn even after the server has gone. */
const layout = new Worker("layout.js");
let lastDrawn: Drawn | undefined;

/** The graph is laid out again only when its steps or edges change. */
function useDrawn(steps: GraphStep[]): Drawn | undefined {
  const shape = useMemo(() => JSON.stringify(steps.map(({ after }) => after)), [steps]);
  const [drawn, setDrawn] = useState(lastDrawn);
  useLayoutEffect(() => {
    layout.onmessage = ({ data }: MessageEvent<Drawn>) => {
      lastDrawn = data;
      setDrawn(data);
    };
    if (drawn?.shape !== shape) layout.postMessage(shape);
  }, [shape]);
  return drawn?.shape === shape ? drawn : undefined;
}

/** Many copies are one node, apart from those that are sought or selected. It comes after all that they do. */
function folded({ steps, found, selected }: StepsShown): GraphStep[] {
  const { hidden, summaries } = foldCopies(steps);
  const isSought = ({ id }: GraphStep): boolean => id === selected || (found.size < steps.length && found.has(id));
  const shown = steps.filter((step) => !hidden.has(step.key) || isSought(step));
  const places = new Map<GraphStep | undefined, number>(shown.map((step, place) => [step, place]));
  return shown.map((step) => {
    const before = reachable(step.after, (at) => (places.has(steps[at]) ? [] : (steps[at]?.after ?? [])));
    const growth = summaries.get(step.key) ?? (step.forEach && `for each item of ${step.forEach}`);
    return {
      ...step,
      forEach: growth,
      after: [...before].flatMap((at) => places.get(steps[at]) ?? []).sort((a, b) => a - b),
    };
  });
}

export function Graph(all: StepsShown): JSX.Element {
  const props = { ...all, steps: useMemo(() => folded(all), [all.steps, all.found, all.selected]) };
  const drawn = useDrawn(props.steps);
  if (props.steps.length === 0) return <p class="empty">It has no steps.</p>;
  if (!drawn) return <p class="empty loading">Drawing…</p>;
  return drawn.drawing ? (
    <Canvas {...props} drawing={drawn.drawing} />
  ) : (
    <p class="empty">This graph could not be drawn. Steps has all of it.</p>
  );
}

function Canvas({ drawing, ...shown }: StepsShown & { drawing: Drawing }): JSX.Element {
  const { width, height } = drawing;
  const name = `graph ${shown.mol}`;
  const frame = useKeptPlace<HTMLDivElement>(name);
  const [room, setRoom] = useState(() => recall(`room ${name}`, { width, height }));
  const [chosenZoom, setZoom] = useKept<number | undefined>(`zoom ${name}`, undefined);
  const fitting = Math.min(1, room.width / width, room.height / height);
  const zoom = chosenZoom ?? Math.max(ZOOM.leastUnasked, Math.min(1, room.width / width));
  const zoomTo = (wanted: number) => () => setZoom(Math.max(ZOOM.least, Math.min(ZOOM.most, wanted)));
  const lastZoom = useRef(zoom);
  const scroll = { left: frame.current?.scrollLeft ?? 0, top: frame.current?.scrollTop ?? 0 };
  // A zoom keeps the middle of the view where it is.
  useLayoutEffect(() => {
    const by = zoom / lastZoom.current;
    lastZoom.current = zoom;
    if (by !== 1 && chosenZoom)
      frame.current?.scrollTo(
        (scroll.left + room.width / 2) * by - room.width / 2,
        (scroll.top + room.height / 2) * by - room.height / 2,
      );
  }, [zoom]);
  useLayoutEffect(() => {
    const measure = (): void => {
      const size = { width: frame.current?.clientWidth ?? 0, height: frame.current?.clientHeight ?? 0 };
      keep(`room ${name}`, size);
      setRoom(size);
    };
    const observer = new ResizeObserver(measure);
    if (frame.current) observer.observe(frame.current);
    measure();
    return () => observer.disconnect();
  }, []);
  // The view goes to what matters when it is first opened, and after that only to a new selection or search.
  const firstFound = shown.steps.some(({ id }) => !shown.found.has(id)) ? [...shown.found][0] : undefined;
  const sought = useRef(hasKeptPlace(name) ? [shown.selected, firstFound].join() : undefined);
  useEffect(() => {
    const isFirst = sought.current === undefined;
    if (sought.current === [shown.selected, firstFound].join()) return;
    sought.current = [shown.selected, firstFound].join();
    const wanted = [
      '[aria-current="true"]:not(.faded)',
      ...(firstFound ? [":not(.faded)"] : []),
      ...(isFirst ? [".gate", ".failed", ".in_progress", ".ready"] : []),
    ];
    const node = wanted.map((each) => frame.current?.querySelector(`.node${each}`)).find(Boolean);
    const [at, view] = [node?.getBoundingClientRect(), frame.current?.getBoundingClientRect()];
    if (
      !at ||
      !view ||
      (at.left >= view.left && at.right <= view.right && at.top >= view.top && at.bottom <= view.bottom)
    )
      return;
    frame.current?.scrollBy(
      (at.left + at.right - view.left - view.right) / 2,
      (at.top + at.bottom - view.top - view.bottom) / 2,
    );
  }, [shown.selected, firstFound]);

  const pan = ({ buttons, pointerType, movementX, movementY }: PointerEvent): void => {
    if (buttons === 1 && pointerType === "mouse") frame.current?.scrollBy(-movementX, -movementY);
  };
  return (
    <div class="graph">
      <div class="frame" ref={frame} onPointerMove={pan}>
        <div class="sheet" style={{ width: `${width * zoom}px`, height: `${height * zoom}px` }}>
          <div style={{ width: `${width}px`, height: `${height}px`, transform: `scale(${zoom})` }}>
            <Edges drawing={drawing} {...shown} />
            <Nodes drawing={drawing} {...shown} />
          </div>
        </div>
      </div>
      <div class="zoom">
        <button type="button" aria-label="Zoom out" data-key="-" onClick={zoomTo(zoom / ZOOM.by)}>
          −
        </button>
        <button type="button" onClick={zoomTo(fitting)}>
          Fit
        </button>
        <button type="button" aria-label="Zoom in" data-key="+" onClick={zoomTo(zoom * ZOOM.by)}>
          +
        </button>
      </div>
    </div>
  );
}

/** Edges are joined into three SVG paths, so that a large graph has few elements. */
function Edges({ drawing: { width, height, edges }, steps, selected }: StepsShown & { drawing: Drawing }): JSX.Element {
  const paths = useMemo(() => {
    const joined = { open: "", passed: "", chosen: "" };
    for (const { from, to, path } of edges) {
      const { id, state } = steps[from] ?? {};
      const isChosen = id === selected || steps[to]?.id === selected;
      joined[isChosen ? "chosen" : state === "done" || state === "skipped" ? "passed" : "open"] += path;
    }
    return Object.entries(joined);
  }, [edges, steps, selected]);
  return (
    <svg class="edges" width={width} height={height} aria-hidden="true">
      {paths.map(([name, path]) => (
        <path key={name} class={name} d={path} />
      ))}
    </svg>
  );
}

function Nodes({
  drawing: { nodes },
  steps,
  found,
  selected,
  linkFor,
}: StepsShown & { drawing: Drawing }): JSX.Element {
  const size = { width: `${NODE.width}px`, height: `${NODE.height}px` };
  return (
    <>
      {steps.map((step, place) => {
        const { id, key, title, kind, holder } = step;
        const tone = toneOf(step);
        return (
          <a
            key={id}
            class={`node ${tone} ${found.has(id) ? "" : "faded"}`}
            href={linkFor(id)}
            title={title}
            draggable={false}
            data-item="step"
            data-id={id}
            data-step={key}
            aria-current={id === selected}
            style={{ ...size, left: `${nodes[place]?.x}px`, top: `${nodes[place]?.y}px` }}
          >
            <Mark tone={tone} />
            <strong>{title}</strong>
            <small>{[key, holder?.split("@", 1)[0] ?? step.forEach ?? KINDS[kind]].filter(Boolean).join(" · ")}</small>
            <span class="unseen">{TONE_WORDS[tone]}</span>
          </a>
        );
      })}
    </>
  );
}
