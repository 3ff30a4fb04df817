import { logPath } from "../agents/session/output-log.ts";
import { attemptFolder } from "../run/records/active-attempts.ts";
import { lastLinesOf } from "../system/tail.ts";
import type { Workspace } from "../system/workspace.ts";
import { ActivityRenderer, renderEntry } from "./activity.ts";
import type { LedgerAttempt } from "./board/attempts.ts";

const MOST_ATTEMPTS = 4;
const BYTES_PER_ATTEMPT = 100_000;

/** The end of what `convoy logs` shows of a step. */
export function renderStepLog(workspace: Workspace, attempts: LedgerAttempt[]): string {
  const renderer = new ActivityRenderer(false);
  const one = ({ started, ended }: LedgerAttempt): string => {
    const { text, isWhole } = lastLinesOf(logPath(attemptFolder(workspace, started)), BYTES_PER_ATTEMPT);
    return [
      renderEntry(started, false),
      isWhole ? "" : `… convoy logs ${started.step?.id ?? started.mol} has the start\n`,
      renderer.output(started, text),
      renderer.flush(),
      ended ? renderEntry(ended, false) : "",
    ].join("");
  };
  return attempts.slice(-MOST_ATTEMPTS).map(one).join("").trimEnd();
}
