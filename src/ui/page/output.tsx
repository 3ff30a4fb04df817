import type { JSX, TargetedEvent } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Diff } from "../../present/board/diff.ts";
import { useLive } from "./parts/api.ts";
import { Pending } from "./parts/basics.tsx";

/** The log scrolls to follow its end, unless the reader has scrolled away. */
export function LogView({ path }: { path: string }): JSX.Element {
  const { data, refusal } = useLive<{ log: string }>(`${path}/log`);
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
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="content log" ref={box} onScroll={onScroll} tabIndex={0}>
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

const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

export function DiffView({ path }: { path: string }): JSX.Element {
  const { data, refusal } = useLive<Diff>(`${path}/diff`);
  if (!data) return <Pending refusal={refusal} />;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class="content" tabIndex={0}>
      {data.patch
        .split(/^diff --git /m)
        .filter(Boolean)
        .map((file) => FileDiff(file))}
      {data.note && <p class="empty">{data.note}</p>}
    </div>
  );
}

function FileDiff(text: string): JSX.Element {
  const [names = "", ...lines] = text.replace(/\n$/, "").split("\n");
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const [head, body] = firstHunk < 0 ? [lines, []] : [lines.slice(0, firstHunk), lines.slice(firstHunk)];
  const remarks = head.filter((line) => !/^(?:index|---|\+\+\+) /.test(line));
  return (
    <details class="file" key={names} open>
      <summary>{/^a\/(.+) b\/\1$/.exec(names)?.[1] ?? names}</summary>
      {remarks.map((line) => (
        <div key={line} class="hunk">
          {line}
        </div>
      ))}
      {body.map((line, number) => (
        <div key={number} class={LINE_CLASSES[line[0] ?? ""]}>
          {line || " "}
        </div>
      ))}
    </details>
  );
}
