import { lstatSync } from "node:fs";
import { join } from "node:path";
import { definitionsIn } from "../core/settings/settings.ts";
import { digest } from "../core/text/digest.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { Git, uncommittedFiles } from "../git/git.ts";
import { check } from "../operations/steps/check.ts";
import { ifPresent } from "../system/files.ts";
import type { Context } from "../transactions/context.ts";
import type { HookEvent } from "./dialects.ts";
import type { SessionMemory } from "./memory.ts";
import type { Conversation } from "./transcript.ts";

// The project's own checks, for a subagent that holds no step.

const READ_ONLY_TYPES = ["Explore", "Plan", "explorer"];

/** Final checks are left out because they judge a whole convoy, and non-blocking ones because they stop nobody. */
export const blockingChecks = ({ config }: Context): string[] =>
  definitionsIn(config).flatMap(({ name, blocking = true, when }) => (blocking && when !== "final" ? name : []));

/** A fingerprint of the checkout, which differs after any edit or commit. Undefined without git. */
export async function stateOfFiles({ workspace: { gitTop }, env }: Context): Promise<string | undefined> {
  if (!gitTop) return undefined;
  const changed = (await uncommittedFiles(gitTop, env)).map((path) => {
    const stats = ifPresent(() => lstatSync(join(gitTop, path)));
    return [path, stats?.size, stats?.mtimeMs];
  });
  return digest([gitTop, await new Git(gitTop, env).commitOf("HEAD"), changed]);
}

/** Subagents share a checkout, so a change alone does not show who made it. */
export async function hasWritten(
  context: Context,
  { id, type = "" }: NonNullable<HookEvent["subagent"]>,
  transcript: Conversation,
  memory: SessionMemory,
): Promise<boolean> {
  if (READ_ONLY_TYPES.includes(type) || !transcript.mayHaveWritten) return false;
  const before = memory.filesAtStartOf(id);
  const now = before && (await stateOfFiles(context));
  return now ? now !== before : transcript.hasEdits;
}

export type ChecksVerdict = { is: "green" | "untrusted" } | { is: "red"; brief: string };

export async function runProjectChecks(context: Context, signal: AbortSignal): Promise<ChecksVerdict> {
  try {
    const { ok, brief = "" } = await check(context, {
      names: blockingChecks(context),
      ofProject: true,
      watch: { signal },
    });
    return ok ? { is: "green" } : { is: "red", brief };
  } catch (error) {
    if (error instanceof ConvoyError && error.code === "not_trusted") return { is: "untrusted" };
    throw error;
  }
}
