import { describeCheck } from "../../core/policy/checks.ts";
import { formatUsd } from "../../core/policy/usage.ts";
import { formatDuration } from "../../core/text/duration.ts";
import type { Hint } from "../../core/text/hint.ts";
import { asMarkdown, fenced } from "../../core/text/markdown.ts";
import { count, someOf } from "../../core/text/wording.ts";
import type { BranchSummary } from "../../git/landing/merged.ts";
import type { LandingPreview } from "../../operations/landing/preview.ts";
import type { Figures } from "../../operations/reports/report.ts";
import type { Summary } from "../../operations/reports/summary.ts";
import { age, lines, oneLine, quote, style } from "../../present/style.ts";

// `report --since` and `land --dry-run`. A page is built once, and then written for a terminal or as Markdown.

interface Item {
  title: string;
  facts?: string;
  /** Output or a question, which keeps its lines. */
  quoted?: string;
  commands?: (Hint | string)[];
}

interface Section {
  heading: string;
  items: Item[];
}

const MOST_ITEMS = 30;
const QUOTED_LINES = 12;

const nameOf = ({ mol, convoy }: { mol: string; convoy: string }): string => (convoy ? `${convoy} (${mol})` : mol);

function factsOfBranch(
  { changes: { files, insertions, deletions }, conflicts, into }: BranchSummary,
  checks: string,
): string {
  const merges =
    conflicts.length > 0 ? `conflicts with ${into} in ${someOf(conflicts)}` : `merges cleanly into ${into}`;
  return `${count(files, "file")} +${insertions} −${deletions}; ${merges}; ${checks}`;
}

function spending({ seconds, costUsd, estimated, unpriced, attempts }: Figures): string {
  if (seconds === null) return "no work";
  const cost =
    costUsd === null ? "cost unknown" : `${estimated ? "~" : ""}${formatUsd(costUsd)}${unpriced > 0 ? "+" : ""}`;
  return `${count(attempts, "attempt")}, ${formatDuration(Math.max(1000, seconds * 1000))}, ${cost}`;
}

function sectionsOf({ gates, failures, stuck, unmerged, open, convoys, unpoured, total }: Summary): Section[] {
  const sections: Record<string, Item[]> = {
    "Gates and questions": gates.map((gate) => ({
      title: gate.title,
      facts: `${nameOf(gate)}, waiting for ${age(gate.since)}`,
      quoted: gate.description,
      commands: [...(gate.work?.diff ? [gate.work.diff] : []), gate.commands.approve, gate.commands.reject],
    })),
    Failures: failures.map((each) => ({
      title: each.key,
      facts: nameOf(each),
      quoted: each.cause,
      commands: [each.hint],
    })),
    "Standing still": stuck.map((each) => ({ title: nameOf(each), quoted: each.detail, commands: [each.hint] })),
    "Ready to land": unmerged.map((each) => ({
      title: nameOf(each),
      facts: factsOfBranch(each, each.checks.map(describeCheck).join(", ") || "no checks were run"),
      commands: [each.review, each.land],
    })),
    "Left open": open.map((each) => ({ title: each.key, facts: nameOf(each), quoted: each.text })),
    "Time and cost": [
      ...convoys.map((each) => ({ title: nameOf(each), facts: `${spending(each)}; ${each.detail}` })),
      ...(unpoured ? [{ title: "Plans that were not run", facts: spending(unpoured) }] : []),
    ],
  };
  return Object.entries(sections)
    .filter(([, items]) => items.length > 0)
    .map(([heading, items]) => ({
      heading: heading === "Time and cost" ? `${heading}: ${spending(total)}` : `${heading}: ${items.length}`,
      items: [
        ...items.slice(0, MOST_ITEMS).map((item) => ({ ...item, quoted: shortened(item.quoted) })),
        ...(items.length > MOST_ITEMS
          ? [{ title: `And ${items.length - MOST_ITEMS} more`, facts: "--json has all" }]
          : []),
      ],
    }));
}

function shortened(text = ""): string {
  const all = text.trim().split("\n");
  return all.length > QUOTED_LINES
    ? [...all.slice(0, QUOTED_LINES), `… ${count(all.length - QUOTED_LINES, "more line")}`].join("\n")
    : text.trim();
}

function openingOf({ since, gates, failures, stuck, unmerged }: Summary): string {
  const needs = gates.length + failures.length + stuck.length + unmerged.length;
  return `Since ${new Date(since).toLocaleString("sv-SE").slice(0, 16)}: ${needs === 0 ? "nothing needs" : `${count(needs, "thing")} need${needs === 1 ? "s" : ""}`} you`;
}

const itemAsText = ({ title, facts, quoted, commands = [] }: Item): string =>
  lines(
    `  ${oneLine(title)}${facts ? `  ${style.dim(oneLine(facts))}` : ""}`,
    quoted && quote(quoted, "    "),
    ...commands.map((each) => `    ${oneLine(String(each))}`),
  );

export function renderSummary(summary: Summary): string {
  const sections = sectionsOf(summary).map(({ heading, items }) =>
    lines(style.bold(heading), ...items.map(itemAsText)),
  );
  return [openingOf(summary), ...sections].join("\n\n");
}

export function summaryAsMarkdown(summary: Summary): string {
  const inline = (text: string): string => asMarkdown(oneLine(text));
  const item = ({ title, facts, quoted, commands = [] }: Item): string =>
    lines(
      `- **${inline(title).trim()}**${facts ? `: ${inline(facts)}` : ""}`,
      ...[quoted, commands.join("\n")].map((text) => text && fenced(text).replace(/^/gm, "  ")),
    );
  const sections = sectionsOf(summary).map(
    ({ heading, items }) => `## ${asMarkdown(heading)}\n\n${items.map(item).join("\n")}`,
  );
  return [`# ${openingOf(summary)}`, ...sections].join("\n\n");
}

export function renderLandingPreview({ molecules, merged }: { molecules: LandingPreview[]; merged: string[] }): string {
  const items = molecules.map(({ mol, title, how, after, checks, ...branch }): Item => {
    const notes = [
      how === "pr" && "It is pushed, for a pull request.",
      after && `It waits for ${someOf(after)}.`,
      how === "merge" && branch.conflicts.length > 0 && "An agent resolves the conflict.",
    ];
    return {
      title: nameOf({ mol, convoy: title }),
      facts: factsOfBranch(branch, checks.length > 0 ? `must pass ${checks.join(", ")}` : "no checks are defined"),
      quoted: notes.filter(Boolean).join(" "),
    };
  });
  return lines(
    items.length > 0 && "These would land, in this order:",
    ...items.map(itemAsText),
    renderNothingToLand(merged, items.length === 0),
    "Nothing was changed.",
  );
}

export function renderNothingToLand(merged: string[], isAll: boolean): string {
  if (merged.length > 0) return `Nothing is left to land of ${someOf(merged)}.`;
  return isAll ? "No finished convoy has work that its base lacks." : "";
}
