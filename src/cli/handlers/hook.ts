import { usageError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { eventOf, payloadSchema, replyFor } from "../../hooks/dialects.ts";
import { SessionMemory } from "../../hooks/memory.ts";
import { respond } from "../../hooks/respond.ts";
import { asConvoyError } from "../../present/failure.ts";
import { toJson } from "../../present/output.ts";
import { WORKER_VARIABLE } from "../../project/worker-files.ts";
import { parseJson, statIfPresent } from "../../system/files.ts";
import { firstSignal } from "../../system/signals.ts";
import { readTextStream } from "../../system/text-file.ts";
import { openContext, surroundingsOf } from "../../transactions/context.ts";
import type { Handler, VerbResult } from "../input/verb.ts";

const EVENT = { label: "The event", limitBytes: 50_000_000, tooLargeHint: "convoy hook --help" };

export const hook: Handler = async ({ flags, surroundings: { cwd, env } }) => {
  const agent = typeof flags.agent === "string" ? flags.agent : "claude";
  const said = (data: object): VerbResult => ({ data, text: () => toJson(data).replace(/^\{\}$/, "") });
  const payload = process.stdin.isTTY
    ? undefined
    : parseJson(await readTextStream(process.stdin, EVENT), payloadSchema);
  if (!payload) {
    const message = "convoy hook reads an agent's event, as JSON with a hook_event_name, on standard input.";
    throw usageError(message, advice`${command("init", "--agent", "NAME")} sets that up.`);
  }
  const event = eventOf(payload);
  // A run judges its own workers.
  if (!event || env[WORKER_VARIABLE]) return said({});
  const folder = !flags.C && event.cwd && statIfPresent(event.cwd)?.isDirectory() ? event.cwd : cwd;
  try {
    const surroundings = surroundingsOf(folder, env, () => {});
    const context = await openContext(surroundings, flags.as, "hook");
    return said(replyFor(agent, event, await respond(context, event, firstSignal())));
  } catch (thrown) {
    // Hooks run at every turn, even where beads is used without convoy, so a fault is told once and a missing bd never.
    const { code, message } = asConvoyError(thrown);
    const isFirstTime = code !== "bd_missing" && new SessionMemory(event.session, env).isFirst(code);
    return said(isFirstTime ? replyFor(agent, event, { notice: `convoy's hooks cannot work here. ${message}` }) : {});
  }
};
