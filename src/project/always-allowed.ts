import { appendFileSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import * as z from "zod/mini";
import { digest } from "../core/text/digest.ts";
import { LIMITS } from "../core/text/limits.ts";
import { parseJson, readIfPresent, statIfPresent } from "../system/files.ts";
import { readTextFile } from "../system/text-file.ts";
import { userConfigFolder, type Workspace } from "../system/workspace.ts";
// The requests that the user has allowed for good. They are kept outside the repository, where a worker edits, and apart
// from `allow`, which lifts denials.

/** One rule to a line, as a JSON string. A line that is not one allows nothing. */
export const alwaysAllowedPath = ({ root }: Workspace, env: NodeJS.ProcessEnv): string =>
  join(userConfigFolder(env), "allowed", `${basename(root).slice(0, 60)}-${digest(root)}.jsonl`);

export function isAlwaysAllowed(workspace: Workspace, env: NodeJS.ProcessEnv, rule: string): boolean {
  const path = alwaysAllowedPath(workspace, env);
  if (!statIfPresent(path)) return false;
  const text = readTextFile(path, {
    label: path,
    limitBytes: LIMITS.formulaBytes,
    tooLargeHint: "Delete some of its lines.",
  });
  return text.split(/[\r\n]+/).some((line) => parseJson(line.trim(), z.string()) === rule);
}

export function allowAlways(workspace: Workspace, env: NodeJS.ProcessEnv, rule: string): void {
  if (isAlwaysAllowed(workspace, env, rule)) return;
  const path = alwaysAllowedPath(workspace, env);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const isTorn = /[^\n]$/.test(readIfPresent(path) ?? "");
  appendFileSync(path, `${isTorn ? "\n" : ""}${JSON.stringify(rule)}\n`);
}
