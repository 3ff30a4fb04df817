import { logPath } from "../agents/session/output-log.ts";
import { count } from "../core/text/wording.ts";
import { attemptFolder } from "../run/records/active-attempts.ts";
import { lastLinesOf } from "../system/tail.ts";
import type { Workspace } from "../system/workspace.ts";
import { ActivityRenderer, renderEntry } from "./activity.ts";
import type { LedgerAttempt } from "./board/attempts.ts";

const BRIEF = { attempts: 4, bytesEach: 100_000 };
const WHOLE = { attempts: Number.POSITIVE_INFINITY, bytesEach: 2_000_000 };

export interface StepLog {
  log: string;
  /** Earlier attempts, or the start of one, are left out. */
  isCut: boolean;
}

/** What `convoy logs` shows of a step, or its end. */
export function renderStepLog(workspace: Workspace, all: LedgerAttempt[], isWanted: "end" | "whole" = "end"): StepLog {
  const { attempts, bytesEach } = isWanted === "end" ? BRIEF : WHOLE;
  const renderer = new ActivityRenderer(false);
  const shown = all
    .slice(-attempts)
    .map((each) => ({ ...each, ...lastLinesOf(logPath(attemptFolder(workspace, each.started)), bytesEach) }));
  const rest = `convoy logs ${all[0]?.started.step?.id ?? all[0]?.started.mol}`;
  const parts = shown.flatMap(({ started, ended, text, isWhole }) => [
    renderEntry(started, false),
    isWhole ? "" : `… the start is left out. ${rest} has it\n`,
    renderer.output(started, text),
    renderer.flush(),
    ended ? renderEntry(ended, false) : "",
  ]);
  const earlier =
    all.length > shown.length
      ? `… ${count(all.length - shown.length, "earlier attempt")} left out. ${rest} has all\n`
      : "";
  return { log: (earlier + parts.join("")).trimEnd(), isCut: earlier !== "" || shown.some(({ isWhole }) => !isWhole) };
}
