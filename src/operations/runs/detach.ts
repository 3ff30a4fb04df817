import { once } from "node:events";
import { join } from "node:path";
import * as z from "zod/mini";
import { VERDICTS } from "../../core/model/records.ts";
import type { Lineup, RunOptions } from "../../core/settings/run-options.ts";
import { ConvoyError, type ErrorCode, EXIT_CODES, messageOf } from "../../core/text/errors.ts";
import { Supervisor } from "../../run/supervisor.ts";
import { explainFileError } from "../../system/files.ts";
import { packageFolder } from "../../system/workspace.ts";
import { type Context, openContext, surroundingsOf } from "../../transactions/context.ts";

interface DetachRequest {
  id: string;
  cwd: string;
  lineup: Lineup;
  options: RunOptions;
}

const heldSchema = z.array(
  z.object({ mol: z.string(), verdict: z.optional(z.enum(VERDICTS)), detail: z.optional(z.string()) }),
);
const replySchema = z.union([
  z.object({ held: heldSchema }),
  z.object({
    error: z.object({ code: z.enum(Object.keys(EXIT_CODES) as ErrorCode[]), message: z.string(), hint: z.string() }),
  }),
]);
export type Held = z.infer<typeof heldSchema>;

/** Starts the run in a session of its own, and returns once it holds its convoys. */
export async function detach(
  { cwd, env, workspace }: Context,
  id: string,
  lineup: Lineup,
  options: RunOptions,
): Promise<Held> {
  const { execa } = await import("execa");
  const child = execa(process.execPath, [join(packageFolder(), "bin", "detached.js"), id], {
    ...{ cwd: workspace.checkout, env, extendEnv: false, detached: true, reject: false },
    stdio: "ignore",
    serialization: "json",
    ipcInput: { id, cwd, lineup, options } satisfies DetachRequest,
  });
  const message = await child.getOneMessage().catch(() => undefined);
  if (child.connected) child.disconnect();
  child.unref();
  const reply = replySchema.safeParse(message).data;
  if (!reply)
    throw new ConvoyError(
      "internal",
      `${id} died before it took hold.`,
      "Repeat the command without --detach, to see why.",
    );
  if ("held" in reply) return reply.held;
  throw new ConvoyError(reply.error.code, reply.error.message, reply.error.hint);
}

/** Runs in the child that `detach` starts. It replies once, and after that writes only to the ledger. */
export async function serveDetached(interrupted: AbortSignal): Promise<number> {
  const [{ id, cwd, lineup, options }] = (await once(process, "message")) as [DetachRequest];
  const reply = (message: z.infer<typeof replySchema>): Promise<void> =>
    new Promise((resolve) =>
      process.connected ? process.send?.(message, undefined, undefined, () => resolve()) : resolve(),
    );
  let replied = Promise.resolve();
  try {
    const surroundings = surroundingsOf(cwd, process.env, () => {});
    const context = await openContext(surroundings, id, "run");
    const supervisor = new Supervisor(context, id, options, {
      onHold: (held) => {
        replied = reply({ held });
      },
    });
    await supervisor.run(lineup, interrupted);
    await replied;
    return 0;
  } catch (thrown) {
    const error = explainFileError(thrown);
    const { code, hint } =
      error instanceof ConvoyError ? error : ({ code: "internal", hint: "Please report it." } as const);
    await reply({ error: { code, message: messageOf(error), hint: String(hint) } });
    return 1;
  }
}
