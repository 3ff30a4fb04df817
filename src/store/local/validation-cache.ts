import { type BigIntStats, constants, mkdirSync, readFileSync, rmSync, writeSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { withOpenFile } from "../../system/files.ts";
import { buildStamp } from "../../system/workspace.ts";

// A file under `seals` records that a molecule's file, with a given stamp, has passed the schemas. Without that record,
// or after anything but convoy has touched the file, every row is checked again.

/** No program can set the change time, so this differs after any edit. */
export const stampOf = ({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string => `${ino} ${size} ${mtimeNs} ${ctimeNs}`;

const cachePath = (file: string): string => join(dirname(file), "..", "seals", basename(file, ".jsonl"));
const cacheText = (stamp: string): string => `${buildStamp()} ${stamp}\n`;

export function isValidated(file: string, stamp: string): boolean {
  try {
    return readFileSync(cachePath(file), "utf8").startsWith(cacheText(stamp));
  } catch {
    return false;
  }
}

export function markValidated(file: string, stamp: string): void {
  try {
    mkdirSync(dirname(cachePath(file)), { recursive: true });
    // The file is overwritten in place, because some file systems flush a file that is truncated or replaced.
    const flags = constants.O_WRONLY | constants.O_CREAT;
    withOpenFile(cachePath(file), flags, (cache) => writeSync(cache, cacheText(stamp)));
  } catch {
    // The rows are already stored, so a failure here only costs the next reader a validation.
  }
}

export const forgetValidated = (file: string): void => rmSync(cachePath(file), { force: true });
