import type { JSX } from "preact";
import type { Evidence } from "../../core/evidence.ts";
import type { Input } from "../../core/inputs.ts";
import { Text } from "./markdown.tsx";
import { Changes, Checks } from "./parts.tsx";
import { linkTo } from "./place.ts";

const SOURCES = {
  gate: "The answer at",
  external: "From",
  skipped: "Skipped:",
  rework: "Sent back at",
  failure: "The last attempt at",
};

export function Inputs({ mol, inputs, verbatim }: { mol: string; inputs: Input[]; verbatim: string[] }): JSX.Element {
  return (
    <>
      {inputs.map(({ id, key, result, source }) => (
        <div class="input" key={`${id} ${source}`}>
          <p class="source">
            {source ? SOURCES[source] : "From"} <a href={linkTo({ mol, step: id })}>{key}</a>
          </p>
          <Text text={result} isVerbatim={source !== "rework" && verbatim.includes(id)} />
        </div>
      ))}
    </>
  );
}

/** The checks and changes that a gate approves. */
export function Work({ mol, work }: { mol: string; work: Evidence }): JSX.Element {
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
    </ul>
  );
}
