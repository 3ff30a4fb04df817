import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Evidence } from "../../../core/answers/evidence.ts";
import type { Input } from "../../../core/model/inputs.ts";
import { Changes, Checks, Pill } from "./basics.tsx";
import { Text } from "./markdown.tsx";
import { linkTo } from "./place.ts";

const SOURCES = {
  gate: "The answer at",
  external: "From",
  skipped: "Skipped:",
  rework: "Sent back at",
  failure: "The last attempt at",
  item: "Its item, from",
  files: "And",
  request: "The answer at",
  message: "Told in",
};

const BRIEF = { lines: 8, characters: 800 };

/** `isBrief` folds long inputs, so that one gate does not push the others off the screen. */
export function Inputs(props: { mol: string; inputs: Input[]; verbatim: string[]; isBrief?: boolean }): JSX.Element {
  const { mol, inputs, verbatim, isBrief = false } = props;
  return (
    <>
      {inputs.map((input) => (
        <OneInput
          key={`${input.id} ${input.source}`}
          {...{ mol, input, isBrief }}
          isVerbatim={input.source === "request" || (input.source !== "rework" && verbatim.includes(input.id))}
        />
      ))}
    </>
  );
}

function OneInput(props: { mol: string; input: Input; isVerbatim: boolean; isBrief: boolean }): JSX.Element {
  const { id, key, result, source } = props.input;
  const [isRaw, setRaw] = useState(false);
  const [isOpen, setOpen] = useState(!props.isBrief);
  const start = result.split("\n").slice(0, BRIEF.lines).join("\n").slice(0, BRIEF.characters).toWellFormed();
  const isCut = !isOpen && start.length < result.trimEnd().length;
  return (
    <div class="input">
      <p class="source">
        {source ? SOURCES[source] : "From"} <a href={linkTo({ mol: props.mol, step: id })}>{key}</a>
        {!props.isVerbatim && (
          <button type="button" class="plain" onClick={() => setRaw(!isRaw)}>
            {isRaw ? "Formatted" : "As written"}
          </button>
        )}
      </p>
      <Text text={isCut ? `${start} …` : result} isVerbatim={props.isVerbatim || isRaw} />
      {isCut && (
        <button type="button" class="plain" onClick={() => setOpen(true)}>
          Show all of it
        </button>
      )}
    </div>
  );
}

/** The checks and changes that a gate approves. */
export function Work({ mol, gate, work }: { mol: string; gate: string; work: Evidence }): JSX.Element {
  return (
    <ul class="work">
      {work.steps.map(({ key, checks, changes }) => (
        <li key={key}>
          <a href={linkTo({ mol, step: key, tab: changes && "diff" })}>{key}</a>
          {changes && (
            <span>
              <Changes changes={changes} />
            </span>
          )}
          {checks && <Checks checks={checks} />}
        </li>
      ))}
      {work.otherCommits?.map((line) => (
        <li key={line}>
          <Pill tone="failed" word="No step made this commit" /> <code>{line}</code>
        </li>
      ))}
      {work.diff && (
        <li>
          <a href={linkTo({ mol, step: gate, tab: "diff" })}>All changes on the branch</a>
        </li>
      )}
    </ul>
  );
}
