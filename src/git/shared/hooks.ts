import {
  chmodSync,
  constants,
  lstatSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { someOf } from "../../core/text/wording.ts";
import { ifPresent, namesIn } from "../../system/files.ts";
import type { Repository } from "../repository.ts";
import { setAsideFiles } from "../set-aside.ts";

/** Each hook's mode and its bytes in base64, or the target of a link. */
export type Hooks = Record<string, { mode: number; content: string }>;

const isLink = (mode: number): boolean => (mode & constants.S_IFMT) === constants.S_IFLNK;

export function readHooks({ folder }: Repository): Hooks {
  const entries = namesIn(join(folder, "hooks")).flatMap((name) => {
    const path = join(folder, "hooks", name);
    const stats = name.endsWith(".sample") ? undefined : ifPresent(() => lstatSync(path));
    if (!stats?.isFile() && !stats?.isSymbolicLink()) return [];
    return [
      [
        name,
        { mode: stats.mode, content: stats.isFile() ? readFileSync(path, "base64") : readlinkSync(path) },
      ] as const,
    ];
  });
  return Object.fromEntries(entries);
}

/** No trace shows who wrote a file, so every change is put back. Returns a message if there was one. */
export function restoreHooks(repository: Repository, before: Hooks): string | undefined {
  const [folder, now] = [join(repository.folder, "hooks"), readHooks(repository)];
  const changed = Object.keys({ ...before, ...now }).filter((name) => !isDeepStrictEqual(before[name], now[name]));
  if (changed.length === 0) return undefined;
  const present = changed.filter((name) => now[name]);
  const kept = present.length > 0 ? ` What stood there is in ${setAsideFiles(repository.top, folder, present)}.` : "";
  mkdirSync(folder, { recursive: true });
  for (const [name, { mode, content }] of Object.entries(before).filter(([each]) => changed.includes(each))) {
    if (isLink(mode)) symlinkSync(content, join(folder, name));
    else writeFileSync(join(folder, name), content, { encoding: "base64", mode });
    if (!isLink(mode)) chmodSync(join(folder, name), mode);
  }
  return `Your git hooks changed while a step was at work, and were put back: ${someOf(changed)}.${kept}`;
}
