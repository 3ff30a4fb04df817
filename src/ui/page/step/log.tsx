import type { JSX, TargetedEvent } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { StepLog } from "../../../present/step-log.ts";
import { useLive } from "../parts/api.ts";
import { Pending } from "../parts/basics.tsx";

/** The log scrolls to follow its end, unless the reader has scrolled away. */
export function LogView({ path }: { path: string }): JSX.Element {
  const [isWhole, setWhole] = useState(false);
  const { data, refusal } = useLive<StepLog>(`${path}/log${isWhole ? "/all" : ""}`);
  const box = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [data]);
  if (!data) return <Pending refusal={refusal} />;
  if (data.log === "") return <p class="empty">No run on this machine has worked on this step, so it has no log.</p>;
  const onScroll = ({ currentTarget: { scrollHeight, scrollTop, clientHeight } }: TargetedEvent<HTMLElement>) => {
    isAtEnd.current = scrollHeight - scrollTop - clientHeight < 24;
  };
  const showAll = (): void => {
    isAtEnd.current = false;
    setWhole(true);
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="content log" ref={box} onScroll={onScroll} tabIndex={0}>
      {data.isCut && !isWhole && (
        <button type="button" class="more" onClick={showAll}>
          This is the end of the log. Show it from the start
        </button>
      )}
      {data.log.split("\n").map((line, number) => {
        const [, output] = /^ {9}│ ?(.*)$/s.exec(line) ?? [];
        return (
          <div key={number} class={output === undefined ? "entry" : "output"}>
            {(output ?? line) || " "}
          </div>
        );
      })}
    </div>
  );
}
