import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Spent } from "../../core/model/records.ts";
import type { Ending } from "../../core/policy/attempts.ts";
import type { AgentKind, Price } from "../../core/settings/settings.ts";
import { advice } from "../../core/text/hint.ts";
import { headWithin, isPlaceholder, LIMITS, storedBytes, TOO_LONG, withEvidence } from "../../core/text/limits.ts";
import { shellWord } from "../../core/text/wording.ts";
import { reportIn, reportSchema, type WorkerReport } from "../../project/worker-files.ts";
import { makeKeptFolder, syncPath } from "../../system/files.ts";
import type { Exit } from "../../system/processes/job.ts";
import { describeExit, succeeded } from "../../system/processes/shell.ts";
import type { Mask } from "../../system/secrets.ts";
import type { Transcript } from "../transcript.ts";

/** Why the run ended a worker. `over` is for one that had nothing more to do, and did not exit. */
export type Stop = { why: "stopped" | "timeout" | "silence" | "budget" | "fault" | "over" | "unasked"; text: string };

/** The run, agent and step that a worker's report and costs are recorded under. */
export interface Speaker {
  run: string;
  agent: string;
  kind?: AgentKind;
  model?: string;
  price?: Price;
  /** The cap that the agent was given. */
  allowanceUsd?: number;
  /** For a resumed session: what its earlier attempts were charged. */
  charged?: Spent;
  /** Absent where one agent has the whole convoy. */
  step?: { id: string; key: string; title: string };
}

const PREVIEW_BYTES = 4000;

/** The explicit report, if there is one. It outranks however the process ended. */
export function reportedEnding(
  record: Speaker & { token: string; structured: boolean },
  folder: string,
  transcript: Transcript,
  mask: Mask,
): Ending | undefined {
  const structured =
    record.structured && transcript.isOver ? reportSchema().safeParse(transcript.structured).data : undefined;
  const given: WorkerReport | undefined = reportIn(folder) ?? structured;
  const report = given && { ...given, text: mask(given.text) };
  if (!report || report.text.trim() === "" || isPlaceholder(report.text)) return undefined;
  const within = (limit: number): string => {
    if (storedBytes(report.text) <= limit) return headWithin(report.text, limit);
    // The file is kept outside the logs, which `convoy clean` removes.
    const path = join(folder, "..", "..", "..", "results", `${record.step?.id}-${record.token}.md`);
    makeKeptFolder(dirname(path));
    writeFileSync(path, report.text);
    syncPath(path);
    return `${TOO_LONG} All of it is in ${path}. It begins:\n\n${headWithin(report.text, Math.min(PREVIEW_BYTES, limit / 2))}`;
  };
  if (report.outcome === "done")
    return { is: "done", result: within(LIMITS.resultBytes), open: report.open, found: report.found };
  if (report.outcome === "ask") return { is: "asked", question: within(LIMITS.resultBytes) };
  return { is: "failed", reason: within(LIMITS.reasonBytes) };
}

export interface SessionEnd {
  exit: Exit;
  stop?: Stop;
  transcript: Transcript;
  /** The end of standard error, or of an unknown program's output. It is shown, and decides nothing. */
  tail: string;
  /** True if the session's allowance was only a share of the budget, so more may be left. */
  hadShare: boolean;
}

export type Unreported = Extract<Ending, { reason: string }>;

/** Works out how an attempt ended when its agent made no report. */
export function unreportedEnding(
  { agent, kind, step }: Speaker,
  { exit, stop, transcript, tail, hadShare }: SessionEnd,
): Unreported {
  if (stop?.why === "stopped") return { is: "stopped", reason: stop.text };
  if (stop?.why === "unasked") {
    const hint = advice`Have it ask before every command, or if it does, add enforces = ["deny"] to [agents.${agent}]`;
    return { is: "parked", cause: "setup", reason: `${agent} ${stop.text}`, hint };
  }
  // A fault is ignored if the agent recovered and exited successfully.
  const fault = stop || !succeeded(exit) ? transcript.fault : undefined;
  const said = (cause: string): string => withEvidence(cause, fault?.text ?? "");
  if (stop?.why === "budget" || fault?.kind === "budget") {
    if (hadShare) return { is: "stopped", reason: "It spent its share of the budget." };
    return { is: "parked", cause: "budget", reason: "The budget is spent." };
  }
  if (fault?.kind === "login") return { is: "parked", cause: "login", reason: said(`${agent} could not sign in.`) };
  if (fault?.kind === "quota") return { is: "parked", cause: "quota", reason: said(`${agent} has no quota left.`) };
  if (fault?.kind === "limit") {
    if (fault.until) return { is: "limited", until: fault.until, reason: said(`${agent} reached a rate limit.`) };
    return { is: "parked", cause: "limit", reason: said(`${agent} reached a limit that has no reset time.`) };
  }

  const how = stop && stop.why !== "over" ? stop.text : stop ? "ended its turn" : describeExit(exit);
  const cause = `${agent} ${how}${step ? ", and made no report" : ", with steps still to do"}.`;
  const denials = [...transcript.denials].map(
    (tool) => `It was denied ${tool}.${kind === "claude" ? ` ${howToAllow(tool)}` : ""}`,
  );
  const lead = headWithin([cause, ...denials].join(" "), LIMITS.reasonBytes / 2);
  return {
    is: "failed",
    reason: withEvidence(
      lead,
      kind && stop?.why === "timeout" ? "" : (fault?.text ?? (kind && succeeded(exit) ? "" : tail)),
    ),
  };
}

function howToAllow(tool: string): string {
  const command = /^Bash\((.*)/s.exec(tool)?.[1];
  if (command === undefined) return `To allow it: --allow ${shellWord(tool)}`;
  const builtIn = [
    ["git push", /\bgit\b.*\bpush\b/],
    ["sudo", /\b(?:sudo|doas)\b/],
    ["pipe-to-shell", /\|\s*(?:ba|z)?sh\b/],
    ["publish", /\b(?:publish|upload|push|release create)\b/],
  ] as const;
  const name = builtIn.find(([, pattern]) => pattern.test(command))?.[0];
  return name ? `To allow it: --allow ${shellWord(name)}` : "To allow it, take it out of deny, or unset readonly.";
}
