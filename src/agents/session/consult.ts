import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Usage } from "../../core/model/records.ts";
import type { Resolved } from "../../core/settings/settings.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { outboxIn, reportIn, type WorkerReport } from "../../project/worker-files.ts";
import { succeeded } from "../../system/processes/shell.ts";
import type { Context } from "../../transactions/context.ts";
import type { Allowance } from "./budget.ts";
import { finalUsage } from "./cost.ts";
import { type Unreported, unreportedEnding } from "./ending.ts";
import type { Assignment } from "./enforcement.ts";
import type { WorkerPlace } from "./launch.ts";
import { OutputLog } from "./output-log.ts";
import { type Activity, Session } from "./session.ts";

export interface ConsultRequest {
  role: "review" | "plan" | "judge" | "test";
  prompt: string;
  answerSchema?: string;
  assignment: Assignment;
  settings: Resolved;
  cwd: string;
  /** The agent's environment, given its scratch folder. */
  env?(scratch: string): NodeJS.ProcessEnv;
  /** The folder for the agent's prompt, log and report. */
  folder: string;
  /** The run, convoy and step that the agent's report is filed under. */
  about: { run: string; mol: string; id: string; key: string };
  isolateConfig: boolean;
  allowance?: Allowance;
  signal?: AbortSignal;
  /** The agent joins the process tree that has this mark. */
  mark?: string;
  onActivity?(activity: Activity): void;
}

export interface Consultation {
  report?: WorkerReport;
  /** The agent's structured output, if it ended its turn with one. */
  structured?: unknown;
  /** What the agent said after its last tool call. */
  lastWords: string;
  hasEndedWell: boolean;
  /** How the session ended, for use when it gave no answer. */
  failure: Unreported;
  usage: Usage;
}

/** Says who was asked, so that a consultation which a crash cut short can be charged. */
export const speakerPath = (folder: string): string => join(folder, "speaker.json");

/** Puts one question to a read-only agent, which holds no step. */
export async function consult(
  { workspace, env: own, mask: known }: Context,
  question: ConsultRequest,
): Promise<Consultation> {
  const { role, prompt, assignment, settings, cwd, folder, about, allowance, mark } = question;
  const { signal = new AbortController().signal } = question;
  const { agent, model, price } = assignment;
  const step = { id: about.id, key: about.key, title: "" };
  const speaker = {
    run: about.run,
    agent: agent.name,
    kind: agent.kind,
    model,
    price,
    allowanceUsd: allowance?.usd,
    step,
  };
  const place: WorkerPlace = {
    ...{ folder, cwd, mark },
    ticket: { role: "step", workspace: workspace.root, mol: about.mol, step },
    env: (scratch) => ({
      ...(question.env?.(scratch) ?? agent.env),
      CONVOY_ROLE: role,
      CONVOY_STEP: about.id,
      CONVOY_STEP_KEY: about.key,
    }),
  };
  const request = { isolated: question.isolateConfig, answerSchema: question.answerSchema, writable: [] };
  const session = await Session.prepare(
    place,
    { assignment, settings, speaker, allowance, signal, env: own, mask: known },
    request,
  );
  writeFileSync(speakerPath(folder), JSON.stringify(speaker));
  const { transcript, mask } = session;
  const log = new OutputLog(folder, mask);
  try {
    const started = performance.now();
    let lastWords = "";
    const onActivity = (activity: Activity): void => {
      question.onActivity?.(activity);
      for (const event of typeof activity === "string" ? [] : activity) {
        if (event.is === "tool") lastWords = "";
        if (event.is === "text")
          lastWords = (event.partial ? lastWords + event.text : event.text).slice(-LIMITS.reportBytes);
      }
    };
    const end = await session.run(prompt, log, { onActivity });
    const failure = unreportedEnding(speaker, end);
    return {
      lastWords,
      hasEndedWell: !end.stop && succeeded(end.exit) && !transcript.fault,
      report: reportIn(folder),
      structured: transcript.isOver ? transcript.structured : undefined,
      failure: { ...failure, reason: mask(failure.reason) },
      // A review or a plan does not count as an attempt at the step.
      usage: { ...finalUsage(speaker, transcript, performance.now() - started), attempts: 0 },
    };
  } finally {
    session.job.discard();
    log.close();
    for (const path of [session.scratch, outboxIn(folder)]) rmSync(path, { recursive: true, force: true });
  }
}
