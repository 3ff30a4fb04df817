import type { Molecule } from "../model/molecule.ts";
import { readySince } from "../model/readiness.ts";
import type { Step } from "../model/step.ts";
import type { Write } from "../model/write.ts";
import { formatDuration, isoTime } from "../text/duration.ts";
import { close, markFailed } from "./finish.ts";

export interface GithubReport {
  state: "pending" | "passed" | "failed";
  text: string;
}

/** The earliest start of a GitHub run that counts. One older than the work before this step is about other code. */
export function runsCountFrom(molecule: Molecule, step: Step): number {
  const started = step.needs.flatMap((id) => {
    const need = molecule.index.get(id);
    if (!need) return [];
    const { claim } = need.bead.marks;
    return claim && need.bead.assignee.endsWith(claim.token) ? Date.parse(claim.at) : readySince(molecule, need);
  });
  const from =
    started.length > 0 ? Math.min(...started) : Date.parse(step.bead.marks.reopened?.at ?? step.bead.createdAt);
  // GitHub keeps whole seconds.
  return Math.floor(from / 1000) * 1000;
}

export function concludeGithub(molecule: Molecule, step: Step, report: GithubReport): Write[] {
  const signed = { by: "convoy", via: "gh", at: isoTime(molecule.now) };
  if (report.state === "passed") return [close(step.bead, report.text, { how: "done", ...signed })];
  if (report.state === "failed") return markFailed(step, report.text, signed);
  if (step.wakesAt === undefined || step.wakesAt > molecule.now) return [];
  return markFailed(step, `Timed out after ${formatDuration(step.bead.await?.timeoutMs ?? 0)}. ${report.text}`, signed);
}
