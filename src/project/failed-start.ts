import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import type { Molecule } from "../core/model/molecule.ts";
import { ConvoyError } from "../core/text/errors.ts";
import { advice, command } from "../core/text/hint.ts";
import { once } from "../core/text/values.ts";
import { makeStateFolder, stateFolder } from "../store/local/folders.ts";
import { errnoOf, readJson, statIfPresent } from "../system/files.ts";
import type { Workspace } from "../system/workspace.ts";

// A script starts a convoy and then waits for "the" convoy. If the start failed, an older one must not answer for it.

const failureSchema = once(() => z.object({ verb: z.string(), at: z.number(), message: z.string() }));
const REFUSAL = "No convoy is open, and the last convoy";
const pathOf = (workspace: Workspace): string => join(stateFolder(workspace.root), "failed-start.json");

/** Records how the latest `run`, `plan` or `pour` began. With no message, it got under way. */
export function noteStart(workspace: Workspace, usage: string, message?: string): void {
  if (message?.startsWith(REFUSAL)) return;
  try {
    if (message === undefined) rmSync(pathOf(workspace), { force: true });
    else if (workspace.beadsFolder ?? statIfPresent(stateFolder(workspace.root))) {
      makeStateFolder(stateFolder(workspace.root));
      writeFileSync(pathOf(workspace), JSON.stringify({ verb: usage.split(" ")[0], at: Date.now(), message }));
    }
  } catch (error) {
    // The command's own outcome is the one to report.
    if (!errnoOf(error)) throw error;
  }
}

/** Refuses to answer with a convoy that had finished before a start that failed. */
export function requireNoFailedStart(workspace: Workspace, { id, root }: Molecule): void {
  const failure = readJson(pathOf(workspace), failureSchema());
  if (!failure || Date.parse(root.closedAt ?? "") > failure.at) return;
  throw new ConvoyError(
    "not_found",
    `${REFUSAL} ${failure.verb} failed to start one: ${failure.message}`,
    advice`Mend that, and repeat it. For the earlier convoy: ${command("wait", id)}`,
  );
}
