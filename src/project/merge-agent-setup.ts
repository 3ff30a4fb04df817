import { isUtf8 } from "node:buffer";
import { lstatSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { applyEdits, findNodeAtLocation, modify, type ParseError, parseTree } from "jsonc-parser";
import { parse as parseToml, TomlError } from "smol-toml";
import { ifPresent, replaceFile } from "../system/files.ts";
import type { AgentSetup, JsonEntry } from "./agent-setup.ts";
import { whileEditing } from "./config/edit-config.ts";

// Adds convoy's entries to an agent's own config files. What the user wrote stays, with its comments and layout.

export interface FileEdit {
  path: string;
  action: "created" | "merged" | "unchanged" | "kept";
  /** Why the file was left unchanged. */
  reason?: string;
}

const OUR_HOOK = /(?:"|\/|then |&& |; )convoy hook(?: --agent \w+)?\s*[;"|&>]/;

class Unmergeable extends Error {}

type Change = (text: string, eol: string) => string;

const merge = (path: string, change: Change): Promise<FileEdit> => whileEditing(path, () => mergeLocked(path, change));

function mergeLocked(path: string, change: Change): FileEdit {
  const bytes = ifPresent(() => (statSync(path).isFile() ? readFileSync(path) : undefined));
  if (!bytes) {
    if (ifPresent(() => lstatSync(path))) return { path, action: "kept", reason: "it is not a file" };
    writeFileSync(path, change("", "\n"), { flag: "wx" });
    return { path, action: "created" };
  }
  try {
    if (!isUtf8(bytes)) throw new Unmergeable("it is not UTF-8");
    const [, mark = "", text = ""] = /^(\uFEFF?)(.*)$/s.exec(bytes.toString()) ?? [];
    const changed = change(text, text.includes("\r\n") ? "\r\n" : "\n");
    if (changed === text) return { path, action: "unchanged" };
    replaceFile(path, mark + changed, { sync: true });
    return { path, action: "merged" };
  } catch (error) {
    if (error instanceof Unmergeable) return { path, action: "kept", reason: error.message };
    throw error;
  }
}

export const mergeJson = (path: string, entries: JsonEntry[]): Promise<FileEdit> =>
  merge(path, (text, eol) =>
    entries.reduce((so, entry) => withEntry(so, entry, eol), text.trim() === "" ? `{}${eol}` : text),
  );

function withEntry(text: string, { path, value, inList }: JsonEntry, eol: string): string {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true });
  if (!root || errors[0])
    throw new Unmergeable(`line ${text.slice(0, errors[0]?.offset).split("\n").length} is not JSON`);
  for (let depth = 0; depth < path.length + Number(inList === true); depth++) {
    const wanted = depth === path.length ? "array" : "object";
    const node = findNodeAtLocation(root, path.slice(0, depth));
    if (node && node.type !== wanted)
      throw new Unmergeable(`${path.slice(0, depth).join(".") || "it"} is not an ${wanted}`);
    // JSON parsers disagree on which of two equal keys counts.
    if (node?.children?.filter(({ children }) => wanted === "object" && children?.[0]?.value === path[depth])[1])
      throw new Unmergeable(`it has "${path[depth]}" twice`);
  }
  const present = findNodeAtLocation(root, path);
  if (present && (!inList || OUR_HOOK.test(text.slice(present.offset, present.offset + present.length)))) return text;

  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const formattingOptions = { insertSpaces: !indent.includes("\t"), tabSize: indent.length, eol };
  const [place, added] = present ? [[...path, -1], value] : [path, inList ? [value] : value];
  return applyEdits(text, modify(text, place, added, { formattingOptions }));
}

export function mergeToml(file: string, { path, table }: NonNullable<AgentSetup["toml"]>): Promise<FileEdit> {
  const has = (text: string, fault?: string): boolean => {
    try {
      return (
        path.reduce<unknown>((at, key) => (at as Record<string, unknown> | undefined)?.[key], parseToml(text)) !==
        undefined
      );
    } catch (error) {
      throw new Unmergeable(fault ?? `line ${error instanceof TomlError ? error.line : 1} is not TOML`);
    }
  };
  return merge(file, (text, eol) => {
    if (has(text)) return text;
    const gap = text === "" ? "" : text.endsWith("\n") ? eol : eol + eol;
    const longer = text + gap + table.replaceAll("\n", eol);
    has(longer, `its ${path[0]} is written inline, and not as [${path[0]}.NAME] tables`);
    return longer;
  });
}
