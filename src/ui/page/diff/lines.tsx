import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import {
  type ChangeData,
  Decoration,
  Diff,
  type GutterOptions,
  getChangeKey,
  Hunk,
  type HunkData,
  parseDiff,
} from "react-diff-view";
import type { DiffFile } from "../../../present/board/diff.ts";
import type { LineComment } from "../../../present/board/line-comments.ts";
import { isSamePlace, useComments } from "../parts/comments.ts";

type Line = Omit<LineComment, "text">;

/** Drawing more than this at once would freeze the page. */
const LINES_AT_A_TIME = 2000;

function lineOf({ path }: DiffFile, change: ChangeData): Line {
  const line = change.type === "normal" ? change.newLineNumber : change.lineNumber;
  return {
    path,
    line,
    side: change.type === "delete" ? "old" : "new",
    code: change.content.slice(0, 200).toWellFormed(),
  };
}

/** The parser is given a plain heading, since the list of files has the names, however odd. */
function hunksIn(patch: string): HunkData[] {
  const start = patch.indexOf("\n@@ ");
  return start < 0 ? [] : (parseDiff(`diff --git a/f b/f\n--- a/f\n+++ b/f${patch.slice(start)}`)[0]?.hunks ?? []);
}

function firstLines(hunks: HunkData[], most: number): HunkData[] {
  let room = most;
  return hunks.flatMap((hunk) => {
    const changes = hunk.changes.slice(0, room);
    room -= changes.length;
    return changes.length > 0 ? { ...hunk, changes } : [];
  });
}

export function Lines({ file, patch, mol }: { file: DiffFile; patch: string; mol?: string }): JSX.Element {
  const all = useMemo(() => hunksIn(patch), [patch]);
  const [most, setMost] = useState(LINES_AT_A_TIME);
  const hunks = useMemo(() => firstLines(all, most), [all, most]);
  const [comments] = useComments(mol ?? "");
  const [editing, setEditing] = useState<string>();
  const own = comments.filter(({ path }) => path === file.path);
  const commented = hunks
    .flatMap(({ changes }) => (own.length > 0 || editing ? changes : []))
    .filter(
      (change) => getChangeKey(change) === editing || own.some((each) => isSamePlace(each, lineOf(file, change))),
    );
  const widgets = commented.map((change) => {
    const key = getChangeKey(change);
    return [
      key,
      <Comment
        key={key}
        mol={mol ?? ""}
        line={lineOf(file, change)}
        isNew={key === editing}
        onEnd={() => setEditing(undefined)}
      />,
    ];
  });
  const gutter = ({ change, side, renderDefault }: GutterOptions) => {
    const { line, side: own } = lineOf(file, change);
    if (!mol || side !== own) return renderDefault();
    return (
      <button
        type="button"
        aria-label={`Comment on ${own === "old" ? "removed " : ""}line ${line}`}
        onClick={() => setEditing(getChangeKey(change))}
      >
        {line}
      </button>
    );
  };
  const lines = own.length > 0 ? all.flatMap(({ changes }) => changes).map((change) => lineOf(file, change)) : [];
  const outdated = own.filter((each) => !lines.some((line) => isSamePlace(each, line)));
  const left = all.reduce((total, { changes }) => total + changes.length, -most);
  if (all.length === 0) return <p class="empty">No line has changed.</p>;
  return (
    <>
      {outdated.map((each) => (
        <div key={`${each.side} ${each.line} ${each.code}`}>
          <p class="empty">
            Line {each.line} was <code>{each.code}</code> when you wrote this:
          </p>
          <Comment mol={mol ?? ""} line={each} isNew={false} onEnd={() => {}} />
        </div>
      ))}
      <Diff
        viewType="unified"
        diffType="modify"
        hunks={hunks}
        widgets={Object.fromEntries(widgets)}
        renderGutter={gutter}
      >
        {(shown: HunkData[]) =>
          shown.flatMap((hunk) => [
            <Decoration key={`at ${hunk.content}`}>{hunk.content}</Decoration>,
            <Hunk key={hunk.content} hunk={hunk} />,
          ])
        }
      </Diff>
      {left > 0 && (
        <button type="button" class="more" onClick={() => setMost(most + LINES_AT_A_TIME)}>
          Show more of the {left.toLocaleString("en-US")} lines that follow
        </button>
      )}
    </>
  );
}

/** What is typed is kept at once, so that nothing needs saving. */
function Comment({ mol, line, isNew, onEnd }: { mol: string; line: Line; isNew: boolean; onEnd(): void }): JSX.Element {
  const [comments, setComments] = useComments(mol);
  const known = comments.find((each) => isSamePlace(each, line));
  const field = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => void (isNew && field.current?.focus()), [isNew]);
  const write = (text: string): void => {
    const others = comments.filter((each) => each !== known);
    const all = text.trim() === "" ? others : [...others, { ...line, text }];
    setComments(all.sort((a, b) => a.path.localeCompare(b.path) || a.line - b.line));
  };
  const remove = (): void => {
    write("");
    onEnd();
  };
  return (
    <div class="comment">
      <textarea
        rows={2}
        ref={field}
        aria-label={`Your comment on ${line.path}:${line.line}`}
        placeholder="Your comment"
        defaultValue={known?.text}
        onInput={({ currentTarget }) => write(currentTarget.value)}
      />
      <button type="button" class="plain" onClick={remove}>
        Remove
      </button>
    </div>
  );
}
