import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { gistOf } from "../../../core/text/gist.ts";
import { count, excerpt } from "../../../core/text/wording.ts";

const BRIEF = { lines: 10, characters: 800 };

/** Why something failed. A long output is folded to the lines that tell its cause. */
export function Reason({ text }: { text: string }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const { opening, telling, isCut } = gistOf(text, BRIEF.lines);
  const lines = [...opening, ...(isCut ? ["…"] : []), ...telling];
  const isLong = (line: string): boolean => line.length > BRIEF.characters;
  return (
    <div class="reason">
      <pre>
        {isOpen ? text : lines.map((line) => (isLong(line) ? excerpt(line, BRIEF.characters) : line)).join("\n")}
      </pre>
      {(isCut || lines.some(isLong)) && (
        <button type="button" class="plain" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {isOpen ? "Show less" : `Show all ${count(text.split("\n").length, "line")}`}
        </button>
      )}
    </div>
  );
}
