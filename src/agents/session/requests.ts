import { lstatSync, realpathSync } from "node:fs";
import { dirname, relative, resolve, sep } from "node:path";
import type { PermissionRequest } from "../../core/model/records.ts";
import { SHELL } from "../../core/talk/requests.ts";
import { type Ruling, ruleOn } from "../../core/talk/rulings.ts";
import { unwrapped } from "../../core/talk/shell.ts";
import { shellWord } from "../../core/text/wording.ts";
import { ifPresent } from "../../system/files.ts";
import type { ToolRequest } from "../port/conversation.ts";
import type { Assignment } from "./enforcement.ts";

/** Whether a path is among the step's own files, also where a link leads. git's folder is not. */
function isInside(cwd: string, path: string): boolean {
  let known = resolve(cwd, path);
  while (!ifPresent(() => lstatSync(known))) known = dirname(known);
  const real = ifPresent(() => realpathSync(known));
  const parts = real === undefined ? [".."] : relative(realpathSync(cwd), real).split(sep);
  return parts[0] !== ".." && ![...parts, ...path.split(sep).slice(-1)].includes(".git");
}

/** A request as a person would be shown it, and what the worker's rules make of it. */
export function weigh(
  raw: ToolRequest,
  { rules, access }: Assignment,
  cwd: string,
): { request: PermissionRequest; ruling: Ruling } {
  const { tool, does, paths = [] } = raw;
  const folder = resolve(cwd, raw.cwd ?? ".");
  const isElsewhere = ![cwd, realpathSync(cwd)].includes(folder);
  const text = tool === SHELL ? `${isElsewhere ? `cd ${shellWord(folder)}\n` : ""}${unwrapped(raw.text)}` : raw.text;
  const request = { tool, text };
  const writes = access !== "readonly";
  const isOwnEdit = does === "edit" && writes && paths.length > 0 && paths.every((path) => isInside(cwd, path));
  const ruling: Ruling =
    does === "read" || isOwnEdit
      ? { is: "allowed" }
      : ruleOn(request, writes ? rules : { ...rules, allowed: [], allowedTools: [] });
  if (ruling.is !== "open" || access === "ask") return { request, ruling };
  return { request, ruling: writes ? { is: "allowed" } : { is: "denied", rule: "readonly" } };
}
