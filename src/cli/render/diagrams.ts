import type { StepNode } from "../../core/answers/views.ts";
import type { StepState } from "../../core/model/step.ts";
import { excerpt } from "../../core/text/wording.ts";
import type { Status } from "../../operations/convoys/inspect.ts";
import { foldCopies } from "../../present/board/folding.ts";
import { GLYPHS, oneLine } from "../../present/style.ts";

const FILLS: Record<StepState, string> = {
  done: "#d3f2d8",
  ready: "#d2ebfa",
  in_progress: "#fdf0c2",
  blocked: "#f3f3f3",
  failed: "#f9d4d2",
  skipped: "#e4e4e4",
  cancelled: "#e4e4e4",
};

const labelOf = ({ state, title }: StepNode): string => `${GLYPHS[state]} ${title}`;

/** Many copies are one node, and a step that will grow says so. */
function drawn(status: Status): Status {
  const { hidden, summaries } = foldCopies(status.steps);
  const steps = status.steps.flatMap((step) => {
    const growth = summaries.get(step.key) ?? (step.forEach && `for each item of ${step.forEach}`);
    const title = excerpt(oneLine(step.title), 60) + (growth ? ` (${oneLine(growth)})` : "");
    return hidden.has(step.key) ? [] : { ...step, title };
  });
  return { ...status, steps };
}

/** Nodes are numbered, so that no key has to be valid in either language. A child leads to its group. */
function edgesOf({ steps }: Status): { from: string; to: string; contained: boolean }[] {
  const names = new Map(steps.map(({ key }, index) => [key, `s${index}`]));
  return steps.flatMap(({ needs, parent }, index) => {
    const group = names.get(parent ?? "");
    return [
      ...needs.flatMap((need) => names.get(need) ?? []).map((from) => ({ from, to: `s${index}`, contained: false })),
      ...(group ? [{ from: `s${index}`, to: group, contained: true }] : []),
    ];
  });
}

export function toMermaid(whole: Status): string {
  const status = drawn(whole);
  const text = (label: string): string =>
    label.replace(/[ -~]/g, (each) => (/[\w ,.:/?!'-]/.test(each) ? each : `#${each.charCodeAt(0)};`));
  const node = (step: StepNode, index: number): string => {
    const [open, close] = step.kind === "human" ? ["{{", "}}"] : ["[", "]"];
    return `  s${index}${open}"${text(labelOf(step))}"${close}:::${step.state}`;
  };
  return [
    "flowchart TD",
    ...status.steps.map(node),
    ...edgesOf(status).map(({ from, to, contained }) => `  ${from} ${contained ? "-.->" : "-->"} ${to}`),
    ...[...new Set(status.steps.map(({ state }) => state))].map(
      (state) => `  classDef ${state} fill:${FILLS[state]},color:#111`,
    ),
  ].join("\n");
}

export function toDot(whole: Status): string {
  const status = drawn(whole);
  const text = (label: string): string => `"${label.replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;")}"`;
  const node = (step: StepNode, index: number): string =>
    `  s${index} [label=${text(labelOf(step))}, fillcolor="${FILLS[step.state]}"${step.kind === "human" ? ", shape=hexagon" : ""}];`;
  return [
    `digraph ${text(status.mol)} {`,
    "  node [shape=box, style=filled];",
    ...status.steps.map(node),
    ...edgesOf(status).map(({ from, to, contained }) => `  ${from} -> ${to}${contained ? " [style=dashed]" : ""};`),
    "}",
  ].join("\n");
}
