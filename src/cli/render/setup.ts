import type { Settings } from "../../core/settings/settings.ts";
import { count } from "../../core/text/wording.ts";
import type { Finding } from "../../operations/setup/doctor.ts";
import type { Initialized } from "../../operations/setup/init.ts";
import type { Migration } from "../../operations/setup/migrate.ts";
import { isTrusted, type TrustReview } from "../../operations/setup/trust.ts";
import { lines, nextLine, oneLine, quote, style } from "../../present/style.ts";

export function renderInitialized({ files, notes }: Initialized): string {
  const why = ({ path, action, reason }: Initialized["files"][number]): string => {
    if (reason) return ` (nothing was added, since ${reason}; mend that and repeat this)`;
    return action === "kept" && path.endsWith("SKILL.md")
      ? " (yours differs; delete it and repeat this for a new one)"
      : "";
  };
  return lines(
    ...files.map((file) => `${file.action.padEnd(9)} ${file.path}${why(file)}`),
    ...notes,
    !files.some(({ reason }) => reason) && nextLine("convoy formulas"),
  );
}

export function renderCommands({ doubt, commands, vars, settings }: TrustReview): string {
  return lines(
    doubt,
    ...settings.flatMap(({ place, settings: set }) => [
      `${style.bold(place === "config" ? ".convoy/config.toml" : oneLine(place))} sets:`,
      quote(settingLines(set).join("\n")),
    ]),
    ...commands.flatMap(({ key, run }) => [`${style.bold(oneLine(key))} runs:`, quote(run)]),
    ...Object.entries(vars).flatMap(([name, value]) => [
      `${style.bold(oneLine(name))}, which they can read, is:`,
      quote(value),
    ]),
  );
}

export function settingLines({ agents = {}, checks = [], ...others }: Settings): string[] {
  const named = Object.entries(agents).map(([name, entry]) => [`agents.${name}`, entry]);
  return [...Object.entries(others), ...named, ...checks.map((check) => ["check", check])].map(
    ([key, value]) => `${key} = ${JSON.stringify(value)}`,
  );
}

export function trustVerdict(review: TrustReview): string {
  const { mol, commands, settings } = review;
  if (review.doubt) return `No step of ${mol} can be claimed yet.`;
  if (commands.length + settings.length === 0)
    return mol ? `${mol} has no commands, and may run here.` : "There is nothing to trust here.";
  const whose = [mol, settings.some(({ place }) => place === "config") && "the project's config"]
    .filter(Boolean)
    .join(" and ");
  return `The commands of ${whose} ${isTrusted(review) ? "may run here" : "may not run here yet"}.`;
}

export function renderMigration({ migrated, left }: Migration): string {
  return (
    lines(
      ...migrated.map(
        ({ mol, title, steps }) => `Moved ${mol} (${oneLine(title)}, ${count(steps, "step")}) into beads.`,
      ),
      ...left.map(({ mol, message, hint }) => `${style.red(`Left ${mol}.`)} ${message} ${hint}`),
      migrated.length > 0 && "The old files are kept in .convoy/state/migrated.",
    ) || "The local store has nothing to move."
  );
}

export function renderFindings({ findings }: { findings: Finding[] }): string {
  const marks = { ok: style.green("✓"), warn: style.yellow("!"), fail: style.red("✗") };
  return lines(
    ...findings.map((finding) =>
      lines(
        `${marks[finding.status]} ${finding.check.padEnd(7)}${finding.message}`,
        finding.status !== "ok" && `         ${style.dim("fix:")} ${finding.fix}`,
      ),
    ),
  );
}
