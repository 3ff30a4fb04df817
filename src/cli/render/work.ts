import type { Evidence } from "../../core/answers/evidence.ts";
import type { Landed } from "../../core/model/records.ts";
import { count } from "../../core/text/wording.ts";
import type { Cleaned } from "../../operations/runs/clean.ts";
import type { Proposed } from "../../operations/setup/init-checks.ts";
import type { Checked } from "../../operations/steps/check.ts";
import { indent, lines, nextLine, oneLine, quote, renderCheck, style } from "../../present/style.ts";

export function renderChanges({ commit, files, insertions, deletions, paths }: Landed): string {
  const more = files > paths.length ? ` and ${files - paths.length} more` : "";
  return `${commit.slice(0, 8)}  ${count(files, "file")}, ${style.green(`+${insertions}`)} ${style.red(`-${deletions}`)}  ${oneLine(paths.join(", "))}${more}`;
}

export function renderEvidence({ steps, otherCommits, diff }: Evidence): string {
  return lines(
    ...steps.map(({ key, checks = [], changes }) =>
      lines(
        `  ${style.dim(`the work of ${oneLine(key)}:`)}`,
        indent(lines(changes && renderChanges(changes), ...checks.map(renderCheck)), "    "),
      ),
    ),
    otherCommits &&
      lines(`  ${style.yellow("commits that no step made:")}`, ...otherCommits.map((line) => `    ${oneLine(line)}`)),
    diff && `  ${style.dim("all of it:")} ${diff}`,
  );
}

export function renderChecked({ checks, brief }: Checked): string {
  return lines(...checks.map(renderCheck), brief && `\n${quote(brief, "")}`);
}

export function renderProposed({ toml, setup, include, written }: Proposed, hasBacklog: boolean): string {
  const plan = 'convoy plan "what to change" --land';
  return lines(
    toml,
    "",
    written ? `Added to ${written}. Commit it to share it.` : "Nothing was written.",
    include &&
      `${written ? "A new .worktreeinclude gives" : "A .worktreeinclude with these lines would give"} each worktree its own copy of: ${oneLine(include.join(" "))}`,
    "The work of every issue, plan and built-in formula must pass these checks.",
    setup && "Agents work in fresh copies of your repository, and setup runs first in each.",
    written && nextLine(hasBacklog ? `convoy run ISSUE --land, or ${plan}` : plan),
  );
}

export function renderCleaned({ dryRun, removed, kept }: Cleaned): string {
  const row =
    (verb: string) =>
    ({ kind, name, reason }: Cleaned["kept"][number]): string =>
      oneLine(`${verb} ${kind} ${name}: ${reason}`);
  return (
    lines(
      ...removed.map(row(dryRun ? "would remove" : "removed")),
      ...kept.map(row("kept")),
      kept.some(({ forceable }) => forceable) && "convoy clean --force removes work that is not merged, for good.",
    ) || "There is nothing to clean."
  );
}
