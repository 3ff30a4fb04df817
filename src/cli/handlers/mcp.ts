import { serve } from "../../mcp/server.ts";
import { firstSignal } from "../../system/signals.ts";
import type { Handler } from "../input/verb.ts";

export const mcp: Handler = async ({ surroundings, flags }) => {
  if (process.stdin.isTTY)
    process.stderr.write("This serves MCP, for an agent to start. convoy init --agent NAME sets that up.\n");
  await serve(surroundings.cwd, flags.as, firstSignal());
  return process.exit(0);
};
