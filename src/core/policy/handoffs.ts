import type { Bead } from "../model/bead.ts";
import type { Marks } from "../model/records.ts";
import { hasForm, isConvoysOwn, isLand, type Step } from "../model/step.ts";
import { digest } from "../text/digest.ts";
import { headWithin, LIMITS, storedBytes } from "../text/limits.ts";

const REPAIR = "\n\nAfter a repair: ";
/** The report of a step that convoy has tried with no agent. */
export const ownReport = (step: Step): string => (isLand(step) ? "No agent was needed." : "The final checks passed.");

const MOST_UNDONE = 4;

/** Whether a stored result is this report, alone or after those that it repaired. */
export const endsWithReport = (result: string, report: string): boolean =>
  result === report || result.endsWith(REPAIR + report);

/** A report on a repair tells only of the repair, so the handoff of the work itself is kept before it. */
export function withEarlierHandoff(step: Step, report: string): string {
  const earlier =
    step.kind === "agent" && !isConvoysOwn(step) && !hasForm(step) ? step.bead.marks.offer?.result : undefined;
  if (earlier === undefined || report.includes(earlier.trim())) return report;
  if (endsWithReport(earlier, report)) return earlier;
  return withRepair(earlier, report);
}

export function withRepair(earlier: string, report: string): string {
  const room = LIMITS.resultBytes - storedBytes(REPAIR + report);
  return room < 100 ? report : headWithin(earlier.trimEnd(), room) + REPAIR + report;
}

const reportDigest = (result: string): string => digest(result.split(REPAIR).at(-1));

/** The `undone` mark of a closed step that is being reopened. */
export const undoneWith = ({ closeReason, marks: { undone = [] } }: Bead): string[] =>
  [...undone, reportDigest(closeReason)].slice(-MOST_UNDONE);

/** Whether this report closed the step before a rework. */
export const wasUndone = ({ bead }: Step, report: string): boolean =>
  bead.marks.undone?.includes(reportDigest(report)) === true;

/** A step's open points add up over its repairs and reworks. The oldest make way for what does not fit. */
export function withOpenPoints({ marks }: Bead, points: string[] = []): Marks {
  const all = [...new Set([...(marks.open ?? []), ...points.map((point) => point.trim())])];
  while (all.length > 1 && storedBytes(all.join("\n\n")) > LIMITS.openBytes) all.shift();
  return points.length > 0 && all.join() !== marks.open?.join() ? { open: all } : {};
}
