import type { StepNode } from "../../core/answers/views.ts";
import { inverted } from "../../core/model/graph.ts";
import { count, excerpt, someOf } from "../../core/text/wording.ts";
import type { Unmerged } from "../../git/landing/unmerged.ts";
import type { ConvoySummary, Listing, Overview, Status } from "../../operations/convoys/inspect.ts";
import { foldCopies } from "../../present/board/folding.ts";
import { age, glyph, lines, nextLine, oneLine, style, widthOf } from "../../present/style.ts";

export const TONES = {
  complete: style.green,
  gated: style.magenta,
  stuck: style.red,
  ready: style.cyan,
  unsettled: style.reset,
};

export function statusLine({ verdict, reason, detail }: Pick<ConvoySummary, "verdict" | "reason" | "detail">): string {
  const text = oneLine(verdict === "complete" ? `complete: ${detail}` : detail);
  return reason === "cancelled" ? style.dim(text) : TONES[verdict](text);
}

export const renderUnmerged = ({ base, review, land }: Unmerged): string =>
  `  ${style.yellow(`not on ${oneLine(base)} yet`)}  ${style.dim("review:")} ${oneLine(review)}  ${style.dim("land:")} ${land}`;

function rows({ convoys: listed, unmerged, unreadable }: Listing): string[] {
  const convoys = [...new Map([...listed, ...unmerged].map((convoy) => [convoy.mol, convoy])).values()];
  const counts = convoys.map(({ progress }) => `${progress.done}/${progress.total}`);
  const titles = convoys.map(({ title, formula, subject }) =>
    excerpt(oneLine(subject && title === formula ? `${title}: ${subject}` : title), 35),
  );
  const [idWidth, countWidth, titleWidth] = [widthOf(convoys.map(({ mol }) => mol)), widthOf(counts), widthOf(titles)];
  return [
    ...convoys.map(
      (convoy, index) =>
        [
          style.bold(convoy.mol.padEnd(idWidth)),
          counts[index]?.padStart(countWidth),
          titles[index]?.padEnd(titleWidth),
          statusLine(convoy),
          ...(convoy.elsewhere ? [style.dim(`on ${oneLine(someOf(convoy.elsewhere.map(({ host }) => host)))}`)] : []),
        ].join("  ") + (convoy.unmerged ? `\n${renderUnmerged(convoy.unmerged)}` : ""),
    ),
    ...unreadable.map(({ mol, message }) => `${style.bold(mol)}  ${style.red(message)}`),
  ];
}

function renderEpics({ epics }: Listing): string | false {
  const names = epics.map(({ id, title }) => `${id} (${excerpt(oneLine(title), 35)})`);
  return epics.length > 0 && `${style.dim("open epics, which convoy run ID takes:")} ${someOf(names)}`;
}

export function renderList(listing: Listing, all: boolean): string {
  const none = all ? "There are no convoys." : "No convoy is open. convoy list --all shows finished ones.";
  return lines(lines(...rows(listing)) || none, renderEpics(listing));
}

export function renderOverview(listing: Overview): string {
  const { readyIssues } = listing;
  const none = readyIssues
    ? `No convoy is open. Your backlog in beads has ${count(readyIssues, "issue")} ready.`
    : "No convoy is open. convoy --help shows the ways to start one.";
  return lines(lines(...rows(listing)) || none, renderEpics(listing), nextLine(listing.hint));
}

export function renderStatus(status: Status): string {
  const { mol, title, progress, missing, fallback, run, elsewhere = [] } = status;
  const { hidden, summaries } = foldCopies(status.steps);
  const steps = underTheirGroups(status.steps.filter(({ key }) => !hidden.has(key)));
  const byKey = new Map(steps.map((step) => [step.key, step]));
  const depthOf = ({ parent }: StepNode): number => {
    const outer = byKey.get(parent ?? "");
    return outer ? depthOf(outer) + 1 : 0;
  };
  const keys = steps.map((step) => "  ".repeat(depthOf(step)) + oneLine(step.key));
  const width = widthOf(keys);
  const row = (step: StepNode, index: number): string => {
    const isElsewhere = elsewhere.some(({ host }) => host === step.host);
    const notes = remarks(step, isElsewhere, summaries.get(step.key)).map((remark) => style.dim(remark));
    return [`${glyph(step.state)} ${keys[index]?.padEnd(width)}`, oneLine(step.title), ...notes].join("  ");
  };
  return lines(
    `${style.bold(mol)}  ${oneLine(title)}  ${progress.done}/${progress.total}${fallback ? style.dim("  (the newest finished convoy; none is open)") : ""}`,
    status.branch && style.dim(`on the branch ${oneLine(status.branch)}`),
    run && style.dim(`held by ${oneLine(run.id)} on ${oneLine(run.host)} for ${age(run.since)}`),
    ...steps.map(row),
    ...missing.slice(0, 20).map((id) => `${glyph("failed")} ${id}  ${style.red("missing from the store")}`),
    "",
    statusLine(status),
    status.unmerged && renderUnmerged(status.unmerged),
    ...elsewhere.map(
      ({ host, takeover }) => `${style.dim(`if ${oneLine(host)} is gone for good:`)} ${oneLine(String(takeover))}`,
    ),
    status.hint.verb !== "status" && nextLine(status.hint),
  );
}

/** Puts each child under its group, since a child that was added later comes last in the convoy's order. */
function underTheirGroups(steps: StepNode[]): StepNode[] {
  const keys = new Set(steps.map(({ key }) => key));
  const childrenOf = inverted(steps, ({ parent }) => (parent === undefined ? [] : [parent]));
  const withChildren = (step: StepNode): StepNode[] => [step, ...childrenOf(step.key).flatMap(withChildren)];
  return steps.filter(({ parent }) => !keys.has(parent ?? "")).flatMap(withChildren);
}

function remarks(step: StepNode, withHost: boolean, copies?: string): string[] {
  const { kind, state, holder, since, left, reason, waitingFor, blockedBy } = step;
  const notes = [
    step.forEach
      ? `[${copies ?? `for each item of ${step.forEach}`}]`
      : kind !== "agent" && `[${kind === "human" ? "gate" : kind}]`,
    step.round !== undefined && `[round ${step.round} of ${step.rounds}]`,
    holder !== undefined &&
      since &&
      `held by ${holder}${step.mine ? " (you)" : ""}${withHost ? ` on ${step.host}` : ""} for ${age(since)}`,
    step.outdated && "on inputs that were reopened since",
    left?.why === "died" && holder === undefined && `stale claim: ${left.holder} died`,
    state === "failed" && `${kind === "human" ? "rejected" : "failed"}: ${excerpt(reason ?? "")}`,
    step.open && `left open: ${excerpt(step.open.join("; "))}`,
    waitingFor ? `waits for ${waitingFor}` : blockedBy.length > 0 && `← ${someOf(blockedBy)}`,
  ];
  return notes.flatMap((note) => (note ? oneLine(note) : []));
}
