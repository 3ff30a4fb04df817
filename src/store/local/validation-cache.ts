import { type BigIntStats, closeSync, constants, mkdirSync, openSync, readFileSync, rmSync, writeSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { buildStamp } from "../../system/workspace.ts";

// A seal says that a molecule's file, exactly as it stands, has passed the schemas. It is a cache: without one, or
// after anything but convoy has touched the file, every row is checked again.

/** No program can set the change time, so this differs after any edit. */
export const stampOf = ({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string => `${ino} ${size} ${mtimeNs} ${ctimeNs}`;

const sealPath = (file: string): string => join(dirname(file), "..", "seals", basename(file, ".jsonl"));
const sealText = (stamp: string): string => `${buildStamp()} ${stamp}\n`;

export function isSealed(file: string, stamp: string): boolean {
  try {
    return readFileSync(sealPath(file), "utf8").startsWith(sealText(stamp));
  } catch {
    return false;
  }
}

export function seal(file: string, stamp: string): void {
  try {
    mkdirSync(dirname(sealPath(file)), { recursive: true });
    // Written over: some file systems flush a file that is truncated or replaced.
    const descriptor = openSync(sealPath(file), constants.O_WRONLY | constants.O_CREAT);
    try {
      writeSync(descriptor, sealText(stamp));
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // The write that it follows is stored, and stands.
  }
}

export const unseal = (file: string): void => rmSync(sealPath(file), { force: true });
