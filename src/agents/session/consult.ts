import { rmSync } from "node:fs";
import type { Usage } from "../../core/model/records.ts";
import type { Resolved } from "../../core/settings/settings.ts";
import { LIMITS } from "../../core/text/limits.ts";
import { outboxIn, reportIn, type WorkerReport } from "../../project/worker-files.ts";
import type { Surroundings } from "../../transactions/context.ts";
import type { Allowance } from "./budget.ts";
import { sessionUsage, type Unreported, unreportedEnding } from "./ending.ts";
import type { Assignment } from "./enforcement.ts";
import type { WorkerPlace } from "./launch.ts";
import { OutputLog } from "./output-log.ts";
import { type Activity, Session } from "./session.ts";

export interface Inquiry {
  role: "review" | "plan";
  prompt: string;
  answerSchema?: string;
  assignment: Assignment;
  settings: Resolved;
  cwd: string;
  /** Its variables, given a private folder. */
  env?(scratch: string): NodeJS.ProcessEnv;
  /** For its prompt, its log and its report. */
  folder: string;
  /** What it names in `convoy done`. */
  about: { run: string; mol: string; id: string; key: string };
  isolateConfig: boolean;
  allowance?: Allowance;
  signal?: AbortSignal;
  /** It joins the process tree that has this mark. */
  mark?: string;
  onActivity?(activity: Activity): void;
}

export interface Consultation {
  report?: WorkerReport;
  /** Its structured output, if it ended its turn with one. */
  structured?: unknown;
  /** What it said after its last tool call. */
  lastWords: string;
  /** How it ended, for when neither holds an answer. */
  failure: Unreported;
  usage: Usage;
}

/** Puts one question to a read-only agent, which holds no step. */
export async function consult({ workspace, env: own }: Surroundings, question: Inquiry): Promise<Consultation> {
  const { role, prompt, assignment, settings, cwd, folder, about, allowance, mark } = question;
  const { signal = new AbortController().signal } = question;
  const { agent, model, price } = assignment;
  const step = { id: about.id, key: about.key, title: "" };
  const speaker = { run: about.run, agent: agent.name, kind: agent.kind, model, price, step };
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
  const brief = { isolated: question.isolateConfig, answerSchema: question.answerSchema, writable: [] };
  const session = await Session.prepare(place, { assignment, settings, speaker, allowance, signal, env: own }, brief);
  const { transcript, mask } = session;
  const log = new OutputLog(folder, mask);
  try {
    const started = performance.now();
    let lastWords = "";
    const end = await session.run(prompt, log, (activity) => {
      question.onActivity?.(activity);
      for (const event of typeof activity === "string" ? [] : activity) {
        if (event.is === "tool") lastWords = "";
        if (event.is === "text")
          lastWords = (event.partial ? lastWords + event.text : event.text).slice(-LIMITS.reportBytes);
      }
    });
    const failure = unreportedEnding(speaker, end);
    return {
      lastWords,
      report: reportIn(folder),
      structured: transcript.isOver ? transcript.structured : undefined,
      failure: { ...failure, reason: mask(failure.reason) },
      // It is no attempt at the step.
      usage: { ...sessionUsage(speaker, transcript, performance.now() - started), attempts: 0 },
    };
  } finally {
    session.job.discard();
    log.close();
    for (const path of [session.scratch, outboxIn(folder)]) rmSync(path, { recursive: true, force: true });
  }
}
