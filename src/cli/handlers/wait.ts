import { shellWord } from "../../core/text/wording.ts";
import * as operations from "../../operations/convoys/wait.ts";
import { durationOf, pollingOf } from "../../operations/runs/run-flags.ts";
import { printable } from "../../present/output.ts";
import type { Flags, Handler } from "../input/verb.ts";
import { outcome } from "../render/outcome.ts";
import { renderSleep, renderWaitResult } from "../render/wait.ts";

const EXIT_CODES: Record<operations.WaitResult["verdict"], number> = {
  complete: 0,
  ready: 0,
  stuck: 2,
  gated: 3,
  timeout: 4,
};

export const wait: Handler = async ({ args, flags, context }) => {
  const { any, seen = [] } = flags;
  const until = flags.until === "ready" || flags.until === "complete" ? flags.until : "settled";
  const everyMs = pollingOf(flags);
  const result = await operations.wait(await context(), {
    mols: flags.mol === undefined ? args : [...args, flags.mol],
    ...{ open: flags.open === true, any, seen, everyMs },
    until,
    timeoutMs: durationOf("--timeout", flags.timeout),
    idleMs: durationOf("--idle", flags.idle) ?? operations.DEFAULT_IDLE_MS,
    onSleep: (molecules) => process.stderr.write(printable(`${renderSleep(molecules)}\n`)),
  });
  return outcome({ ...result, again: commandToGoOn(result, flags) }, renderWaitResult, EXIT_CODES[result.verdict]);
};

/** The command that resumes this wait, without the convoys that have ended and with the shown gates as `--seen`. */
function commandToGoOn({ molecules }: operations.WaitResult, flags: Flags): string | undefined {
  const live = molecules.filter(({ verdict, reason }) => verdict !== "complete" && reason !== "cancelled");
  if (live.length === 0) return undefined;
  const kept = (["until", "timeout", "idle", "every"] as const).flatMap((name) =>
    flags[name] ? [`--${name}`, flags[name]] : [],
  );
  const seen = flags.until === "complete" ? [] : live.flatMap(({ gates }) => gates.flatMap(({ id }) => ["--seen", id]));
  return ["convoy", "wait", ...live.map(({ mol }) => mol), ...kept, ...(flags.any ? ["--any"] : []), ...seen]
    .map(shellWord)
    .join(" ");
}
