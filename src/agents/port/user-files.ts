import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import * as z from "zod/mini";
import { textOf } from "../../core/text/values.ts";
import { namesIn, readIfPresent } from "../../system/files.ts";

// Reads a user's own config of an agent CLI, to give a worker its login without its hooks, memory and MCP servers.

export type UserTable = Record<string, unknown>;

export const asTable = (value: unknown): UserTable => z.record(z.string(), z.unknown()).safeParse(value).data ?? {};

/** A missing or broken file reads as empty, since the CLI reports what is wrong with it. */
export function readTable(path: string): UserTable {
  try {
    const text = (readIfPresent(path) ?? "").replace(/^\uFEFF/, "");
    return asTable(path.endsWith(".toml") ? parseToml(text) : parseJsonc(text));
  } catch {
    return {};
  }
}

export function only(table: UserTable, keep: (key: string) => boolean): UserTable {
  return Object.fromEntries(Object.entries(table).filter(([key]) => keep(key)));
}

export function writeIn(folder: string, name: string, content: string | object): string {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), textOf(content), { mode: 0o600 });
  return join(folder, name);
}

/** Makes a folder of a CLI's stand-in home outlast it. */
export function linkLasting(folder: string, lasting: string): void {
  mkdirSync(lasting, { recursive: true, mode: 0o700 });
  symlinkSync(lasting, folder);
}

/** A stand-in for a CLI's own folder: links to what it needs of the real one, and its settings less some keys. */
export function mirror(real: string, copy: string, linked: RegExp, settings: string[], dropped: string[]): void {
  mkdirSync(copy, { recursive: true });
  const isKept = (key: string): boolean => !dropped.includes(key);
  for (const name of namesIn(real)) {
    const path = join(real, name);
    if (settings.includes(name)) writeIn(copy, name, only(readTable(path), isKept));
    else if (linked.test(name)) symlinkSync(path, join(copy, name));
  }
}
