import { usageError } from "../../core/text/errors.ts";
import { advice, command } from "../../core/text/hint.ts";
import { pollingOf } from "../../operations/runs/run-flags.ts";
import { Feed } from "../../present/board/feed.ts";
import { toJson, write } from "../../present/output.ts";
import { personHolder } from "../../system/processes/identity.ts";
import { firstSignal } from "../../system/signals.ts";
import { type Context, openContext } from "../../transactions/context.ts";
import { Routes } from "../../ui/routes.ts";
import { serve } from "../../ui/server.ts";
import { molOf } from "../input/arguments.ts";
import type { Handler, Invocation } from "../input/verb.ts";

/** A person answers here, even if an agent started the view for them. */
function personsContext({ surroundings, flags }: Invocation, via: string): Promise<Context> {
  return openContext(surroundings, flags.as ?? personHolder(surroundings.env), via);
}

async function feedFor(context: Context, { flags }: Invocation): Promise<Feed> {
  const feed = new Feed(context, pollingOf(flags));
  await feed.refresh();
  if (feed.trouble && feed.trouble.code !== "store_unavailable") throw feed.trouble;
  return feed;
}

export const ui: Handler = async (call) => {
  const { port = "0", json } = call.flags;
  if (!/^\d{1,5}$/.test(port) || Number(port) > 65_535)
    throw usageError(`--port ${port} is not a port.`, "Give a number up to 65535, or leave it out.");
  const feed = await feedFor(await personsContext(call, "ui"), call);
  const url = await serve(new Routes(feed, () => personsContext(call, "ui")), Number(port));
  await write("stdout", `${json ? toJson({ url }) : url}\n`);
  await write("stderr", "Whoever has this address can answer gates. Ctrl+C ends the page, and no run.\n");
  return feed.follow();
};

export const watch: Handler = async (call) => {
  if (!process.stdin.isTTY || !process.stdout.isTTY || process.env.TERM === "dumb" || call.flags.json) {
    const message = "convoy watch draws on a terminal, and has no other output.";
    throw usageError(message, advice`${command("logs")} -f, or ${command("wait")}`);
  }
  // A warning would be written across the screen. The view shows a store's trouble itself.
  const quiet = { ...call, surroundings: { ...call.surroundings, warn: () => {} } };
  const feed = await feedFor(await personsContext(quiet, "watch"), call);
  const { Viewer } = await import("../watch/viewer.ts");
  const viewer = await Viewer.of(feed, molOf(call), () => personsContext(quiet, "watch"));
  await Promise.race([viewer.run(), feed.follow()]).finally(() => viewer.close());
  return { data: {}, text: () => "" };
};

export const mcp: Handler = async ({ surroundings, flags }) => {
  if (process.stdin.isTTY)
    process.stderr.write("This serves MCP, for an agent to start. convoy init --agent NAME sets that up.\n");
  await (await import("../../mcp/server.ts")).serve(surroundings.cwd, flags.as, firstSignal());
  return process.exit(0);
};
