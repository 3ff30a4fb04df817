import { once } from "node:events";
import { join } from "node:path";
import { asConvoyError, failureOf } from "../present/failure.ts";
import { exitOnSignals, firstSignal } from "../system/signals.ts";
import { packageFolder } from "../system/workspace.ts";
import { openContext, strandedNote, surroundingsOf } from "../transactions/context.ts";
import { CONVOY_TOOLS } from "./convoy-tools.ts";
import { GATE_TOOLS } from "./gate-tools.ts";
import { LOOP_TOOLS } from "./loop-tools.ts";
import type { Call, Tool } from "./tool.ts";

export const TOOLS = { ...LOOP_TOOLS, ...GATE_TOOLS, ...CONVOY_TOOLS } satisfies Record<string, Tool>;

export interface CallRequest {
  name: keyof typeof TOOLS;
  input: Record<string, unknown>;
  cwd: string;
  /** The holder's name, where it is not the default. */
  as?: string;
}

/** Answers as the CLI does under --json. The workspace and the config are read anew, as for a command. */
export async function perform(
  { name, input, cwd, as }: CallRequest,
  signal: AbortSignal,
  askUser?: Call["askUser"],
): Promise<object> {
  const warnings = new Set<string>();
  let data: object;
  try {
    const surroundings = surroundingsOf(cwd, process.env, (message) => warnings.add(message));
    const context = await openContext(surroundings, as, "mcp");
    const stranded = strandedNote(context);
    if (stranded) warnings.add(`${stranded} Run convoy migrate.`);
    data = await TOOLS[name].call(input, { context, watch: { signal }, askUser });
  } catch (thrown) {
    data = { error: failureOf(asConvoyError(thrown)) };
  }
  return warnings.size > 0 ? { ...data, warnings: [...warnings] } : data;
}

export async function performInChild(request: CallRequest, signal: AbortSignal): Promise<object> {
  const { execa } = await import("execa");
  const { ipcOutput } = await execa(process.execPath, [join(packageFolder(), "bin", "mcp-call.js")], {
    ...{ reject: false, cancelSignal: signal, forceKillAfterDelay: false, cleanup: false },
    stdio: ["ignore", "ignore", "inherit"],
    serialization: "json",
    ipcInput: request,
  });
  const [answer] = ipcOutput as object[];
  const message = `The process of ${request.name} died before it answered.`;
  return answer ?? { error: { code: "interrupted", message, hint: "It is safe to repeat the call." } };
}

/** Runs in the child process that `performInChild` starts. */
export async function serveOneCall(): Promise<void> {
  exitOnSignals();
  const requested = once(process, "message");
  const serverGone = new AbortController();
  process.once("disconnect", () => serverGone.abort());
  const [request] = (await requested) as [CallRequest];
  const answer = await perform(request, AbortSignal.any([firstSignal(), serverGone.signal]));
  process.send?.(answer, undefined, undefined, () => process.exit(0));
}
