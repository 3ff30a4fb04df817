import { nameOf } from "../core/model/step.ts";
import { paragraphs } from "../core/text/markdown.ts";
import type { Context } from "../transactions/context.ts";
import { survey } from "../transactions/look.ts";
import type { HookEvent, Reply } from "./dialects.ts";
import { briefOf, canGoOn, type HeldStep, lostBy, stepsHeldBy, subagentHolder } from "./holdings.ts";
import { SessionMemory } from "./memory.ts";
import { blockingChecks, hasWritten, runProjectChecks, stateOfFiles } from "./subagents.ts";
import { Conversation } from "./transcript.ts";

const NOT_YET = "Do not stop yet, unless the user has told you to. convoy says this once.";

const joined = (parts: string[]): string | undefined => paragraphs(...parts) || undefined;

/** Answers a hook's event, without changing any step. */
export async function respond(context: Context, event: HookEvent, signal: AbortSignal): Promise<Reply> {
  const { env } = context;
  const memory = new SessionMemory(event.session, env);
  if (event.moment === "subagentReturned") return { context: joined(memory.takeNotes()) };

  const { molecules } = await survey(context, "open");
  const transcript = new Conversation(event.transcript);
  const heldSteps = molecules.length > 0 ? stepsHeldBy(context, molecules, event, transcript) : [];
  const { subagent } = event;

  if (event.moment === "start")
    return { context: joined([briefOf(context, heldSteps), ...lostBy(molecules, event, env)]) };

  if (event.moment === "subagentStart" && subagent) {
    const files = blockingChecks(context).length > 0 && (await stateOfFiles(context));
    if (files && !memory.filesAtStartOf(subagent.id)) memory.keep("files", subagent.id, files);
    const name = `If you claim a step of a convoy and were given no name for that, pass --as ${subagentHolder(subagent.id)} on every call.`;
    return { context: molecules.length > 0 ? name : undefined };
  }

  // An agent is sent back once for each claim, and once more each time that its checks fail.
  const isFirstTime = ({ step: { claim, bead } }: HeldStep): boolean =>
    memory.isFirst(subagent?.id, claim?.token, bead.marks.failure?.at);
  const unfinished = event.wasSentBack ? [] : heldSteps.filter(canGoOn).filter(isFirstTime);
  const notes = subagent || event.wasSentBack ? [] : memory.takeNotes();
  if (unfinished.length + notes.length > 0)
    return { sendBack: joined([NOT_YET, ...notes, briefOf(context, unfinished)]) };
  if (!subagent) return {};

  const who = `The subagent ${[subagent.type, subagent.id].filter(Boolean).join(" ")}`;
  memory.dropNoteOf(subagent.id);
  if (heldSteps.length > 0) {
    const left = heldSteps.map(
      ({ step, as }) =>
        `${who} stopped while it held ${nameOf(step)}, which is not done. To take it back: convoy unclaim ${step.id}${as}`,
    );
    memory.keep("note", subagent.id, left.join("\n"));
    return {};
  }
  if (blockingChecks(context).length === 0 || !(await hasWritten(context, subagent, transcript, memory))) return {};

  const judgement = await runProjectChecks(context, signal);
  if (judgement.is === "untrusted") {
    const why = "The checks in .convoy/config.toml have not been trusted as they now stand";
    memory.keep(
      "note",
      subagent.id,
      `${who} changed files, and its work was not checked. ${why}, which only the user may do.`,
    );
    return memory.isFirst(context.projectConfig)
      ? { notice: `${why}, and were not run. Read them first: convoy trust` }
      : {};
  }
  if (judgement.is !== "red") return {};
  if (!event.wasSentBack && memory.isFirst(subagent.id, "red")) {
    const lead =
      "The project's checks are red. Mend what your work broke, and never weaken a check. If the fault is not yours, say so.";
    return { sendBack: joined([NOT_YET, lead, judgement.brief]) };
  }
  const lead = `${who} changed files, and the project's checks were red when it stopped. Do not take its work as done until convoy check passes.`;
  memory.keep("note", subagent.id, `${lead}\n\n${judgement.brief}`);
  return {};
}
