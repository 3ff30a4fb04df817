import { count } from "../../core/wording.ts";
import type { Finding } from "../../operations/doctor.ts";
import type { Initialized } from "../../operations/init.ts";
import type { Migration } from "../../operations/migrate.ts";
import type { TrustReview } from "../../operations/trust.ts";
import { lines, nextLine, oneLine, quote, style } from "./style.ts";

export function renderInitialized({ files }: Initialized): string {
  const notes = { created: "", unchanged: "", kept: " (yours differs; delete it and repeat this for a new one)" };
  return lines(
    ...files.map(({ path, action }) => `${action.padEnd(9)} ${path}${notes[action]}`),
    nextLine("convoy formulas"),
  );
}

export function renderCommands({ commands, vars }: TrustReview): string {
  return lines(
    ...commands.flatMap(({ key, run }) => [`${style.bold(oneLine(key))} runs:`, quote(run)]),
    ...Object.entries(vars).flatMap(([name, value]) => [
      `${style.bold(oneLine(name))}, which they can read, is:`,
      quote(value),
    ]),
  );
}

export function trustVerdict({ mol, commands }: TrustReview): string {
  if (commands.length === 0) return `${mol} has no commands.`;
  if (commands.every(({ trusted }) => trusted)) return `The commands of ${mol} may run here.`;
  return lines(`The commands of ${mol} may not run here yet.`, nextLine(`convoy trust ${mol} --yes`));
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
